"""Renders where each arm's money went, as stacked bars and as a table of the same figures."""

from collections.abc import Iterator, Mapping
from html import escape

from outlast.bench.analysis.arm_totals import ArmTotals
from outlast.bench.analysis.cause_comparison import costs_for_equal_work
from outlast.bench.analysis.causes import CAUSES, CostByCause, sum_costs
from outlast.bench.analysis.run_analysis import ArmComparison
from outlast.io.write.document import BLANK, Table
from outlast.io.write.formatting import dollars, percent, plural
from outlast.io.write.page import html_blocks, html_legend
from outlast.io.write.terminal import printable

# The hues are Okabe and Ito's. Tokens that were written again are the warm ones.
COLOURS = {
    "cache_reads": "#8fcdf2",
    "new_content": "#0072b2",
    "rewritten_after_break": "#d55e00",
    "rewritten_after_expiry": "#f5b942",
    "output": "#4d5560",
    "summaries": "#cc79a7",
    "refetches": "#009e73",
    "pings": "#f0e442",
    "rewritten_otherwise": "#7a3500",
    "side_calls": "#7b3294",
    "unsplit": "#b4bcc6",
}


def money_figure(compared: ArmComparison) -> Iterator[str]:
    """Yield the HTML of the figure, or nothing if no arm's cost is known by cause."""
    baseline_first = [ArmTotals(compared, arm) for arm in compared.first_repeats]
    costs = {arm.arm: cost for arm in baseline_first if (cost := _mean_costs(arm))}
    paid = [cause for cause in CAUSES if any(cost.get(cause) for cost in costs.values())]
    if not paid:
        return
    arms = [arm for arm in baseline_first if arm.arm in costs]
    yield '<figure class="wide money"><figcaption>Where the money went</figcaption>'
    yield html_legend({CAUSES[cause]: COLOURS[cause] for cause in paid})
    if len({arm.total("steps_completed") for arm in arms}) == 1:
        yield from _bars(costs, {})
    else:
        # An arm that lasts longer costs more, so the whole trials alone would mislead.
        equal = costs_for_equal_work([arm.by_case for arm in arms])
        if equal and all(sum(cost.values()) for cost in equal):
            yield "<h4>For the same work: the steps that every arm completed</h4>"
            yield from _bars(dict(zip(costs, equal, strict=True)), {})
        yield "<h4>In all: an arm that lasts longer costs more</h4>"
        yield from _bars(costs, {arm.arm: plural(arm.length, compared.unit) for arm in arms})
    yield from html_blocks([_table(costs, paid)])
    yield "</figure>"


def _mean_costs(arm: ArmTotals) -> CostByCause | None:
    """Return the arm's cost by cause, summed over scenarios and averaged over repeats."""
    by_scenario: dict[str, list[CostByCause | None]] = {}
    for trial in arm.trials:
        by_scenario.setdefault(trial.scenario, []).append(trial.cost_by_cause)
    return sum_costs(sum_costs(repeats, 1 / len(repeats)) for repeats in by_scenario.values())


def _bars(costs: Mapping[str, CostByCause], lengths: Mapping[str, str]) -> Iterator[str]:
    """Yield a bar for each arm, all on one scale. `lengths` says how long each arm lasted."""
    highest = max(sum(cost.values()) for cost in costs.values())
    yield '<div class="bars">'
    for arm, cost in costs.items():
        total = sum(cost.values())
        labels = {
            cause: f"{CAUSES[cause]}: {dollars(part)} ({percent(part / total)})"
            for cause, part in cost.items()
            if part
        }
        parts = "".join(
            f'<i style="width:{cost[cause] / highest:.2%};background:{COLOURS[cause]}" '
            f'title="{escape(label)}"></i>'
            for cause, label in labels.items()
        )
        description = escape("; ".join(labels.values()))
        length = f" <small>{lengths[arm]}</small>" if lengths else ""
        yield (
            f"<span>{escape(printable(arm))}</span>"
            f'<span class="bar" role="img" aria-label="{description}">{parts}</span>'
            f'<span class="sum">{dollars(total)}{length}</span>'
        )
    yield "</div>"


def _table(costs: Mapping[str, CostByCause], paid: list[str]) -> Table:
    rows = [
        [
            printable(arm),
            *(dollars(cost[cause]) if cost.get(cause) else BLANK for cause in paid),
            dollars(sum(cost.values())),
        ]
        for arm, cost in costs.items()
    ]
    headers = ["arm", *(CAUSES[cause] for cause in paid), "in all"]
    notes = []
    if any(cause.startswith("rewritten") for cause in paid):
        notes.append("written again: tokens that had been sent before, but were not cached.")
    return Table(headers, rows, splits=range(1, len(headers)), notes=notes)
