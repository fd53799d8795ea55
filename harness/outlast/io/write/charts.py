"""What every Vega-Lite chart shares, and bars of dollars."""

from collections.abc import Mapping
from typing import Any

from outlast.io.write.terminal import printable

Spec = dict[str, Any]

# Okabe and Ito's colours, which stay distinct under colour blindness, then a few more.
COLOURS = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"),
    *("#7b3294", "#8c6d31", "#b5bd00", "#17becf", "#e7298a", "#1b1b1b"),
)
# Each tick is written on its own: Vega would give `0M` and `$0.4`.
TOKEN_TICKS = {"labelExpr": "format(datum.value, '~s')"}
DOLLAR_TICKS = {
    "labelExpr": "replace(format(datum.value, '$,~f'), /(\\.\\d)$/, '$10')",
    "tickCount": 5,
}
_DOLLARS = {"field": "cost", "type": "quantitative", "title": None, "axis": DOLLAR_TICKS}
_MOST_BARS = 10
_BAR_HEIGHT = 24


def number(field: str, title: str | None = None, **more: Any) -> Spec:
    return {"field": field, "type": "quantitative", "title": title, **more}


def styled(chart: Spec) -> Spec:
    config = {
        "font": "system-ui, Helvetica, Arial, sans-serif",
        "background": "white",
        "axis": {
            "gridColor": "#eceff3",
            "labelFontSize": 11,
            "titleFontSize": 12,
            "titleFontWeight": 400,
        },
        "legend": {
            "orient": "bottom",
            "direction": "vertical",
            "labelFontSize": 12,
            "labelLimit": 260,
        },
        "view": {"stroke": None},
    }
    return {**chart, "config": config}


def bar_chart(parts: Mapping[str, float]) -> Spec:
    dearest = sorted((part for part in parts.items() if part[1]), key=lambda part: -part[1])
    if len(dearest) > _MOST_BARS:
        rest = dearest[_MOST_BARS - 1 :]
        dearest[_MOST_BARS - 1 :] = [(f"{len(rest)} others", sum(cost for _, cost in rest))]
    names = {"field": "name", "title": None, "sort": None, "axis": {"labelLimit": 220}}
    return _dollar_bars(dict(dearest), {"x": _DOLLARS, "y": names}) | {
        "height": _BAR_HEIGHT * len(dearest),
        "autosize": {"type": "fit-x", "contains": "padding"},
    }


def daily_chart(days: Mapping[str, float]) -> Spec:
    day = {"field": "name", "timeUnit": "utcyearmonthdate", "title": None}
    return _dollar_bars(days, {"x": day, "y": _DOLLARS})


def _dollar_bars(parts: Mapping[str, float], axes: Spec) -> Spec:
    rows = [{"name": printable(name), "cost": cost} for name, cost in parts.items()]
    tips = [{"field": "name"}, number("cost", "cost", format="$,.2f")]
    mark = {"type": "bar", "color": COLOURS[0]}
    return styled({"data": {"values": rows}, "mark": mark, "encoding": {**axes, "tooltip": tips}})
