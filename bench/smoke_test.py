#!/usr/bin/env python3
"""Runs the benchmarks named as arguments very briefly, and checks the arithmetic of the comparison."""

import json
import math
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

from compare import plots, tables
from compare.plan import MIB
from compare.results import Results, Run

SUITES = sys.argv[1:]
SIZES = {1024, 73728}


def run(command: list[str], ranks: int | None = None) -> subprocess.CompletedProcess[str]:
    environment = os.environ | ({"COLANE_RANKS": str(ranks)} if ranks else {})
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120, check=False)


class Benchmarks(unittest.TestCase):
    def check(self, suite: str, ranks: int, launcher: list[str]) -> None:
        options = ["--json", "--milliseconds=1", "--sizes=1KiB,72KiB"] + (["--region=1MiB"] if suite == "lanes" else [])
        process = run([*launcher, f"bench/{suite}", *options], None if launcher else ranks)
        self.assertEqual(process.returncode, 0, process.stderr)
        report = json.loads(process.stdout)
        self.assertEqual((report["suite"], report["ranks"], report["transport"]), (suite, ranks, "shm"))
        measured = {(row["size"], row["memory"]) for row in report["rows"] if row["size"]}
        sizes = set() if suite == "teams" else SIZES
        self.assertTrue(report["rows"])
        self.assertEqual(measured, {(size, memory) for size in sizes for memory in ("ordinary", "buffer")})
        for row in report["rows"]:
            figures = row["figures"]
            self.assertTrue(all(0 < value < math.inf for value in figures.values()), row)
            if "us" not in figures:
                percentiles = [figures[f"{name}_us"] for name in plots.PERCENTILES]
                self.assertEqual(percentiles, sorted(percentiles))
                self.assertEqual("bulk_gb_per_s" in figures, row["size"] > 0)

    def test_each_reports_every_size_as_three_threads_and_as_two_processes(self) -> None:
        self.assertTrue(SUITES)
        for suite in SUITES:
            with self.subTest(suite):
                self.check(suite, 3, [])
                self.check(suite, 2, ["tools/colane", "run", "-n", "2"])

    def test_a_mistake_is_named(self) -> None:
        for option, ranks, cause in (("--sizes=12", 2, "12"), ("--cases=up", 2, "up"), ("--quick", 1, "two ranks")):
            process = run(["bench/p2p", option], ranks)
            self.assertNotEqual(process.returncode, 0)
            self.assertIn(cause, process.stderr)


class Comparison(unittest.TestCase):
    def setUp(self) -> None:
        """In the nth best of twelve runs, a side takes n times its best time and has 1/n of its best rate."""
        self.results = Results("colane", 12, "a machine", [])
        for side, time, rate in (("mpich", 400, 24), ("colane", 2, 18), ("ucx", 100, 12)):
            for n in (5, 12, 1, 7, 3, 9, 2, 11, 4, 8, 6, 10):
                figures = {f"{name}_us": time * n for name in plots.PERCENTILES} | {"bulk_gb_per_s": rate / n}
                rows = [{"case": "high_lane", "size": MIB, "memory": "ordinary", "figures": figures}]
                self.results.runs.append(Run("shm", "lanes", side, 50, rows))

    def test_third_best_runs_are_compared_with_the_best_peer(self) -> None:
        scores = self.results.scores()
        (row,) = scores
        lines = tables.lines_of(row, scores, "colane")
        self.assertEqual(
            [(line.figure, line.own.value, line.peer, line.ratio, line.verdict) for line in lines],
            [
                ("p50_us", 6, "ucx", 50, "met"),
                ("p99_us", 6, "ucx", 50, "met"),
                ("bulk_gb_per_s", 6, "ucx", 1.5, "**miss**"),
            ],
        )

    def test_saved_results_give_the_same_table_and_a_plot(self) -> None:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            self.results.save(folder / "results.json")
            loaded = Results.load(folder / "results.json")
            self.assertEqual(tables.markdown(loaded, False), tables.markdown(self.results, False))
            plots.draw(loaded, folder)
            self.assertIn("ucx, 4.0 GB/s", ElementTree.parse(folder / "shm_lanes_1MiB.svg").getroot().itertext())


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
