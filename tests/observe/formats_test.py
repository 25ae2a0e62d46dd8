#!/usr/bin/python3
"""Reads traces with a strict JSON parser, and counters with Prometheus's own, which Debian's Python has."""

import fcntl
import json
import math
import os
import re
import signal
import subprocess
import tempfile
import time
import unittest
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from subprocess import PIPE, STDOUT
from typing import Any

from prometheus_client.parser import text_string_to_metric_families

PROGRAM = "tests/observe/observed"
ODD_NAME = 'a"b\\c\nd}\n]\t\x01\x7f\0 \xe9 \ufffd\ufffd {} \\n\\'


@dataclass
class Span:
    rank: int
    row: str
    category: str
    name: str
    args: dict[str, Any]
    begin: float
    end: float = math.inf  # while it is open
    phases: list["Span"] = field(default_factory=list)


def read_spans(path: Path) -> list[Span]:
    """Pairs the events as Perfetto does: in order of time, ends first, with a stack for each row."""
    text = path.read_bytes().decode()
    assert not re.search(r'\x7f|(?<!\\)(\\\\)+"', text), "Perfetto fails on a DEL, and on a last backslash in a string"
    events = json.loads(text)
    ranks = {e["pid"]: int(e["args"]["name"].removeprefix("rank ")) for e in events if e.get("name") == "process_name"}
    rows = {e["tid"]: e["args"]["name"] for e in events if e.get("name") == "thread_name"}
    spans: list[Span] = []
    stacks: dict[int, list[Span]] = defaultdict(list)
    for event in sorted((e for e in events if e["ph"] != "M"), key=lambda e: (e["ts"], e["ph"] != "E")):
        stack = stacks[event["tid"]]
        if event["ph"] == "E":
            ended = stack.pop()
            ended.end = event["ts"]
            ended.args |= event["args"]
            continue
        span = Span(ranks[event["pid"]], rows[event["tid"]], event["cat"], event["name"], event["args"], event["ts"])
        assert [outer.category for outer in stack] == (["collective"] if span.category == "phase" else []), span
        (stack[0].phases if stack else spans).append(span)
        if event["ph"] == "B":
            stack.append(span)
        else:
            span.end = span.begin
    return spans


class Traces(unittest.TestCase):
    def setUp(self) -> None:
        self.path = Path(self.enterContext(tempfile.TemporaryDirectory())) / "trace.json"

    def start(self, *command: str, ranks: int = 1, path: object = None) -> subprocess.Popen[str]:
        environment = os.environ | {"COLANE_TRACE": str(path or self.path), "COLANE_RANKS": str(ranks)}
        process = subprocess.Popen(command, env=environment, text=True, stdin=PIPE, stdout=PIPE, stderr=STDOUT)
        self.enterContext(process)
        self.addCleanup(process.kill)
        return process

    def finish(self, process: subprocess.Popen[str], status: int = 0) -> str:
        output = process.communicate(timeout=40)[0]
        self.assertEqual(process.returncode, status, output)
        return output

    def wait_for(self, pattern: bytes) -> re.Match[bytes]:
        for _ in range(3000):
            if self.path.exists() and (found := re.search(pattern, self.path.read_bytes())):
                return found
            time.sleep(0.01)
        self.fail(f"the trace never had {pattern!r}")

    def check_mixture(self, spans: list[Span], ranks: int) -> None:
        self.assertTrue(all(span.end < math.inf for span in spans))
        self.assertEqual({span.rank for span in spans}, set(range(ranks)))
        for rank in range(ranks):
            own = [span for span in spans if span.rank == rank]
            self.assertEqual([s.name for s in own if s.category == "user"], [ODD_NAME, "\2" * 512, "step 1", "step 2"])
            first, second, urgent, small, _ = collectives = [s for s in own if s.category == "collective"]
            self.assertEqual([(s.name, s.args["tag"]) for s in (first, second)], [("allreduce", 1), ("allreduce", 2)])
            self.assertIn("allreduce of 100000 float with sum", first.args["call"])
            self.assertLess(second.begin, first.end)
            self.assertEqual((urgent.name, urgent.row[:9], small.row[:11]), ("barrier", "high lane", "normal lane"))
            self.assertTrue(all(span.phases for span in collectives))
            self.assertGreater(len({phase.name for phase in first.phases}), 1)
        plain = [span for span in spans if span.category == "message"]
        sends = [(s.rank, s.row[:4], s.args) for s in plain if s.name == "send"]
        self.assertEqual(sends[:3], [(0, "norm", {"bytes": 4, "tag": 0, "to": 1})] * 3)
        self.assertEqual(sends[3:], [(0, "high", {"bytes": 4, "tag": str(2**64 - 2), "to": 1})])
        received = Counter((s.args["from"], s.args["bytes"], s.args["lane"]) for s in plain if s.rank == 1)
        self.assertEqual(received, {(0, 4, "normal"): 3, (0, 4, "high"): 1})
        self.assertEqual(["cancel" in s.args["error"] for s in plain if (s.rank, s.name) == (0, "recv")], [True])
        # The ranks share a clock: nobody leaves the last barrier before everybody has come.
        barriers = [s for s in spans if s.name == "barrier" and s.row.startswith("normal")]
        self.assertLess(max(s.begin for s in barriers), min(s.end for s in barriers))

    def test_threads_share_one_file_which_replaces_an_older_one(self) -> None:
        self.path.write_text("old\n" * 1_000_000)
        for ranks in (3, 2):
            self.assertEqual(self.finish(self.start(PROGRAM, "mixture", ranks=ranks)), "")
            self.check_mixture(read_spans(self.path), ranks)

    def test_processes_share_one_file(self) -> None:
        self.finish(self.start("tools/colane", "run", "-n", "3", PROGRAM, "mixture", ranks=2))
        self.check_mixture(read_spans(self.path), 6)

    def test_each_host_has_a_file(self) -> None:
        if subprocess.run(["tests/hosts/run", "1", "true"], check=False).returncode == 77:
            self.skipTest("this machine allows no namespaces")
        self.finish(self.start("tests/hosts/run", "2,1", PROGRAM, "mixture"))
        self.assertEqual({span.rank for span in read_spans(self.path)}, {0, 1})
        self.assertEqual({span.rank for span in read_spans(self.path.with_suffix(".json.host1"))}, {2})

    def test_a_process_can_have_a_file_of_its_own(self) -> None:
        process = self.start(PROGRAM, "serve", path=self.path.with_name("%p.json"))
        self.finish(process)
        spans = read_spans(self.path.with_name(f"{process.pid}.json"))
        self.assertEqual(Counter(span.name for span in spans), {"send": 2, "recv": 2})

    def test_spans_beyond_the_rows_become_instants(self) -> None:
        self.finish(self.start(PROGRAM, "crowd"))
        spans = read_spans(self.path)
        self.assertEqual(Counter(span.name for span in spans if span.name != "end"), {"send": 300, "recv": 300})
        self.assertEqual(len({span.row for span in spans}), 129)

    def test_a_killed_rank_leaves_its_open_span_and_half_a_line_is_cut_off(self) -> None:
        job = self.start("tools/colane", "run", "--keep-going", "-n", "2", PROGRAM, "killed")
        victim = int(self.wait_for(rb"doomed (\d+)")[1])
        with self.path.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            self.assertTrue(read_spans(self.path))
            os.kill(victim, signal.SIGKILL)
            file.seek(-2, os.SEEK_END)
            file.write(b',{"ph":"B","name":"torn' + b"x" * 5000)
            file.flush()
        self.finish(job, 128 + signal.SIGKILL)
        spans = read_spans(self.path)
        self.assertEqual([(s.rank, s.name) for s in spans if s.end == math.inf], [(1, f"doomed {victim}")])
        self.assertIn("rank 1", next(s for s in spans if s.category == "message").args["error"])

    def test_a_rank_goes_on_while_the_file_is_stuck_and_counts_what_it_leaves_out(self) -> None:
        job = self.start(PROGRAM, "torrent")
        assert job.stdout
        self.assertEqual(job.stdout.readline(), "ready\n")
        with self.path.open() as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            print(file=job.stdin, flush=True)
            self.assertEqual(job.stdout.readline(), "done\n")
        output = self.finish(job)
        spans = read_spans(self.path)
        kept = sum(span.name == "drop" for span in spans)
        self.assertLessEqual(kept, 32768)
        self.assertEqual(sum(span.args.get("count", 0) for span in spans), 200_000 - kept)
        self.assertIn(f"{200_000 - kept} spans", output)
        self.assertTrue(all(span.end < math.inf for span in spans))

    def test_a_full_disk_ends_the_trace_but_not_the_job(self) -> None:
        job = self.start(PROGRAM, "torrent")
        self.wait_for(b"whole")
        subprocess.run(["prlimit", f"--pid={job.pid}", "--fsize=20000"], check=True)
        self.assertRegex(self.finish(job), "the trace ends here: .*too large")
        self.assertEqual(read_spans(self.path)[0].name, "whole")

    def test_a_job_whose_file_is_taken_says_so_and_leaves_it_alone(self) -> None:
        first = self.start(PROGRAM, "torrent")
        self.wait_for(b"whole")
        self.finish(self.start(PROGRAM, "mixture", ranks=2))
        self.assertIn("something else has replaced the trace", self.finish(first))
        self.check_mixture(read_spans(self.path), 2)

    def test_a_bad_path_is_an_error_that_names_it(self) -> None:
        os.mkfifo(self.path)
        for path, cause in (
            (self.path / "no", "Not a directory"),
            (self.path.parent, "Is a directory"),
            (self.path, "not a regular file"),
        ):
            output = self.finish(self.start(PROGRAM, "mixture", ranks=2, path=path), 1)
            for part in ("COLANE_TRACE", str(path), cause):
                self.assertIn(part, output)

    def test_a_bad_path_on_one_rank_ends_the_others(self) -> None:
        script = f"[ $COLANE_RANK = 0 ] || COLANE_TRACE=$COLANE_TRACE.d/no; exec {PROGRAM} mixture"
        job = self.start("tools/colane", "run", "--keep-going", "-n", "2", "sh", "-c", script)
        output = self.finish(job, 1)
        self.assertIn("cannot write the trace", output)
        self.assertIn("rank 0 failed", output)


class Prometheus(unittest.TestCase):
    def families(self, program: str) -> dict[str, Any]:
        command = ["env", "COLANE_RANKS=1", PROGRAM, program]
        text = subprocess.run(command, capture_output=True, check=True, timeout=40).stdout.decode()
        families = list(text_string_to_metric_families(text))  # type: ignore[no-untyped-call]
        self.assertEqual(len(families), 9)
        self.assertTrue(all(family.documentation and family.type != "unknown" for family in families))
        series = [(s.name, *sorted(s.labels.items())) for family in families for s in family.samples]
        self.assertEqual(len(series), len(set(series)))
        return {family.name: family.samples for family in families}

    def test_two_ranks_make_one_page_and_labels_stay_plain_text(self) -> None:
        families = self.families("counters")
        self.assertEqual({s.labels["model"] for samples in families.values() for s in samples}, {ODD_NAME})
        for name, count in (("sent_messages", 3), ("received_messages", 3), ("sent_bytes", 24), ("received_bytes", 24)):
            found = {
                (s.labels["rank"], s.labels["peer"], s.labels["lane"]): s.value for s in families[f"colane_{name}"]
            }
            expected = {("0", "1", "high"): count, ("1", "0", "high"): count}
            self.assertEqual(found, expected | {("0", "1", "normal"): 0, ("1", "0", "normal"): 0})
        self.assertEqual(len(families["colane_dispatch_delay_seconds"]), 2 * 2 * 6)

    def test_each_connection_has_its_own_series(self) -> None:
        sent = [s for s in self.families("serve")["colane_sent_bytes"] if s.value]
        self.assertEqual(sorted((s.labels["lane"], s.value) for s in sent), [("high", 4), ("normal", 4)])
        self.assertEqual(len({s.labels["connection"] for s in sent}), 2)


if __name__ == "__main__":
    unittest.main()
