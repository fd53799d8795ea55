"""Presents the results of `explain` as an HTML page, which opens with the answer and the fixes."""

from collections.abc import Iterator

from outlast.diagnosis.explain import display
from outlast.diagnosis.explain.findings import Explanation
from outlast.io.write.charts import bar_chart
from outlast.io.write.document import Block, Heading, Lines, Preformatted
from outlast.io.write.formatting import dollars, percent, plural
from outlast.io.write.page import html_blocks, html_figure, html_page, html_section


def explanation_page(explanation: Explanation, *, every: bool = False) -> str:
    """Return the whole page. With `every`, repeated findings are listed in full."""
    costs = {total.cause.value: total.cost for total in explanation.causes if total.cost}
    charts = [bar_chart(costs)] if len(costs) > 1 else []
    summary = [*display.cost_lines(explanation), *display.cache_lines(explanation)]
    body = [
        html_section("verdict", [answer(explanation), *display.first_fix_lines(explanation)]),
        *html_blocks(_fixes(explanation)),
        html_section("caveats", summary),
    ]
    if explanation.findings:
        body.append("<h2>Causes</h2>")
        if charts:
            body.append(f'<div class="figures">{html_figure("Dollars lost", wide=True)}</div>')
        body += html_blocks([display.causes_table(explanation)])
        body.append(f"<h2>{'Every finding' if every else 'The most expensive of each kind'}</h2>")
        body += html_blocks(map(_verbatim, display.finding_blocks(explanation, every=every)))
    body += html_blocks(display.closing_blocks(explanation))
    return html_page("cache losses", body, charts)


def answer(explanation: Explanation) -> str:
    """Return one sentence that says how much was lost, and to which cause above all."""
    if not explanation.findings:
        return f"No loss of cache was found in {plural(explanation.requests, 'request')}."
    lost, cost = explanation.lost_cost, explanation.spent.cost
    amount = plural(sum(total.reread_tokens for total in explanation.causes), "token")
    if lost:
        share = f", or {percent(lost / cost)} of the bill" if cost and lost <= cost else ""
        amount = dollars(lost) + share
    return f"Lost to breaks and misses: {amount}. The top cause is {explanation.causes[0].cause}."


def _fixes(explanation: Explanation) -> Iterator[Block]:
    """Yield the fixes after the first, which the answer gives, and then what has no fix."""
    fixes = [fix for fix in explanation.fixes if fix.has_fix]
    others = [fix for fix in explanation.fixes if not fix.has_fix]
    for heading, shown in (("What else to do", fixes[1:]), ("What has no known fix", others)):
        if shown:
            yield Heading(heading)
            yield Lines([f"{display.fix_subject(fix)}. {fix.advice}" for fix in shown])


def _verbatim(block: Lines) -> Block:
    """Keep the columns of a finding, in which its two excerpts are to be compared."""
    head, *rest = block.lines
    return (
        Preformatted("\n".join(line.removeprefix("  ") for line in rest), head) if rest else block
    )
