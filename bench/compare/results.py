"""The runs of one comparison, and the figure that stands for each row."""

import json
import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from .plan import KIB, MIB


@dataclass
class Run:
    table: str
    suite: str
    side: str
    line_crossing_ns: float
    rows: list[dict[str, Any]]


class Row(NamedTuple):
    table: str
    suite: str
    case: str
    size: int
    memory: str


class Sample(NamedTuple):
    value: float
    line_crossing_ns: float


# By row, side and figure.
Scores = dict[Row, dict[str, dict[str, Sample]]]


def is_rate(figure: str) -> bool:
    return figure.endswith("_per_s")


def typical(figure: str, samples: list[Sample]) -> Sample:
    """The third best of twelve, and the same quantile of any other number."""
    return sorted(samples, reverse=is_rate(figure))[math.ceil(len(samples) / 4) - 1]


def size_text(size: int) -> str:
    unit, name = next((unit, name) for unit, name in ((MIB, "MiB"), (KIB, "KiB"), (1, "B")) if size % unit == 0)
    return f"{size // unit} {name}" if size else ""


@dataclass
class Results:
    subject: str
    rounds: int
    machine: str
    versions: list[str]
    runs: list[Run] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self)) + "\n")

    @staticmethod
    def load(path: Path) -> "Results":
        fields = json.loads(path.read_text())
        return Results(**fields | {"runs": [Run(**run) for run in fields["runs"]]})

    def scores(self) -> Scores:
        """The subject's rows come first, in the order in which it measures them."""
        samples: dict[Row, dict[str, dict[str, list[Sample]]]] = {}
        for run in sorted(self.runs, key=lambda run: run.side != self.subject):
            for line in run.rows:
                row = Row(run.table, run.suite, line["case"], line["size"], line["memory"])
                figures = samples.setdefault(row, {}).setdefault(run.side, {})
                for figure, value in line["figures"].items():
                    figures.setdefault(figure, []).append(Sample(value, run.line_crossing_ns))
        return {
            row: {
                side: {name: typical(name, each) for name, each in figures.items()} for side, figures in sides.items()
            }
            for row, sides in samples.items()
        }
