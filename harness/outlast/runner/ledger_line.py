"""A call and its answer as a line of the ledger. What is not known stays None."""

from typing import Any

from outlast.endpoints.base import Answer, Call
from outlast.ledger.records import CallRecord
from outlast.providers.profile import Provider
from outlast.runner.plan import TrialPlan
from outlast.wire.usage import Usage


def ledger_line(
    plan: TrialPlan, call: Call, answer: Answer, time: float, known: dict[str, Any]
) -> CallRecord:
    """Its number is left to the caller."""
    usage, forecast, allowance = answer.usage, call.forecast, call.request.output_limit or 0
    fields: dict[str, Any] = known | plan.start.key._asdict() | call.request.hashes()
    if sent := answer.status == "ok" or bool(usage.prompt_tokens or usage.billed_cost):
        fields |= {name: count for name, count in vars(usage).items() if name != "billed_cost"}
        fields |= _costs(usage, plan.provider, allowance)
        fields["predicted_cached_tokens"] = forecast.cached_tokens
        fields["modelled_ttft_ms"] = forecast.ttft_ms
    return CallRecord(
        call=0,
        status=answer.status,
        sent=sent,
        error=answer.error,
        time=time,
        latency_ms=answer.latency_ms,
        ttft_ms=answer.ttft_ms,
        attempts=answer.attempts,
        local_tokens=forecast.prompt_tokens,
        scripted_output_tokens=allowance,
        reusable_tokens=forecast.reusable_tokens,
        **fields,
    )


def _costs(usage: Usage, provider: Provider, scripted_output: int) -> dict[str, Any]:
    if usage.billed_cost is None:
        cost = _priced(usage, provider, usage.output_tokens)
        as_scripted = usage.output_tokens == scripted_output
        work = cost if as_scripted else _priced(usage, provider, scripted_output)
        return {"cost": cost, "cost_source": None if cost is None else "priced", "work_cost": work}
    work = None
    if provider.prices and usage.output_tokens is not None:
        rate = provider.prices.at(usage.prompt_tokens or 0).output / 1e6
        work = max(0.0, usage.billed_cost + (scripted_output - usage.output_tokens) * rate)
    return {"cost": usage.billed_cost, "cost_source": "billed", "work_cost": work}


def _priced(usage: Usage, provider: Provider, output: int | None) -> float | None:
    prices, prompt = provider.prices, usage.prompt_tokens
    if prices is None or prompt is None or output is None:
        return None
    rates = prices.at(prompt)
    if (
        usage.cached_tokens is None
        and provider.cache.rule != "none"
        and rates.cached != rates.input
    ):
        return None
    # A provider that bills for writes reports them.
    return prices.cost(prompt, usage.cached_tokens or 0, usage.cache_write_tokens or 0, output)
