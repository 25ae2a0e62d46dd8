"""Starts the processes of one job, and reads what they say."""

import os
import re
import secrets
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence

PATIENCE_S = 60


class Failure(Exception):
    """A promise was broken."""


class Job:
    """Processes that end with the `with` block. `settings` are added to their environment."""

    def __init__(self, commands: Sequence[Sequence[str]], **settings: str) -> None:
        self.folder = tempfile.TemporaryDirectory()
        self.log = tempfile.TemporaryFile("a+b")
        self.stop_file = f"{self.folder.name}/stop"
        self.commands = commands
        environment = os.environ | {
            "COLANE_SIZE": str(len(commands)),
            "COLANE_KEY": secrets.token_hex(),
            "COLANE_RENDEZVOUS": f"unix:colane-faults-{secrets.token_hex(8)}",
            "COLANE_SPIN_US": os.environ.get("COLANE_SPIN_US", "0"),
            "COLANE_HOLD_REPORT_MS": "0",
            "STOP_FILE": self.stop_file,
        }
        environment |= dict.fromkeys(["HOME", "TMPDIR", "XDG_RUNTIME_DIR"], self.folder.name) | settings
        self.processes = [
            # In a group of its own, since a group that is orphaned while a member is stopped gets SIGHUP.
            subprocess.Popen(
                command, env=environment | {"COLANE_RANK": str(rank)}, stdout=self.log, stderr=self.log, process_group=0
            )
            for rank, command in enumerate(commands)
        ]

    def __enter__(self) -> "Job":
        return self

    def __exit__(self, *_: object) -> None:
        for process in self.processes:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        self.log.close()
        self.folder.cleanup()

    def output(self) -> str:
        return os.pread(self.log.fileno(), 1 << 20, 0).decode(errors="replace")

    def require(self, holds: bool, complaint: str) -> None:
        if not holds:
            statuses = [process.poll() for process in self.processes]
            commands = "\n".join(map(shlex.join, self.commands))
            raise Failure(f"{complaint}\n{commands}\nstatuses: {statuses}\n{self.output()}")

    def wait_for(self, pattern: str, count: int) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while len(re.findall(pattern, self.output())) < count:
            self.require(time.monotonic() < deadline, f"fewer than {count} ranks said '{pattern}'")
            time.sleep(0.005)

    def statuses(self, patience_s: float = PATIENCE_S) -> list[int]:
        """Waits for all to end. A signal is a negative status."""
        try:
            statuses = [process.wait(patience_s) for process in self.processes]
        except subprocess.TimeoutExpired:
            statuses = []
        self.require(bool(statuses), "the job hangs")
        return statuses

    def require_success(self, transport: str, patience_s: float = PATIENCE_S) -> None:
        self.require(not any(self.statuses(patience_s)), "a rank failed")
        self.require(self.output().count(f"steps over {transport}\n") == len(self.processes), f"not over {transport}")

    def losses(self) -> dict[int, tuple[float, int]]:
        """For each rank whose work ended in peer_failed: when, on the monotonic clock, and whom it named."""
        found = re.findall(r"rank (\d+) at (\S+) got peer_failed from (\d+)", self.output())
        return {int(rank): (float(when), int(peer)) for rank, when, peer in found}
