"""Real `openai` clients whose requests a function answers, with no socket."""

import json
from collections.abc import Callable
from functools import partial

import httpx2
import openai

from outlast.bench.plugins.model_guard import IN_PROCESS_HOST
from outlast.llm.prompt.messages import Request, json_bytes
from outlast.llm.protocols import chat_server as chat
from outlast.llm.protocols import responses_server as responses
from outlast.llm.protocols.server_protocol import Completion, RequestRefused, ServerProtocol

Answerer = Callable[[Request], Completion]
_FRONTS: dict[str, ServerProtocol] = {chat.ROUTE: chat, responses.ROUTE: responses}
_BASE_URL = f"http://{IN_PROCESS_HOST}/v1"


def client(answer: Answerer) -> openai.OpenAI:
    http = httpx2.Client(transport=_transport(answer), trust_env=False)
    return openai.OpenAI(base_url=_BASE_URL, api_key="unused", max_retries=0, http_client=http)


def async_client(answer: Answerer) -> openai.AsyncOpenAI:
    http = httpx2.AsyncClient(transport=_transport(answer), trust_env=False)
    return openai.AsyncOpenAI(base_url=_BASE_URL, api_key="unused", max_retries=0, http_client=http)


def _transport(answer: Answerer) -> httpx2.MockTransport:
    return httpx2.MockTransport(partial(_respond, answer))


def _respond(answer: Answerer, http: httpx2.Request) -> httpx2.Response:
    try:
        if (front := _FRONTS.get(http.url.path)) is None:
            routes = " and ".join(_FRONTS)
            raise RequestRefused(f"llm's clients have {routes}, not {http.url.path}.", status=404)
        body = json.loads(http.content)
        whole = front.whole(answer(front.read_request(body, http.headers, {})))
    except RequestRefused as refusal:
        return httpx2.Response(refusal.status, json=chat.error(refusal))
    if body.get("stream"):
        content, kind = b"".join(front.events(whole, body)), "text/event-stream"
    else:
        content, kind = json_bytes(whole), "application/json"
    return httpx2.Response(200, content=content, headers={"content-type": kind})
