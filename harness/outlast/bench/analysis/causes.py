"""Splits the cost of a trial's calls by cause, into parts that add up to it.

Tokens that a conversation has sent before, and that a call does not read from the cache, are
*written again*. They are charged at the mean price of that call's uncached tokens. A bill is split
in the proportion of the prices.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from outlast.bench.ledger.records import CallRecord, Purpose
from outlast.llm.prompt.difference import SHORTEST_LIFETIME, is_miss
from outlast.llm.providers.prices import MILLION

CAUSES = {
    "cache_reads": "cache reads",
    "new_content": "new content",
    "rewritten_after_break": "written again after a break",
    "rewritten_after_expiry": "written again after expiry",
    "output": "output",
    "summaries": "summaries",
    "refetches": "re-fetches",
    "pings": "pings",
    "rewritten_otherwise": "written again otherwise",
    "side_calls": "an agent's side calls",
    "unsplit": "billed, with no way to split it",
}
"""The name in reports of each key of `cost_by_cause`."""
_GIVEN_ONLY_IF_PAID = ("rewritten_otherwise", "side_calls", "unsplit")
_CAUSE_OF_WHOLE_CALL: dict[Purpose, str] = {
    "summary": "summaries",
    "ping": "pings",
    "side": "side_calls",
}

CostByCause = dict[str, float]
"""Dollars, by the keys of `CAUSES`."""
Rewrite = Literal["rewritten_after_break", "rewritten_after_expiry", "rewritten_otherwise"]


class ItemisedCall(NamedTuple):
    """A call, with its cost by cause. That is None if its cost is unknown."""

    record: CallRecord
    costs: CostByCause | None
    rewrite: Rewrite | None = None
    """Why it had to write tokens again, if it did."""


def is_itemised(calls: Iterable[CallRecord]) -> bool:
    """Whether the ledger has what the split needs. That of an earlier release does not."""
    return all(call.layout for call in calls if call.purpose in ("step", "reread"))


def cost_by_cause(calls: Sequence[CallRecord]) -> CostByCause | None:
    """The cost of a trial's charged calls by cause, or None if that is unknown."""
    if not is_itemised(calls):
        return None
    return sum_costs(call.costs for call in itemise(calls))


def sum_costs(parts: Iterable[CostByCause | None], weight: float = 1) -> CostByCause | None:
    """The sum of these costs times `weight`, or None if any is unknown."""
    sums = dict.fromkeys(CAUSES, 0.0)
    for costs in parts:
        if costs is None:
            return None
        for cause, cost in costs.items():
            sums[cause] += cost * weight
    return {cause: cost for cause, cost in sums.items() if cost or cause not in _GIVEN_ONLY_IF_PAID}


def itemise(calls: Iterable[CallRecord]) -> Iterator[ItemisedCall]:
    """Yield each of a trial's charged calls, which are in order, with its cost by cause."""
    last_main_calls: dict[str, CallRecord] = {}
    last_cache_uses: dict[str, CallRecord] = {}
    for call in calls:
        name = call.conversation
        if cause := _CAUSE_OF_WHOLE_CALL.get(call.purpose):
            yield ItemisedCall(call, None if call.cost is None else {cause: call.cost})
        else:
            resent = _resent_tokens(call, last_main_calls.get(name))
            rewrite = _rewrite(call, resent, last_cache_uses.get(name))
            yield ItemisedCall(call, _split(call, resent, rewrite), rewrite)
        if call.purpose == "ping":
            last_cache_uses[name.rpartition("/")[0]] = call
        elif call.layout and call.status != "error":
            last_main_calls[name] = last_cache_uses[name] = call


def _answered_prompt(call: CallRecord) -> tuple[int, int]:
    """The prompt and cached tokens of the pass that answered, without a server's compaction."""
    prompt, cached = call.prompt_tokens or 0, call.cached_tokens or 0
    if compaction := call.compaction_pass:
        prompt -= round(compaction.get("prompt_tokens", 0))
        cached -= round(compaction.get("cached_tokens", 0))
    return prompt, cached


def _resent_tokens(call: CallRecord, previous: CallRecord | None) -> int:
    """How much of a call's prompt is not new to its conversation."""
    prompt, _ = _answered_prompt(call)
    if call.new_tokens is not None:
        return max(0, prompt - call.new_tokens)
    return min(prompt, _answered_prompt(previous)[0]) if previous else 0


def _rewrite(call: CallRecord, resent: int, last_use: CallRecord | None) -> Rewrite | None:
    """Why a call did not read all `resent` tokens from the cache, or None if it did.

    A break costs nothing where the cache had expired anyway, so expiry comes first.
    """
    _, cached = _answered_prompt(call)
    if last_use is None or call.cached_tokens is None or cached >= resent:
        return None
    idle, lifetime = call.time - last_use.time, last_use.cache_lifetime
    missed = not cached or is_miss(cached, resent, 1, forecast=False)
    if missed and lifetime is not None and idle > lifetime:
        return "rewritten_after_expiry"
    if call.break_section:
        return "rewritten_after_break"
    if not missed:
        return None  # The cache only rounded its hit down to a whole block.
    # Without a stated lifetime, a pause explains only a miss that the simulator did not foresee.
    is_unforeseen = call.miss_from_log or (call.predicted_cached_tokens or 0) > call.cached_tokens
    may_have_expired = lifetime is None and idle > SHORTEST_LIFETIME and is_unforeseen
    return "rewritten_after_expiry" if may_have_expired else "rewritten_otherwise"


def _split(call: CallRecord, resent: int, rewrite: Rewrite | None) -> CostByCause | None:
    """The cost by cause of a step or a re-read."""
    if call.cost is None:
        return None
    priced = _priced_parts(call, resent, rewrite)
    if not (priced_cost := sum(priced.values())):
        return {"unsplit": call.cost}
    scale = call.cost / priced_cost
    return {cause: cost * scale for cause, cost in priced.items()}


def _priced_parts(call: CallRecord, resent: int, rewrite: Rewrite | None) -> CostByCause:
    """What each cause costs at the call's prices. The result is empty if they are unknown."""
    if call.input_cost is None or call.cached_price is None or call.output_price is None:
        return {}
    compaction = call.compaction_pass or {}
    prompt, cached = _answered_prompt(call)
    output_price = call.output_price / MILLION
    summary_input = compaction.get("input_cost", 0)
    summary_output = compaction.get("output_tokens", 0) * output_price
    output = (call.output_tokens or 0) * output_price - summary_output
    reads = cached * call.cached_price / MILLION
    uncached = max(0, call.input_cost - summary_input - reads)

    token_price = uncached / (prompt - cached) if prompt > cached else 0
    rewritten = (resent - cached) * token_price if rewrite else 0
    new = max(0, uncached - rewritten)
    refetched = min(new, call.refetched_tokens * token_price)
    parts: CostByCause = {"summaries": summary_input + summary_output}
    if rewrite:
        parts[rewrite] = rewritten
    if call.purpose == "reread":
        # The next call would have sent the new content anyway, but would not have made this one.
        return parts | {"new_content": new - refetched, "refetches": reads + output + refetched}
    parts |= {"cache_reads": reads, "output": output, "refetches": refetched}
    is_known = call.cached_tokens is not None or not resent
    return parts | {"new_content" if is_known else "unsplit": new - refetched}
