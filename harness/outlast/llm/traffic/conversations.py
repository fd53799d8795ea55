"""Sorts interleaved requests into conversations, by their content alone.

Each request is linked to the earlier one that it continues. Most requests append a turn, and are
found by a fingerprint of their prefix. For the others, an index of search keys gives a few
candidates, which `continuation` scores. The links form trees, and `numbers` cuts those into
conversations.

A request breaks an earlier one if it continues it but changes what was sent. A head is a request
that may yet be continued.
"""

import json
from collections import Counter, deque
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, islice
from typing import NamedTuple

from outlast.llm.prompt.difference import first_difference
from outlast.llm.prompt.messages import Message
from outlast.llm.traffic.continuation import (
    answers_question_of,
    continuation_score,
    goes_on_from_summary,
    rewords_opening,
)
from outlast.llm.traffic.exchange import Exchange, Link
from outlast.llm.traffic.outline import RequestOutline
from outlast.llm.traffic.similarity import cached_per_message, call_ids, content_hash, without_notes

# These bound the search, so that a request takes the same time however many came before it.
_HEADS_PER_KEY = 4
_MAX_CANDIDATES = 6
# A candidate needs this share of the best candidate's votes.
_MIN_VOTE_SHARE = 0.2
# The heads that have a search key share its votes. Whole numbers keep ties exact.
_VOTES_PER_KEY = 1_000_000
_EDGE_CHARACTERS = 32
_FIRST_LINES = 8
_LAST_LINES = 4


def sort_into_conversations(exchanges: Iterable[Exchange]) -> list[tuple[int, Exchange]]:
    """Sets each exchange's `link`, and returns the exchanges with their conversations' numbers."""
    sorter = ConversationSorter()
    exchanges = list(exchanges)
    for exchange in exchanges:
        sorter.add(exchange)
    numbers = sorter.numbers()
    for exchange in exchanges:
        if sorter.is_side_request(exchange.index):
            exchange.link = None
    return list(zip(numbers, exchanges, strict=True))


class _Parent(NamedTuple):
    """What is kept of a `Link`, without the earlier request's content."""

    request_index: int
    broken: bool
    repeated: bool


@dataclass(eq=False)
class _Head:
    """A request that may yet be continued."""

    index: int
    places: Sequence[int | None]
    outline: RequestOutline
    fingerprint: int
    search_keys: set[Hashable]
    broke_with: "_Head | None" = None
    """The head that this one broke with. It stays open in case this is only a side request."""
    continued: bool = False
    """Whether a later request has broken this one."""


@dataclass
class ConversationSorter:
    """Links each request to the one that it continues. Add the requests in the order sent."""

    _parents: list[_Parent | None] = field(default_factory=list)
    """For each request, the request that it continues, if any."""
    _newest_index: dict[int, int] = field(default_factory=dict)
    """The newest request with each fingerprint."""
    _heads_by_fingerprint: dict[int, dict[_Head, None]] = field(default_factory=dict)
    _heads_by_key: dict[Hashable, dict[_Head, None]] = field(default_factory=dict)
    """The inner dicts here and above are ordered sets, with the newest head last."""
    _appended_to: set[int] = field(default_factory=set)
    """The requests that content shows to have been extended."""
    _summary_requests: deque[_Head] = field(default_factory=lambda: deque(maxlen=_MAX_CANDIDATES))
    """The newest requests for a summary. What follows one may share no search key with it."""

    def add(self, exchange: Exchange) -> None:
        """Takes the next request, and sets its `link`."""
        if not exchange.linked:
            exchange.link = self._find_link(exchange)
        link = exchange.link
        self._parents.append(_Parent(link.index, exchange.breaks, link.repeats) if link else None)

    def is_side_request(self, index: int) -> bool:
        """Whether a request only seemed to break a conversation, which went on without it."""
        parent = self._parents[index]
        if parent is None:
            return False
        return parent.broken and not parent.repeated and parent.request_index in self._appended_to

    def numbers(self) -> list[int]:
        """Returns the number of each request's conversation.

        At a fork, the longest branch keeps the number, and each other branch gets a new one.
        """
        parents = [
            None if self.is_side_request(index) else parent
            for index, parent in enumerate(self._parents)
        ]
        branch_lengths, main_children = _longest_branches(parents)
        numbers: list[int] = []
        conversation_count = 0
        for index, parent in enumerate(parents):
            if parent is not None:
                is_main_child = main_children[parent.request_index] == index
                is_lone_retry = parent.repeated and branch_lengths[index] == 1
                if parent.broken or is_main_child or is_lone_retry:
                    numbers.append(numbers[parent.request_index])
                    continue
            numbers.append(conversation_count)
            conversation_count += 1
        return numbers

    def _find_link(self, exchange: Exchange) -> Link | None:
        """Returns a request's link to an earlier one, and indexes the request as a head."""
        outline = RequestOutline(exchange.request, exchange.response.reply)
        fingerprints = _fingerprints(outline)
        head = _Head(
            exchange.index, exchange.places, outline, fingerprints[-1], _search_keys(outline)
        )
        if head.fingerprint in self._newest_index:
            link: Link | None = Link(self._newest_index[head.fingerprint], repeats=True)
        else:
            link = self._link_to_earlier(head, fingerprints)
        if link and not link.broken and not link.repeats:
            self._appended_to.add(link.index)
        self._newest_index[head.fingerprint] = head.index
        self._heads_by_fingerprint.setdefault(head.fingerprint, {})[head] = None
        for key in head.search_keys:
            self._heads_by_key.setdefault(key, {})[head] = None
        if outline.wants_summary:
            self._summary_requests.append(head)
        return link

    def _link_to_earlier(self, head: _Head, fingerprints: list[int]) -> Link | None:
        """Returns the link of a request that is not an exact repeat, or None if it has none."""
        later = head.outline
        # Find the longest prefix of this request that was once sent as a whole request.
        lengths = reversed(range(len(later.history)))
        length = next((n for n in lengths if fingerprints[n] in self._newest_index), None)
        new_turns = [turn for turn in later.turns if turn >= (length or 0)]
        adds_one_turn = new_turns == [length]
        earlier = prefix_index = None
        if length is not None:
            prefix_index = self._newest_index[fingerprints[length]]
            earlier = self._open_head(fingerprints[length])
            if earlier is None and adds_one_turn and prefix_index not in self._appended_to:
                # Whatever broke that request was a fork, because this one is its real sequel.
                return Link(prefix_index)
        # Nearly every request adds at most one turn to an open head, and needs no scoring.
        if earlier is None or earlier.continued or (new_turns and not adds_one_turn):
            candidates = {*self._candidates(head), *self._summarised_by(later)}
            if earlier is not None:
                candidates.add(earlier)
            earlier = _best_head(later, candidates)
        if earlier is None and prefix_index is None:
            earlier = self._reworded_opening(head)
        if earlier is None:
            return None if prefix_index is None else Link(prefix_index)
        return self._attach(head, earlier, has_new_turn=bool(new_turns))

    def _summarised_by(self, later: RequestOutline) -> Iterator[_Head]:
        """Yields the open requests for a summary from whose answer `later` goes on."""
        for head in self._summary_requests:
            is_open = head in self._heads_by_fingerprint.get(head.fingerprint, {})
            if is_open and not head.continued and goes_on_from_summary(head.outline, later):
                yield head

    def _reworded_opening(self, head: _Head) -> _Head | None:
        """Returns the head that opened this conversation in other words, if exactly one did."""
        unanswered = (other for other in self._candidates(head) if not other.continued)
        openings = [other for other in unanswered if rewords_opening(other.outline, head.outline)]
        return openings[0] if len(openings) == 1 else None

    def _attach(self, head: _Head, earlier: _Head, *, has_new_turn: bool) -> Link:
        """Returns the link from `head` to `earlier`, and closes the heads that this settles."""
        if earlier.broke_with:
            self._close(earlier.broke_with)
            earlier.broke_with = None
        old, new = earlier.outline, head.outline
        if first_difference(old.request, new.request) is None:
            # With no new turn, `earlier` still awaits its answer, and this may be a side question.
            if has_new_turn:
                self._close(earlier)
            return Link(earlier.index)
        earlier.continued = True
        head.broke_with = earlier
        repeats = [m.key for m in old.history] == [m.key for m in new.history]
        return Link(earlier.index, broken=old.request, repeats=repeats, places=earlier.places)

    def _open_head(self, fingerprint: int) -> _Head | None:
        """Returns the newest open head with this fingerprint, or None.

        An opening that was sent twice may belong to two agents, so one that nothing has continued
        yet is preferred.
        """
        heads = list(
            islice(reversed(self._heads_by_fingerprint.get(fingerprint, {})), _HEADS_PER_KEY)
        )
        available = (head for head in heads if head.outline.turns or not head.continued)
        return next(available, heads[0] if heads else None)

    def _candidates(self, head: _Head) -> Iterator[_Head]:
        """Yields the heads that share the most search keys with `head`. A rare key counts more."""
        votes: Counter[_Head] = Counter()
        for key in head.search_keys:
            holders = self._heads_by_key.get(key, {})
            for holder in islice(reversed(holders), _HEADS_PER_KEY):
                votes[holder] += _VOTES_PER_KEY // len(holders)
        best = sorted(votes, key=lambda holder: (votes[holder], holder.index))[-_MAX_CANDIDATES:]
        return (holder for holder in best if votes[holder] >= _MIN_VOTE_SHARE * votes[best[-1]])

    def _close(self, head: _Head) -> None:
        """Removes a head from the indexes, so that no later request is compared with it."""
        same_fingerprint = self._heads_by_fingerprint.get(head.fingerprint, {})
        if head not in same_fingerprint:
            return
        del same_fingerprint[head]
        if not same_fingerprint:
            del self._heads_by_fingerprint[head.fingerprint]
        for key in head.search_keys:
            del self._heads_by_key[key][head]
            if not self._heads_by_key[key]:
                del self._heads_by_key[key]


def _longest_branches(parents: Sequence[_Parent | None]) -> tuple[list[int], dict[int, int]]:
    """Returns the length of the longest branch from each request, and each parent's main child.

    The main child is one that is no repeat, then the one with the longest branch, then the first.
    """
    lengths = [1] * len(parents)
    main_children: dict[int, int] = {}
    best_ranks: dict[int, tuple[bool, int]] = {}
    for index in reversed(range(len(parents))):
        if (parent := parents[index]) is None:
            continue
        earlier = parent.request_index
        lengths[earlier] = max(lengths[earlier], lengths[index] + 1)
        rank = (not parent.repeated, lengths[index])
        if rank >= best_ranks.get(earlier, rank):
            best_ranks[earlier] = rank
            main_children[earlier] = index
    return lengths, main_children


def _best_head(later: RequestOutline, heads: set[_Head]) -> _Head | None:
    """Returns the head that `later` most likely continues, or None if it continues none."""
    ranks = {}
    for head in heads:
        earlier = head.outline
        if score := continuation_score(earlier, later):
            # A request for a summary holds the most, but the conversation does not go on from it.
            end_is_dropped = content_hash(earlier.history[-1]) not in later.content_hashes
            is_aside = head.broke_with in heads and earlier.tools != later.tools and end_is_dropped
            appends = first_difference(earlier.request, later.request) is None
            # A sibling that is a step ahead can resemble `later` more than its own past does.
            answered = answers_question_of(earlier, later)
            summarised = not head.continued and goes_on_from_summary(earlier, later)
            evidence = (not is_aside, summarised, answered, score, appends)
            ranks[head] = (*evidence, not head.continued, head.index)
    return max(ranks, key=ranks.__getitem__, default=None)


def _fingerprints(outline: RequestOutline) -> list[int]:
    """Returns a hash of each prefix of a request: with no history, then with each message more."""
    system = tuple(message.key for message in outline.opening)
    params = json.dumps(outline.request.cache_params, sort_keys=True)
    keys = (message.key for message in outline.history)
    without_history = hash((params, outline.tools, system))
    return list(accumulate(keys, lambda prefix, key: hash((prefix, key)), initial=without_history))


def _search_keys(outline: RequestOutline) -> set[Hashable]:
    """Returns the keys to look a request up by: its messages, call ids and first inputs' edges."""
    messages = (*outline.request.messages, *outline.reply)
    search_keys: set[Hashable] = set(map(content_hash, messages))
    return search_keys.union(*map(call_ids, messages), *map(_edge_hashes, outline.first_inputs))


@cached_per_message
def _edge_hashes(message: Message) -> tuple[int, ...]:
    """Hashes the start and the end of a message separately, as an edit seldom reaches both."""
    text = without_notes(message.text).strip()
    lines = [part.strip() for part, _ in message.parts] + text.split("\n")
    pieces = (
        text[:_EDGE_CHARACTERS],
        text[-_EDGE_CHARACTERS:],
        *lines[:_FIRST_LINES],
        *lines[-_LAST_LINES:],
    )
    return tuple(map(hash, filter(None, pieces)))
