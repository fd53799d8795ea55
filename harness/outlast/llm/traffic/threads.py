"""Restores the history that a request in one of Anthropic's message threads leaves on the server.

A request that continues a thread sends only its new messages, and names the reply that they follow.
It may leave out the system prompt and the tools too.
"""

from dataclasses import dataclass, replace
from typing import Any

from outlast.io.read.fields import as_str, at
from outlast.llm.prompt.messages import MARKERS, Message, Request
from outlast.llm.protocols.parts import without
from outlast.llm.protocols.response import Response
from outlast.llm.traffic.exchange import Exchange, Link


@dataclass
class _ThreadEnd:
    """The whole request with which a thread ends so far, and the reply to it."""

    index: int
    request: Request
    reply: tuple[Message, ...] = ()


class StoredThreads:
    """Tracks what the server holds. Call `restore` for each request, and `answer` for its reply."""

    def __init__(self) -> None:
        self._by_id: dict[str, _ThreadEnd] = {}
        self._without_id: dict[int, _ThreadEnd] = {}
        """The requests whose replies are not known, by index, with the newest last."""

    def restore(self, exchange: Exchange) -> None:
        """Adds what the thread holds to an exchange's request."""
        if continued_id := as_str(at(exchange.request.params["thread"], "previous_message_id")):
            if earlier := self._by_id.get(continued_id):
                _continue(earlier, exchange)
            elif self._without_id:
                # The history lacks a reply, so its content cannot show what it continues.
                _, earlier = self._without_id.popitem()
                _continue(earlier, exchange)
                exchange.link, exchange.linked = Link(earlier.index), True
        self._without_id[exchange.index] = _ThreadEnd(exchange.index, exchange.request)

    def answer(self, index: int, response: Response) -> None:
        """Records the response to the request with this index, so that others can continue it."""
        if (response.id or response.failed) and (end := self._without_id.pop(index, None)):
            end.reply = response.reply
            self._by_id[response.id or ""] = end


def _continue(earlier: _ThreadEnd, exchange: Exchange) -> None:
    """Makes an exchange's request the whole one that the server puts together."""
    before, request = earlier.request, exchange.request
    sent_opening = request.messages[: exchange.places.count(None)]
    has_system = any(message.text for message in sent_opening)
    opening = sent_opening if has_system else before.messages[: before.system_length]
    # Only the markers of the new messages count. The old ones would add up to too many.
    history = (*map(_unmarked, before.messages[before.system_length :]), *earlier.reply)
    messages = (*opening, *history, *request.messages[len(sent_opening) :])
    exchange.request = replace(request, messages=messages, tools=request.tools or before.tools)
    own_places = tuple(exchange.places[len(sent_opening) :])
    exchange.places = (None,) * (len(opening) + len(history)) + own_places


def _unmarked(message: Message) -> Message:
    if not message.has_marker:
        return message
    fields = {
        name: [*map(_without_marker, value)] if isinstance(value, list) else value
        for name, value in _without_marker(message.body).items()
    }
    return Message.of(fields)


def _without_marker(holder: Any) -> Any:
    if not isinstance(holder, dict):
        return holder
    return without(holder, *MARKERS)
