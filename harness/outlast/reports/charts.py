"""A comparison's charts, in Vega-Lite. They show its first repeat."""

import math
from collections.abc import Callable
from typing import Any

import altair as alt
from altair.utils.schemapi import debug_mode

from outlast.analysis.arm_totals import arm_totals
from outlast.analysis.run_analysis import ArmComparison
from outlast.analysis.timeline import Point, timeline
from outlast.display.terminal import printable

Row = dict[str, Any]
Spec = dict[str, Any]

# More points than this cannot be told apart, and would only slow the page.
_MOST_POINTS = 400
_MOST_BARS = 120
# Okabe and Ito's colours, which stay distinct under colour blindness, then a few more.
_COLOURS = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"),
    *("#7b3294", "#8c6d31", "#b5bd00", "#17becf", "#e7298a", "#1b1b1b"),
)
_GREY, _RED = "#6b7280", "#c1121f"
# Arms that coincide would otherwise hide each other.
_DASHES = ([1, 0], [7, 3], [2, 3], [10, 3, 2, 3])


class Charts:
    def __init__(self, compared: ArmComparison) -> None:
        self.compared, self.unit = compared, compared.unit
        self.lines = {
            printable(arm): timeline(trials[min(trials)], compared.by_step)
            for arm, trials in compared.arms.items()
        }
        self.baseline = printable(compared.baseline)
        self.arms = sorted(self.lines, key=lambda arm: arm != self.baseline)
        self.end = max((at for points in self.lines.values() for at in points), default=1)

    def specs(self, name: str) -> list[Spec]:
        """One chart; for `cache`, one for each arm. None where the figures are unknown."""
        # Altair's checks take seconds. The tests draw every chart instead.
        with debug_mode(False):
            drawn = getattr(self, f"_{name}")()
            return [_styled(chart).to_dict(validate=False) for chart in drawn]

    def _growth(self) -> list[Any]:
        rows = self._series(lambda at, point: point.context_tokens)
        limit = self.compared.limit or 0
        level = alt.Chart(_data([{"value": limit, "label": f"limit: {limit:,}"}])).encode(
            y="value:Q"
        )
        rule = level.mark_rule(color=_RED, strokeDash=[4, 4])
        label = level.mark_text(align="right", dy=-7, x="width", color=_RED).encode(text="label:N")
        return [self._lines(rows, "prompt tokens", "~s", ",") + rule + label] if rows else []

    def _cost(self) -> list[Any]:
        rows = self._series(lambda at, point: point.cumulative_cost)
        return [self._lines(rows, "cost so far", "$,~f", "$,.4f")] if rows else []

    def _ratio(self) -> list[Any]:
        base = self.lines[self.baseline]
        rows = self._series(lambda at, point: point.ratio_to(base.get(at)))
        if not rows or len(self.lines) == 1:
            return []
        return [self._lines(rows, "prompt ÷ baseline's", "~f", ".2f")]

    def _cache(self) -> list[Any]:
        width = math.ceil(self.end / _MOST_BARS)
        bars = {arm: _bars(points, width) for arm, points in self.lines.items()}
        top = 1.05 * max((row["high"] for rows in bars.values() for row in rows), default=0)
        return [self._stacked(arm, rows, width, top) for arm, rows in bars.items() if rows]

    def _loss(self) -> list[Any]:
        rows = [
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
        shapes = alt.Scale(domain=["intact", "lost or forgot"], range=["circle", "triangle-up"])
        chart = alt.Chart(_data(rows)).mark_point(filled=True, size=160, opacity=0.75)
        return [
            chart.encode(
                x=alt.X("gone:Q", title="text not kept").scale(domain=[0, 1]).axis(format="%"),
                y=alt.Y("ratio:Q", title=f"{measure} ÷ baseline's"),
                color=self._colour(),
                shape=alt.Shape("needs:N", title=None, scale=shapes),
                tooltip=[
                    "arm:N",
                    alt.Tooltip("ratio:Q", format=".2f"),
                    alt.Tooltip("gone:Q", title="not kept", format=".0%"),
                    "lost:Q",
                    "forgotten:Q",
                ],
            )
        ]

    def _series(self, figure: Callable[[int, Point], float | None]) -> list[Row]:
        rows = []
        for arm, points in self.lines.items():
            known = [
                (at, v) for at, point in points.items() if (v := figure(at, point)) is not None
            ]
            rows += [{"arm": arm, "at": at, "value": value} for at, value in _thinned(known)]
        return rows

    def _lines(self, rows: list[Row], title: str, ticks: str, exact: str) -> Any:
        chart = alt.Chart(_data(rows)).encode(
            x=self._x("at:Q"),
            y=alt.Y("value:Q", title=title).axis(format=ticks),
            color=self._colour(),
        )
        dashes = [_DASHES[index % len(_DASHES)] for index in range(len(self.arms))]
        dashed = alt.StrokeDash("arm:N", title=None).scale(domain=self.arms, range=dashes)
        dashed = dashed.legend(symbolType="stroke", symbolSize=500, symbolStrokeWidth=2)
        last = {row["arm"]: row for row in rows}
        ends = chart.properties(data=_data(list(last.values()))).mark_circle(size=45, opacity=1)
        tips = [
            "arm:N",
            alt.Tooltip("at:Q", title=self.unit),
            alt.Tooltip("value:Q", title=title, format=exact),
        ]
        line = chart.mark_line(strokeWidth=2).encode(strokeDash=dashed, tooltip=tips)
        return line + ends.encode(tooltip=tips)

    def _stacked(self, arm: str, rows: list[Row], width: int, top: float) -> Any:
        chart = alt.Chart(_data(rows))
        kinds = alt.Scale(
            domain=["cached", "uncached", "break"], range=["#b9d7ea", _COLOURS[1], _RED]
        )
        colour = alt.Color("kind:N", title=None, scale=kinds).legend(direction="horizontal")
        x = self._x("start:Q").scale(domain=[0, self.end], nice=False)
        per = f"tokens per {self.unit}" if width == 1 else f"mean per {self.unit}"
        bars = chart.transform_filter("datum.kind != 'break'").mark_rect()
        tips = [
            alt.Tooltip("end:Q", title=self.unit),
            "kind:N",
            alt.Tooltip("count:Q", format=",.0f"),
        ]
        y = alt.Y("high:Q", title=per).scale(domain=[0, top]).axis(format="~s")
        breaks = chart.transform_filter("datum.kind == 'break'").mark_point(
            shape="triangle-down", filled=True, size=22, opacity=1, yOffset=-4
        )
        return alt.layer(
            bars.encode(x=x, x2="end:Q", y=y, y2="low:Q", color=colour, tooltip=tips),
            breaks.encode(x=x, y=y, color=colour, tooltip=tips),
            title=alt.Title(arm, anchor="start", fontSize=13, limit=300),
            height=150,
        )

    def _x(self, field: str) -> Any:
        return alt.X(field, title=self.unit).axis(tickMinStep=1, format=",d", grid=False)

    def _colour(self) -> Any:
        colours = [_GREY, *(_COLOURS[index % len(_COLOURS)] for index in range(len(self.arms) - 1))]
        scale = alt.Scale(domain=self.arms, range=colours)
        return alt.Color("arm:N", title=None, scale=scale)


def _data(rows: list[Row]) -> Any:
    # A plain mapping, since Altair would check every row against its schema.
    return {"values": rows}


def _styled(chart: Any) -> Any:
    return (
        chart.configure(font="system-ui, Helvetica, Arial, sans-serif", background="white")
        .configure_axis(
            gridColor="#eceff3", labelFontSize=11, titleFontSize=12, titleFontWeight=400
        )
        .configure_legend(orient="bottom", direction="vertical", labelFontSize=12, labelLimit=260)
        .configure_view(stroke=None)
    )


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


def _bars(points: dict[int, Point], width: int) -> list[Row]:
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
