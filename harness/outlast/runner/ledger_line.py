"""A call and its answer as a line of the ledger. What is not known stays None."""

from dataclasses import replace

from outlast.endpoints.base import Answer, Call
from outlast.ledger.records import CallRecord
from outlast.providers.profile import Provider
from outlast.wire.usage import Usage


def ledger_line(draft: CallRecord, call: Call, answer: Answer, provider: Provider) -> CallRecord:
    """`draft` holds what the conversation knows of the call."""
    forecast, allowance, sent = call.forecast, call.request.output_limit or 0, answer.sent
    usage, hashes = answer.usage if sent else Usage(), call.request.hashes()
    cost = provider.cost(usage)
    return replace(
        draft,
        status=answer.status,
        sent=sent,
        error=answer.error,
        prompt_tokens=usage.prompt_tokens,
        cached_tokens=usage.cached_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        output_tokens=usage.output_tokens,
        reasoning_tokens=usage.reasoning_tokens,
        cost=cost,
        input_cost=provider.cost(replace(usage, output_tokens=0, billed_cost=None)),
        model=provider.model,
        cost_source=None if cost is None else "priced" if usage.billed_cost is None else "billed",
        work_cost=_work_cost(usage, provider, allowance),
        budget_cost=answer.counted.cost,
        budget_tokens=answer.counted.tokens,
        energy_joules=usage.energy_joules,
        latency_ms=answer.latency_ms,
        ttft_ms=answer.ttft_ms,
        attempts=answer.attempts,
        local_tokens=forecast.prompt_tokens,
        scripted_output_tokens=allowance,
        reusable_tokens=forecast.reusable_tokens,
        predicted_cached_tokens=forecast.cached_tokens if sent else None,
        modelled_ttft_ms=forecast.ttft_ms if sent else None,
        system_prompt_hash=hashes.system_prompt_hash,
        tool_manifest_hash=hashes.tool_manifest_hash,
        history_hash=hashes.history_hash,
        prefix_hash=hashes.prefix_hash,
    )


def _work_cost(usage: Usage, provider: Provider, scripted_output: int) -> float | None:
    """What it would have cost had the model written just what the script has."""
    if usage.billed_cost is None:
        return provider.cost(replace(usage, output_tokens=scripted_output))
    if provider.prices is None or usage.output_tokens is None:
        return None
    rate = provider.prices.at(usage.prompt_tokens or 0).output / 1e6
    return max(0.0, usage.billed_cost + (scripted_output - usage.output_tokens) * rate)
