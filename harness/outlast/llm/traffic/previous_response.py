"""Responses requests that leave their history with the server, made whole again."""

from dataclasses import dataclass, replace
from typing import Any

from outlast.llm.prompt.difference import first_difference
from outlast.llm.prompt.hashes import hashes_of
from outlast.llm.prompt.messages import Message, Request
from outlast.llm.protocols.response import Response
from outlast.llm.traffic.exchange import Exchange, Link


@dataclass
class _Stored:
    """What the server holds after one request."""

    index: int
    opening: Request
    """The request with no history: `instructions` are never inherited."""
    prefix: str
    """The hash of `opening`."""
    history: list[Message]
    """Shared along a chain, so that memory grows with what is new."""
    sent: int
    reply: tuple[Message, ...] = ()


class StoredResponses:
    def __init__(self) -> None:
        self._unanswered: dict[int, _Stored] = {}
        self._named: dict[str, _Stored] = {}
        self._unnamed: dict[str, _Stored] = {}
        """The newest request with each prefix, for traces that hold no response ids."""

    def restore(self, exchange: Exchange) -> None:
        """Put back what `previous_response_id` or `conversation` stands for."""
        request = exchange.request
        instructions = request.messages[: exchange.places.count(None)]
        opening = replace(request, messages=instructions)
        prefix = hashes_of(opening).prefix_hash
        conversation = _conversation(request.params.get("conversation"))
        name = str(request.params.get("previous_response_id") or conversation or "")
        earlier = self._named.get(name)
        if name and not earlier and not conversation:
            earlier = self._unnamed.get(prefix)
        history = _grown(earlier) if earlier else []
        inherited = len(history)
        history += request.messages[len(instructions) :]
        exchange.linked = bool(name)
        if earlier:
            exchange.request = replace(request, messages=instructions + tuple(history))
            exchange.places = (None,) * inherited + tuple(exchange.places)
            exchange.link = Link(earlier.index)
            # The server's history only grows, so any difference lies in the opening.
            if earlier.prefix != prefix:
                sent = (*earlier.opening.messages, *history[: earlier.sent])
                before = replace(earlier.opening, messages=sent)
                broken = first_difference(before, exchange.request)
                exchange.link = Link(earlier.index, before if broken else None)
        stored = _Stored(exchange.index, opening, prefix, history, len(history))
        self._unanswered[exchange.index] = self._unnamed[prefix] = stored
        if conversation:
            self._named[conversation] = stored

    def answer(self, index: int, response: Response) -> None:
        if (stored := self._unanswered.pop(index, None)) is None:
            return
        stored.reply = response.reply
        if response.id:
            self._unnamed.pop(stored.prefix, None)
            if stored.opening.params.get("store") is not False:
                self._named[response.id] = stored


def _grown(stored: _Stored) -> list[Message]:
    """Its history and reply, in the same list unless another request has taken that on."""
    history = stored.history
    if len(history) > stored.sent:
        history = history[: stored.sent]
    history += stored.reply
    return history


def _conversation(given: Any) -> str | None:
    name = given.get("id") if isinstance(given, dict) else given
    return name if isinstance(name, str) else None
