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
from outlast.io.write.charts import (
    COLOURS,
    COUNT_TICKS,
    DOLLAR_TICKS,
    TOKEN_TICKS,
    Spec,
    limit_layers,
    number,
    styled,
)
from outlast.io.write.terminal import printable

Row = dict[str, Any]

# More points than this cannot be told apart, and would only slow the page.
_MAX_POINTS = 400
_GREY = "#9ca3af"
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
        self.timelines = {
            printable(arm): timeline(trial, compared.by_step)
            for arm, trial in compared.first_repeats.items()
        }
        self.last_position = max(
            (position for points in self.timelines.values() for position in points), default=1
        )

    def spec(self, name: str) -> Spec | None:
        """Return the named chart, or None if its figures are unknown."""
        builders = {
            "growth": self._growth_chart,
            "cost": self._cost_chart,
            "ratio": self._ratio_chart,
            "loss": self._loss_chart,
        }
        chart = builders[name]()
        return styled(chart) if chart else None

    def _growth_chart(self) -> Spec | None:
        """Chart each arm's prompt size, with the context limit marked in red."""
        if not (rows := self._series(lambda position, point: point.context_tokens)):
            return None
        chart = self._line_chart(rows, "prompt tokens", TOKEN_TICKS, ",")
        limit = self.compared.limit or 0
        is_far = limit > _FAR_LIMIT * max(row["value"] for row in rows)
        y = number("value", "prompt tokens")
        return {"layer": [chart, *limit_layers(limit, y, is_far=is_far)]}

    def _cost_chart(self) -> Spec | None:
        rows = self._series(lambda position, point: point.cumulative_cost)
        return self._line_chart(rows, "cost so far", DOLLAR_TICKS, "$,.4f") if rows else None

    def _ratio_chart(self) -> Spec | None:
        """Chart each arm's prompt size as a multiple of the baseline's."""
        base = self.timelines[self.baseline]
        rows = self._series(lambda position, point: point.ratio_to(base.get(position)))
        if not rows or len(self.timelines) == 1:
            return None
        return self._line_chart(rows, "prompt ÷ baseline's", {"format": "~f"}, ".2f")

    def _loss_chart(self) -> Spec | None:
        """Plot each arm's cost against the share of the text that it does not keep."""
        rows = self._loss_rows()
        if len(rows) < 2:
            return None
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
        return _rings(rows, {"gone": x_max, "ratio": y_max - y_min}, encoding)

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
            "x": number("at", self.unit, axis=COUNT_TICKS),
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
