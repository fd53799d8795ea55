"""Finds which differences from the previous request may have broken the cache.

Providers ignore some differences, so the reported usage decides. A difference is ruled out when the
usage shows that the tokens after it were still read from the cache.
"""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from outlast.diagnosis.explain.accounting import PricedRequest
from outlast.diagnosis.explain.causes.catalogue import Cause
from outlast.diagnosis.explain.causes.change import OUTPUT_SCHEMA, Change, params_change
from outlast.diagnosis.explain.differences import LayeredDifference, differences
from outlast.diagnosis.explain.findings import Break
from outlast.diagnosis.explain.shortfalls import expiry_beside_break, falls_short, marker_limit
from outlast.llm.prompt.difference import NOTHING, RequestSection, excerpts, is_miss
from outlast.llm.prompt.prompt import Prompt
from outlast.llm.prompt.tokenizers import TOKEN_BYTES
from outlast.llm.traffic.exchange import sent_index
from outlast.llm.traffic.outline import RequestOutline, new_turn

_SERVER_EDITS = {"compaction": Cause.COMPACTION, "clearing": Cause.PRUNED}


class BreakCandidate(NamedTuple):
    """A break that is reported unless the provider turns out to ignore its kind of difference."""

    kind: Hashable | None
    """The kind of difference. Another request's usage may show that the provider ignores it."""
    finding: Break


def break_candidates(call: PricedRequest) -> tuple[list[BreakCandidate], set[Hashable]]:
    """Return the possible breaks, the likeliest first, and the kinds that the usage rules out."""
    candidates, ignored_kinds = _ordered_candidates(call)
    old, new = call.cache_before.billing_line, call.exchange.billing_line
    if old != new and _lost_tools_and_system(call):
        change = Change(Cause.BILLING_LINE, *excerpts(old, new))
        billing_break = BreakCandidate(
            Cause.BILLING_LINE, _break_outside_messages(call, change, "system")
        )
        # Anthropic strips it, so with Claude any other difference is the likelier cause.
        rank = len(candidates) if call.provider.quirks.cache_control else 0
        candidates.insert(rank, billing_break)
    elif old != new and call.cached:
        ignored_kinds.add(Cause.BILLING_LINE)
    return candidates, ignored_kinds


def _ordered_candidates(call: PricedRequest) -> tuple[list[BreakCandidate], set[Hashable]]:
    """Return what `break_candidates` does, without considering Claude Code's billing line."""
    candidates: list[BreakCandidate] = []
    ignored_kinds: set[Hashable] = set()
    exchange = call.exchange
    if exchange.link and exchange.link.broken:
        for layer in differences(exchange.link.broken, exchange.request):
            found, tail_tokens = _break_in_prompt(call, layer)
            if not _hit_covers_tail(call, tail_tokens):
                candidates.append(BreakCandidate(layer.kind, found))
                if layer.kind is None or exchange.call:
                    return candidates, ignored_kinds
            # A hit that an older request explains says nothing of what the provider ignores.
            elif layer.kind is not None and (call.cached or 0) - call.simulated > tail_tokens / 2:
                ignored_kinds.add(layer.kind)
    candidates += [BreakCandidate(None, found) for found in _settings_breaks(call)]
    return candidates, ignored_kinds


def _hit_covers_tail(call: PricedRequest, tail_tokens: float) -> bool:
    """Return whether the previous prompt was a hit, including the tokens after a difference."""
    # No break of a run is ruled out, so that the count agrees with the run's own report.
    if not call.cached or not call.cache_before.sent or call.exchange.call:
        return False
    is_nearly_full_hit = not is_miss(
        call.cached, call.cache_before.sent, call.rule.block, forecast=False
    )
    return is_nearly_full_hit and call.cache_before.sent - call.cached < tail_tokens / 2


def _lost_tools_and_system(call: PricedRequest) -> bool:
    """Return whether the cache was lost from the very start of the prompt."""
    if call.cached is None:
        # Only Anthropic is known to strip the billing line.
        return not call.provider.quirks.cache_control
    request = call.exchange.request
    tools = call.counter.tool_list(request.tools).size * call.scale if request.tools else 0
    lost = falls_short(call, marker_limit(call)) and not call.expired
    return lost and call.cached < (tools + call.opening) / 2


def _settings_breaks(call: PricedRequest) -> Iterator[Break]:
    """Yield the break caused by a changed setting, or by the server's own edit of the history.

    Anthropic documents that these settings break its cache. Elsewhere only the usage can show it,
    except for an output schema, which providers write into the prompt.
    """
    old, new = dict(call.cache_before.settings), dict(call.settings)
    documented = call.provider.quirks.cache_control
    lost = falls_short(call, marker_limit(call)) and (documented or not call.expired)
    predicted = documented or old.get(OUTPUT_SCHEMA) != new.get(OUTPUT_SCHEMA)
    edit = call.exchange.response.served.edit
    if old != new and (predicted if call.cached is None else lost):
        yield _break_outside_messages(call, params_change(old, new), "params")
    elif edit and (call.exchange.call or (lost and not call.expired)):
        change = Change(_SERVER_EDITS[edit], NOTHING, f"the server's own {edit}")
        yield _break_outside_messages(call, change, "history")


def _break_outside_messages(call: PricedRequest, change: Change, section: RequestSection) -> Break:
    """Return the break for a change that leaves the request's messages as they were."""
    kept = call.cacheable(call.opening) if change.cause == Cause.TOOL_CHOICE else 0
    position = (call.cached or 0) / max(1, call.size) if section == "history" else 0
    resent = call.resent
    if change.cause == Cause.PRUNED:
        # Clearing shrinks the history, so the new messages may fit within the earlier size.
        added = call.countable(call.exchange.request).messages[call.cache_before.messages :]
        added_tokens = sum(call.counter.message(message).size for message in added)
        resent = min(resent, call.size - added_tokens)
    return _build_break(
        call, change, resent, predicted_hit=kept, section=section, message=None, position=position
    )


def _break_in_prompt(call: PricedRequest, layer: LayeredDifference) -> tuple[Break, float]:
    """Return the break for a difference, and how many tokens of the earlier prompt follow it."""
    exchange = call.exchange
    before, request = call.countable(layer.before), call.countable(exchange.request)
    counter = call.counter
    assert exchange.link is not None
    section = layer.difference.section
    tools_first = call.rule.first == "tools"
    old, new = (Prompt(counter, tools_first=tools_first).show(side) for side in (before, request))
    shared = 0 if section == "params" else new.tokens.shared_with(old.tokens) // TOKEN_BYTES
    later = RequestOutline(request)
    turn = later.history[new_turn(RequestOutline(before), later) :]
    new_turn_tokens = sum(counter.message(message).size for message in turn)
    resent = round(min(old.size, new.size - new_turn_tokens) * call.scale)
    was_counted = call.cached is not None and call.cache_before.tokens == call.cache_before.sent
    if was_counted and old.size <= new.size - new_turn_tokens:
        # The provider's own count is better than ours when the whole earlier prompt is resent.
        resent = call.cache_before.sent
    message = sent_index(layer.difference.message, exchange.link.places, exchange.places)
    position = min(1, shared / max(1, new.size))
    found = _build_break(
        call,
        layer.change,
        resent,
        predicted_hit=call.simulated,
        section=section,
        message=message,
        position=position,
    )
    return found, (old.size - shared) * call.scale


def _build_break(
    call: PricedRequest,
    change: Change,
    resent: int,
    *,
    predicted_hit: int,
    section: RequestSection,
    message: int | None,
    position: float,
) -> Break:
    """Return a break with its re-read tokens and their cost.

    `resent` is how many tokens had been sent before. `predicted_hit` is used in place of the
    reported hit when there is none, or when the cache had expired as well.
    """
    expired = expiry_beside_break(call) is not None
    reported = None if expired else call.cached
    hit = predicted_hit if reported is None else reported
    cold = expired or (reported is None and call.cache_before.lifetime is not None and call.expired)
    best_possible_hit = 0 if cold else call.cacheable(marker_limit(call, resent))
    reread = max(0, min(resent, call.size) - hit)
    avoidable = min(reread, max(0, best_possible_hit - hit))
    return Break(
        **call.finding_fields(change.cause, reread, avoidable, written=True),
        section=section,
        message=message,
        position=position,
        before=change.before,
        after=change.after,
        predicted=reported is None,
    )
