"""Serves an agent the model's APIs, the counts of its tokens, and the results of its tools."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import Any

from aiohttp import web

from outlast.bench.external.upstream import ProgramCall, read_body, serving
from outlast.llm.prompt.billing_line import split_billing_line
from outlast.llm.prompt.counting import TokenCounter
from outlast.llm.prompt.messages import Message, Request
from outlast.llm.prompt.usage import Usage
from outlast.llm.protocols import anthropic_server, gemini_server, responses_server
from outlast.llm.protocols.server_protocol import Completion, RequestRefused
from outlast.llm.server.json_bodies import json_response

TOOL_ROUTE = "/tool"


@dataclass(frozen=True)
class AgentCall:
    """A call of an agent that waits for its answer, with its request in chat form."""

    waiting: ProgramCall
    request: Request

    @property
    def api(self) -> str:
        return self.waiting.api


class AgentServer:
    """Reads and answers the calls of one agent, and keeps what its later requests may ask for."""

    def __init__(self, counter: TokenCounter) -> None:
        self.results: dict[str, str] = {}
        """The result of each tool call that the model has made, by the call's id."""
        self.last_refusal: str | None = None
        """Why the latest malformed request was refused, which may explain a failure."""
        self._counter = counter
        self._stored: dict[str, tuple[Message, ...]] = {}

    def serving(
        self, model: str, hand_over: Callable[[ProgramCall], None]
    ) -> AbstractContextManager[str]:
        """Serve on loopback for the length of a block, which gets the address."""
        counting = (anthropic_server, responses_server, gemini_server)
        routes = [web.post(api.COUNT_ROUTE, partial(self._count, api)) for api in counting]
        return serving(model, hand_over, [*routes, web.post(TOOL_ROUTE, self._run_tool)])

    def read(self, waiting: ProgramCall) -> AgentCall | None:
        """Return the call with its request, or refuse it as its API would and return None."""
        try:
            request = waiting.protocol.read_request(waiting.body, waiting.headers, self._stored)
        except RequestRefused as refusal:
            self.last_refusal = str(refusal)
            waiting.refuse(refusal)
            return None
        return AgentCall(waiting, split_billing_line(request)[0])

    def answer(self, call: AgentCall, reply: Message, usage: Usage) -> None:
        body, messages = call.waiting.body, call.request.messages
        completion = Completion(body.get("model") or "", reply, usage)
        if call.api == "responses" and body.get("store") is not False:
            # A request that continues this one does not inherit its instructions.
            history = messages[1:] if body.get("instructions") else messages
            self._stored[f"resp_{completion.id}"] = (*history, reply)
        call.waiting.answer(completion)

    def refuse_as_too_long(self, call: AgentCall, tokens: int, window: int) -> None:
        """Answer with the API's own error. `tokens` counts the prompt and its reply."""
        try:
            call.waiting.protocol.allowed_output(tokens, 0, window)
        except RequestRefused as refusal:
            call.waiting.refuse(refusal)

    async def _count(self, api: Any, http: web.Request) -> web.Response:
        request = api.read_prompt(await read_body(http), http.headers, self._stored)
        return json_response(api.token_count_body(self._counter.size(request), None))

    async def _run_tool(self, http: web.Request) -> web.Response:
        call_id = str((await read_body(http)).get("id"))
        if call_id not in self.results:
            self.last_refusal = (
                f"The model made no tool call with the id {call_id[:80]!r}. "
                'Post {"id": TOOL_CALL_ID} to OUTLAST_TOOL_URL.'
            )
            raise RequestRefused(self.last_refusal, "id", status=404)
        body = self.results[call_id].encode(errors="replace")
        return web.Response(body=body, content_type="text/plain", charset="utf-8")
