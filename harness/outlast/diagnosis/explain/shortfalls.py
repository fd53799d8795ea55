"""Why a request read less than it could have, if no break explains it: markers, or a miss."""

from outlast.diagnosis.explain.accounting import PricedRequest
from outlast.diagnosis.explain.causes.catalogue import Cause
from outlast.diagnosis.explain.findings import Finding, MarkerWarning, Miss
from outlast.diagnosis.explain.markers import MarkerFault, refusal, unreachable
from outlast.llm.prompt.difference import is_miss

_FRAMING = 16
"""Tokens. So many may follow a prompt's last marker without being anyone's fault."""
_COUNT_DOUBT = 1.15
"""How far above ours a provider's count may well be."""
_UNMARKED = (Cause.NO_MARKERS, Cause.UNMARKED)


def of_first(call: PricedRequest, *, opening_seen: bool) -> list[Finding]:
    """For a request that continues none. Another may have had its tools and system prompt."""
    found = _refused(call)
    if not found and opening_seen and call.marks and call.marks.marks and call.cached in (0, None):
        marked = round(call.marks.last.tokens * call.scale)
        by_hand = call.provider.quirks.cache_control
        return _below_minimum(call, marked, min(marked, call.opening)) if by_hand else []
    return found


def of_append(call: PricedRequest) -> list[Finding]:
    return [*_refused(call), *([] if call.exchange.response.failed else _lost(call))]


def _lost(call: PricedRequest) -> list[Finding]:
    resent = min(call.warm.sent, call.size)
    asked = bool(call.marks and call.marks.marks and call.provider.quirks.cache_control)
    uncached = call.cached == 0 or (asked and call.cached is None)
    if uncached and (short := _below_minimum(call, call.size, resent)):
        return short
    fault, reach = _fault(call)
    if fault is None:
        return [_miss(call, call.held)] if falls_short(call, call.held) else []
    # The reach may be our own estimate, so only a hit far below it is a miss as well.
    missed = call.cached is not None and call.cached < reach / 2
    hit = reach if missed or call.cached is None else call.cached
    lost = call.cacheable(resent) - hit
    slight = fault.cause not in _UNMARKED and not is_miss(hit, resent, 1, forecast=False)
    found: list[Finding] = [_miss(call, reach)] if missed else []
    if lost > _FRAMING and not slight:
        # After a pause that long, no marker would have saved them.
        found.insert(0, _warning(call, fault, lost, 0 if call.expired else lost))
    return found


def of_break(call: PricedRequest) -> list[Finding]:
    """What is wrong beside the break."""
    found, (fault, reach) = _refused(call), _fault(call)
    lost = call.cacheable(min(call.warm.sent, call.size)) - max(reach, call.cached or 0)
    if fault and fault.cause in _UNMARKED and lost > _FRAMING and not call.exchange.response.failed:
        found.append(_warning(call, fault, lost, 0 if call.expired else lost))
    return [*found, *filter(None, [expiry_beside_break(call)])]


def expiry_beside_break(call: PricedRequest) -> Miss | None:
    """How much an edit loses depends on the provider's rule, so only a pause excuses a break."""
    expected = min(marker_limit(call), call.simulated)
    return _miss(call, expected) if call.expired and falls_short(call, expected) else None


def falls_short(call: PricedRequest, expected: int) -> bool:
    if not call.cached:
        return call.cached == 0 and expected > 0
    return is_miss(call.cached, expected, call.rule.block, forecast=False)


def marker_limit(call: PricedRequest, resent: int | None = None) -> int:
    """How much of what it sends again its markers would let it read, but for a break."""
    fault, reach = _fault(call)
    whole = call.held if resent is None else resent
    return min(whole, reach) if fault and fault.cause in _UNMARKED else whole


def _fault(call: PricedRequest) -> tuple[MarkerFault | None, int]:
    """And the tokens that can be read in spite of it."""
    warm, whole = call.warm, min(call.warm.sent, call.size)
    if not (warm.marks and call.marks):
        return None, whole
    fault = unreachable(warm.marks, call.marks, lost=falls_short(call, call.held))
    if fault is None:
        return None, whole
    reach = round(fault.reach * whole)
    if fault.cause != Cause.LOOKBACK and warm.marks.last <= call.marks.last:
        # A gateway may place markers of its own, which only the usage shows.
        if warm.stored is not None:
            reach = min(whole, warm.stored)
        elif call.cached and fault.cause == Cause.NO_MARKERS:
            reach = whole
    return (None, whole) if whole - reach <= _FRAMING else (fault, call.cacheable(reach))


def _refused(call: PricedRequest) -> list[Finding]:
    fault = refusal(call.exchange.request) if call.provider.quirks.cache_control else None
    return [_warning(call, fault, 0, 0)] if fault else []


def _below_minimum(call: PricedRequest, size: int, resent: int) -> list[Finding]:
    doubt = 1 if call.usage.prompt_tokens else _COUNT_DOUBT
    if size * doubt >= call.rule.minimum or call.rule.rule == "none":
        return []
    detail = f"{size:,} tokens are under the model's minimum of {call.rule.minimum:,}."
    return [_warning(call, MarkerFault(Cause.MINIMUM, detail), resent, resent)]


def _warning(call: PricedRequest, fault: MarkerFault, reread: int, paid: int) -> MarkerWarning:
    common = call.finding(fault.cause, reread, paid, written=fault.cause == Cause.LOOKBACK)
    return MarkerWarning(
        **common, detail=fault.detail, predicted=call.cached is None and reread > 0
    )


def _miss(call: PricedRequest, expected: int) -> Miss:
    cause, cached = Cause.EXPIRY if call.expired else Cause.PROVIDER, call.cached or 0
    common = call.finding(cause, expected - cached, expected - cached, written=True)
    return Miss(**common, cached_tokens=cached, idle_seconds=call.idle)
