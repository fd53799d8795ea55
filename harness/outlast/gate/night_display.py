"""A night as a table, Markdown or JSON: the providers, their checks and the trend."""

import json
from collections import Counter
from collections.abc import Iterator

from outlast.analysis.arithmetic import total
from outlast.gate.display import check_blocks, check_data
from outlast.gate.nightly import Night, Visit
from outlast.ledger.records import FORMAT
from outlast.reports.document import BLANK, Block, Heading, Lines, Table
from outlast.reports.figures import dollars, listed, plural, whole
from outlast.reports.render import render
from outlast.reports.text import as_markdown, as_terminal


def render_night(night: Night, format: str) -> str:
    trend = render(night.trend, format) if night.trend else None
    if format == "json":
        providers = [
            {
                "provider": visit.provider,
                "result": visit.result,
                "message": visit.message,
                "run": str(visit.check.run.path) if visit.check else None,
                "cost": _cost(visit),
                "check": check_data(visit.check) if visit.check else None,
            }
            for visit in night.visits
        ]
        data = {"format": FORMAT, "passed": night.exit_code == 0, "providers": providers}
        return json.dumps({**data, "trend": trend and json.loads(trend)}, indent=2)
    write = as_markdown if format == "markdown" else as_terminal
    checks = [visit.check for visit in night.visits if visit.check]
    details = write(block for each in checks for block in check_blocks(each))
    return "\n\n".join(filter(None, (trend, details, write(_summary(night)))))


def conclusion(night: Night) -> str:
    results = Counter(visit.result for visit in night.visits)
    if bad := [visit.provider for visit in night.visits if visit.result in ("failed", "error")]:
        return f"The night failed, on {listed(bad, len(bad))}."
    if not results["passed"]:
        return "The night failed, as no provider ran. Set a key, or name a local server."
    return f"The night passed, on {plural(results['passed'], 'provider')}."


def _cost(visit: Visit) -> float | None:
    if visit.check is None:
        return None
    return total(c.cost for trial in visit.check.run.trials for c in trial.calls if c.sent)


def _summary(night: Night) -> Iterator[Block]:
    yield Heading("Tonight")
    rows = [
        [
            visit.provider,
            visit.result,
            visit.message,
            dollars(_cost(visit)) if visit.check else BLANK,
        ]
        for visit in night.visits
    ]
    yield Table(["provider", "result", "", "cost"], rows, labels=3)
    budget, lines = night.budget, []
    if budget.max_cost is not None:
        spent = dollars(max(0, round(budget.used.cost, 9)))
        lines.append(f"{spent} was counted against the cap of {dollars(budget.max_cost)}.")
    if budget.max_tokens is not None:
        lines.append(f"{whole(budget.used.tokens)} of {whole(budget.max_tokens)} tokens were used.")
    yield Lines([*lines, conclusion(night)])
