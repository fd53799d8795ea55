"""A night as a table, Markdown or JSON: the providers, their checks and the trend."""

import json
from collections import Counter
from collections.abc import Iterator

from outlast.analysis.arithmetic import total
from outlast.display.document import BLANK, Block, Heading, Lines, Table
from outlast.display.figures import dollars, listed, plural, whole
from outlast.display.text import as_markdown, as_terminal
from outlast.gate.display import check_blocks, check_data
from outlast.gate.nightly import Night, ProviderNight
from outlast.ledger.records import FORMAT
from outlast.reports.render import render


def render_night(night: Night, format: str) -> str:
    trend = render(night.trend, format) if night.trend else None
    if format == "json":
        providers = [
            {
                "provider": each.provider,
                "result": each.result,
                "message": each.message,
                "run": str(each.check.run.path) if each.check else None,
                "cost": _cost(each),
                "check": check_data(each.check) if each.check else None,
            }
            for each in night.providers
        ]
        data = {"format": FORMAT, "passed": night.exit_code == 0, "providers": providers}
        return json.dumps({**data, "trend": trend and json.loads(trend)}, indent=2)
    write = as_markdown if format == "markdown" else as_terminal
    checks = [each.check for each in night.providers if each.check]
    details = write(block for each in checks for block in check_blocks(each))
    return "\n\n".join(filter(None, (trend, details, write(_summary(night)))))


def conclusion(night: Night) -> str:
    results = Counter(each.result for each in night.providers)
    if bad := [each.provider for each in night.providers if each.result in ("failed", "error")]:
        return f"The night failed, on {listed(bad, len(bad))}."
    if not results["passed"]:
        return "The night failed, as no provider ran. Set a key, or name a local server."
    return f"The night passed, on {plural(results['passed'], 'provider')}."


def _cost(each: ProviderNight) -> float | None:
    if each.check is None:
        return None
    return total(c.cost for trial in each.check.run.trials for c in trial.calls if c.sent)


def _summary(night: Night) -> Iterator[Block]:
    yield Heading("Tonight")
    rows = [
        [
            each.provider,
            each.result,
            each.message,
            dollars(_cost(each)) if each.check else BLANK,
        ]
        for each in night.providers
    ]
    yield Table(["provider", "result", "", "cost"], rows, labels=3)
    budget, lines = night.budget, []
    if budget.max_cost is not None:
        spent = dollars(max(0, round(budget.used.cost, 9)))
        lines.append(f"{spent} was counted against the cap of {dollars(budget.max_cost)}.")
    if budget.max_tokens is not None:
        lines.append(f"{whole(budget.used.tokens)} of {whole(budget.max_tokens)} tokens were used.")
    yield Lines([*lines, conclusion(night)])
