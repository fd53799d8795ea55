"""Estimates what each kind of content, tool and file cost to send, and to carry in later calls.

A log gives the size of each prompt, but not what it is made of. So the growth from one prompt to
the next is shared, by length, among the texts that the log shows to have been added. Each call's
input cost is then shared among the texts that its prompt holds.

`prompt_changes` goes forward through a transcript, and needs nothing but its log. `token_costs`
then goes backward, once it is known which calls count.
"""

from collections.abc import Callable, Sequence
from operator import add
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import astuple

from outlast.logs.sessions.charges import CHARACTERS_A_TOKEN, Charge, argument_size
from outlast.logs.sessions.file_access import is_read
from outlast.logs.sessions.transcript import LoggedCompaction, ModelCall, ToolUse, Transcript

KINDS = (
    "opening_prompt",
    "file_reads",
    "command_output",
    "arguments",
    "reasoning",
    "messages",
    "not_logged",
)
_OPENING, _READS, _OUTPUT, _ARGUMENTS, _REASONING, _MESSAGES, _NOT_LOGGED = range(len(KINDS))

ByKind = list[float]
"""An amount for each of KINDS."""
ItemName = tuple[str, str]
"""A tool with its MCP server, or a file with its project."""
ItemTokens = tuple[tuple[ItemName, float], ...]


class ItemUse(Struct):
    """The tokens of one tool call that are put down to a tool or to a file."""

    name: ItemName
    arguments: float
    result: float


Itemiser = Callable[[ToolUse], list[ItemUse]]


class _Change(Struct):
    """How a call's prompt differs from the one before, and what each of its tokens cost."""

    new: ByKind
    items: ItemTokens = ()
    """The new tokens of each tool or file."""
    resent_items: ItemTokens = ()
    """The tokens of each tool or file that a compaction kept. They are among `new`."""
    opening_kept: float = 1
    history_kept: float = 1
    """The shares of the opening prompt, and of all else, that were carried over."""
    new_rate: float = 0
    carried_rate: float = 0
    """The dollars for each new token, and for each that was carried over."""


class PromptChanges(NamedTuple):
    """The changes of a transcript's calls, as a column for each field of `_Change`."""

    new: list[Sequence[float]]
    """A column for each of KINDS."""
    items: Sequence[ItemTokens]
    resent_items: Sequence[ItemTokens]
    opening_kept: Sequence[float]
    history_kept: Sequence[float]
    new_rates: Sequence[float]
    carried_rates: Sequence[float]


class TokenCosts(NamedTuple):
    """What one of each call's new tokens cost in the calls that count."""

    sending: list[float]
    carrying: list[float]
    carrying_as_opening: list[float]


class _Addition(Struct):
    """Roughly how many tokens joined the history between two calls."""

    kinds: ByKind
    items: ItemTokens = ()

    def times(self, factor: float) -> "_Addition":
        items = tuple((name, size * factor) for name, size in self.items) if self.items else ()
        return _Addition([size * factor for size in self.kinds], items)

    def plus(self, other: "_Addition") -> "_Addition":
        return _Addition([*map(add, self.kinds, other.kinds)], self.items + other.items)

    def at_most(self, tokens: float) -> "_Addition":
        return self.times(min(1, tokens / (sum(self.kinds) or 1)))


def prompt_changes(
    transcript: Transcript, charges: Sequence[Charge], itemise: Itemiser | None
) -> PromptChanges:
    """Returns the changes of `charges`, which must be all those of the transcript, and not none."""
    additions, kept_replies = _additions(transcript, itemise)
    unmatched = iter(charges)
    history = _History()
    changes = []
    pending: _Addition | None = None
    for call in transcript.billed:
        prompt = call.usage.prompt_tokens or 0
        if added := additions.get(call):
            pending = pending.plus(added) if pending else added
        if not (prompt or call.usage.billed_cost):
            continue  # What was added counts towards the next call that has usage.
        if added and pending and prompt:
            kept = kept_replies.get(call, 0) if call.follows_compaction else None
            change, carried = history.grow_to(prompt, pending, kept)
            pending = None
        elif carried := history.size:
            # The call is outside the conversation, so it is taken to send the history as it is.
            change = _Change(_only(_NOT_LOGGED, 0))
        else:
            change = _Change(_only(_NOT_LOGGED, 1))
        if dollars := next(unmatched).dollars:
            input_cost, new_tokens = dollars.input, sum(change.new)
            new_cost = 0.0 if not new_tokens else dollars.new_content if carried else input_cost
            change.new_rate = new_cost / (new_tokens or 1)
            change.carried_rate = (input_cost - new_cost) / (carried or 1)
        if not carried:
            change.opening_kept = change.history_kept = 0
        changes.append(change)
    new, *other_columns = zip(*map(astuple, changes), strict=True)
    return PromptChanges([*zip(*new, strict=True)], *other_columns)


def token_costs(changes: PromptChanges, counts: Sequence[bool]) -> TokenCosts:
    """Returns the costs of a transcript's new tokens, given whether each of its calls counts."""
    carried_rates = _counted_only(changes.carried_rates, counts)
    return TokenCosts(
        _counted_only(changes.new_rates, counts),
        _carrying(carried_rates, changes.history_kept),
        _carrying(carried_rates, changes.opening_kept),
    )


def _counted_only(rates: Sequence[float], counts: Sequence[bool]) -> list[float]:
    return [rate if is_counted else 0.0 for rate, is_counted in zip(rates, counts, strict=True)]


def _carrying(rates: Sequence[float], shares_kept: Sequence[float]) -> list[float]:
    """Returns what it cost to carry one token from each call through all the later ones."""
    costs, later_cost = [], 0.0
    for rate, kept in zip(reversed(rates), reversed(shares_kept), strict=True):
        costs.append(later_cost)
        later_cost = kept * (rate + later_cost)
    return costs[::-1]


class _History:
    """Follows the size of a transcript's prompt from one call to the next."""

    def __init__(self) -> None:
        self.size = self._opening = 0.0
        self._replies: list[_Addition] = []
        """What each reply since the last compaction added, with its tool results."""

    def grow_to(
        self, prompt: int, added: _Addition, kept_replies: int | None
    ) -> tuple[_Change, float]:
        """Returns the change to the next prompt, and how many tokens were carried over.

        `kept_replies` is None unless a compaction came in between.
        """
        size, self.size = self.size, prompt
        if not size:
            new = added.at_most(prompt)
            new.kinds[_OPENING] = self._opening = prompt - sum(new.kinds)
            return _Change(new.kinds, new.items), 0
        if kept_replies is not None:
            return self._compact(prompt, added, kept_replies), self._opening
        if prompt < size:
            # The agent dropped something, and the log does not say what.
            new = added.at_most(prompt)
            carried = max(0, prompt - sum(new.kinds))
            kept = carried / size
            self._opening *= kept
        else:
            carried, kept, logged = size, 1, sum(added.kinds)
            growth = prompt - size
            new = added.times(growth / logged) if logged else _Addition(_only(_NOT_LOGGED, growth))
        self._replies.append(new)
        return _Change(new.kinds, new.items, (), kept, kept), carried

    def _compact(self, prompt: int, added: _Addition, kept_replies: int) -> _Change:
        """Keeps the opening prompt and the newest replies. The rest of `prompt` is the summary."""
        opening = min(prompt, self._opening)
        opening_kept, self._opening = opening / (self._opening or 1), opening
        self._replies = [*self._replies, added][-kept_replies:] if kept_replies else []
        kept = _Addition(_only(_MESSAGES, 0))
        for reply in self._replies:
            kept = kept.plus(reply)
        kept = kept.at_most(prompt - opening)
        kept.kinds[_MESSAGES] += prompt - opening - sum(kept.kinds)
        # The newest reply's results are sent for the first time.
        first_new = len(kept.items) - len(added.items) if kept_replies else 0
        resent, new = kept.items[:first_new], kept.items[first_new:]
        return _Change(kept.kinds, new, resent, opening_kept, 0)


def _additions(
    transcript: Transcript, itemise: Itemiser | None
) -> tuple[dict[ModelCall, _Addition], dict[ModelCall, int]]:
    """Returns what joined the history before each call, and the replies that a compaction kept."""
    additions, kept_replies = {}, {}
    added, kept = _Addition(_only(_MESSAGES, 0)), 0
    for event in transcript.events:
        if isinstance(event, ModelCall):
            additions[event] = added
            if kept:
                kept_replies[event], kept = kept, 0
            added = _reply_addition(event, itemise)
            continue
        if isinstance(event, LoggedCompaction):
            kept = event.kept
        added.kinds[_MESSAGES] += len(event.text) / CHARACTERS_A_TOKEN
    return additions, kept_replies


def _reply_addition(reply: ModelCall, itemise: Itemiser | None) -> _Addition:
    """Returns the tokens of a reply, with the results of its tool calls."""
    reads = output = 0
    messages = len(reply.text)
    for use in reply.calls:
        messages += len(use.appended)
        if is_read(use):
            reads += len(use.output)
        else:
            output += len(use.output)
    arguments = argument_size(reply.calls)
    kinds = [0.0] * len(KINDS)
    kinds[_READS], kinds[_OUTPUT] = reads / CHARACTERS_A_TOKEN, output / CHARACTERS_A_TOKEN
    kinds[_ARGUMENTS], kinds[_REASONING] = arguments, _reasoning_tokens(reply, arguments)
    kinds[_MESSAGES] = messages / CHARACTERS_A_TOKEN
    if itemise is None:
        return _Addition(kinds)
    uses = (item for use in reply.calls for item in itemise(use))
    return _Addition(kinds, tuple((item.name, item.arguments + item.result) for item in uses))


def _reasoning_tokens(call: ModelCall, arguments: float) -> float:
    """Returns the size of a reply's reasoning, given that of its tool arguments.

    A log shows at most a summary of most models' reasoning, but the usage gives its size.
    """
    if call.usage.reasoning_tokens or not call.thought:
        return call.usage.reasoning_tokens or 0
    unseen = (call.usage.output_tokens or 0) - arguments - len(call.text) / CHARACTERS_A_TOKEN
    return max(unseen, len(call.reasoning) / CHARACTERS_A_TOKEN)


def _only(kind: int, amount: float) -> ByKind:
    amounts = [0.0] * len(KINDS)
    amounts[kind] = amount
    return amounts
