"""Builds the Vega-Lite charts that compare arms on one scenario and provider.

Charts over time show the first repeat. Their x axis, called the position here, counts turns, or
steps where a scenario has too few turns.
"""

import math
from collections.abc import Callable
from itertools import cycle, islice
from typing import Any

from outlast.bench.analysis.arm_totals import arm_totals
from outlast.bench.analysis.run_analysis import ArmComparison
from outlast.bench.analysis.timeline import TimelinePoint, timeline
from outlast.io.write.charts import COLOURS, DOLLAR_TICKS, TOKEN_TICKS, Spec, number, styled
from outlast.io.write.terminal import printable

Row = dict[str, Any]

# More points than this cannot be told apart, and would only slow the page.
_MAX_POINTS = 400
_MAX_BARS = 120
_GREY = "#9ca3af"
_RED = "#c1121f"
_PALE_BLUE = "#b9d7ea"
_SOLID = [1, 0]
# Each line is drawn over the earlier ones with sparser dashes, so lines that coincide all show.
_DASHES = ([14, 3], [9, 4], [6, 5], [4, 5], [3, 4], [2, 3], [2, 6], [1, 3])
_BASELINE_WIDTH = 5
_LINE_WIDTH = 2
_FAR_LIMIT = 2
"""A limit more than this many times the largest prompt would flatten the lines."""
_TOUCHING = 0.025
"""Points within this share of each axis are drawn as rings, one around the other."""
_SMALLEST_RING = 7
_RING_STEP = 6


class Charts:
    """Builds each kind of chart from the timelines of one comparison's arms."""

    def __init__(self, compared: ArmComparison) -> None:
        self.compared = compared
        self.unit = compared.unit
        self.baseline = printable(compared.baseline)
        self.timelines: dict[str, dict[int, TimelinePoint]] = {}
        baseline_first = sorted(compared.arms, key=lambda arm: arm != compared.baseline)
        for arm in baseline_first:
            trials = compared.arms[arm]
            first_repeat = trials[min(trials)]
            self.timelines[printable(arm)] = timeline(first_repeat, compared.by_step)
        self.last_position = max(
            (position for points in self.timelines.values() for position in points), default=1
        )

    def specs(self, name: str) -> list[Spec]:
        """Return the specifications of the named chart, or none if its figures are unknown.

        `cache` has one specification for each arm. Every other chart has a single one.
        """
        builders = {
            "growth": self._growth_chart,
            "cost": self._cost_chart,
            "ratio": self._ratio_chart,
            "cache": self._cache_charts,
            "loss": self._loss_chart,
        }
        return [styled(chart) for chart in builders[name]()]

    def _growth_chart(self) -> list[Spec]:
        """Chart each arm's prompt size, with the context limit marked in red."""
        if not (rows := self._series(lambda position, point: point.context_tokens)):
            return []
        chart = self._line_chart(rows, "prompt tokens", TOKEN_TICKS, ",")
        limit = self.compared.limit or 0
        label: Spec = {"type": "text", "align": "left", "x": 4, "dy": -7, "color": _RED}
        if limit > _FAR_LIMIT * max(row["value"] for row in rows):
            marks = [label | {"y": 0, "text": f"limit: {limit:,}, far above"}]
            level = {}
        else:
            rule: Spec = {"type": "rule", "color": _RED, "strokeDash": [4, 4]}
            marks = [rule, label | {"text": f"limit: {limit:,}"}]
            level = {"y": number("value", "prompt tokens")}
        data = {"values": [{"value": limit}]}
        limit_layers = [{"data": data, "mark": mark, "encoding": level} for mark in marks]
        return [{"layer": [chart, *limit_layers]}]

    def _cost_chart(self) -> list[Spec]:
        rows = self._series(lambda position, point: point.cumulative_cost)
        return [self._line_chart(rows, "cost so far", DOLLAR_TICKS, "$,.4f")] if rows else []

    def _ratio_chart(self) -> list[Spec]:
        """Chart each arm's prompt size as a multiple of the baseline's."""
        base = self.timelines[self.baseline]
        rows = self._series(lambda position, point: point.ratio_to(base.get(position)))
        if not rows or len(self.timelines) == 1:
            return []
        return [self._line_chart(rows, "prompt ÷ baseline's", {"format": "~f"}, ".2f")]

    def _cache_charts(self) -> list[Spec]:
        """Chart each arm's cached and uncached tokens as stacked bars, all on one scale."""
        bar_width = math.ceil(self.last_position / _MAX_BARS)
        bars = {arm: _bar_rows(points, bar_width) for arm, points in self.timelines.items()}
        y_max = 1.05 * max((row["high"] for rows in bars.values() for row in rows), default=0)
        return [
            self._stacked_bars(arm, rows, bar_width, y_max) for arm, rows in bars.items() if rows
        ]

    def _loss_chart(self) -> list[Spec]:
        """Plot each arm's cost against the share of the text that it does not keep."""
        rows = self._loss_rows()
        if len(rows) < 2:
            return []
        measure = "cost" if self.compared.verdict.measure == "work_cost" else "uncached tokens"
        ratios = [row["ratio"] for row in rows]
        x_max = max(0.1, *(row["gone"] for row in rows))
        y_min = max(0, min(ratios) - 0.05)
        y_max = max(ratios) + 0.05
        encoding = {
            "x": number(
                "gone",
                "text not kept",
                scale={"domain": [0, x_max], "padding": 20, "nice": False},
                axis={"format": "%", "tickCount": 5},
            ),
            "y": number("ratio", f"{measure} ÷ baseline's", scale={"domain": [y_min, y_max]}),
            "color": self._style_by_arm(_GREY, COLOURS),
            "tooltip": [
                {"field": "arm"},
                number("ratio", "ratio", format=".2f"),
                number("gone", "not kept", format=".0%"),
                number("lost", "lost"),
                number("forgotten", "forgotten"),
            ],
        }
        if any(row["needs"] != "intact" for row in rows):
            shapes = {"domain": ["intact", "lost or forgot"], "range": ["circle", "triangle-up"]}
            encoding["shape"] = {"field": "needs", "title": None, "scale": shapes}
        return [_rings(rows, {"gone": x_max, "ratio": y_max - y_min}, encoding)]

    def _loss_rows(self) -> list[Row]:
        rows = []
        for arm in arm_totals(self.compared):
            if not arm.to_baseline.ratio or arm.kept is None:
                continue
            lost, forgotten = arm.total("lost"), arm.total("forgotten")
            rows.append(
                {
                    "arm": printable(arm.arm),
                    "ratio": arm.to_baseline.ratio.value,
                    "gone": 1 - arm.kept,
                    "lost": lost,
                    "forgotten": forgotten,
                    "needs": "lost or forgot" if lost or forgotten else "intact",
                }
            )
        return rows

    def _series(self, value_at: Callable[[int, TimelinePoint], float | None]) -> list[Row]:
        """Return a data row for each arm and position at which `value_at` knows the value."""
        rows = []
        for arm, points in self.timelines.items():
            values = ((position, value_at(position, point)) for position, point in points.items())
            known = [(position, value) for position, value in values if value is not None]
            labels = {"arm": arm, "baseline": arm == self.baseline}
            rows += [
                labels | {"at": position, "value": value} for position, value in _downsample(known)
            ]
        return rows

    def _line_chart(self, rows: list[Row], title: str, ticks: Spec, tooltip_format: str) -> Spec:
        """Return a chart with a line for each arm, and a ring where each line ends."""
        encoding = {
            "x": self._x_axis("at"),
            "y": number("value", title, axis=ticks),
            "color": self._style_by_arm(_GREY, COLOURS),
            "tooltip": [
                {"field": "arm"},
                number("at", self.unit),
                number("value", title, format=tooltip_format),
            ],
        }
        legend = {"symbolType": "stroke", "symbolSize": 900, "symbolStrokeWidth": _LINE_WIDTH}
        wider_baseline = {"test": "datum.baseline", "value": _BASELINE_WIDTH}
        strokes = {
            "strokeDash": self._style_by_arm(_SOLID, _DASHES) | {"legend": legend},
            "strokeWidth": {"condition": wider_baseline, "value": _LINE_WIDTH},
        }
        lines = {"data": {"values": rows}, "mark": "line", "encoding": encoding | strokes}
        last_points = list({row["arm"]: row for row in rows}.values())
        axis_lengths = {"at": self.last_position, "value": max(row["value"] for row in rows)}
        return {"layer": [lines, _rings(last_points, axis_lengths, encoding)]}

    def _stacked_bars(self, arm: str, rows: list[Row], bar_width: int, y_max: float) -> Spec:
        """Return one arm's bar chart, with an arrow over each bar that holds a cache break."""
        kinds = {"domain": ["cached", "uncached", "break"], "range": [_PALE_BLUE, COLOURS[1], _RED]}
        y_title = f"tokens per {self.unit}" if bar_width == 1 else f"mean per {self.unit}"
        legend = {"direction": "horizontal"}
        encoding = {
            "x": self._x_axis("start")
            | {"scale": {"domain": [0, self.last_position], "nice": False}},
            "y": number("high", y_title, scale={"domain": [0, y_max]}, axis=TOKEN_TICKS),
            "color": {"field": "kind", "title": None, "scale": kinds, "legend": legend},
            "tooltip": [
                number("end", self.unit),
                {"field": "kind"},
                number("count", "count", format=",.0f"),
            ],
        }
        bars = {
            "transform": [{"filter": "datum.kind != 'break'"}],
            "mark": "rect",
            "encoding": encoding | {"x2": {"field": "end"}, "y2": {"field": "low"}},
        }
        arrow = {"shape": "triangle-down", "filled": True, "size": 30, "opacity": 1, "yOffset": -4}
        breaks = {
            "transform": [{"filter": "datum.kind == 'break'"}],
            "mark": {"type": "point", **arrow},
            "encoding": encoding,
        }
        title = {"text": arm, "anchor": "start", "fontSize": 13, "limit": 300}
        return {"data": {"values": rows}, "layer": [bars, breaks], "title": title, "height": 150}

    def _x_axis(self, field: str) -> Spec:
        return number(field, self.unit, axis={"tickMinStep": 1, "format": ",d", "grid": False})

    def _style_by_arm(self, baseline_style: Any, other_styles: tuple[Any, ...]) -> Spec:
        """Return a scale that gives the baseline one style, and the other arms the rest in turn."""
        styles = [baseline_style, *islice(cycle(other_styles), len(self.timelines) - 1)]
        return {
            "field": "arm",
            "title": None,
            "scale": {"domain": [*self.timelines], "range": styles},
        }


def _rings(rows: list[Row], axis_lengths: dict[str, float], encoding: Spec) -> Spec:
    """Return a layer that marks each row with a ring, sized so that it hides no other ring."""

    def touches(row: Row, other: Row) -> bool:
        return all(
            abs(row[axis] - other[axis]) <= _TOUCHING * length
            for axis, length in axis_lengths.items()
        )

    placed: list[Row] = []
    for row in rows:
        taken = {other["across"] for other in placed if touches(row, other)}
        diameter = _SMALLEST_RING
        while diameter in taken:
            diameter += _RING_STEP
        placed.append(row | {"across": diameter, "area": diameter**2})
    return {
        "data": {"values": placed},
        "mark": {"type": "point", "strokeWidth": 2.5, "opacity": 1},
        "encoding": encoding | {"size": number("area", scale=None)},
    }


def _downsample(series: list[tuple[int, float]]) -> list[tuple[int, float]]:
    """Return fewer points, keeping both ends, and the highest and lowest of each stretch."""
    if len(series) <= _MAX_POINTS:
        return series
    width = math.ceil(2 * len(series) / _MAX_POINTS)
    kept = {series[0], series[-1]}
    for start in range(0, len(series), width):
        stretch = sorted(series[start : start + width], key=lambda point: point[1])
        kept |= {stretch[0], stretch[-1]}
    return sorted(kept)


def _bar_rows(points: dict[int, TimelinePoint], bar_width: int) -> list[Row]:
    """Return rows for bars that each average `bar_width` points, and for their cache breaks."""
    known = [
        (position, point)
        for position, point in points.items()
        if None not in (point.prompt_tokens, point.cached_tokens)
    ]
    rows = []
    for start in range(0, len(known), bar_width):
        positions, stretch = zip(*known[start : start + bar_width], strict=True)
        prompt = sum(point.prompt_tokens for point in stretch) / len(stretch)
        cached = sum(point.cached_tokens for point in stretch) / len(stretch)
        span = {"start": positions[0] - 1, "end": positions[-1]}
        for kind, low, high in (("cached", 0, cached), ("uncached", cached, prompt)):
            rows.append({**span, "kind": kind, "low": low, "high": high, "count": high - low})
        if breaks := sum(point.breaks for point in stretch):
            middle = (span["start"] + span["end"]) / 2
            rows.append({**span, "start": middle, "kind": "break", "high": prompt, "count": breaks})
    return rows
