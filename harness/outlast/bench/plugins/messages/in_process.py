"""Builds real `openai` clients whose requests are answered by a function, with no socket."""

import json
from collections.abc import Callable
from functools import partial

import httpx2
import openai

from outlast.bench.plugins.isolation.model_guard import IN_PROCESS_HOST
from outlast.llm.prompt.messages import Request, json_bytes
from outlast.llm.protocols import chat_server as chat
from outlast.llm.protocols import responses_server as responses
from outlast.llm.protocols.server_protocol import Completion, RequestRefused, ServerProtocol

Answerer = Callable[[Request], Completion]
_PROTOCOLS: dict[str, ServerProtocol] = {chat.ROUTE: chat, responses.ROUTE: responses}
_BASE_URL = f"http://{IN_PROCESS_HOST}/v1"


def client(answer: Answerer) -> openai.OpenAI:
    """Return a client whose Chat Completions and Responses calls go to `answer`."""
    http = httpx2.Client(transport=_transport(answer), trust_env=False)
    return openai.OpenAI(base_url=_BASE_URL, api_key="unused", max_retries=0, http_client=http)


def async_client(answer: Answerer) -> openai.AsyncOpenAI:
    """Return an async client whose Chat Completions and Responses calls go to `answer`."""
    http = httpx2.AsyncClient(transport=_transport(answer), trust_env=False)
    return openai.AsyncOpenAI(base_url=_BASE_URL, api_key="unused", max_retries=0, http_client=http)


def _transport(answer: Answerer) -> httpx2.MockTransport:
    return httpx2.MockTransport(partial(_respond, answer))


def _respond(answer: Answerer, http_request: httpx2.Request) -> httpx2.Response:
    try:
        if (protocol := _PROTOCOLS.get(http_request.url.path)) is None:
            routes = " and ".join(_PROTOCOLS)
            raise RequestRefused(
                f"llm's clients have {routes}, not {http_request.url.path}.", status=404
            )
        body = json.loads(http_request.content)
        request = protocol.read_request(body, http_request.headers, {})
        response = protocol.response_body(answer(request))
    except RequestRefused as refusal:
        return httpx2.Response(refusal.status, json=chat.error(refusal))
    if body.get("stream"):
        content, content_type = b"".join(protocol.events(response, body)), "text/event-stream"
    else:
        content, content_type = json_bytes(response), "application/json"
    return httpx2.Response(200, content=content, headers={"content-type": content_type})
