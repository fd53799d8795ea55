"""A bill as an HTML page, with charts."""

from outlast.display.charts import bar_chart, daily_chart
from outlast.display.page import (
    html_blocks,
    html_figure,
    html_page,
    html_section,
)
from outlast.logs.period import local_day
from outlast.spending.bill import Bill
from outlast.spending.display import SpendOptions, caveats, headline, label, next_steps, tables


def as_html(bill: Bill, by: str, asked: SpendOptions) -> str:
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
    charts = {caption: bar_chart(parts) for caption, parts in bars.items() if any(parts.values())}
    figures = [*map(html_figure, charts)]
    costs["day"].pop(local_day(None), None)
    if charts and len(costs["day"]) > 1:
        charts["By day"] = daily_chart(costs["day"])
        figures.append(html_figure("By day", wide=True))
    body = [
        html_section("verdict", headline(bill)),
        html_section("caveats", caveats(bill)),
        f'<h2>Where it went</h2><div class="figures">{"".join(figures)}</div><h2>In figures</h2>',
        *html_blocks(tables(bill, by)),
        *html_blocks(next_steps(bill, asked)),
    ]
    return html_page("spending", body, list(charts.values()))
