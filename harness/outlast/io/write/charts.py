"""Gives all Vega-Lite charts one style, and builds the parts that several of them share."""

from collections.abc import Mapping
from typing import Any

from outlast.io.write.terminal import printable

Spec = dict[str, Any]
"""A Vega-Lite specification, or a part of one."""

# The first six are Okabe and Ito's colours, which stay distinct under colour blindness.
COLOURS = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"),
    *("#7b3294", "#8c6d31", "#b5bd00", "#17becf", "#e7298a", "#1b1b1b"),
)
# Each tick is formatted on its own, since Vega's shared format would give `0M` and `$0.4`.
TOKEN_TICKS = {"labelExpr": "format(datum.value, '~s')"}
# On a short axis Vega puts ticks between whole numbers too, which must not be labelled as whole.
COUNT_TICKS = {
    "tickMinStep": 1,
    "labelExpr": "datum.value % 1 ? '' : format(datum.value, ',d')",
    "grid": False,
}
DOLLAR_TICKS = {
    "labelExpr": "replace(format(datum.value, '$,~f'), /(\\.\\d)$/, '$10')",
    "tickCount": 5,
}
_COST_AXIS = {"field": "cost", "type": "quantitative", "title": None, "axis": DOLLAR_TICKS}
_LIMIT_COLOUR = "#c1121f"
_MAX_BARS = 10
_BAR_HEIGHT = 24


def number(field: str, title: str | None = None, **options: Any) -> Spec:
    """Return the encoding of a numeric field. `options` are added to it as they are."""
    return {"field": field, "type": "quantitative", "title": title, **options}


def styled(chart: Spec) -> Spec:
    """Return `chart` with the fonts, grid and legend that all of Outlast's charts share."""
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


def limit_layers(limit: int, y: Spec, *, is_far: bool) -> list[Spec]:
    """Return the layers that mark the context limit on the axis `y`, with a labelled line.

    A limit that `is_far` above the data would flatten the chart, so it gets only a label.
    """
    data = {"values": [{y["field"]: limit}]}
    label = {"type": "text", "align": "left", "x": 4, "dy": 9, "color": _LIMIT_COLOUR}
    if is_far:
        return [{"data": data, "mark": label | {"y": 0, "text": f"limit: {limit:,}, far above"}}]
    rule = {"type": "rule", "color": _LIMIT_COLOUR, "strokeDash": [4, 4]}
    above = label | {"dy": -6, "text": f"limit: {limit:,}"}
    return [{"data": data, "mark": mark, "encoding": {"y": y}} for mark in (rule, above)]


def bar_chart(costs: Mapping[str, float]) -> Spec:
    """Return a horizontal bar for each cost, largest first. The smallest may share the last bar."""
    bars = [(name, cost) for name, cost in costs.items() if cost]
    bars.sort(key=lambda bar: -bar[1])
    if len(bars) > _MAX_BARS:
        rest = bars[_MAX_BARS - 1 :]
        bars[_MAX_BARS - 1 :] = [(f"{len(rest)} others", sum(cost for _, cost in rest))]
    name_axis = {"field": "name", "title": None, "sort": None, "axis": {"labelLimit": 220}}
    return _dollar_bars(dict(bars), {"x": _COST_AXIS, "y": name_axis}) | {
        "height": _BAR_HEIGHT * len(bars),
        "autosize": {"type": "fit-x", "contains": "padding"},
    }


def daily_chart(cost_by_day: Mapping[str, float]) -> Spec:
    """Return a vertical bar for each day's cost. The keys are ISO dates."""
    day_axis = {"field": "name", "timeUnit": "utcyearmonthdate", "title": None}
    return _dollar_bars(cost_by_day, {"x": day_axis, "y": _COST_AXIS})


def _dollar_bars(costs: Mapping[str, float], axes: Spec) -> Spec:
    rows = [{"name": printable(name), "cost": cost} for name, cost in costs.items()]
    tooltip = [{"field": "name"}, number("cost", "cost", format="$,.2f")]
    mark = {"type": "bar", "color": COLOURS[0]}
    return styled(
        {"data": {"values": rows}, "mark": mark, "encoding": {**axes, "tooltip": tooltip}}
    )
