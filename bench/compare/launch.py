"""Builds the programs, and runs one job on one side."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .plan import Peer, Table

ROOT = Path(__file__).resolve().parents[2]
OUTPUT = ROOT / "bench-results"


class LaunchError(Exception):
    pass


def prefix_of(library: str) -> Path:
    variable = f"{library.upper()}_PREFIX"
    if variable not in os.environ:
        raise LaunchError(f"{variable} is not set; ./dev bench installs {library} and sets it")
    return Path(os.environ[variable])


def output_of(command: list[str], environment: dict[str, str], timeout: float) -> str:
    """What the command prints. Neither it nor its ranks outlive this call."""
    with subprocess.Popen(
        command,
        env=os.environ | environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            output, errors = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            raise LaunchError(f"no end after {timeout:g} s: {' '.join(command)}") from None
        finally:
            # A launcher that is asked first can still end ranks that have left its process group.
            for request in (signal.SIGTERM, signal.SIGKILL):
                if process.poll() is None:
                    os.killpg(process.pid, request)
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        process.wait(3)
    if process.returncode != 0:
        raise LaunchError(f"status {process.returncode}: {' '.join(command)}\n{errors.strip()}")
    return output


class Programs:
    """The optimised benchmarks, and their twins for each MPI library."""

    def __init__(self, suites: Iterable[str], twins: Iterable[tuple[str, str]], timeout: float):
        targets = [f"//bench:{suite}" for suite in sorted(suites)]
        targets += ["//tools:colane"] if targets else []
        build = ["bazel", "build", "--config=opt", "--show_result=0", "//bench/common", "//bench:line_crossing"]
        if subprocess.run([ROOT / "dev", *build, *targets], check=False).returncode != 0:
            raise LaunchError("the build failed")
        # The link follows the latest build, of whichever configuration, so it is resolved once.
        self.built = (ROOT / "bazel-bin").resolve()
        self.timeout = timeout
        for library, suite in twins:
            self.build_twin(library, suite)

    def build_twin(self, library: str, suite: str) -> None:
        """With the compiler and optimisation of the colane side, and the very same object code for what they share."""
        program, prefix = OUTPUT / library / suite, prefix_of(library)
        inputs = [ROOT / f"bench/mpi/{suite}.cpp", self.built / "bench/common/libcommon.a"]
        headers = [*ROOT.glob("bench/common/*.hpp"), *ROOT.glob("bench/mpi/*.hpp"), prefix / "include/mpi.h"]
        if program.exists() and all(path.stat().st_mtime < program.stat().st_mtime for path in inputs + headers):
            return
        print(f"building {suite} for {library}", file=sys.stderr)
        program.parent.mkdir(parents=True, exist_ok=True)
        compiler = ["clang++-19", "-std=c++20", "-O2", "-DNDEBUG", "-Wall", f"-I{ROOT}", f"-isystem{prefix}/include"]
        libraries = ["-lfmt", f"{prefix}/lib/libmpi.so", f"-Wl,-rpath,{prefix}/lib"]
        subprocess.run([*compiler, *map(str, inputs), *libraries, "-o", str(program)], check=True)

    def line_crossing(self) -> float:
        return float(output_of([str(self.built / "bench/line_crossing")], {}, self.timeout))

    def command(self, table: Table, suite: str, peer: Peer | None) -> list[str]:
        ranks = ["-n", str(table.ranks)]
        if peer is None:
            return [str(self.built / "tools/colane"), "run", *ranks, str(self.built / "bench" / suite)]
        launcher = [str(prefix_of(peer.library) / "bin/mpiexec"), *ranks]
        launcher += ["--bind-to", "none" if table.oversubscribed else "core"]
        if peer.library == "mpich":
            launcher += ["-launcher", "fork", "-hosts", "127.0.0.1", "-localhost", "127.0.0.1"]
        else:
            launcher += ["--allow-run-as-root"]
            launcher += ["--oversubscribe", "--mca", "mpi_yield_when_idle", "1"] if table.oversubscribed else []
        return [*launcher, *peer.options.split(), str(OUTPUT / peer.library / suite)]

    def run(self, table: Table, suite: str, peer: Peer | None, options: list[str]) -> list[dict[str, Any]]:
        """The rows that the suite measures, with colane if there is no peer."""
        command = [*self.command(table, suite, peer), *options, "--json"]
        if table.oversubscribed:
            command = ["taskset", "-c", ",".join(map(str, sorted(os.sched_getaffinity(0))[:2])), *command]
        environment = peer.environment if peer else {"COLANE_TRANSPORTS": table.transport}
        output = output_of(command, environment, self.timeout)
        # UCX logs to standard output.
        reports = [json.loads(line) for line in output.splitlines() if line.startswith('{"suite"')]
        if len(reports) != 1 or reports[0]["ranks"] != table.ranks:
            raise LaunchError(f"expected one report of {table.ranks} ranks from {' '.join(command)}\n{output}")
        if peer is None and reports[0]["transport"] != table.transport:
            raise LaunchError(f"colane used {reports[0]['transport']} instead of {table.transport}")
        return list(reports[0]["rows"])

    def version(self, library: str) -> str:
        tool = "mpichversion" if library == "mpich" else "ompi_info"
        output = output_of([str(prefix_of(library) / "bin" / tool), "--version"], {}, self.timeout)
        return " ".join(output.splitlines()[0].split())
