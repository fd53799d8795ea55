"""Reads the usage of Claude Code's calls, and shares its own cost totals among them."""

from dataclasses import replace

from outlast.io.read.fields import Record, as_dict, as_str
from outlast.llm.prompt.usage import Usage
from outlast.llm.protocols.usage import required_region
from outlast.logs.sessions.fields import as_time, count, dollars, usage_of_parts
from outlast.logs.sessions.formats.claude_records import ClaudeLine, ClaudeMessage, ClaudeUsage
from outlast.logs.sessions.formats.claude_responses import prompt_counts
from outlast.logs.sessions.transcript import Log, LoggedPurpose, ModelCall

_PURPOSES: dict[str | None, LoggedPurpose] = {"advisor_message": "advisor", "compaction": "summary"}
_NO_USAGE = ClaudeUsage()
_BILL_PROMPT_KEYS = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
_CACHE_READ_DISCOUNT = 0.9
_OUTPUT_TO_INPUT_RATE = 5


def apply_usage(call: ModelCall, messages: list[ClaudeMessage]) -> list[ModelCall]:
    """Gives a response its usage, and returns it with any other calls the server made for it."""
    # Every line repeats the usage, and the output count grows as the response streams.
    message = messages[-1]
    if len(messages) > 1 and (message.usage != messages[0].usage or message.usage is None):
        message = max(reversed(messages), key=_output_tokens)
    usage = message.usage or _NO_USAGE
    call.finished = bool(message.stop_reason)
    if message.diagnostics:
        call.miss_reason = as_str(as_dict(message.diagnostics, "cache_miss_reason").get("type"))
    if usage.speed == "fast":
        call.tier = "fast"
    elif usage.service_tier == "batch":
        call.tier = "batch"
    call.region = required_region(usage.inference_geo)
    if usage.iterations and len(usage.iterations) > 1:
        return _calls_of_iterations(call, usage.iterations)
    # A compaction on demand has its usage in its one iteration, and none at the top level.
    if usage.iterations and not prompt_counts(usage):
        usage = usage.iterations[0]
    call.usage = _converted(usage)
    return [call]


def _calls_of_iterations(call: ModelCall, iterations: list[ClaudeUsage]) -> list[ModelCall]:
    """Returns a call for each iteration. `call` stands for the one that wrote the message."""
    main_iteration = next((each for each in iterations if each.type == "message"), iterations[-1])
    calls = []
    for number, iteration in enumerate(iterations):
        purpose = _PURPOSES.get(iteration.type, "side")
        model = iteration.model or call.model
        other = ModelCall(call.time, model, id=f"{call.id}/{number}", purpose=purpose)
        other.tier = "" if purpose == "advisor" else call.tier
        other.region = call.region
        calls.append(call if iteration is main_iteration else other)
        calls[-1].usage = _converted(iteration)
    return calls


def _output_tokens(message: ClaudeMessage) -> int:
    return (message.usage or _NO_USAGE).output_tokens or 0


def _converted(logged: ClaudeUsage) -> Usage:
    details, writes = logged.output_tokens_details, logged.cache_creation
    usage = usage_of_parts(
        logged.input_tokens,
        logged.cache_read_input_tokens,
        logged.cache_creation_input_tokens,
        logged.output_tokens,
        count(as_dict(details).get("thinking_tokens")) if details else None,
    )
    if writes and (written_1h := writes.ephemeral_1h_input_tokens):
        usage.cache_write_1h_tokens = min(written_1h, usage.cache_write_tokens or 0)
    return usage


def share_out_bill(log: Log, bill_lines: list[tuple[object, ClaudeLine]]) -> None:
    """Shares Claude Code's own running bill for each model among the calls that it covers."""
    bills: dict[str, Record] = {}
    billed_until = None
    for timestamp, line in bill_lines:
        if not line.has_unknown_model_cost:
            bills[as_str(line.start_time)] = as_dict(line.model_usage)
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
