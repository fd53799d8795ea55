"""Turns request bodies into exchanges, whether they come from a file or pass through the proxy."""

import re
from urllib.parse import unquote

from outlast.io.read.fields import Record
from outlast.llm.prompt.billing_line import split_billing_line
from outlast.llm.protocols.request import ParsedRequest, convert
from outlast.llm.protocols.response import Response
from outlast.llm.traffic.exchange import Exchange
from outlast.llm.traffic.previous_response import StoredResponses
from outlast.llm.traffic.threads import StoredThreads

_MODEL_IN_PATH = re.compile(
    r"/models?/(\S+?)(?::\w*(?:generateContent|rawPredict)|/(?:converse|invoke))", re.I
)


def convert_at(body: Record, path: str) -> ParsedRequest:
    """Parse a request body that was sent to the URL path `path`.

    Gemini, Bedrock and Vertex name the model in the path, and not in the body.
    """
    model = _MODEL_IN_PATH.search(unquote(path))
    return convert({"model": model[1]} | body if model else body)


class ExchangeDecoder:
    """Turns request bodies into exchanges, in the order in which they were sent."""

    def __init__(self) -> None:
        self.count = 0
        self._responses = StoredResponses()
        self._threads = StoredThreads()

    def decode(self, converted: ParsedRequest, time: float | None) -> Exchange:
        """Return the next exchange, with any history that the provider had stored put back."""
        exchange = Exchange(self.count, converted.request, converted.places, time)
        exchange.request, exchange.billing_line = split_billing_line(exchange.request)
        if exchange.request.params.get("thread"):
            self._threads.restore(exchange)
        elif converted.may_be_stored:
            self._responses.restore(exchange)
        self.count += 1
        return exchange

    def answer(self, index: int, response: Response) -> None:
        """Note the response to the request with this index, which a later one may continue."""
        self._responses.answer(index, response)
        self._threads.answer(index, response)
