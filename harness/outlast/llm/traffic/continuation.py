"""Does a request that is no pure append still continue an earlier one?

A conversation may lose or rewrite its past, but it cannot gain a past that it never had. So the
messages that two requests share speak for it, and strange ones standing before those speak
against it. What a model or a tool wrote counts for more than what a user typed, which sibling
agents and repeated sessions have in common.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, takewhile

from outlast.llm.prompt.messages import Message, Request
from outlast.llm.traffic.similarity import (
    SIMILAR,
    call_ids,
    gist,
    is_summary,
    remembered,
    similarity,
    squeezed,
    without_notes,
)

_GENERATED = ("assistant", "tool")
# How close a message is to an earlier one. The very same is 1.
_RESPELT, _EDITED, _UNDER_THE_SAME_ID, _UNDER_ANOTHER_ID = 0.9, 0.8, 0.4, 0.3
_RELATED_SYSTEM = 0.6
_SHORTEST_COMPACTED = 2
_TITLE, _TITLE_WITHIN = re.compile(r"\b(title|headline)s?\b", re.I), 400
_REWORDED = 0.5
_NEAREST = 3
"""How many of the earlier request's lost messages an unknown one is compared with, at each end."""


@dataclass(frozen=True)
class RequestOutline:
    request: Request
    reply: tuple[Message, ...] = ()

    @cached_property
    def history(self) -> tuple[Message, ...]:
        return self.request.messages[self.request.system_length :]

    @cached_property
    def opening(self) -> tuple[Message, ...]:
        return self.request.messages[: self.request.system_length]

    @cached_property
    def system(self) -> str:
        return "\n".join(message.text for message in self.opening)

    @cached_property
    def tools(self) -> str | None:
        return self.request.tools.key if self.request.tools else None

    @cached_property
    def wants_title(self) -> bool:
        texts = (self.system, *(message.text for message in self.history[-1:]))
        return self.tools is None and any(_TITLE.search(text[:_TITLE_WITHIN]) for text in texts)

    @cached_property
    def gists(self) -> Counter[int]:
        return Counter(map(gist, self.history))

    @cached_property
    def turns(self) -> list[int]:
        """Where each run of assistant messages starts."""
        roles = [message.role for message in self.history]
        pairs = enumerate(zip(["", *roles], roles, strict=False))
        return [at for at, (last, role) in pairs if role == "assistant" != last]


def new_turn(earlier: RequestOutline, later: RequestOutline) -> int:
    """Where the model's newest turn starts in `later`, or its end if `earlier` had that turn."""
    history = later.history
    start = later.turns[-1] if later.turns else len(history)
    said = [message for message in history[start:] if message.role == "assistant"]
    if any(later.gists[gist(message)] > earlier.gists[gist(message)] for message in said):
        return start
    # The same call again is new if it has a new id.
    ids = frozenset().union(*map(call_ids, said))
    known = any(ids & call_ids(message) for message in earlier.history)
    return start if ids and not known else len(history)


def takes_up(earlier: RequestOutline, later: RequestOutline) -> bool:
    """Whether the newest turn of `later` answers what `earlier` asked, notes aside."""
    asked = earlier.history[earlier.turns[-1] if earlier.turns else 0 :]
    question = next((message for message in asked if message.role != "assistant"), None)
    recent = later.history[later.turns[-2] if later.turns[1:] else 0 :]
    return question is not None and _core(question) in map(_core, recent)


@remembered
def _core(message: Message) -> int:
    return hash((message.role, squeezed(without_notes(message.text))))


def rewords_opening(earlier: RequestOutline, later: RequestOutline) -> bool:
    """Whether `later` is the second request of a conversation that `earlier` opened in other words.

    This is weak evidence, for a request whose own opening was never sent.
    """
    if earlier.turns or later.turns != [len(earlier.history)] or earlier.tools != later.tools:
        return False
    texts = [(old.text, new.text) for old, new in zip(earlier.history, later.history, strict=False)]
    return earlier.system == later.system and all(
        (old and old in new) or (new and new in old) or similarity(old, new) >= _REWORDED
        for old, new in texts
    )


def continuation(earlier: RequestOutline, later: RequestOutline) -> float:
    """Above 0 if `later` continues `earlier`; the higher, the more of it `later` holds."""
    pair = _Pair(earlier, later)
    other_agent = earlier.tools != later.tools or not pair.same_agent
    if earlier.wants_title != later.wants_title and other_agent:
        return 0
    if pair.forks():
        return 0
    if not pair.lost:
        kin = pair.extends()
    elif pair.kept:
        kin = pair.keeps_enough()
    else:
        kin = pair.replaces_the_end()
    if not kin:
        return 0
    return pair.shared + sum(kept.closeness for kept in pair.kept) + pair.replied + pair.system / 2


@dataclass(frozen=True)
class _Kept:
    """A message of the later request, past the first difference, that the earlier one had."""

    at: int
    message: Message
    closeness: float


class _Pair:
    def __init__(self, earlier: RequestOutline, later: RequestOutline) -> None:
        self.earlier, self.later = earlier, later
        pairs = zip(earlier.history, later.history, strict=False)
        differing = (at for at, (old, new) in enumerate(pairs) if old.key != new.key)
        self.shared = next(differing, min(len(earlier.history), len(later.history)))
        self.lost = earlier.history[self.shared :]
        turn = new_turn(earlier, later)
        self.progressed = turn < len(later.history)
        self.past = later.history[self.shared : turn]
        self.kept = _match(self.lost, self.past)
        self.shares_work = any(m.role in _GENERATED for m in later.history[: self.shared])
        said = {(gist(message), call_ids(message)) for message in earlier.reply}
        self.replied = any((gist(m), call_ids(m)) in said for m in later.history[turn:])

    @cached_property
    def system(self) -> float:
        return similarity(self.earlier.system, self.later.system)

    @property
    def same_agent(self) -> bool:
        return self.system >= _RELATED_SYSTEM

    @cached_property
    def summarised(self) -> bool:
        """Whether something that calls itself a summary stands where messages were lost."""
        rest = self.later.history[self.shared :]
        known = set(map(gist, self.earlier.request.messages))
        new = (message for message in rest if gist(message) not in known)
        return len(self.lost) >= _SHORTEST_COMPACTED and any(map(is_summary, islice(new, _NEAREST)))

    def forks(self) -> bool:
        """Whether both go on from one turn of the model's, and each tells it something else.

        So does a sub-agent that inherits its parent's history, whichever of the two is sent first.
        """
        rest = self.later.history[self.shared :]
        if not (self.shares_work and self.lost and rest) or self.summarised:
            return False
        if self.lost[0].role == "assistant" or any(m.role == "assistant" for m in rest):
            return False
        went_on = any(message.role == "assistant" for message in self.lost)
        # Once a request is answered, the same turn with other instructions is no second try.
        return went_on or (bool(self.earlier.reply) and len(rest) != len(self.lost))

    def extends(self) -> bool:
        """All of the history is there, so the difference lies in front of it."""
        if self.shares_work or (self.replied and self.shared):
            return True
        equipped_alike = (self.earlier.tools is None) == (self.later.tools is None)
        grew = 0 < self.shared < len(self.later.history)
        return grew and (self.same_agent or (self.progressed and equipped_alike))

    def keeps_enough(self) -> bool:
        at = {kept.at for kept in self.kept}
        others = [m for index, m in enumerate(self.past[: max(at)]) if index not in at]
        strange = [m for m in others if m not in self.earlier.opening]
        against = sum(1 if m.role in _GENERATED else 0.5 for m in strange) - self.summarised
        # Two agents can make the same call and get the same result, but not under the same id.
        counted = [k for k in self.kept if against <= 0 or k.closeness != _UNDER_ANOTHER_ID]
        work = [kept for kept in counted if kept.message.role in _GENERATED]
        proof = sum(kept.closeness == 1 and bool(call_ids(kept.message)) for kept in work)
        opening = 1 if self.shares_work else 0.5 * (self.shared > 0)
        if opening + sum(kept.closeness for kept in counted) + proof <= against:
            return False
        if proof or self.replied:
            return True
        if not (self.same_agent or self.shares_work or len(work) > 2):
            return False
        if self.summarised and any(k.closeness == 1 and not is_summary(k.message) for k in counted):
            return True
        if self.progressed:
            return bool(work) or self.shares_work or self._answers_last_input()
        return self._edits_in_place()

    def replaces_the_end(self) -> bool:
        """Nothing is left of what followed the first difference."""
        if all(message.role not in _GENERATED for message in self.lost):
            # Without an answer to the earlier request, this is another question in its place.
            removed = self.shared > 0 and not self.past
            own = self.shares_work or ((removed or self.replied) and self.same_agent)
            return self.progressed and own
        if not (self.shared and self.same_agent and self.earlier.tools == self.later.tools):
            return False
        rest = self.later.history[self.shared :]
        if self.summarised or self.replied:
            return True
        if self.progressed and not self.past:
            # Some agents forget a turn's tool calls once the model has answered.
            return all(map(call_ids, self.lost)) and not any(map(call_ids, rest))
        unanswered = bool(rest) and rest[0].role == "user" and self.lost[0].role == "assistant"
        return unanswered and len(self.lost) > _SHORTEST_COMPACTED

    def _answers_last_input(self) -> bool:
        asked = list(takewhile(lambda message: message.role not in _GENERATED, reversed(self.lost)))
        return bool(_match(asked, [kept.message for kept in self.kept]))

    def _edits_in_place(self) -> bool:
        """With no new turn, this may be a second answer to one prompt, or a sibling's task."""
        exact = any(kept.closeness == 1 for kept in self.kept)
        same_call = call_ids(self.lost[0]) & call_ids(self.past[0])
        worked = any(kept.message.role in _GENERATED for kept in self.kept)
        return bool(same_call) or (exact and (worked or self.shares_work))


def _match(old: Sequence[Message], new: Sequence[Message]) -> list[_Kept]:
    keys = {message.key for message in old}
    unused = Counter(map(gist, old))
    ids = frozenset().union(*map(call_ids, old))
    wanted = set(map(gist, new))
    gone = [m for m in old if gist(m) not in wanted and m.role != "tool" and m.text]
    gone = gone if len(gone) <= 2 * _NEAREST else gone[:_NEAREST] + gone[-_NEAREST:]
    kept = []
    compared = 0
    for at, message in enumerate(new):
        same_call = call_ids(message) & ids
        if unused[gist(message)] > 0:
            unused[gist(message)] -= 1
            respelt = _UNDER_ANOTHER_ID if call_ids(message) and not same_call else _RESPELT
            kept.append(_Kept(at, message, 1 if message.key in keys else respelt))
        elif same_call:
            kept.append(_Kept(at, message, _UNDER_THE_SAME_ID))
        elif not call_ids(message) and (compared := compared + 1) <= 2 * _NEAREST:
            rivals = (_closeness(m.text, message.text) for m in gone if m.role == message.role)
            if closeness := max(rivals, default=0):
                kept.append(_Kept(at, message, _EDITED * closeness))
    return kept


def _closeness(old: str, new: str) -> float:
    """Above 0 if one text is an edit of the other."""
    old, new = without_notes(old), without_notes(new)
    found = similarity(old, new)
    if found >= SIMILAR:
        return found
    # A long note, swapped for another, can outweigh the message that it stands beside.
    old_lines, new_lines = old.strip().split("\n"), new.strip().split("\n")
    same_edge = old_lines[0] == new_lines[0] or old_lines[-1] == new_lines[-1]
    return found if same_edge else 0
