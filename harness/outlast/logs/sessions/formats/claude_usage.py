"""What Claude Code's calls were billed for, and its own account of their cost."""

from dataclasses import replace

from outlast.io.read.fields import Record, as_dict, as_str, objects
from outlast.logs.sessions.fields import as_time, count, dollars, usage_apart
from outlast.logs.sessions.transcript import Log, LoggedPurpose, ModelCall

_PURPOSES: dict[str, LoggedPurpose] = {"advisor_message": "advisor", "compaction": "summary"}
_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_OWN_COUNTS = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")


def settle(call: ModelCall, messages: list[Record]) -> list[ModelCall]:
    """Give a response its usage, and return it with the other calls that the server made for it."""
    # Every line repeats the usage, and the output count grows as the response streams.
    message = messages[-1]
    if message.get("usage") != messages[0].get("usage") or "usage" not in message:
        message = max(reversed(messages), key=_output)
    given = as_dict(message, "usage")
    call.finished = bool(message.get("stop_reason"))
    if diagnostics := message.get("diagnostics"):
        call.miss_reason = as_str(as_dict(diagnostics, "cache_miss_reason").get("type"))
    batched = given.get("service_tier") == "batch"
    call.tier = "fast" if given.get("speed") == "fast" else "batch" if batched else ""
    if "iterations" not in given or len(iterations := objects(given["iterations"])) < 2:
        return [_counted(call, given)]
    own = next((each for each in iterations if each.get("type") == "message"), iterations[-1])
    calls = []
    for number, each in enumerate(iterations):
        model, purpose = as_str(each.get("model")), _PURPOSES.get(as_str(each.get("type")), "side")
        other = ModelCall(call.time, model or call.model, id=f"{call.id}/{number}", purpose=purpose)
        other.tier = "" if purpose == "advisor" else call.tier
        calls.append(_counted(call if each is own else other, each))
    return calls


def _output(message: Record) -> int:
    return count(as_dict(message, "usage").get("output_tokens")) or 0


def _counted(call: ModelCall, given: Record) -> ModelCall:
    details = given.get("output_tokens_details")
    thinking = as_dict(details).get("thinking_tokens") if details else None
    fresh, read, written = map(given.get, _COUNTS)
    call.usage = usage_apart(fresh, read, written, given.get("output_tokens"), thinking)
    if written_1h := count(as_dict(given, "cache_creation").get("ephemeral_1h_input_tokens")):
        call.usage.cache_write_1h_tokens = min(written_1h, call.usage.cache_write_tokens or 0)
    return call


def share_out_bill(log: Log, lines: list[Record]) -> None:
    """Share Claude Code's own running bill for each model among the calls that it covers."""
    bills: dict[object, Record] = {}
    until = now = None
    for line in lines:
        now = line.get("timestamp") or now
        if "modelUsage" in line and not line.get("hasUnknownModelCost"):
            bills[as_str(line.get("startTime"))], until = as_dict(line, "modelUsage"), now
    end = as_time(until)
    for model in {model for bill in bills.values() for model in bill}:
        totals = [as_dict(bill, model) for bill in bills.values()]
        calls = [
            call
            for call in log.billed
            if call.model == model.removesuffix("[1m]")
            and (call.time or 0) <= (end or call.time or 0)
        ]
        counted = sum(
            count(total.get(name), most=None) or 0 for total in totals for name in _OWN_COUNTS
        )
        log.unlogged_tokens += max(
            0, counted - sum(call.usage.prompt_tokens or 0 for call in calls)
        )
        cost, weight = (
            sum(dollars(total.get("costUSD")) or 0 for total in totals),
            sum(map(_weight, calls)),
        )
        for call in calls if cost and weight else ():
            call.usage = replace(call.usage, billed_cost=cost * _weight(call) / weight)


def _weight(call: ModelCall) -> float:
    """Its likely part of a bill, by the ratios between Claude's rates."""
    usage = call.usage
    return (
        (usage.prompt_tokens or 0)
        - 0.9 * (usage.cached_tokens or 0)
        + 5 * (usage.output_tokens or 0)
    )
