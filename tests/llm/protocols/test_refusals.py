"""Each bundled profile's requests, before a mock that refuses what its provider says it refuses."""

import json

import pytest
import respx

from outlast import bundled
from outlast.llm.prompt.usage import Usage
from outlast.llm.protocols import anthropic_server as anthropic
from outlast.llm.protocols import chat_server as chat
from outlast.llm.protocols import responses_server as responses
from outlast.llm.protocols.request import APIS
from outlast.llm.protocols.server_protocol import Completion, RequestRefused
from outlast.llm.providers.load import load_provider
from support.mocking import BASE_URL, say
from support.playing import play

FRONTS = {"chat": chat, "anthropic": anthropic, "responses": responses}
SCENARIO = """
    system: Be brief.
    files: {a.py: {tokens: 50}}
    turns:
      - {user: Read it., steps: [read: a.py], reply: OK}
      - {user: And now?, reply: OK}
"""
# It adds what an imported log may hold, and what other arms do: reasoning, and markers.
ARM = """
    from dataclasses import replace
    from outlast import Arm, CacheMarker, Reply

    class Busy(Arm):
        def __call__(self, context, env):
            context = context.remove(context.of(CacheMarker))
            thought = {r: replace(r, reasoning="Let me see.") for r in context.of(Reply)}
            *earlier, last = context.swap(thought).items
            return context.with_items([*earlier, CacheMarker(), last, CacheMarker()])
"""


def replies(body):
    return [message for message in body["messages"] if message["role"] == "assistant"]


def holds(body, *names):
    return any(f'"{name}"' in json.dumps(body) for name in names)


def unthought(body):
    return any("reasoning_content" not in reply for reply in replies(body))


def unsigned(body):
    calls = [call for reply in replies(body) for call in reply.get("tool_calls", ())]
    return not all(holds(call, "thought_signature") for call in calls)


def sampled(body):
    return body.get("temperature", 1) != 1


def marked(body):
    return holds(body, "cache_control", "prompt_cache_breakpoint")


def too_marked(body):
    return json.dumps(body).count('"cache_control"') > 4 or holds(body, "prompt_cache_breakpoint")


REFUSED = {
    "openai": [
        lambda body: "max_tokens" in body or holds(body, "cache_control"),
        lambda body: "tools" in body and body.get("reasoning_effort") != "none",
    ],
    "openai-responses": [sampled],
    "anthropic": [sampled],
    "anthropic-1h": [sampled],
    "claude-openrouter": [sampled, too_marked],
    "deepseek": [unthought, marked],
    "moonshot": [unthought, sampled, marked, lambda body: "max_tokens" in body],
    "gemini": [unsigned, marked],
    "groq": [marked, lambda body: holds(body, "reasoning_content")],
    "ollama": [lambda body: "max_tokens" not in body],
}
ADDRESSED = [name for name in bundled.providers() if load_provider(name, price="1,1,1").base_url]


@pytest.fixture
def refusing(httpx2_mock):
    def start(api, rules):
        protocol = FRONTS[api]

        def respond(request):
            body, used = json.loads(request.content), Usage(len(request.content), 0, 0, 1)
            try:
                protocol.read_request(body, request.headers, {})
                if any(rule(body) for rule in rules):
                    raise RequestRefused("The provider's own rule.")
            except RequestRefused as refusal:
                return respx.MockResponse(400, json=protocol.error(refusal))
            return respx.MockResponse(
                200, json=protocol.response_body(Completion("m", say("assistant", "OK"), used))
            )

        return httpx2_mock.post(f"{BASE_URL}{APIS[api].PATH}").mock(side_effect=respond)

    return start


@pytest.mark.parametrize("name", ADDRESSED)
def test_every_request_is_taken(refusing, name):
    api = load_provider(name).api
    route = refusing(api, REFUSED.get(name, []))
    played = play(SCENARIO, ARM, name, base_url=BASE_URL, api=api, retries=0)
    assert (played.end.status, played.end.message, route.call_count) == ("completed", None, 3)
    assert b"Let me see." in route.calls.last.request.content


@pytest.mark.parametrize("name", ["openai", "groq", "gemini", "deepseek"])
def test_the_generic_profile_is_not(refusing, name):
    refusing("chat", REFUSED[name])
    assert "own rule" in play(SCENARIO, ARM, base_url=BASE_URL).end.message
