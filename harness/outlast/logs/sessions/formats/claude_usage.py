"""Reads the usage of Claude Code's calls, and shares its own cost totals among them."""

from dataclasses import replace

from outlast.io.read.fields import Record, as_dict, as_str, objects
from outlast.llm.protocols.usage import required_region
from outlast.logs.sessions.fields import as_time, count, dollars, usage_excluding_cache
from outlast.logs.sessions.transcript import Log, LoggedPurpose, ModelCall

_PURPOSES: dict[str, LoggedPurpose] = {"advisor_message": "advisor", "compaction": "summary"}
_PROMPT_KEYS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_BILL_PROMPT_KEYS = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
_CACHE_READ_DISCOUNT = 0.9
_OUTPUT_TO_INPUT_RATE = 5


def apply_usage(call: ModelCall, messages: list[Record]) -> list[ModelCall]:
    """Gives a response its usage, and returns it with any other calls the server made for it."""
    # Every line repeats the usage, and the output count grows as the response streams.
    message = messages[-1]
    if len(messages) > 1 and (
        message.get("usage") != messages[0].get("usage") or "usage" not in message
    ):
        message = max(reversed(messages), key=_output_tokens)
    raw_usage = as_dict(message, "usage")
    call.finished = bool(message.get("stop_reason"))
    if diagnostics := message.get("diagnostics"):
        call.miss_reason = as_str(as_dict(diagnostics, "cache_miss_reason").get("type"))
    if raw_usage.get("speed") == "fast":
        call.tier = "fast"
    else:
        call.tier = "batch" if raw_usage.get("service_tier") == "batch" else ""
    call.region = required_region(raw_usage)
    iterations = objects(raw_usage["iterations"]) if "iterations" in raw_usage else []
    if len(iterations) < 2:
        # A compaction on demand has its usage in its one iteration, and none at the top level.
        is_empty = iterations and not any(map(raw_usage.get, _PROMPT_KEYS))
        return [_set_usage(call, iterations[0] if is_empty else raw_usage)]
    main_iteration = next(
        (iteration for iteration in iterations if iteration.get("type") == "message"),
        iterations[-1],
    )
    calls = []
    for number, iteration in enumerate(iterations):
        model = as_str(iteration.get("model"))
        purpose = _PURPOSES.get(as_str(iteration.get("type")), "side")
        other = ModelCall(call.time, model or call.model, id=f"{call.id}/{number}", purpose=purpose)
        other.tier = "" if purpose == "advisor" else call.tier
        other.region = call.region
        calls.append(_set_usage(call if iteration is main_iteration else other, iteration))
    return calls


def _output_tokens(message: Record) -> int:
    return count(as_dict(message, "usage").get("output_tokens")) or 0


def _set_usage(call: ModelCall, raw_usage: Record) -> ModelCall:
    """Sets the call's usage from Anthropic's usage object, and returns the call."""
    details = raw_usage.get("output_tokens_details")
    thinking = as_dict(details).get("thinking_tokens") if details else None
    fresh, read, written = map(raw_usage.get, _PROMPT_KEYS)
    call.usage = usage_excluding_cache(
        fresh, read, written, raw_usage.get("output_tokens"), thinking
    )
    if written_1h := count(as_dict(raw_usage, "cache_creation").get("ephemeral_1h_input_tokens")):
        call.usage.cache_write_1h_tokens = min(written_1h, call.usage.cache_write_tokens or 0)
    return call


def share_out_bill(log: Log, bill_lines: list[tuple[object, Record]]) -> None:
    """Shares Claude Code's own running bill for each model among the calls that it covers."""
    bills: dict[object, Record] = {}
    billed_until = None
    for timestamp, line in bill_lines:
        if not line.get("hasUnknownModelCost"):
            bills[as_str(line.get("startTime"))] = as_dict(line, "modelUsage")
            billed_until = timestamp
    end = as_time(billed_until)
    for model in {model for bill in bills.values() for model in bill}:
        totals = [as_dict(bill, model) for bill in bills.values()]
        calls = [
            call
            for call in log.billed
            if call.model == model.removesuffix("[1m]")
            and (call.time or 0) <= (end or call.time or 0)
        ]
        billed_tokens = sum(
            count(total.get(name), most=None) or 0 for total in totals for name in _BILL_PROMPT_KEYS
        )
        log.unlogged_tokens += max(
            0, billed_tokens - sum(call.usage.prompt_tokens or 0 for call in calls)
        )
        cost = sum(dollars(total.get("costUSD")) or 0 for total in totals)
        weight = sum(map(_relative_cost, calls))
        for call in calls if cost and weight else ():
            call.usage = replace(call.usage, billed_cost=cost * _relative_cost(call) / weight)


def _relative_cost(call: ModelCall) -> float:
    """Returns a call's relative cost, estimated from the ratios between Claude's rates."""
    usage = call.usage
    return (
        (usage.prompt_tokens or 0)
        - _CACHE_READ_DISCOUNT * (usage.cached_tokens or 0)
        + _OUTPUT_TO_INPUT_RATE * (usage.output_tokens or 0)
    )
