"""A call and its answer as a line of the ledger. What is not known stays None."""

from outlast.endpoints.base import Answer, Call
from outlast.ledger.records import CallRecord
from outlast.providers.billing import with_prices
from outlast.providers.prices import Prices, Rates
from outlast.providers.profile import Provider
from outlast.wire.hashes import Hashes
from outlast.wire.usage import Usage


def complete(
    line: CallRecord, call: Call, answer: Answer, provider: Provider, hashes: Hashes
) -> None:
    """`line` holds what the conversation knows of the call. Copying it would be slow."""
    forecast, allowance, sent = call.forecast, call.request.output_limit or 0, answer.sent
    usage = answer.usage if sent else Usage()
    line.status, line.sent, line.error = answer.status, sent, answer.error
    line.prompt_tokens, line.output_tokens = usage.prompt_tokens, usage.output_tokens
    line.cached_tokens, line.cache_write_tokens = usage.cached_tokens, usage.cache_write_tokens
    line.reasoning_tokens, line.energy_joules = usage.reasoning_tokens, usage.energy_joules

    own = answer.priced or provider
    line.model, line.cost = provider.model, own.cost(usage)
    line.input_cost = _priced(usage, own, output=0)
    if own is not provider and own.prices != provider.prices:
        rates = own.prices and own.prices.at(usage.prompt_tokens or 0)
        line.prices = rates.model_dump(include=set(Rates.model_fields)) if rates else {}
    as_scripted = usage.billed_cost is None and usage.output_tokens == allowance
    if as_scripted and line.prices is None:
        line.work_cost = line.cost
    else:
        line.work_cost = _work_cost(usage, provider, own, allowance)
    if line.cost is not None:
        line.cost_source = "priced" if usage.billed_cost is None else "billed"
    line.budget_cost, line.budget_tokens = answer.counted.cost, answer.counted.tokens

    line.latency_ms, line.ttft_ms = answer.latency_ms, answer.ttft_ms
    line.attempts = answer.attempts
    line.local_tokens, line.scripted_output_tokens = forecast.prompt_tokens, allowance
    line.reusable_tokens = forecast.reusable_tokens
    if sent:
        line.predicted_cached_tokens = forecast.cached_tokens
        line.modelled_ttft_ms = forecast.ttft_ms
    line.system_prompt_hash, line.tool_manifest_hash, line.history_hash, line.prefix_hash = hashes


def as_billed(line: CallRecord, provider: Provider) -> Provider:
    """The provider with the prices that a recorded call had."""
    if line.prices is None:
        return provider
    whole = line.prices.keys() == Rates.model_fields.keys()
    return with_prices(provider, Prices.model_validate(line.prices) if whole else None)


def _priced(usage: Usage, provider: Provider, output: int) -> float | None:
    return provider.cost(
        Usage(usage.prompt_tokens, usage.cached_tokens, usage.cache_write_tokens, output)
    )


def _work_cost(usage: Usage, run: Provider, own: Provider, scripted_output: int) -> float | None:
    """What it would have cost at the run's prices, had the model written just the script's reply.

    At the call's `own` prices, an arm that happened to run in peak hours would look worse.
    """
    if usage.billed_cost is None or own.prices is None:
        return _priced(usage, run, scripted_output)
    if usage.output_tokens is None:
        return None
    rate = own.prices.at(usage.prompt_tokens or 0).output / 1e6
    billed = max(0.0, usage.billed_cost + (scripted_output - usage.output_tokens) * rate)
    at_run, at_own = (_priced(usage, each, scripted_output) for each in (run, own))
    return billed * (at_run / at_own) if at_run and at_own else billed
