"""A bill as an HTML page, with charts."""

from collections.abc import Mapping, Sequence
from typing import Any

from outlast.display.page import html_blocks, html_figure, html_page, html_section
from outlast.display.terminal import printable
from outlast.logs.period import local_day
from outlast.spending.bill import Bill
from outlast.spending.display import caveats, headline, label, next_step, tables

_MOST_BARS = 10
_DOLLARS = {"field": "cost", "type": "quantitative", "title": None, "axis": {"format": "$,~f"}}


def as_html(bill: Bill, by: str, paths: Sequence[str]) -> str:
    costs = {
        by: {name: tally.cost for name, tally in bill.groups[by].items()}
        for by in ("model", "project", "day")
    }
    bars = {
        "By charge": {label(key): cost for key, cost in bill.by_charge._asdict().items()},
        "Input by content (estimate)": {label(key): cost for key, cost in bill.by_content.items()},
        "By model": costs["model"],
        "By project": costs["project"],
    }
    charts = {caption: _bars(parts) for caption, parts in bars.items() if any(parts.values())}
    figures = [*map(html_figure, charts)]
    costs["day"].pop(local_day(None), None)
    if charts and len(costs["day"]) > 1:
        day = {"field": "name", "timeUnit": "utcyearmonthdate", "title": None}
        charts["By day"] = _chart(costs["day"], {"x": day, "y": _DOLLARS})
        figures.append(html_figure("By day", wide=True))
    body = [
        html_section("verdict", headline(bill)),
        html_section("caveats", caveats(bill)),
        f'<h2>Where it went</h2><div class="figures">{"".join(figures)}</div><h2>In figures</h2>',
        *html_blocks(tables(bill, by)),
        *html_blocks(next_step(bill, paths)),
    ]
    return html_page("spending", body, list(charts.values()))


def _bars(parts: Mapping[str, float]) -> dict[str, Any]:
    dearest = sorted((part for part in parts.items() if part[1]), key=lambda part: -part[1])
    if len(dearest) > _MOST_BARS:
        rest = dearest[_MOST_BARS - 1 :]
        dearest[_MOST_BARS - 1 :] = [(f"{len(rest)} others", sum(cost for _, cost in rest))]
    names = {"field": "name", "title": None, "sort": None, "axis": {"labelLimit": 170}}
    return _chart(dict(dearest), {"x": _DOLLARS, "y": names}) | {"height": {"step": 24}}


def _chart(parts: Mapping[str, float], axes: dict[str, Any]) -> dict[str, Any]:
    return {
        "data": {
            "values": [{"name": printable(name), "cost": cost} for name, cost in parts.items()]
        },
        "mark": {"type": "bar", "color": "#0072b2"},
        "encoding": {**axes, "tooltip": [{"field": "name"}, {"field": "cost", "format": "$,.2f"}]},
        "config": {"view": {"stroke": None}, "axis": {"gridColor": "#eceff3", "labelFontSize": 12}},
    }
