"""Which difference from the request before broke the cache. The usage has the last word."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from outlast.diagnosis.explain.accounting import PricedRequest
from outlast.diagnosis.explain.causes.catalogue import Cause
from outlast.diagnosis.explain.causes.change import Change, of_params
from outlast.diagnosis.explain.differences import LayeredDifference, differences
from outlast.diagnosis.explain.findings import Break
from outlast.diagnosis.explain.shortfalls import expiry_beside_break, falls_short, marker_limit
from outlast.llm.prompt.difference import NOTHING, RequestSection, excerpts, is_miss
from outlast.llm.prompt.prompt import Prompt
from outlast.llm.prompt.tokenizers import WIDTH
from outlast.llm.traffic.continuation import RequestOutline, new_turn
from outlast.llm.traffic.exchange import sent_index

_SERVER_EDITS = {"compaction": Cause.COMPACTION, "clearing": Cause.PRUNED}


class BreakCandidate(NamedTuple):
    kind: Hashable | None
    """Another request's usage may yet show that the provider overlooks its like."""
    broke: Break


def suspects(call: PricedRequest) -> tuple[list[BreakCandidate], set[Hashable]]:
    """Its differences in order, but for those that its usage clears; and the kinds of those."""
    found, cleared = _in_order(call)
    old, new = call.warm.billing_line, call.exchange.billing_line
    if old != new and _loses_opening(call):
        change = Change(Cause.BILLING_LINE, *excerpts(old, new))
        line = BreakCandidate(Cause.BILLING_LINE, _beside_prompt(call, change, "system"))
        # Anthropic strips it, so with Claude any other difference is the likelier cause.
        found.insert(len(found) if call.provider.quirks.cache_control else 0, line)
    elif old != new and call.cached:
        cleared.add(Cause.BILLING_LINE)
    return found, cleared


def _in_order(call: PricedRequest) -> tuple[list[BreakCandidate], set[Hashable]]:
    found: list[BreakCandidate] = []
    cleared: set[Hashable] = set()
    exchange = call.exchange
    if exchange.link and exchange.link.broken:
        for step in differences(exchange.link.broken, exchange.request):
            broke, tail = _in_prompt(call, step)
            if not _read_whole(call, tail):
                found.append(BreakCandidate(step.kind, broke))
                if step.kind is None or exchange.call:
                    return found, cleared
            # A hit that an older request explains says nothing of what the provider overlooks.
            elif step.kind is not None and (call.cached or 0) - call.simulated > tail / 2:
                cleared.add(step.kind)
    return [*found, *(BreakCandidate(None, broke) for broke in _of_settings(call))], cleared


def _read_whole(call: PricedRequest, tail: float) -> bool:
    """Whether the usage shows the previous prompt read, with the `tail` behind a difference."""
    # A run keeps the breaks of its table.
    if not call.cached or not call.warm.sent or call.exchange.call:
        return False
    near = not is_miss(call.cached, call.warm.sent, call.rule.block, forecast=False)
    return near and call.warm.sent - call.cached < tail / 2


def _loses_opening(call: PricedRequest) -> bool:
    if call.cached is None:
        return not call.provider.quirks.cache_control  # only Anthropic is known to strip it
    request = call.exchange.request
    tools = call.counter.tool_list(request.tools).size * call.scale if request.tools else 0
    lost = falls_short(call, marker_limit(call)) and not call.expired
    return lost and call.cached < (tools + call.opening) / 2


def _of_settings(call: PricedRequest) -> Iterator[Break]:
    """Anthropic says that these break its cache. Elsewhere only the usage can say so."""
    old, new = dict(call.warm.settings), dict(call.settings)
    documented = call.provider.quirks.cache_control
    lost = falls_short(call, marker_limit(call)) and (documented or not call.expired)
    if old != new and (documented if call.cached is None else lost):
        yield _beside_prompt(call, of_params(old, new), "params")
    elif lost and not call.expired and (edit := call.exchange.response.served.edit):
        change = Change(_SERVER_EDITS[edit], NOTHING, f"the server's own {edit}")
        yield _beside_prompt(call, change, "history")


def _beside_prompt(call: PricedRequest, change: Change, section: RequestSection) -> Break:
    """A break that leaves the messages as they were."""
    kept = call.cacheable(call.opening) if change.cause == Cause.TOOL_CHOICE else 0
    reached = (call.cached or 0) / max(1, call.size) if section == "history" else 0
    return _break(call, change, min(call.warm.sent, call.size), kept, section, None, reached)


def _in_prompt(call: PricedRequest, step: LayeredDifference) -> tuple[Break, float]:
    """And how many tokens of the earlier prompt lie behind the difference."""
    exchange, request, counter = call.exchange, call.exchange.request, call.counter
    assert exchange.link is not None
    section, first = step.difference.section, call.rule.first == "tools"
    old, new = (Prompt(counter, tools_first=first).show(side) for side in (step.before, request))
    shared = 0 if section == "params" else new.tokens.shared_with(old.tokens) // WIDTH
    later = RequestOutline(request)
    turn = later.history[new_turn(RequestOutline(step.before), later) :]
    fresh = sum(counter.message(message).size for message in turn)
    resent = round(min(old.size, new.size - fresh) * call.scale)
    if call.cached is not None and call.warm.tokens == call.warm.sent:
        # The provider's own counts, where the whole of one prompt or the other was sent before.
        resent = call.warm.sent if old.size <= new.size - fresh else resent
    message = sent_index(step.difference.message, exchange.link.places, exchange.places)
    position = min(1, shared / max(1, new.size))
    broke = _break(call, step.change, resent, call.simulated, section, message, position)
    return broke, (old.size - shared) * call.scale


def _break(
    call: PricedRequest,
    change: Change,
    resent: int,
    predicted: int,
    section: RequestSection,
    message: int | None,
    position: float,
) -> Break:
    expired = expiry_beside_break(call) is not None
    reported = None if expired else call.cached
    hit = predicted if reported is None else reported
    cold = expired or (reported is None and call.warm.lifetime is not None and call.expired)
    possible = 0 if cold else call.cacheable(marker_limit(call, resent))
    reread = max(0, min(resent, call.size) - hit)
    return Break(
        **call.finding(change.cause, reread, min(reread, max(0, possible - hit)), written=True),
        section=section,
        message=message,
        position=position,
        before=change.before,
        after=change.after,
        predicted=reported is None,
    )
