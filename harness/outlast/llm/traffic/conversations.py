"""Sorting interleaved requests into conversations, by their content alone."""

import json
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, islice

from outlast.llm.prompt.difference import first_difference
from outlast.llm.prompt.messages import Message
from outlast.llm.traffic.continuation import RequestOutline, continuation, rewords_opening, takes_up
from outlast.llm.traffic.exchange import Exchange, Link
from outlast.llm.traffic.similarity import call_ids, gist, remembered, without_notes

# Bounds on the search, which keep the time for a request the same however many came before it.
_HOLDERS_ASKED = 4
_CANDIDATES = 6
_CONTENDING = 0.2
_EDGE_CHARACTERS = 32


def sort_into_conversations(exchanges: Iterable[Exchange]) -> list[tuple[int, Exchange]]:
    conversations = ConversationSorter()
    listed = list(exchanges)
    for exchange in listed:
        conversations.add(exchange)
    numbers = conversations.numbers()
    for exchange in listed:
        if conversations.is_side_request(exchange.index):
            exchange.link = None
    return list(zip(numbers, listed, strict=True))


@dataclass(eq=False)
class _Head:
    """A request that may yet be continued."""

    index: int
    places: Sequence[int | None]
    outline: RequestOutline
    fingerprint: int
    marks: set[Hashable]
    broke: "_Head | None" = None
    """The head that this one broke with. It stays open in case this is only a side request."""
    continued: bool = False


@dataclass
class ConversationSorter:
    _links: list[tuple[int, bool, bool] | None] = field(default_factory=list)
    """For each request: the one that it follows, whether it breaks it, and whether repeats it."""
    _sent: dict[int, int] = field(default_factory=dict)
    """The newest request with each fingerprint."""
    _heads: dict[int, dict[_Head, None]] = field(default_factory=dict)
    _holders: dict[Hashable, dict[_Head, None]] = field(default_factory=dict)
    _appended_to: set[int] = field(default_factory=set)
    """The requests that content shows to have been extended."""

    def add(self, exchange: Exchange) -> None:
        """Take the next request, and set its `link`."""
        if not exchange.linked:
            exchange.link = self._place(exchange)
        link = exchange.link
        self._links.append((link.index, exchange.breaks, link.repeats) if link else None)

    def is_side_request(self, index: int) -> bool:
        """Whether what looked like a break was none, as the conversation went on without it."""
        if (link := self._links[index]) is None:
            return False
        earlier, broken, repeats = link
        return broken and not repeats and earlier in self._appended_to

    def numbers(self) -> list[int]:
        """The conversation of each request. At a fork, the longest branch carries it on."""
        length = [1] * len(self._links)
        heirs: dict[int, tuple[bool, int, int]] = {}
        for index in reversed(range(len(self._links))):
            if (link := self._links[index]) and not self.is_side_request(index):
                earlier, _, repeats = link
                length[earlier] = max(length[earlier], length[index] + 1)
                claim = (not repeats, length[index], -index)
                heirs[earlier] = max(heirs.get(earlier, claim), claim)
        numbers: list[int] = []
        count = 0
        for index, link in enumerate(self._links):
            if link and not self.is_side_request(index):
                earlier, broken, repeats = link
                if broken or heirs[earlier][2] == -index or (repeats and length[index] == 1):
                    numbers.append(numbers[earlier])
                    continue
            numbers.append(count)
            count += 1
        return numbers

    def _place(self, exchange: Exchange) -> Link | None:
        outline = RequestOutline(exchange.request, exchange.response.reply)
        fingerprints = _fingerprints(outline)
        head = _Head(exchange.index, exchange.places, outline, fingerprints[-1], _marks(outline))
        if head.fingerprint in self._sent:
            link: Link | None = Link(self._sent[head.fingerprint], repeats=True)
        else:
            link = self._continue(head, fingerprints)
        if link and not link.broken and not link.repeats:
            self._appended_to.add(link.index)
        self._sent[head.fingerprint] = head.index
        self._heads.setdefault(head.fingerprint, {})[head] = None
        for mark in head.marks:
            self._holders.setdefault(mark, {})[head] = None
        return link

    def _continue(self, head: _Head, fingerprints: list[int]) -> Link | None:
        later = head.outline
        lengths = reversed(range(len(later.history)))
        length = next((n for n in lengths if fingerprints[n] in self._sent), None)
        earlier = None if length is None else self._waiting(fingerprints[length])
        added = [turn for turn in later.turns if turn >= (length or 0)]
        if earlier is None and length is not None and added == [length]:
            # What took that request on and broke it was a fork, for this is its real sequel.
            parent = self._sent[fingerprints[length]]
            if parent not in self._appended_to:
                return Link(parent)
        # A head with one turn added needs no weighing, which is nearly every request.
        if earlier is None or earlier.continued or added not in ([], [length]):
            earlier = _closest(later, {*filter(None, [earlier]), *self._candidates(head)})
        if earlier is None and length is None:
            unanswered = (other for other in self._candidates(head) if not other.continued)
            openings = [other for other in unanswered if rewords_opening(other.outline, later)]
            earlier = openings[0] if len(openings) == 1 else None
        if earlier is None:
            return None if length is None else Link(self._sent[fingerprints[length]])
        if earlier.broke:
            self._close(earlier.broke)
            earlier.broke = None
        before = earlier.outline
        if first_difference(before.request, later.request) is None:
            if added:  # otherwise it still awaits its answer, and this may be a side question
                self._close(earlier)
            return Link(earlier.index)
        earlier.continued, head.broke = True, earlier
        repeats = [m.key for m in before.history] == [m.key for m in later.history]
        return Link(earlier.index, before.request, repeats, earlier.places)

    def _waiting(self, fingerprint: int) -> _Head | None:
        """The newest such head. An opening that was sent twice may be two agents', one each."""
        twins = list(islice(reversed(self._heads.get(fingerprint, {})), _HOLDERS_ASKED))
        free = (twin for twin in twins if twin.outline.turns or not twin.continued)
        return next(free, twins[0] if twins else None)

    def _candidates(self, head: _Head) -> Iterator[_Head]:
        """The heads that share the most marks with it. A rare mark says more."""
        votes: Counter[_Head] = Counter()
        for mark in head.marks:
            holders = self._holders.get(mark, {})
            for holder in islice(reversed(holders), _HOLDERS_ASKED):
                votes[holder] += 1_000_000 // len(holders)
        best = sorted(votes, key=lambda holder: (votes[holder], holder.index))[-_CANDIDATES:]
        return (holder for holder in best if votes[holder] >= _CONTENDING * votes[best[-1]])

    def _close(self, head: _Head) -> None:
        twins = self._heads.get(head.fingerprint, {})
        if head not in twins:
            return
        del twins[head]
        if not twins:
            del self._heads[head.fingerprint]
        for mark in head.marks:
            del self._holders[mark][head]
            if not self._holders[mark]:
                del self._holders[mark]


def _closest(later: RequestOutline, heads: set[_Head]) -> _Head | None:
    ranked = []
    for head in heads:
        earlier = head.outline
        if score := continuation(earlier, later):
            # A request for a summary holds the most, but the conversation does not go on from it.
            ends_apart = gist(earlier.history[-1]) not in later.gists
            aside = head.broke in heads and earlier.tools != later.tools and ends_apart
            appends = first_difference(earlier.request, later.request) is None
            # A sibling that is a step ahead can resemble it more than its own past does.
            answered = takes_up(earlier, later)
            rank = (not aside, answered, score, appends, not head.continued, head.index)
            ranked.append((rank, head))
    return max(ranked, key=lambda entry: entry[0])[1] if ranked else None


def _fingerprints(outline: RequestOutline) -> list[int]:
    """One for the request with no history, then one for each message more."""
    request = outline.request
    system = tuple(message.key for message in request.messages[: request.system_length])
    params = json.dumps(request.cache_params, sort_keys=True)
    keys = (message.key for message in outline.history)
    return list(
        accumulate(keys, lambda a, b: hash((a, b)), initial=hash((params, outline.tools, system)))
    )


def _marks(outline: RequestOutline) -> set[Hashable]:
    """What to look it up by: its messages, their call ids, and the edges of those that open it."""
    messages = (*outline.request.messages, *outline.reply)
    opening = outline.history[: outline.turns[0] if outline.turns else None]
    marks: set[Hashable] = set(map(gist, messages))
    return marks.union(*map(call_ids, messages), *map(_edges, opening))


@remembered
def _edges(message: Message) -> tuple[int, ...]:
    """An edit seldom reaches both the start of a message and its end."""
    text = without_notes(message.text).strip()
    lines = [part.strip() for part, _ in message.parts] + text.split("\n")
    pieces = (text[:_EDGE_CHARACTERS], text[-_EDGE_CHARACTERS:], *lines[:8], *lines[-4:])
    return tuple(map(hash, filter(None, pieces)))
