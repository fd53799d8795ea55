"""A comparison's charts, in Vega-Lite. They show its first repeat."""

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
_MOST_POINTS = 400
_MOST_BARS = 120
_GREY, _RED = "#9ca3af", "#c1121f"
# Each is drawn over the ones before, and is sparser, so that lines which coincide all show.
_DASHES = ([14, 3], [9, 4], [6, 5], [4, 5], [3, 4], [2, 3], [2, 6], [1, 3])
_BASELINE_WIDTH, _WIDTH = 5, 2
_FAR_LIMIT = 2
"""A limit more than this many times the largest prompt would flatten the lines."""
_TOUCHING = 0.025
"""Points within this share of each axis are drawn as rings, one around the other."""
_RING, _NEXT_RING = 7, 6


class Charts:
    def __init__(self, compared: ArmComparison) -> None:
        self.compared, self.unit = compared, compared.unit
        self.baseline = printable(compared.baseline)
        self.lines = {
            printable(arm): timeline(trials[min(trials)], compared.by_step)
            for arm, trials in sorted(
                compared.arms.items(), key=lambda item: item[0] != compared.baseline
            )
        }
        self.end = max((at for points in self.lines.values() for at in points), default=1)

    def specs(self, name: str) -> list[Spec]:
        """One chart; for `cache`, one for each arm. None where the figures are unknown."""
        return [styled(chart) for chart in getattr(self, f"_{name}")()]

    def _growth(self) -> list[Spec]:
        if not (rows := self._series(lambda at, point: point.context_tokens)):
            return []
        chart = self._lines(rows, "prompt tokens", TOKEN_TICKS, ",")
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
        return [{"layer": [chart, *({"data": data, "mark": m, "encoding": level} for m in marks)]}]

    def _cost(self) -> list[Spec]:
        rows = self._series(lambda at, point: point.cumulative_cost)
        return [self._lines(rows, "cost so far", DOLLAR_TICKS, "$,.4f")] if rows else []

    def _ratio(self) -> list[Spec]:
        base = self.lines[self.baseline]
        rows = self._series(lambda at, point: point.ratio_to(base.get(at)))
        if not rows or len(self.lines) == 1:
            return []
        return [self._lines(rows, "prompt ÷ baseline's", {"format": "~f"}, ".2f")]

    def _cache(self) -> list[Spec]:
        width = math.ceil(self.end / _MOST_BARS)
        bars = {arm: _bars(points, width) for arm, points in self.lines.items()}
        top = 1.05 * max((row["high"] for rows in bars.values() for row in rows), default=0)
        return [self._stacked(arm, rows, width, top) for arm, rows in bars.items() if rows]

    def _loss(self) -> list[Spec]:
        rows: list[Row] = [
            {
                "arm": printable(arm.arm),
                "ratio": arm.to_baseline.ratio.value,
                "gone": 1 - kept,
                "lost": arm.total("lost"),
                "forgotten": arm.total("forgotten"),
                "needs": "lost or forgot"
                if arm.total("lost") or arm.total("forgotten")
                else "intact",
            }
            for arm in arm_totals(self.compared)
            if arm.to_baseline.ratio and (kept := arm.kept) is not None
        ]
        if len(rows) < 2:
            return []
        measure = "cost" if self.compared.verdict.measure == "work_cost" else "uncached tokens"
        gone, ratios = [row["gone"] for row in rows], [row["ratio"] for row in rows]
        across = [0, max(0.1, *gone)]
        up = [max(0, min(ratios) - 0.05), max(ratios) + 0.05]
        shapes = {"domain": ["intact", "lost or forgot"], "range": ["circle", "triangle-up"]}
        encoding = {
            "x": number(
                "gone",
                "text not kept",
                scale={"domain": across, "padding": 20, "nice": False},
                axis={"format": "%", "tickCount": 5},
            ),
            "y": number("ratio", f"{measure} ÷ baseline's", scale={"domain": up}),
            "color": self._by_arm(_GREY, COLOURS),
            "tooltip": [
                {"field": "arm"},
                number("ratio", "ratio", format=".2f"),
                number("gone", "not kept", format=".0%"),
                *(number(field, field) for field in ("lost", "forgotten")),
            ],
        }
        if any(row["needs"] != "intact" for row in rows):
            encoding["shape"] = {"field": "needs", "title": None, "scale": shapes}
        return [_rings(rows, {"gone": across[1], "ratio": up[1] - up[0]}, encoding)]

    def _series(self, figure: Callable[[int, TimelinePoint], float | None]) -> list[Row]:
        rows = []
        for arm, points in self.lines.items():
            known = [
                (at, v) for at, point in points.items() if (v := figure(at, point)) is not None
            ]
            named = {"arm": arm, "baseline": arm == self.baseline}
            rows += [named | {"at": at, "value": value} for at, value in _thinned(known)]
        return rows

    def _lines(self, rows: list[Row], title: str, ticks: Spec, exact: str) -> Spec:
        encoding = {
            "x": self._x("at"),
            "y": number("value", title, axis=ticks),
            "color": self._by_arm(_GREY, COLOURS),
            "tooltip": [
                {"field": "arm"},
                number("at", self.unit),
                number("value", title, format=exact),
            ],
        }
        legend = {"symbolType": "stroke", "symbolSize": 900, "symbolStrokeWidth": _WIDTH}
        wider = {"test": "datum.baseline", "value": _BASELINE_WIDTH}
        strokes = {
            "strokeDash": self._by_arm([1, 0], _DASHES) | {"legend": legend},
            "strokeWidth": {"condition": wider, "value": _WIDTH},
        }
        lines = {"data": {"values": rows}, "mark": "line", "encoding": encoding | strokes}
        ends = list({row["arm"]: row for row in rows}.values())
        spans = {"at": self.end, "value": max(row["value"] for row in rows)}
        return {"layer": [lines, _rings(ends, spans, encoding)]}

    def _stacked(self, arm: str, rows: list[Row], width: int, top: float) -> Spec:
        kinds = {"domain": ["cached", "uncached", "break"], "range": ["#b9d7ea", COLOURS[1], _RED]}
        per = f"tokens per {self.unit}" if width == 1 else f"mean per {self.unit}"
        legend = {"direction": "horizontal"}
        encoding = {
            "x": self._x("start") | {"scale": {"domain": [0, self.end], "nice": False}},
            "y": number("high", per, scale={"domain": [0, top]}, axis=TOKEN_TICKS),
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

    def _x(self, field: str) -> Spec:
        return number(field, self.unit, axis={"tickMinStep": 1, "format": ",d", "grid": False})

    def _by_arm(self, of_baseline: Any, of_others: tuple[Any, ...]) -> Spec:
        looks = [of_baseline, *islice(cycle(of_others), len(self.lines) - 1)]
        return {"field": "arm", "title": None, "scale": {"domain": [*self.lines], "range": looks}}


def _rings(rows: list[Row], spans: dict[str, float], encoding: Spec) -> Spec:
    """A ring for each row, wider than any that it would hide. `spans` has each axis's length."""
    placed: list[Row] = []
    for row in rows:
        taken = {
            other["across"]
            for other in placed
            if all(abs(row[axis] - other[axis]) <= _TOUCHING * span for axis, span in spans.items())
        }
        widths = range(_RING, _RING + _NEXT_RING * len(rows), _NEXT_RING)
        across = next(width for width in widths if width not in taken)
        placed.append(row | {"across": across, "area": across**2})
    return {
        "data": {"values": placed},
        "mark": {"type": "point", "strokeWidth": 2.5, "opacity": 1},
        "encoding": encoding | {"size": number("area", scale=None)},
    }


def _thinned(series: list[tuple[int, float]]) -> list[tuple[int, float]]:
    """Fewer points, keeping both ends and each stretch's peak and trough."""
    if len(series) <= _MOST_POINTS:
        return series
    width = math.ceil(2 * len(series) / _MOST_POINTS)
    kept = {series[0], series[-1]}
    for start in range(0, len(series), width):
        stretch = sorted(series[start : start + width], key=lambda point: point[1])
        kept |= {stretch[0], stretch[-1]}
    return sorted(kept)


def _bars(points: dict[int, TimelinePoint], width: int) -> list[Row]:
    """Cached and uncached tokens, as means over `width` points, and a mark over any break."""
    known = [(at, p) for at, p in points.items() if None not in (p.prompt_tokens, p.cached_tokens)]
    rows = []
    for start in range(0, len(known), width):
        places, stretch = zip(*known[start : start + width], strict=True)
        prompt = sum(point.prompt_tokens for point in stretch) / len(stretch)
        cached = sum(point.cached_tokens for point in stretch) / len(stretch)
        span = {"start": places[0] - 1, "end": places[-1]}
        for kind, low, high in (("cached", 0, cached), ("uncached", cached, prompt)):
            rows.append({**span, "kind": kind, "low": low, "high": high, "count": high - low})
        if breaks := sum(point.breaks for point in stretch):
            middle = (span["start"] + span["end"]) / 2
            rows.append({**span, "start": middle, "kind": "break", "high": prompt, "count": breaks})
    return rows
