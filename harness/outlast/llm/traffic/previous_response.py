"""Restores the history that a Responses request leaves on the server.

Such a request sends only its new items, and names the rest with `previous_response_id` or
`conversation`.
"""

from dataclasses import dataclass, replace
from typing import Any

from outlast.llm.prompt.difference import first_difference
from outlast.llm.prompt.hashes import hashes_of
from outlast.llm.prompt.messages import Message, Request
from outlast.llm.protocols.response import Response
from outlast.llm.traffic.exchange import Exchange, Link


@dataclass
class _StoredRequest:
    """What the server holds after one request."""

    index: int
    opening: Request
    """The request with no history: `instructions` are never inherited."""
    prefix: str
    """The hash of `opening`."""
    history: list[Message]
    """A chain of requests shares this list, so that memory grows only with what is new."""
    sent_length: int
    """How many messages of `history` belong to this request."""
    reply: tuple[Message, ...] = ()


class StoredResponses:
    """Tracks what the server holds. Call `restore` for each request, and `answer` for its reply."""

    def __init__(self) -> None:
        self._unanswered: dict[int, _StoredRequest] = {}
        self._by_id: dict[str, _StoredRequest] = {}
        self._by_prefix: dict[str, _StoredRequest] = {}
        """The newest request with each prefix, for traces that hold no response ids."""

    def restore(self, exchange: Exchange) -> None:
        """Adds the stored history to an exchange's request, and links it to the earlier request."""
        request = exchange.request
        instructions = request.messages[: exchange.places.count(None)]
        opening = replace(request, messages=instructions)
        prefix = hashes_of(opening).prefix_hash
        conversation = _conversation_id(request.params.get("conversation"))
        continued_id = str(request.params.get("previous_response_id") or conversation or "")
        earlier = self._by_id.get(continued_id)
        if continued_id and not earlier and not conversation:
            earlier = self._by_prefix.get(prefix)
        history = _history_with_reply(earlier) if earlier else []
        inherited = len(history)
        history += request.messages[len(instructions) :]
        exchange.linked = bool(continued_id)
        if earlier:
            exchange.request = replace(request, messages=instructions + tuple(history))
            exchange.places = (None,) * inherited + tuple(exchange.places)
            exchange.link = Link(earlier.index)
            # The server's history only grows, so any difference lies in the opening.
            if earlier.prefix != prefix:
                earlier_messages = (*earlier.opening.messages, *history[: earlier.sent_length])
                before = replace(earlier.opening, messages=earlier_messages)
                broken = first_difference(before, exchange.request)
                exchange.link = Link(earlier.index, before if broken else None)
        stored = _StoredRequest(exchange.index, opening, prefix, history, len(history))
        self._unanswered[exchange.index] = self._by_prefix[prefix] = stored
        if conversation:
            self._by_id[conversation] = stored

    def answer(self, index: int, response: Response) -> None:
        """Records the response to the request with this index, so that others can continue it."""
        if (stored := self._unanswered.pop(index, None)) is None:
            return
        stored.reply = response.reply
        if response.id:
            self._by_prefix.pop(stored.prefix, None)
            if stored.opening.params.get("store") is not False:
                self._by_id[response.id] = stored


def _history_with_reply(stored: _StoredRequest) -> list[Message]:
    """Returns a request's history and reply. The list is copied if another request extended it."""
    history = stored.history
    if len(history) > stored.sent_length:
        history = history[: stored.sent_length]
    history += stored.reply
    return history


def _conversation_id(conversation: Any) -> str | None:
    value = conversation.get("id") if isinstance(conversation, dict) else conversation
    return value if isinstance(value, str) else None
