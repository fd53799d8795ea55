"""Whole runs through the server, on each API."""

import json

import pytest
import respx

from outlast.llm.prompt.messages import Request
from outlast.llm.protocols.request import APIS, body_for, least_output
from outlast.llm.providers.dialect import Dialect, with_marker
from outlast.llm.providers.load import load_provider
from outlast.llm.server.faults import Faults
from support.mocking import BASE_URL, say
from support.playing import play
from support.serving import serving

NATIVE = ["anthropic", "responses"]
SCENARIO = """
    system: {tokens: 1100}
    files: {a.py: {tokens: 300}, b.py: {tokens: 200}}
    turns:
      - repeat: 9
        user: {tokens: 150}
        steps: [read: [a.py, b.py]]
        reply: {tokens: 5}
"""
CALL = {"id": "call.1", "type": "function", "function": {"name": "patch", "arguments": "*** a"}}
MARK = {"cache_control": {"type": "ephemeral"}}


def outline(played):
    return [(c.turn, c.purpose, c.status, c.break_section) for c in played.calls]


def counts(played):
    return [(c.prompt_tokens, c.cached_tokens) for c in played.calls if c.status == "ok"]


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(("provider", "stream"), [("anthropic", True), ("openai", False)])
def test_each_api_gives_what_the_simulator_does(api, provider, stream):
    simulated = play(SCENARIO, "drop-clean-reads", provider, context_limit=2700)
    assert simulated.breaks and simulated.end.status == "exhausted"
    with serving(provider, context_limit=2700) as url:  # the run is not told of the window
        live = play(SCENARIO, "drop-clean-reads", provider, base_url=url, api=api, stream=stream)
    assert outline(live) == outline(simulated)
    assert [prompt for prompt, _ in counts(live)] == [prompt for prompt, _ in counts(simulated)]
    assert all(call.cached_tokens == call.predicted_cached_tokens for call in live.steps)
    assert live.total("cached_tokens") > 0 and not live.end.warnings


@pytest.mark.parametrize("api", NATIVE)
def test_faults_a_resume_and_a_replay(cli, api):
    flags = ("smoke", "--turns", 2, "--arm", "prefix", "--api", api, "--price", "1,1,1")
    served = []
    with serving(faults=Faults(0.3, ["429"]), on_call=served.append) as url:
        assert (
            cli("run", *flags, "--base-url", url, "--max-total-tokens", 1500, "--out", "a").code
            == 3
        )
        again = ("--resume", "a", "--base-url", url, "--max-total-tokens", "1M")
        resumed = cli("run", *again, "--format", "json")
    (trial,) = resumed.json["trials"]
    assert (trial["status"], trial["calls"]) == ("completed", len(served))
    assert {call.path for call in served} == {f"/v1{APIS[api].PATH}"}
    shown = cli("show", "a", "--call", 1, "--format", "json").json["request"]
    assert shown | {"stream": True} == served[0].request
    assert cli("run", "--replay", "a", "--format", "json").json["trials"] == [trial]


def written(api, *messages, provider=None):
    dialect = Dialect(load_provider(provider, api=api), "salt")
    return json.loads(body_for(api, dialect.request(messages, None, 2)))


def test_awkward_messages_are_made_fit_for_anthropic():
    body = written(
        "anthropic",
        say("system", "Be brief."),
        say("user", ""),
        say("assistant", None, reasoning_content="Hm.", tool_calls=[CALL]),
        say("tool", "", tool_call_id="call.1"),
        say("system", "Late."),
    )
    assert body["system"] == [{"type": "text", "text": "Be brief.", **MARK}]
    use = {"type": "tool_use", "id": "call_1", "name": "patch", "input": {"input": "*** a"}}
    assert [(turn["role"], turn["content"]) for turn in body["messages"]] == [
        ("user", [{"type": "text", "text": "(empty)"}]),
        ("assistant", [{"type": "text", "text": "Hm."}, use]),
        ("user", [{"type": "tool_result", "tool_use_id": "call_1"}]),
        ("user", [{"type": "text", "text": "Late.", **MARK}]),
    ]


def test_responses_takes_a_replys_marker_on_the_message_before():
    reply = with_marker(say("assistant", "Hi"))
    body = written("responses", say("user", "Hello"), reply, say("user", "So?"), provider="openai")
    marker = {"prompt_cache_breakpoint": {"mode": "explicit"}}
    assert [item["content"] for item in body["input"]] == [
        [{"type": "input_text", "text": "Hello", **marker}],
        [{"type": "output_text", "text": "Hi"}],
        [{"type": "input_text", "text": "So?"}],
    ]
    assert (body["max_output_tokens"], body["store"]) == (16, False)
    assert (body["reasoning"], body["prompt_cache_options"]) == (
        {"effort": "none"},
        {"mode": "explicit"},
    )


@pytest.mark.parametrize(
    ("model", "effort"),
    [("gpt-5.6", "none"), ("gpt-5-mini", None), ("gpt-4.1", None), ("o3", None)],
)
def test_reasoning_is_turned_off_only_where_it_can_be(model, effort):
    assert load_provider("openai", model=model).body.get("reasoning_effort") == effort


def test_claudes_limit_must_pass_its_thinking_budget():
    request = Request((), None, {"thinking": {"type": "enabled", "budget_tokens": 1024}})
    assert least_output("anthropic", request) == 1025


def test_room_raises_only_the_limit():
    request = Request((say("user", "Hello"),), None, {"max_completion_tokens": 5})
    assert json.loads(body_for("chat", request, 100))["max_completion_tokens"] == 105
    assert body_for("chat", request) == request.json()


@pytest.mark.parametrize(
    ("name", "flags", "api", "address"),
    [
        ("anthropic", {}, "anthropic", "https://api.anthropic.com/v1"),
        ("anthropic-1h", {"base_url": "http://a.test/v1"}, "anthropic", "http://a.test/v1"),
        ("anthropic", {"base_url": "http://a.test/v1", "api": "chat"}, "chat", "http://a.test/v1"),
        (
            "anthropic",
            {"base_url": "http://a.test", "api": "anthropic"},
            "anthropic",
            "http://a.test/v1",
        ),
        (
            "openai-responses",
            {"base_url": "http://a.test/v1/responses"},
            "responses",
            "http://a.test/v1",
        ),
    ],
)
def test_which_api_is_spoken_and_where(name, flags, api, address):
    provider = load_provider(name, **flags)
    assert (provider.api, provider.base_url) == (api, address)


@pytest.mark.parametrize(
    ("model", "least"),
    [
        ("claude-sonnet-5-5", 512),
        ("claude-sonnet-4-20250514", 1024),
        ("anthropic/claude-opus-4.7", 2048),
        ("claude-3-5-haiku-latest", 2048),
        ("us.anthropic.claude-haiku-4-5-20251001-v1:0", 4096),
    ],
)
def test_claudes_minimum_follows_the_model(model, least):
    assert load_provider("anthropic", model=model).cache.minimum == least


CHAT = "system: {tokens: 1100}\nturns: [{repeat: 5, user: {tokens: 50}, reply: Yes.}]\n"


def marking(count):
    arm = """
        from outlast import Arm, CacheMarker

        class Marking(Arm):
            def __call__(self, context, env):
                items = [item for item in context.items if not isinstance(item, CacheMarker)]
                marked = [each for item in items[-COUNT:] for each in (item, CacheMarker())]
                return context.with_items([*items[:-COUNT], *marked])
    """
    return arm.replace("COUNT", str(count))


def test_in_explicit_mode_only_a_marker_that_stays_hits():
    assert play(CHAT, marking(1), "openai").total("cached_tokens") == 0
    for played in (play(CHAT, marking(3), "openai"), play(CHAT, marking(1), "anthropic")):
        sizes = [call.prompt_tokens - 3 for call in played.calls]
        assert [call.cached_tokens for call in played.calls] == [0, *sizes[:-1]]


def test_claude_refuses_a_fifth_marker_and_the_arm_is_named():
    assert play(CHAT, marking(4), "anthropic").end.status == "completed"
    end = play(CHAT, marking(5), "anthropic").end
    assert end.status == "error" and end.arm in end.message and "5 cache markers" in end.message


@pytest.mark.parametrize(
    "body", ["{}", "{context_management: {edits: [{type: compact_20990101}]}}"]
)
def test_editing_that_the_profile_asks_for_is_no_truncation(httpx2_mock, body):
    """The third and later prompts are compacted to 300 tokens, by an edit that is unknown here."""
    sizes = iter([1200, 1260, 1320, 1380, 1440])

    def respond(request):
        usage = {"input_tokens": (size := next(sizes)), "output_tokens": 2}
        if size > 1300:
            kept = usage | {"input_tokens": 300}
            usage = kept | {
                "iterations": [usage | {"type": "compaction"}, kept | {"type": "message"}]
            }
        return respx.MockResponse(json={"type": "message", "content": [], "usage": usage})

    httpx2_mock.post(f"{BASE_URL}/messages").mock(side_effect=respond)
    profile = f"api: anthropic\nprices: {{input: 1, output: 0}}\nbody: {body}\n"
    played = play(CHAT, provider=profile, base_url=BASE_URL, context_limit=1400)
    if body == "{}":
        assert played.end.status == "exhausted" and "silent truncation" in played.end.message
    else:
        assert played.end.status == "completed"
        assert played.total("cost") == pytest.approx((6600 + 3 * 300) / 1e6)
        assert "edited the context of 3 of 5 calls" in str(played.end.warnings)
