"""Line charts as SVG that needs no stylesheet, for a page or for a file of its own."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from markupsafe import Markup

from weblica.report.pages import fragment

Point = tuple[float, float]

COLOURS = ("#5b74ec", "#e08a1e", "#2fa671", "#e2596a", "#a86ad8", "#3aa7c9", "#a3845a", "#d873b8")
"""Colours that can be read on white and on black."""
MAX_POINTS = 300

_LEFT, _RIGHT, _TOP, _BOTTOM = 48, 18, 36, 40
_LETTER_WIDTH, _ROW_HEIGHT, _KEY_WIDTH = 7, 20, 44
_MAX_DOTS = 40


@dataclass(frozen=True)
class Series:
    """One line of a chart."""

    name: str
    """Lines of one name share a colour and a place in the legend, as the seeds of an experiment do."""
    points: Sequence[Point]
    faint: bool = False


@dataclass(frozen=True)
class Chart:
    """A line chart. `across` is the label of its x axis."""

    title: str
    lines: Sequence[Series]
    across: str = "step"
    percent: bool = False
    levels: Mapping[str, float] = field(default_factory=dict)
    """Horizontal baselines."""
    span: tuple[float, ...] = (0,)
    """Values that the y axis includes, besides the data's."""


def draw_charts(charts: Sequence[Chart], width: int = 420, height: int = 240) -> Markup:
    """One SVG of the charts side by side, each `width` by `height`, above one legend."""
    names = dict.fromkeys(line.name for chart in charts for line in chart.lines)
    colours = {name: COLOURS[place % len(COLOURS)] for place, name in enumerate(names)}
    legend = []
    x, y = _LEFT, height + _ROW_HEIGHT // 2
    shown = {line.name for chart in charts for line in chart.lines if line.points}
    for name in (name for name in names if name and name in shown):
        if x > _LEFT and x + _KEY_WIDTH + _LETTER_WIDTH * len(name) > width * len(charts):
            x, y = _LEFT, y + _ROW_HEIGHT
        legend.append((name, x, y))
        x += _KEY_WIDTH + _LETTER_WIDTH * len(name)
    panels = [_panel(chart, width, height) for chart in charts]
    box = {
        "left": _LEFT,
        "right": width - _RIGHT,
        "bottom": height - _BOTTOM,
        "width": width,
        "height": y + _ROW_HEIGHT // 2,
    }
    return Markup(fragment("chart.html", panels=panels, colours=colours, legend=legend, **box))


def ticks(low: float, high: float, least_step: float = 0) -> list[float]:
    """At most seven round numbers, from `low` or below to `high` or above."""
    rough = max((high - low) / 5 or abs(high) / 5 or 1, least_step)
    unit = 10 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough * 0.999)
    first = math.floor(low / step + 1e-9)
    return [step * count for count in range(first, max(math.ceil(high / step - 1e-9), first + 1) + 1)]


def _panel(chart: Chart, width: int, height: int) -> dict[str, Any]:
    lines = [(line, points) for line in chart.lines if (points := _downsample(line.points))]
    xs = [x for _, points in lines for x, _ in points] or [0]
    ys = [*(y for _, points in lines for _, y in points), *chart.levels.values(), *chart.span] or [0]
    first, last = min(0, *xs), max(1, *xs)
    y_ticks = ticks(min(ys), max(ys), 0.01 if chart.percent else 0)

    def at_x(x: float) -> float:
        return round(_LEFT + (width - _LEFT - _RIGHT) * (x - first) / (last - first), 1)

    def at_y(y: float) -> float:
        return round(_TOP + (height - _TOP - _BOTTOM) * (y_ticks[-1] - y) / (y_ticks[-1] - y_ticks[0]), 1)

    def y_label(y: float) -> str:
        return f"{100 * y:.3g}%" if chart.percent else _abbreviate(y)

    return {
        "chart": chart,
        "across": [(at_x(x), _abbreviate(x)) for x in ticks(first, last, 1) if first <= x <= last],
        "upright": [(at_y(y), y_label(y)) for y in y_ticks],
        "levels": [(at_y(y), name) for name, y in chart.levels.items()],
        "lines": [
            (line, [(at_x(x), at_y(y), f"{chart.across} {_abbreviate(x)}: {y_label(y)}") for x, y in points])
            for line, points in lines
        ],
        "most_dots": _MAX_DOTS,
    }


def _downsample(points: Sequence[Point]) -> list[Point]:
    """The finite points of a line, with neighbours averaged if there are too many."""
    finite = [point for point in points if all(map(math.isfinite, point))]
    size = math.ceil(len(finite) / MAX_POINTS) or 1
    runs = (finite[start : start + size] for start in range(0, len(finite), size))
    return [(fmean(x for x, _ in run), fmean(y for _, y in run)) for run in runs]


def _abbreviate(value: float) -> str:
    for unit, size in (("M", 1e6), ("k", 1e3)):
        if abs(value) >= size:
            return f"{value / size:.4g}{unit}"
    return f"{value:.3g}".replace("e-0", "e-")
