"""The comparison as SVG line charts with a logarithmic time axis."""

import math
from html import escape
from pathlib import Path

from .plan import COLANE, MIB, TABLES, WAYS
from .results import Results, Row, Sample, placements_by_use, size_text, typical, within

WIDTH, HEIGHT = 820, 400
LEFT, RIGHT, TOP, BOTTOM = 70, 580, 45, 355
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555", "#882255"]
PERCENTILES = ["p50", "p90", "p99", "max"]
FEWEST_SIZES = 8

# By name: the microseconds at each position.
Series = dict[str, dict[float, float]]
# By row, side and figure.
Scores = dict[Row, dict[str, dict[str, Sample]]]


def text(x: float, y: float, content: str, anchor: str = "middle", size: int = 12) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" font-size="{size}">{escape(content)}</text>'


def polyline(points: list[tuple[float, float]], style: str) -> str:
    return f'<polyline points="{" ".join(f"{x:.1f},{y:.1f}" for x, y in points)}" fill="none" {style}/>'


def chart(title: str, ticks: dict[float, str], series: Series) -> str:
    exponents = [math.log10(value) for points in series.values() for value in points.values()]
    low, high = math.floor(min(exponents)), math.floor(max(exponents)) + 1

    def x_of(position: float) -> float:
        return LEFT + (RIGHT - LEFT) * (position - min(ticks)) / (max(ticks) - min(ticks))

    def y_of(value: float) -> float:
        return BOTTOM - (BOTTOM - TOP) * (math.log10(value) - low) / (high - low)

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" font-family="sans-serif">',
        f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>',
        text(LEFT, 25, title, "start", 15),
    ]
    for value in (10.0**exponent for exponent in range(low, high + 1)):
        label = f"{value / 1000:g} ms" if value >= 1000 else f"{value:g} µs"
        parts.append(polyline([(LEFT, y_of(value)), (RIGHT, y_of(value))], 'stroke="#dddddd"'))
        parts.append(text(LEFT - 8, y_of(value) + 4, label, "end"))
    for position, label in ticks.items():
        parts.append(polyline([(x_of(position), TOP), (x_of(position), BOTTOM)], 'stroke="#eeeeee"'))
        parts.append(text(x_of(position), BOTTOM + 20, label, size=10))
    for index, (name, points) in enumerate(series.items()):
        style = f'stroke="{COLOURS[index % len(COLOURS)]}" '
        style += 'stroke-width="2.5"' if name.startswith(COLANE) else 'stroke-width="1.5" stroke-dasharray="6 3"'
        parts.append(polyline([(x_of(x), y_of(value)) for x, value in sorted(points.items())], style))
        y = TOP + 10 + 22 * index
        parts += [polyline([(RIGHT + 15, y), (RIGHT + 39, y)], style), text(RIGHT + 45, y + 4, name, "start", 11)]
    return "\n".join([*parts, "</svg>\n"])


def colane_first(series: Series) -> Series:
    """A side keeps its colour whatever the order of the runs."""
    return dict(sorted(series.items(), key=lambda item: (not item[0].startswith(COLANE), item[0])))


def time_against_size(scores: Scores, table: str, suite: str, case: str) -> str | None:
    series: Series = {}
    for row, sides in scores.items():
        for side, figures in sides.items():
            if row[:3] == (table, suite, case) and row.size and "us" in figures:
                name = side if row.memory == "ordinary" else f"{side}, {row.memory}"
                series.setdefault(name, {})[math.log2(row.size)] = figures["us"].value
    positions = {position for points in series.values() for position in points}
    if len(positions) < FEWEST_SIZES:
        return None
    first, last = math.floor(min(positions)), math.ceil(max(positions))
    step = math.ceil((last - first) / 10)
    ticks = {float(power): size_text(2**power) for power in range(first, last + step, step)}
    title = f"{TABLES[table].title}: {suite} {case}, time against size"
    return chart(title, ticks, colane_first(series))


def percentiles(scores: Scores, table: str, suite: str, size: int) -> str | None:
    series: Series = {}
    for case, bulk in (("idle", 0), ("same_lane", size), ("high_lane", size)):
        for side, figures in scores.get(Row(table, suite, case, bulk, "ordinary"), {}).items():
            if side == COLANE or case == "high_lane":
                name = f"{side}, {case.replace('_', ' ')}" if side == COLANE else side
                name += f", {figures['bulk_gb_per_s'].value:.1f} GB/s" if bulk else ""
                series[name] = {index: figures[f"{each}_us"].value for index, each in enumerate(PERCENTILES)}
    title = f"{TABLES[table].title}: {suite}, latency of 8 bytes beside bulk of {size_text(size)}"
    return chart(title, dict(enumerate(PERCENTILES)), colane_first(series)) if series else None


def scores_of(results: Results) -> Scores:
    """Between processes, in aligned memory, and as far as they allow in the one placement that was most common."""
    samples = {row: sides for row, sides in results.samples().items() if row.way == WAYS[0]}
    every = [each for sides in samples.values() for figures in sides.values() for each in figures.values()]
    usual = placements_by_use(every)[0]
    return {
        row: {
            side: {name: typical(name, within(usual, each) or each) for name, each in figures.items()}
            for side, figures in sides.items()
        }
        for row, sides in samples.items()
        if row.memory != "unaligned"
    }


def draw(results: Results, folder: Path) -> None:
    scores = scores_of(results)
    charts = {"_".join(case): time_against_size(scores, *case) for case in {row[:3] for row in scores}}
    for table, suite, case, size, *_ in scores:
        if case == "high_lane" and size >= MIB:
            charts[f"{table}_{suite}_{size_text(size).replace(' ', '')}"] = percentiles(scores, table, suite, size)
    for name, content in charts.items():
        if content:
            (folder / f"{name}.svg").write_text(content)
