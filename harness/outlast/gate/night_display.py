"""A night as a table, Markdown or JSON: the providers, their checks and the trend."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from outlast.analysis.arithmetic import total
from outlast.display.document import BLANK, Block, Heading, Lines, Table
from outlast.display.figures import dollars, listed, plural, whole
from outlast.display.result import CommandResult
from outlast.display.text import as_terminal
from outlast.endpoints.default_cap import DEFAULT_TOKENS
from outlast.gate.display import check_blocks, check_data
from outlast.gate.nightly import Night, ProviderNight
from outlast.ledger.records import FORMAT
from outlast.reports.columns import noted_once
from outlast.reports.render import report_of


def night_result(night: Night) -> CommandResult:
    trend = report_of(night.trend) if night.trend else None

    def data() -> dict[str, Any]:
        providers = [
            {
                "provider": ran.provider,
                "result": ran.result,
                "message": ran.message,
                "run": str(ran.check.run.path) if ran.check else None,
                "cost": _cost(ran),
                "check": check_data(ran.check) if ran.check else None,
            }
            for ran in night.providers
        ]
        head = {"format": FORMAT, "passed": night.exit_code == 0}
        return {**head, "providers": providers, "trend": trend and trend.data()}

    checks = [block for ran in night.providers if ran.check for block in check_blocks(ran.check)]
    blocks = [*noted_once(checks), *_summary(night)]
    return CommandResult(
        data,
        lambda: [*(trend.blocks() if trend else ()), *blocks],
        {"table": lambda: f"{trend.render('table')}\n\n{as_terminal(blocks)}"} if trend else {},
        _night_conclusion(night),
        lambda: night.exit_code,
    )


def _night_conclusion(night: Night) -> str:
    results = Counter(ran.result for ran in night.providers)
    if bad := [ran.provider for ran in night.providers if ran.result in ("failed", "error")]:
        return f"The night failed, on {listed(bad, len(bad))}."
    if night.budget.overrun:
        return f"The night {night.budget.overrun}."
    if not results["passed"]:
        return "The night failed, as no provider ran. Set a key, or name a local server."
    return f"The night passed, on {plural(results['passed'], 'provider')}."


def _cost(ran: ProviderNight) -> float | None:
    if ran.check is None:
        return None
    return total(c.cost for trial in ran.check.run.trials for c in trial.calls if c.sent)


def _summary(night: Night) -> Iterator[Block]:
    yield Heading("Tonight")
    rows = [
        [ran.provider, ran.result, ran.message, dollars(_cost(ran)) if ran.check else BLANK]
        for ran in night.providers
    ]
    yield Table(["provider", "result", "", "cost"], rows, labels=3)
    budget, lines = night.budget, []
    unpriced = budget.default.used.tokens if budget.default else 0
    if budget.max_cost is not None and (budget.used.cost or not unpriced):
        spent = dollars(max(0, round(budget.used.cost, 9)))
        lines.append(f"{spent} was counted against the cap of {dollars(budget.max_cost)}.")
    if budget.max_tokens is not None:
        lines.append(f"{whole(budget.used.tokens)} of {whole(budget.max_tokens)} tokens were used.")
    if unpriced:
        lines.append(
            f"Servers with no known price used {whole(unpriced)} tokens. "
            f"Their cap is {whole(DEFAULT_TOKENS)}."
        )
    yield Lines([*lines, _night_conclusion(night)])
