"""Builds a call's line of the ledger from its audit, its forecast and its answer."""

from typing import Literal, NamedTuple

from outlast.bench.audit.auditor import NOT_AUDITED
from outlast.bench.audit.recall import is_recalled
from outlast.bench.ledger.records import CallRecord, TrialKey
from outlast.bench.runner.call_spec import CallOutcome, CallSpec
from outlast.bench.scenario.steps import ScriptStep
from outlast.llm.endpoints.base import Answer, Call
from outlast.llm.prompt.hashes import Hashes
from outlast.llm.prompt.usage import Usage
from outlast.llm.providers.call_prices import with_prices
from outlast.llm.providers.prices import MILLION, Prices, Rates
from outlast.llm.providers.profile import Provider

_BLANK_STEP = ScriptStep("")


class CallCosts(NamedTuple):
    """What a call cost, in dollars. `CallRecord` describes the fields, under the same names."""

    cost: float | None
    input_cost: float | None
    work_cost: float | None
    cost_source: Literal["billed", "priced"] | None
    prices: dict[str, float] | None


def ledger_line(
    trial: TrialKey,
    spec: CallSpec,
    outcome: CallOutcome,
    hashes: Hashes,
    *,
    number: int,
    resumed: bool,
) -> CallRecord:
    """Return the whole ledger line of a call. No other code of the runner sets any of it."""
    answer, call = outcome.answer, outcome.call
    forecast = call.forecast
    if answer.paused and spec.purpose in ("step", "reread"):
        # The server only summarised, and the call is made again for its reply.
        spec = spec._replace(purpose="summary", audit=NOT_AUDITED)
    provider = spec.route.provider
    sent = answer.sent
    usage = answer.usage if sent else Usage()
    scripted_output = _scripted_output(spec, answer)
    costs = call_costs(usage, provider, answer.priced or provider, scripted_output)
    # What the script says of a step goes on the step's own call, so that it is counted once.
    step = spec.step if spec.purpose == "step" else _BLANK_STEP
    logged = step.recorded
    prices = (answer.priced or provider).prices
    rates = prices.at(usage.prompt_tokens or 0) if prices else None
    return CallRecord(
        **trial._asdict(),
        # Which call this is.
        conversation=spec.conversation,
        turn=spec.step.turn,
        step=spec.step.number,
        call=number,
        purpose="spot_check" if spec.describe_spot_call else spec.purpose,
        time=outcome.time,
        resumed=resumed,
        model=provider.model,
        # What was sent, and what the audit found in it.
        break_section=spec.break_section,
        **hashes._asdict(),
        **spec.audit._asdict(),
        layout=spec.description.layout,
        new_tokens=spec.description.new_tokens,
        refetched_tokens=spec.description.refetched_tokens,
        # The forecast.
        local_tokens=call.predicted_prompt,
        reusable_tokens=forecast.reusable_tokens,
        predicted_cached_tokens=call.predicted_cached if sent else None,
        modelled_ttft_ms=forecast.ttft_ms if sent else None,
        # The answer.
        status=answer.status,
        sent=sent,
        error=answer.error,
        prompt_tokens=usage.prompt_tokens,
        cached_tokens=usage.cached_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        output_tokens=usage.output_tokens,
        reasoning_tokens=usage.reasoning_tokens,
        server_compacted=answer.compaction is not None,
        context_tokens=_context_tokens(call, answer),
        energy_joules=usage.energy_joules,
        latency_ms=answer.latency_ms,
        ttft_ms=answer.ttft_ms,
        attempts=answer.attempts,
        recalled=is_recalled(spec.probed_fact, answer) if spec.probed_fact else None,
        spot_check=spec.describe_spot_call(answer) if spec.describe_spot_call else None,
        budget_cost=answer.counted.cost,
        budget_tokens=answer.counted.tokens,
        **costs._asdict(),
        cached_price=rates.cached if rates else None,
        output_price=rates.output if rates else None,
        cache_lifetime=_cache_lifetime(provider),
        compaction_pass=_compaction_pass(call, answer, rates) if answer.compaction else None,
        # The script, and the log that it was imported from.
        scripted_output_tokens=scripted_output,
        ends_turn=step.ends_turn,
        reads=step.reads,
        repeat_reads=step.repeat_reads,
        facts_asked=len(step.asks),
        miss_from_log=step.misses,
        recorded_prompt_tokens=logged.prompt_tokens if logged else None,
        recorded_cached_tokens=logged.cached_tokens if logged else None,
        recorded_cache_write_tokens=logged.cache_write_tokens if logged else None,
        recorded_output_tokens=logged.output_tokens if logged else None,
        recorded_input_cost=logged.input_cost if logged else None,
        recorded_cost=logged.cost if logged else None,
    )


def _scripted_output(spec: CallSpec, answer: Answer) -> int:
    """Return the output that a call had to pay for: the script's reply, and a server's summary."""
    limit, written = spec.request.output_limit or 0, answer.usage.output_tokens or 0
    if not answer.compaction:
        return limit
    return written if answer.paused else max(limit, written - answer.room)


def _context_tokens(call: Call, answer: Answer) -> int | None:
    """Return the prompt from which the model answered, if the call's counts add up two passes."""
    if not answer.compaction or answer.paused:
        return None
    # OpenAI reports only the sum.
    return answer.usage.last_pass_tokens or (call.forecast.prompt_tokens if call.summary else None)


def _cache_lifetime(provider: Provider) -> float | None:
    # Without a grace, every line shares the profile's own number, which saves memory.
    rule = provider.cache
    return rule.lifetime if rule.ttl and rule.grace else rule.ttl


def _compaction_pass(call: Call, answer: Answer, rates: Rates | None) -> dict[str, float] | None:
    """Return what is left of a call's usage without the pass that answered.

    The usage adds both passes up, so the forecast says how much of that pass was cached.
    """
    usage, forecast = answer.usage, call.forecast
    answered = _context_tokens(call, answer)
    if not (rates and answered and usage.prompt_tokens):
        return None
    prompt = max(0, usage.prompt_tokens - answered)
    cached = min(prompt, max(0, (usage.cached_tokens or 0) - forecast.cached_tokens))
    all_written = usage.cache_write_tokens or 0
    written = min(prompt - cached, max(0, all_written - forecast.cache_write_tokens))
    cost = rates.microdollars(fresh=prompt - cached - written, cached=cached, written=written)
    return {
        "prompt_tokens": prompt,
        "cached_tokens": cached,
        "output_tokens": max(0, (usage.output_tokens or 0) - (call.request.output_limit or 0)),
        "input_cost": cost / MILLION,
    }


def call_costs(
    usage: Usage, of_run: Provider, of_call: Provider, scripted_output: int
) -> CallCosts:
    """Price a call. The provider `of_call` has the prices of the call's own time and tier."""
    cost = of_call.cost(usage)
    is_billed = usage.billed_cost is not None
    prices = None
    if of_call is not of_run and of_call.prices != of_run.prices:
        prices = _rates_for(usage, of_call)
    if prices is None and not is_billed and usage.output_tokens == scripted_output:
        work_cost = cost
    else:
        work_cost = _work_cost(usage, of_run, of_call, scripted_output)
    input_cost = _price_with_output(usage, of_call, output_tokens=0)
    source: Literal["billed", "priced"] = "billed" if is_billed else "priced"
    return CallCosts(cost, input_cost, work_cost, None if cost is None else source, prices)


def as_billed(line: CallRecord, provider: Provider) -> Provider:
    """Return the provider with the prices that a recorded call had."""
    if line.prices is None:
        return provider
    whole = line.prices.keys() | {"cache_write_1h"} == Rates.model_fields.keys()
    return with_prices(provider, Prices.model_validate(line.prices) if whole else None)


def _rates_for(usage: Usage, provider: Provider) -> dict[str, float]:
    """Return the rates for a prompt of this size as the ledger stores them, empty if unknown."""
    if provider.prices is None:
        return {}
    rates = provider.prices.at(usage.prompt_tokens or 0)
    return rates.model_dump(include=set(Rates.model_fields))


def _price_with_output(usage: Usage, provider: Provider, output_tokens: int) -> float | None:
    """Return the price of the same prompt with this much output, whatever was billed."""
    return provider.cost(
        Usage(
            usage.prompt_tokens,
            usage.cached_tokens,
            usage.cache_write_tokens,
            output_tokens,
            cache_write_1h_tokens=usage.cache_write_1h_tokens,
        )
    )


def _work_cost(
    usage: Usage, of_run: Provider, of_call: Provider, scripted_output: int
) -> float | None:
    """Return the call's cost at the run's prices, had the model written just the script's reply.

    At the call's own prices, an arm that happened to run in peak hours would look worse.
    """
    at_run_prices = _price_with_output(usage, of_run, scripted_output)
    if usage.billed_cost is None or of_call.prices is None:
        return at_run_prices
    if usage.output_tokens is None:
        return None
    output_rate = of_call.prices.at(usage.prompt_tokens or 0).output / 1e6
    billed = max(0.0, usage.billed_cost + (scripted_output - usage.output_tokens) * output_rate)
    at_call_prices = _price_with_output(usage, of_call, scripted_output)
    if at_run_prices and at_call_prices:
        return billed * (at_run_prices / at_call_prices)
    return billed
