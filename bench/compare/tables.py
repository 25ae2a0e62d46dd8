"""The comparison as Markdown."""

import math
import statistics
from dataclasses import dataclass

from .plan import COLANE, TABLES, TARGETS
from .results import Results, Row, Sample, Scores, is_rate, size_text

FIGURES = {"us": "µs", "p50_us": "p50 µs", "p99_us": "p99 µs", "bulk_gb_per_s": "bulk GB/s"}


@dataclass
class Line:
    row: Row
    figure: str
    own: Sample
    peer: str = ""
    theirs: Sample | None = None
    target: float | None = None

    @property
    def ratio(self) -> float | None:
        """Above 1, the subject is better."""
        if self.theirs is None:
            return None
        return self.own.value / self.theirs.value if is_rate(self.figure) else self.theirs.value / self.own.value

    @property
    def verdict(self) -> str:
        if self.ratio is None or self.target is None:
            return ""
        return "met" if self.ratio >= self.target else "**miss**"


def target_of(row: Row, figure: str) -> float | None:
    target = TARGETS.get((row.table, row.suite, row.case, row.size), {}).get(figure)
    return target[row.memory == "buffer"] if isinstance(target, tuple) else target


def lines_of(row: Row, scores: Scores, subject: str) -> list[Line]:
    own = scores[row][subject]
    figures = [figure for figure in FIGURES if figure in own]
    # Peers have only ordinary memory.
    peers = {side: each for side, each in scores.get(row._replace(memory="ordinary"), {}).items() if side != subject}
    if not peers:
        return [Line(row, figure, own[figure]) for figure in figures]
    lines = []
    for figure in figures:
        # A bulk rate goes with the median ping beside it. Each time has its own best peer.
        deciding = figures[0] if is_rate(figure) else figure
        _, best = min((each[deciding], side) for side, each in peers.items())
        target = target_of(row, figure) if subject == COLANE else None
        lines.append(Line(row, figure, own[figure], best, peers[best][figure], target))
    return lines


def number(value: float) -> str:
    return f"{value:,.{max(0, 2 - math.floor(math.log10(value)))}f}" if value > 0 else "0"


def cells_of(line: Line, subject: str) -> dict[str, str]:
    row = line.row
    crossings = [sample.line_crossing_ns for sample in (line.own, line.theirs) if sample]
    unlike = max(crossings) > 2 * min(crossings)
    return {
        "Case": f"{row.suite} {row.case}",
        "Size": size_text(row.size),
        "Memory": row.memory if row.size else "",
        "Figure": FIGURES[line.figure],
        subject: number(line.own.value),
        "Best peer": number(line.theirs.value) if line.theirs else "",
        "Which": line.peer,
        "Ratio": f"{number(line.ratio)}×" if line.ratio else "",
        "Target": f"{line.target:g}×" if line.target else "",
        "Result": line.verdict,
        "Line, ns": " / ".join(f"{each:.0f}" for each in crossings) + (" !" if unlike else ""),
    }


def markdown_table(lines: list[Line], subject: str) -> str:
    """Padded, so that it reads as well in a terminal. Columns with nothing in them are left out."""
    rows = [cells_of(line, subject) for line in lines]
    columns = []
    for heading in rows[0]:
        cells = [row[heading] for row in rows]
        if any(cells):
            width = max(map(len, [heading, *cells]))
            numeric = heading in ("Size", subject, "Best peer", "Ratio", "Target")
            rule = "-" * (width - 1) + (":" if numeric else "-")
            columns.append([(text.rjust if numeric else text.ljust)(width) for text in [heading, rule, *cells]])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in zip(*columns, strict=True))


def markdown(results: Results, only_targets: bool) -> str:
    scores, subject = results.scores(), results.subject
    lines = [line for row in scores if subject in scores[row] for line in lines_of(row, scores, subject)]
    lines = [line for line in lines if not only_targets or target_of(line.row, line.figure)]
    parts = ["; ".join([results.machine, *results.versions]) + "."]
    if crossings := [run.line_crossing_ns for run in results.runs]:
        parts.append(
            f"Each figure is number {math.ceil(results.rounds / 4)} from the best of {results.rounds} runs. "
            f"A cache line crossed between the cores in {min(crossings):.0f} to {max(crossings):.0f} ns "
            f'(median {statistics.median(crossings):.0f}); "Line" is that time just before the runs shown, '
            'and "!" marks two runs that met unlike conditions.'
        )
    for name, table in TABLES.items():
        if chosen := [line for job in table.jobs for line in lines if line.row[:2] == (name, job.suite)]:
            parts += [f"### {table.title}", markdown_table(chosen, subject)]
    if verdicts := [line.verdict for line in lines if line.verdict]:
        parts.append(f"{verdicts.count('met')} of {len(verdicts)} targets met.")
    if subject != COLANE and (ratios := [max(line.ratio, 1 / line.ratio) for line in lines if line.ratio]):
        close = sum(ratio <= 1.07 for ratio in ratios)
        parts.append(f"{close} of {len(ratios)} figures are within 7% of themselves; the worst is {max(ratios):.2f}×.")
    if results.failures:
        parts += [
            "These launches failed, and their rows are incomplete:",
            "\n".join(f"- {f}" for f in results.failures),
        ]
    return "\n\n".join(parts)
