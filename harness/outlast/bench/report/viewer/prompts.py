"""Reads a trial's prompts from its ledger: what filled each, and what happened to its cache."""

from collections import Counter
from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

from outlast.bench.analysis.causes import CostByCause, is_itemised, itemise
from outlast.bench.analysis.steps import charged
from outlast.bench.ledger.folder import StoredTrial
from outlast.bench.ledger.prompt_layout import (
    ContentKind,
    PromptEntry,
    adds_kind,
    decode_layout,
)
from outlast.bench.ledger.records import CallRecord

# More columns than this cannot be told apart, and would only slow the page.
_MAX_COLUMNS = 300


class PromptCall(NamedTuple):
    """A call of a conversation, as opposed to a side call such as a ping."""

    record: CallRecord
    events: list[str]
    """Which of `break`, `compaction` and `expiry` happened at this call."""
    costs: CostByCause | None

    @property
    def tokens(self) -> int:
        """The size of the prompt that the model saw, or our own count if it was not reported."""
        record = self.record
        return record.context_tokens or record.prompt_tokens or record.local_tokens


class PromptColumn(NamedTuple):
    """A column of the picture: the largest prompt of the calls from `start` on."""

    start: int
    tokens: dict[ContentKind, float]


def prompt_calls(trial: StoredTrial) -> list[PromptCall]:
    """Return the trial's calls that have a layout, including any that did not fit the window."""
    if not is_itemised(trial.calls):
        return []
    itemised = {item.record.call: item for item in itemise(charged(trial))}
    calls = []
    for record in trial.calls:
        if not record.layout or record.status == "error":
            continue
        item = itemised.get(record.call)
        has_new_summary = bool(record.break_section) and adds_kind(record.layout, "summaries")
        happened = {
            "break": record.sent and record.break_section,
            "compaction": record.server_compacted or has_new_summary,
            "expiry": item and item.rewrite == "rewritten_after_expiry",
        }
        events = [event for event, did in happened.items() if did]
        calls.append(PromptCall(record, events, item.costs if item else None))
    return calls


def prompt_columns(calls: Sequence[PromptCall], last_call: int) -> list[PromptColumn]:
    """Return the columns for an axis that ends at `last_call`, or none if a layout is damaged."""
    width = ceil(last_call / _MAX_COLUMNS)
    entries_by_conversation: dict[str, list[PromptEntry]] = {}
    starts: dict[int, int] = {}
    largest: dict[int, tuple[int, list[PromptEntry]]] = {}
    for call in calls:
        record = call.record
        previous = entries_by_conversation.get(record.conversation, [])
        entries = decode_layout(record.layout or "", previous)
        if entries is None:
            return []
        entries_by_conversation[record.conversation] = entries
        # A call in which the server only summarised has no prompt of its own to draw.
        if record.purpose == "summary":
            continue
        column = (record.call - 1) // width
        starts.setdefault(column, record.call)
        if column not in largest or call.tokens > largest[column][0]:
            largest[column] = (call.tokens, entries)
    return [PromptColumn(starts[column], _by_kind(*largest[column])) for column in largest]


def _by_kind(tokens: int, entries: Sequence[PromptEntry]) -> dict[ContentKind, float]:
    """Return a prompt's tokens by kind, scaled from our own count to the reported `tokens`."""
    counted: Counter[ContentKind] = Counter()
    for entry in entries:
        for kind, size in entry.items():
            counted[kind] += size
    scale = tokens / max(1, counted.total())
    return {kind: size * scale for kind, size in counted.items() if size}
