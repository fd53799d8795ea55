"""Explains the low cache hits that no break accounts for.

The cause is the request's cache markers, a prompt below the provider's minimum, an expired cache,
or else a miss on the provider's side.
"""

from outlast.diagnosis.explain.accounting import PricedRequest
from outlast.diagnosis.explain.causes.catalogue import Cause
from outlast.diagnosis.explain.findings import Finding, MarkerWarning, Miss
from outlast.diagnosis.explain.markers import MarkerFault, placement_fault, rejected_markers
from outlast.llm.prompt.difference import is_miss

_FRAMING_TOKENS = 16
"""This many tokens may follow a prompt's last marker without being anyone's fault."""
_COUNT_MARGIN = 1.15
"""The factor by which a provider's token count may plausibly exceed ours."""
_UNMARKED_CAUSES = (Cause.NO_MARKERS, Cause.UNMARKED)


def findings_for_first(call: PricedRequest, *, opening_seen: bool) -> list[Finding]:
    """Returns the findings for a request that continues no other.

    `opening_seen` says whether an earlier request had the same tools and system prompt.
    """
    if rejections := _rejection_warnings(call):
        return rejections
    if not (opening_seen and call.markers and call.markers.markers) or call.cached:
        return []
    if not call.provider.quirks.cache_control:
        return []
    marked_tokens = round(call.markers.last.tokens * call.scale)
    return _below_minimum(call, marked_tokens, resent=min(marked_tokens, call.opening))


def findings_for_append(call: PricedRequest) -> list[Finding]:
    """Returns the findings for a request that only adds to the one before it."""
    findings = _rejection_warnings(call)
    if not call.exchange.response.failed:
        findings += _losses(call)
    return findings


def _losses(call: PricedRequest) -> list[Finding]:
    """Returns the marker warning and the miss that explain a low hit, if there are any."""
    resent = call.resent
    asks_for_caching = bool(
        call.markers and call.markers.markers and call.provider.quirks.cache_control
    )
    uncached = call.cached == 0 or (asks_for_caching and call.cached is None)
    if uncached and (too_short := _below_minimum(call, call.size, resent)):
        return too_short
    fault, readable = _marker_fault(call)
    if fault is None:
        return [_miss(call, call.expected_hit)] if falls_short(call, call.expected_hit) else []
    # The readable part may be our own estimate, so only a hit far below it is a miss as well.
    missed = call.cached is not None and call.cached < readable / 2
    hit = readable if missed or call.cached is None else call.cached
    lost = call.cacheable(resent) - hit
    is_slight = fault.cause not in _UNMARKED_CAUSES and not is_miss(hit, resent, 1, forecast=False)
    findings: list[Finding] = [_miss(call, readable)] if missed else []
    if lost > _FRAMING_TOKENS and not is_slight:
        findings.insert(0, _loss_warning(call, fault, lost))
    return findings


def findings_beside_break(call: PricedRequest) -> list[Finding]:
    """Returns the findings that a request with a break has in addition to that break."""
    findings = _rejection_warnings(call)
    fault, readable = _marker_fault(call)
    lost = call.cacheable(call.resent) - max(readable, call.cached or 0)
    has_loss = lost > _FRAMING_TOKENS and not call.exchange.response.failed
    if has_loss and fault and fault.cause in _UNMARKED_CAUSES:
        findings.append(_loss_warning(call, fault, lost))
    if expiry := expiry_beside_break(call):
        findings.append(expiry)
    return findings


def expiry_beside_break(call: PricedRequest) -> Miss | None:
    """Returns the miss that an expired cache added to a break, if any.

    How much an edit loses depends on the provider's rule, so a low hit at a break counts as a miss
    only after a long pause.
    """
    expected = min(marker_limit(call), call.simulated)
    return _miss(call, expected) if call.expired and falls_short(call, expected) else None


def falls_short(call: PricedRequest, expected: int) -> bool:
    """Returns whether the reported hit is far enough below `expected` to count as a miss."""
    if not call.cached:
        return call.cached == 0 and expected > 0
    return is_miss(call.cached, expected, call.rule.block, forecast=False)


def marker_limit(call: PricedRequest, resent: int | None = None) -> int:
    """Returns how many resent tokens the markers would let a request read if nothing broke."""
    fault, readable = _marker_fault(call)
    limit = call.expected_hit if resent is None else resent
    return min(limit, readable) if fault and fault.cause in _UNMARKED_CAUSES else limit


def _marker_fault(call: PricedRequest) -> tuple[MarkerFault | None, int]:
    """Returns the fault in a request's markers, if any, and the tokens that can still be read."""
    before = call.cache_before
    resent = call.resent
    if not (before.markers and call.markers):
        return None, resent
    fault = placement_fault(before.markers, call.markers, lost=falls_short(call, call.expected_hit))
    if fault is None:
        return None, resent
    readable = round(fault.readable_share * resent)
    if fault.cause != Cause.LOOKBACK and before.markers.last <= call.markers.last:
        # A gateway may place markers of its own, which only the usage shows.
        if before.stored is not None:
            readable = min(resent, before.stored)
        elif call.cached and fault.cause == Cause.NO_MARKERS:
            readable = resent
    if resent - readable <= _FRAMING_TOKENS:
        return None, resent
    return fault, call.cacheable(readable)


def _rejection_warnings(call: PricedRequest) -> list[Finding]:
    fault = rejected_markers(call.exchange.request) if call.provider.quirks.cache_control else None
    return [_warning(call, fault, reread=0, paid=0)] if fault else []


def _below_minimum(call: PricedRequest, size: int, resent: int) -> list[Finding]:
    """Returns a warning if a prompt of `size` tokens is too short for the provider to cache."""
    margin = 1 if call.usage.prompt_tokens else _COUNT_MARGIN
    if size * margin >= call.rule.minimum or call.rule.rule == "none":
        return []
    detail = f"{size:,} tokens are under the model's minimum of {call.rule.minimum:,}."
    return [_warning(call, MarkerFault(Cause.MINIMUM, detail), reread=resent, paid=resent)]


def _loss_warning(call: PricedRequest, fault: MarkerFault, lost: int) -> MarkerWarning:
    # Once the cache has expired, no marker would have saved these tokens.
    return _warning(call, fault, reread=lost, paid=0 if call.expired else lost)


def _warning(call: PricedRequest, fault: MarkerFault, reread: int, paid: int) -> MarkerWarning:
    common = call.finding_fields(fault.cause, reread, paid, written=fault.cause == Cause.LOOKBACK)
    return MarkerWarning(
        **common, detail=fault.detail, predicted=call.cached is None and reread > 0
    )


def _miss(call: PricedRequest, expected: int) -> Miss:
    cause = Cause.EXPIRY if call.expired else Cause.PROVIDER
    cached = call.cached or 0
    common = call.finding_fields(cause, expected - cached, expected - cached, written=True)
    return Miss(**common, cached_tokens=cached, idle_seconds=call.idle)
