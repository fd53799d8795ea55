"""Renders the result of `outlast nightly`: the trend, each check, and what was spent."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from outlast.bench.analysis.arithmetic import total
from outlast.bench.ledger.records import FORMAT
from outlast.bench.report.columns import noted_once
from outlast.bench.report.render import report_of
from outlast.gate.display import check_blocks, check_data
from outlast.gate.nightly import Night, ProviderNight
from outlast.io.write.document import (
    BLANK,
    Block,
    Heading,
    Lines,
    Table,
)
from outlast.io.write.formatting import dollars, listed, plural, whole
from outlast.io.write.result import CommandResult
from outlast.io.write.text import as_terminal
from outlast.llm.endpoints.default_cap import DEFAULT_TOKENS


def night_result(night: Night) -> CommandResult:
    """The result of `outlast nightly`, in every format and with its exit code."""
    trend = report_of(night.trend) if night.trend else None

    def data() -> dict[str, Any]:
        providers = [
            {
                "provider": outcome.provider,
                "result": outcome.result,
                "message": outcome.message,
                "run": str(outcome.check.run.path) if outcome.check else None,
                "cost": _night_cost(outcome),
                "check": check_data(outcome.check) if outcome.check else None,
            }
            for outcome in night.providers
        ]
        head = {"format": FORMAT, "passed": night.exit_code == 0}
        return {**head, "providers": providers, "trend": trend and trend.data()}

    checks = [
        block
        for outcome in night.providers
        if outcome.check
        for block in check_blocks(outcome.check)
    ]
    blocks = [*noted_once(checks), *_night_summary(night)]
    return CommandResult(
        data,
        lambda: [*(trend.blocks() if trend else ()), *blocks],
        {"table": lambda: f"{trend.render('table')}\n\n{as_terminal(blocks)}"} if trend else {},
        _night_conclusion(night),
        lambda: night.exit_code,
    )


def _night_conclusion(night: Night) -> str:
    results = Counter(outcome.result for outcome in night.providers)
    failed = [each.provider for each in night.providers if each.result in ("failed", "error")]
    if failed:
        return f"The night failed, on {listed(failed, len(failed))}."
    if night.budget.overrun:
        return f"The night {night.budget.overrun}."
    if not results["passed"]:
        return "The night failed, as no provider ran. Set a key, or name a local server."
    return f"The night passed, on {plural(results['passed'], 'provider')}."


def _night_cost(outcome: ProviderNight) -> float | None:
    if outcome.check is None:
        return None
    calls = [call for trial in outcome.check.run.trials for call in trial.calls]
    return total(call.cost for call in calls if call.sent)


def _night_summary(night: Night) -> Iterator[Block]:
    yield Heading("Tonight")
    rows = [
        [
            outcome.provider,
            outcome.result,
            outcome.message,
            dollars(_night_cost(outcome)) if outcome.check else BLANK,
        ]
        for outcome in night.providers
    ]
    yield Table(["provider", "result", "", "cost"], rows, labels=3)
    budget = night.budget
    lines = []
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
