"""OpenAI's own SDK plays long conversations with compaction and truncation.

A request costs 3 tokens and a message 4, beside their text.
"""

import httpx2
import openai
import pytest

from outlast.llm.prompt.filler import generate
from support.serving import serving

AT_5000 = {"context_management": [{"type": "compaction", "compact_threshold": 5_000}]}


@pytest.fixture(scope="module")
def responses():
    with (
        serving("openai-responses", context_limit=10_000) as url,
        httpx2.Client(trust_env=False) as http,
    ):
        yield openai.OpenAI(base_url=url, api_key="k", http_client=http, max_retries=0).responses


@pytest.fixture
def ask(responses, request):
    """Makes a call. Each test has a model name, and so a cache, of its own."""

    def ask(items, stream=False, **more):
        asked = {"model": request.node.name, "input": items, "max_output_tokens": 16, **more}
        if not stream:
            return responses.create(**asked)
        return [*responses.create(**asked, stream=True)][-1].response

    return ask


def user(seed, tokens=2_000):
    return {"role": "user", "content": generate(seed, tokens - 4)}


def kinds(reply):
    return [item.type for item in reply.output]


@pytest.mark.parametrize("history_is", ["resent", "streamed", "stored"])
def test_each_compaction_is_billed_once(ask, history_is):
    history, replies, previous = [], [], {}
    for turn in range(6):
        history.append(user(turn))
        replies.append(reply := ask(history, history_is == "streamed", **AT_5000, **previous))
        history += reply.output
        if history_is == "stored":
            history, previous = [], {"previous_response_id": reply.id}
    assert [turn for turn, r in enumerate(replies) if kinds(r) != ["message"]] == [2, 4]
    assert kinds(replies[2]) == ["compaction", "message"]
    # The summary is a quarter of the 6,040 tokens that it replaces.
    usage = replies[2].usage
    assert (usage.input_tokens, usage.output_tokens) == (6_043 + 1_517, 1_510 + 16)
    after = replies[3].usage
    assert (after.input_tokens, after.output_tokens) == (1_514 + 20 + 2_000 + 3, 16)
    assert after.input_tokens_details.cached_tokens == 1_514


def test_the_compact_route_bills_its_pass_and_its_output_stands_for_the_history(responses, ask):
    history = [user(1), *(first := ask([user(1)])).output, user(2, 1_980)]
    compacted = responses.compact(model=first.model, input=history)
    assert (compacted.object, kinds(compacted)) == ("response.compaction", ["compaction"])
    usage = compacted.usage
    assert (usage.input_tokens, usage.input_tokens_details.cached_tokens) == (4_003, 2_000)
    assert usage.output_tokens == 1_000
    assert ask([*compacted.output, user(3, 100)]).usage.input_tokens == 1_004 + 100 + 3
    with pytest.raises(openai.BadRequestError, match="context window"):
        responses.compact(model="m", input=[user(4, 10_000)])


def test_a_trigger_compacts_at_once_and_the_client_may_retain_the_users_messages(ask):
    trigger = {"type": "compaction_trigger"}
    reply = ask([user(1), trigger], stream=True)
    assert kinds(reply) == ["compaction"]
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == (2_003, 500)
    assert ask([user(1, 100), *reply.output, user(2, 50)]).usage.input_tokens == 100 + 504 + 53
    with pytest.raises(openai.BadRequestError, match="final input item"):
        ask([user(1), trigger, user(2)])


def test_truncation_drops_the_oldest_items_and_with_them_the_cache(ask):
    call = {"type": "function_call", "call_id": "c", "name": "read", "arguments": generate(0, 3000)}
    result = {"type": "function_call_output", "call_id": "c", "output": "x"}
    history = [user(1), call, result, user(2), user(3)]
    assert ask(history, truncation="auto").usage.input_tokens > 9_000
    history += [user(4), user(5)]
    usage = ask(history, truncation="auto", instructions="Work").usage
    assert usage.input_tokens == 5 + 4 * 2_000 + 3
    assert usage.input_tokens_details.cached_tokens == 0
    for items, truncation in ((history, "disabled"), ([user(6, 10_000)], "auto")):
        with pytest.raises(openai.BadRequestError, match="context window"):
            ask(items, truncation=truncation)


def test_chat_completions_passes_clearing_on_as_a_gateway_would():
    none = {"type": "tool_uses", "value": 0}
    edit = {"type": "clear_tool_uses_20250919", "trigger": none, "keep": none}
    call = {"id": "c", "type": "custom", "custom": {"name": "shell", "input": generate(1, 500)}}
    result = {"role": "tool", "tool_call_id": "c", "content": generate(2, 500)}
    body = {"messages": [{"role": "assistant", "tool_calls": [call]}, result]}
    body["context_management"] = {"edits": [edit | {"clear_tool_inputs": True}]}
    with serving() as url:
        reply = httpx2.post(f"{url}/chat/completions", json=body, trust_env=False).json()
    assert reply["usage"]["prompt_tokens"] < 30


def test_a_deferred_function_shows_only_its_name_and_description(ask):
    bare = {"type": "function", "name": "late", "description": "Does it later."}
    tool = bare | {"parameters": {"description": generate("late", 500)}, "defer_loading": True}
    before = ask([user(1)], tools=[tool]).usage.input_tokens
    assert before == ask([user(1)], tools=[bare]).usage.input_tokens
    found = ask([user(1), {"type": "tool_search_output", "tools": [tool]}], tools=[tool]).usage
    assert 500 < found.input_tokens - before < 600
    assert found.input_tokens_details.cached_tokens == before - 3


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"context_management": [{"type": "compaction", "compact_threshold": 999}]}, "1000"),
        ({"context_management": [{"type": "clearing"}]}, "unknown edit"),
        ({"context_management": {"edits": [{"type": "compact_20260112"}]}}, "has no edit"),
        ({"truncation": "middle"}, "neither auto nor disabled"),
    ],
)
def test_what_openai_refuses(ask, fields, words):
    with pytest.raises(openai.BadRequestError, match=words):
        ask("Hello", **fields)
