"""Real `openai` clients whose requests a function answers, with no socket."""

from collections.abc import Callable

import httpx2
import openai

from outlast.apis.chat import Completion, Refusal
from outlast.wire.messages import Request

Responder = Callable[[httpx2.Request], httpx2.Response]
# No such host can exist, so a library that copies only the address reaches nobody.
_BASE_URL = "http://outlast.invalid/v1"


def client(respond: Responder) -> openai.OpenAI:
    http = httpx2.Client(transport=httpx2.MockTransport(respond), trust_env=False)
    return openai.OpenAI(base_url=_BASE_URL, api_key="unused", max_retries=0, http_client=http)


def async_client(respond: Responder) -> openai.AsyncOpenAI:
    http = httpx2.AsyncClient(transport=httpx2.MockTransport(respond), trust_env=False)
    return openai.AsyncOpenAI(base_url=_BASE_URL, api_key="unused", max_retries=0, http_client=http)


def replied(request: Request, completion: Completion) -> httpx2.Response:
    if request.params.get("stream"):
        options = request.params.get("stream_options") or {}
        body = b"".join(completion.events(with_usage=bool(options.get("include_usage"))))
        return httpx2.Response(200, content=body, headers={"content-type": "text/event-stream"})
    headers = {"content-type": "application/json"}
    return httpx2.Response(200, content=completion.whole(), headers=headers)


def refused(refusal: Refusal) -> httpx2.Response:
    return httpx2.Response(refusal.status, json=refusal.body)
