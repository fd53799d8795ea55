"""Decides whether a request continues an earlier one, when it does more than append to it.

A conversation may lose or rewrite its past, but it cannot gain a past that it never had. So the
messages that two requests share are evidence for a continuation, and unknown messages that stand
before those are evidence against it. What a model or a tool wrote counts for more than what a user
typed, which sibling agents and repeated sessions have in common.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, takewhile

from outlast.llm.prompt.messages import Message
from outlast.llm.traffic.outline import RequestOutline, new_turn
from outlast.llm.traffic.similarity import (
    SIMILAR,
    cached_per_message,
    call_ids,
    content_hash,
    is_generated,
    similarity,
    without_notes,
    without_whitespace,
)
from outlast.llm.traffic.summaries import TAGGED_SUMMARY, is_summary

# These say how close a message is to an earlier one.
_IDENTICAL = 1
_REFORMATTED = 0.9
_EDITED = 0.8
_SAME_ID_OTHER_CONTENT = 0.4
_SAME_CONTENT_OTHER_ID = 0.3

# As evidence, what a user typed has this weight, and what a model or a tool wrote has 1.
_TYPED_WEIGHT = 0.5
_SAME_AGENT_SIMILARITY = 0.6
_REWORDED_SIMILARITY = 0.5
# A summary replaces at least this many messages.
_SHORTEST_COMPACTED = 2
_QUOTED_CHARACTERS = 80
# An unknown message is compared with this many of the lost messages, at each end of them.
_NEAREST = 3


def answers_question_of(earlier: RequestOutline, later: RequestOutline) -> bool:
    """Whether the newest turn of `later` answers what `earlier` asked, notes aside."""
    last_turn = earlier.turns[-1] if earlier.turns else 0
    asked = earlier.history[last_turn:]
    question = next((message for message in asked if message.role != "assistant"), None)
    second_last_turn = later.turns[-2] if len(later.turns) > 1 else 0
    recent = later.history[second_last_turn:]
    recent_hashes = map(_hash_without_notes, recent)
    return question is not None and _hash_without_notes(question) in recent_hashes


@cached_per_message
def _hash_without_notes(message: Message) -> int:
    return hash((message.role, without_whitespace(without_notes(message.text))))


def rewords_opening(earlier: RequestOutline, later: RequestOutline) -> bool:
    """Whether `later` is the second request of a conversation that `earlier` opened in other words.

    This is weak evidence, for a request whose own opening was never sent.
    """
    if earlier.turns or later.turns != [len(earlier.history)] or earlier.tools != later.tools:
        return False
    texts = [(old.text, new.text) for old, new in zip(earlier.history, later.history, strict=False)]
    return earlier.system == later.system and all(
        (old and old in new) or (new and new in old) or similarity(old, new) >= _REWORDED_SIMILARITY
        for old, new in texts
    )


def goes_on_from_summary(earlier: RequestOutline, later: RequestOutline) -> bool:
    """Whether `later` has the summary that `earlier` asked for in place of that one's history.

    The two may have no message in common. If the reply was not recorded, any summary will do.
    """
    if not earlier.wants_summary or len(later.history) >= len(earlier.history):
        return False
    if content_hash(earlier.history[-1]) in later.content_hashes or earlier.tools != later.tools:
        return False
    written = "\n".join(message.text for message in earlier.reply)
    tagged = TAGGED_SUMMARY.search(written)
    ending = without_whitespace(tagged[1] if tagged else written)[-_QUOTED_CHARACTERS:]
    summaries = filter(is_summary, later.first_inputs)
    is_quoted = any(ending in without_whitespace(message.text) for message in summaries)
    return is_quoted and similarity(earlier.system, later.system) >= _SAME_AGENT_SIMILARITY


def continuation_score(earlier: RequestOutline, later: RequestOutline) -> float:
    """Scores how much of `earlier` is kept in `later`. The score is 0 if it is not continued."""
    pair = _Comparison(earlier, later)
    other_agent = earlier.tools != later.tools or not pair.same_agent
    if earlier.wants_title != later.wants_title and other_agent:
        return 0
    if goes_on_from_summary(earlier, later):
        continues = True
    elif pair.is_fork():
        continues = False
    elif not pair.lost:
        continues = pair.extends_history()
    elif pair.kept:
        continues = pair.keeps_enough()
    else:
        continues = pair.replaces_the_end()
    if not continues:
        return 0
    messages_kept = pair.shared_length + sum(kept.closeness for kept in pair.kept)
    return messages_kept + int(pair.has_reply) + pair.system_similarity / 2


@dataclass(frozen=True)
class _KeptMessage:
    """A message of the later request, past the first difference, that the earlier one had."""

    index: int
    message: Message
    closeness: float

    @property
    def is_identical(self) -> bool:
        return self.closeness == _IDENTICAL


class _Comparison:
    """The evidence on whether one request continues another."""

    def __init__(self, earlier: RequestOutline, later: RequestOutline) -> None:
        self.earlier, self.later = earlier, later
        pairs = zip(earlier.history, later.history, strict=False)
        differing = (index for index, (old, new) in enumerate(pairs) if old.key != new.key)
        self.shared_length = next(differing, min(len(earlier.history), len(later.history)))
        """How many messages both histories start with."""
        self.lost = earlier.history[self.shared_length :]
        """The earlier history from the first difference on."""
        self.rest = later.history[self.shared_length :]
        """The later history from the first difference on."""
        turn = new_turn(earlier, later)
        self.has_new_turn = turn < len(later.history)
        self.rewritten = later.history[self.shared_length : turn]
        """The part of `rest` before the model's new turn, which stands in place of `lost`."""
        self.kept = _kept_messages(self.lost, self.rewritten)
        self.shares_generated = any(map(is_generated, later.history[: self.shared_length]))
        """Whether the shared start holds anything that a model or a tool wrote."""
        reply = {(content_hash(message), call_ids(message)) for message in earlier.reply}
        self.has_reply = any(
            (content_hash(message), call_ids(message)) in reply for message in later.history[turn:]
        )
        """Whether the new turn is the recorded reply to the earlier request."""

    @cached_property
    def system_similarity(self) -> float:
        return similarity(self.earlier.system, self.later.system)

    @property
    def same_agent(self) -> bool:
        return self.system_similarity >= _SAME_AGENT_SIMILARITY

    @cached_property
    def summarised(self) -> bool:
        """Whether something that calls itself a summary stands where messages were lost."""
        known = set(map(content_hash, self.earlier.request.messages))
        new = (message for message in self.rest if content_hash(message) not in known)
        return len(self.lost) >= _SHORTEST_COMPACTED and any(map(is_summary, islice(new, _NEAREST)))

    def is_fork(self) -> bool:
        """Whether both requests go on from one turn of the model's, each with a different input.

        A sub-agent that inherits its parent's history does this, whichever of the two is first.
        """
        lost, rest = self.lost, self.rest
        if not (self.shares_generated and lost and rest) or self.summarised:
            return False
        if lost[0].role == "assistant" or any(message.role == "assistant" for message in rest):
            return False
        earlier_went_on = any(message.role == "assistant" for message in lost)
        # Once a request is answered, the same turn with other instructions is no second try.
        return earlier_went_on or (bool(self.earlier.reply) and len(rest) != len(lost))

    def extends_history(self) -> bool:
        """Decides the case in which no history was lost, so only the opening can differ."""
        if self.shares_generated or (self.has_reply and self.shared_length):
            return True
        both_or_neither_have_tools = (self.earlier.tools is None) == (self.later.tools is None)
        grew = 0 < self.shared_length < len(self.later.history)
        return grew and (self.same_agent or (self.has_new_turn and both_or_neither_have_tools))

    def keeps_enough(self) -> bool:
        """Decides the case in which some messages survive after the first difference."""
        against = self._evidence_against()
        # Two agents can make the same call and get the same result, but not under the same id.
        counted = [
            kept for kept in self.kept if against <= 0 or kept.closeness != _SAME_CONTENT_OTHER_ID
        ]
        generated = [kept for kept in counted if is_generated(kept.message)]
        same_calls = sum(kept.is_identical and bool(call_ids(kept.message)) for kept in generated)
        closeness = sum(kept.closeness for kept in counted)
        if self._evidence_of_shared_start() + closeness + same_calls <= against:
            return False
        if same_calls or self.has_reply:
            return True
        if not (self.same_agent or self.shares_generated or len(generated) > 2):
            return False
        identical = (kept.message for kept in counted if kept.is_identical)
        if self.summarised and not all(map(is_summary, identical)):
            return True
        if self.has_new_turn:
            return bool(generated) or self.shares_generated or self._keeps_last_input()
        return self._edits_in_place()

    def replaces_the_end(self) -> bool:
        """Decides the case in which nothing survives after the first difference."""
        lost, rest = self.lost, self.rest
        if not any(map(is_generated, lost)):
            # Without an answer to the earlier request, this is another question in its place.
            only_removed = self.shared_length > 0 and not self.rewritten
            related = self.shares_generated or (
                (only_removed or self.has_reply) and self.same_agent
            )
            return self.has_new_turn and related
        if not (self.shared_length and self.same_agent and self.earlier.tools == self.later.tools):
            return False
        if self.summarised or self.has_reply:
            return True
        if self.has_new_turn and not self.rewritten:
            # Some agents forget a turn's tool calls once the model has answered.
            return all(map(call_ids, lost)) and not any(map(call_ids, rest))
        unanswered = bool(rest) and rest[0].role == "user" and lost[0].role == "assistant"
        return unanswered and len(lost) > _SHORTEST_COMPACTED

    def _evidence_of_shared_start(self) -> float:
        if self.shares_generated:
            return 1
        return _TYPED_WEIGHT if self.shared_length else 0

    def _evidence_against(self) -> float:
        """Weighs the unknown messages that stand before a kept one. A summary excuses one."""
        kept_indexes = {kept.index for kept in self.kept}
        unknown = [
            message
            for index, message in enumerate(self.rewritten[: max(kept_indexes)])
            if index not in kept_indexes and message not in self.earlier.opening
        ]
        weight = sum(1 if is_generated(message) else _TYPED_WEIGHT for message in unknown)
        return weight - 1 if self.summarised else weight

    def _keeps_last_input(self) -> bool:
        """Whether what the user typed at the end of the earlier request is still there."""
        typed = list(takewhile(lambda message: not is_generated(message), reversed(self.lost)))
        return bool(_kept_messages(typed, [kept.message for kept in self.kept]))

    def _edits_in_place(self) -> bool:
        """Whether a request with no new turn is an edit, not a retry or a sibling's task."""
        if call_ids(self.lost[0]) & call_ids(self.rewritten[0]):
            return True
        keeps_identical = any(kept.is_identical for kept in self.kept)
        keeps_generated = any(is_generated(kept.message) for kept in self.kept)
        return keeps_identical and (keeps_generated or self.shares_generated)


def _kept_messages(old: Sequence[Message], new: Sequence[Message]) -> list[_KeptMessage]:
    """Returns the messages of `new` that are also in `old`, whether identical or changed."""
    old_keys = {message.key for message in old}
    old_ids = frozenset().union(*map(call_ids, old))
    unmatched_hashes = Counter(map(content_hash, old))
    maybe_edited = _edit_candidates(old, new)
    comparisons_left = 2 * _NEAREST
    kept = []
    for index, message in enumerate(new):
        ids = call_ids(message)
        closeness: float = 0
        if unmatched_hashes[content_hash(message)] > 0:
            unmatched_hashes[content_hash(message)] -= 1
            if message.key in old_keys:
                closeness = _IDENTICAL
            elif ids and not ids & old_ids:
                closeness = _SAME_CONTENT_OTHER_ID
            else:
                closeness = _REFORMATTED
        elif ids & old_ids:
            closeness = _SAME_ID_OTHER_CONTENT
        elif not ids and comparisons_left:
            comparisons_left -= 1
            texts = (other.text for other in maybe_edited if other.role == message.role)
            best = max((_edit_similarity(text, message.text) for text in texts), default=0)
            closeness = _EDITED * best
        if closeness:
            kept.append(_KeptMessage(index, message, closeness))
    return kept


def _edit_candidates(old: Sequence[Message], new: Sequence[Message]) -> list[Message]:
    """Returns the first and last few texts of `old` that `new` lacks, and may hold edited."""
    new_hashes = set(map(content_hash, new))
    missing = [
        message
        for message in old
        if content_hash(message) not in new_hashes and message.role != "tool" and message.text
    ]
    return missing if len(missing) <= 2 * _NEAREST else missing[:_NEAREST] + missing[-_NEAREST:]


def _edit_similarity(old: str, new: str) -> float:
    """Returns the similarity of two texts if one is an edit of the other, and otherwise 0."""
    old, new = without_notes(old), without_notes(new)
    score = similarity(old, new)
    if score >= SIMILAR:
        return score
    # A long note, swapped for another, can outweigh the message that it stands beside.
    old_lines, new_lines = old.strip().split("\n"), new.strip().split("\n")
    same_edge = old_lines[0] == new_lines[0] or old_lines[-1] == new_lines[-1]
    return score if same_edge else 0
