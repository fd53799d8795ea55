"""Anthropic's and OpenAI's own SDKs against the server's Messages and Responses."""

import anthropic
import httpx2
import openai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from outlast.errors import InputError
from outlast.llm.prompt.filler import generate
from outlast.llm.prompt.tokenizers import count_tokens
from outlast.llm.server.model import ReplyScript
from support.serving import serving

MARK = {"cache_control": {"type": "ephemeral"}}
HOURLY = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
TEXT = generate("prompt", 1193)  # with 3 tokens a request and 4 a message, 1,200
USER = {"role": "user", "content": "Hello"}
READ = {"name": "read", "arguments": {"path": "a.py"}}
USE = {"type": "tool_use", "id": "t", "name": "read", "input": {}}
RESULT = {"type": "tool_result", "tool_use_id": "t", "content": "x"}
CALL = {"type": "function_call", "call_id": "c", "name": "read", "arguments": "{}"}
OUTPUT = {"type": "function_call_output", "call_id": "c", "output": "x"}


def text(words="x", **more):
    return {"type": "text", "text": words, **more}


def user(*blocks):
    return {"role": "user", "content": list(blocks)}


def assistant(*blocks):
    return {"role": "assistant", "content": list(blocks)}


@pytest.fixture(scope="module")
def server():
    script, calls = ReplyScript(), []
    with (
        serving("anthropic", context_limit=2000, script=script, on_call=calls.append) as url,
        httpx2.Client(base_url=url, trust_env=False) as http,
    ):
        yield http, script, calls


@pytest.fixture(scope="module")
def claude(server):
    address = str(server[0].base_url).removesuffix("/v1/")
    return anthropic.Anthropic(
        base_url=address, api_key="any", http_client=server[0], max_retries=0
    )


@pytest.fixture(scope="module")
def gpt(server):
    http = server[0]
    return openai.OpenAI(base_url=http.base_url, api_key="any", http_client=http, max_retries=0)


def test_messages_write_at_a_marker_and_then_read(claude):
    asked = {"model": "marked", "messages": [user(text(TEXT, **MARK))]}
    assert claude.messages.count_tokens(**asked).input_tokens == 1200
    first = claude.messages.create(**asked, max_tokens=60)
    with claude.messages.stream(**asked, max_tokens=60) as stream:
        second = stream.get_final_message()
    assert count_tokens(first.content[0].text) == second.usage.output_tokens == 60
    assert (second.content[0].text, second.stop_reason) == (first.content[0].text, "max_tokens")
    assert [
        (u.input_tokens, u.cache_creation_input_tokens, u.cache_read_input_tokens)
        for u in (first.usage, second.usage)
    ] == [(3, 1197, 0), (3, 0, 1197)]


def test_messages_cache_nothing_without_a_marker(claude):
    for _ in range(2):
        usage = claude.messages.create(
            model="bare", messages=[user(text(TEXT))], max_tokens=0
        ).usage
        assert (usage.input_tokens, usage.output_tokens) == (1200, 0)


def test_messages_stop_at_the_window_and_refuse_beyond_it(claude):
    reply = claude.messages.create(model="m", messages=[user(text(TEXT))], max_tokens=900)
    assert (reply.stop_reason, reply.usage.output_tokens) == ("model_context_window_exceeded", 800)
    with pytest.raises(anthropic.BadRequestError, match="too long: 2393 tokens > 2000 maximum"):
        claude.messages.create(model="m", messages=[user(text(TEXT), text(TEXT))], max_tokens=1)


def test_an_agents_ceiling_is_not_filled(claude):
    with claude.messages.stream(model="m", messages=[USER], max_tokens=64_000) as stream:
        reply = stream.get_final_message()
    assert (reply.stop_reason, reply.usage.output_tokens) == ("end_turn", 16)


def test_responses_count_cache_and_stream(gpt):
    asked = {"model": "responding", "input": TEXT}
    assert gpt.responses.input_tokens.count(**asked).input_tokens == 1200
    first = gpt.responses.create(**asked, max_output_tokens=60)
    assert (first.status, count_tokens(first.output_text)) == ("incomplete", 60)
    with gpt.responses.stream(**asked) as stream:
        second = stream.get_final_response()
    assert count_tokens(second.output_text) == second.usage.output_tokens == 16
    assert (second.usage.input_tokens, second.usage.input_tokens_details.cached_tokens) == (
        1200,
        1197,
    )
    with pytest.raises(openai.BadRequestError) as raised:
        gpt.responses.create(model="m", input=TEXT * 2)
    assert raised.value.code == "context_length_exceeded"


def test_a_stored_response_is_continued_without_its_instructions(gpt):
    first = gpt.responses.create(model="m", instructions="Be brief", input=TEXT)
    second = gpt.responses.create(model="m", input="Hello", previous_response_id=first.id)
    assert second.usage.input_tokens == 1200 + (4 + 16) + (4 + 1)
    unstored = gpt.responses.create(model="m", input="Hello", store=False)
    with pytest.raises(openai.BadRequestError, match="not found"):
        gpt.responses.create(model="m", input="Hello", previous_response_id=unstored.id)


def test_a_script_plays_on_every_api_and_each_call_is_told(server, claude, gpt):
    _, script, calls = server
    script.add(*[["Looking.", READ]] * 3, "Done.")
    calls.clear()
    with claude.messages.stream(model="m", messages=[USER], max_tokens=5) as stream:
        message = stream.get_final_message()
    assert (message.content[0].text, message.content[1].input) == ("Looking.", READ["arguments"])
    with gpt.responses.stream(model="m", input="Hello") as stream:
        response = stream.get_final_response()
    assert (response.output_text, response.output[1].arguments) == ("Looking.", '{"path":"a.py"}')
    with gpt.chat.completions.stream(model="m", messages=[USER]) as stream:
        choice = stream.get_final_completion().choices[0]
    assert (choice.finish_reason, choice.message.tool_calls[0].function.name) == (
        "tool_calls",
        "read",
    )
    said = [gpt.responses.create(model="m", input="Hello").output_text for _ in range(2)]
    assert said[0] == "Done." and count_tokens(said[1]) == 16
    assert [call.path for call in calls[:3]] == [
        "/v1/messages",
        "/v1/responses",
        "/v1/chat/completions",
    ]
    assert (calls[0].request["messages"], calls[0].response["stop_reason"]) == ([USER], "tool_use")


@pytest.mark.parametrize(
    "reply", [7, {"name": "read", "args": {}}, [{"name": "r", "arguments": "{}"}]]
)
def test_a_bad_scripted_reply_is_refused_at_once(reply):
    with pytest.raises(InputError, match="a tool call such as"):
        ReplyScript().add(reply)


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ({"max_tokens": None}, "max_tokens: Field required"),
        ({"max_tokens": 0, "stream": True}, "from 1 up"),
        ({"model": None}, "model: Field required"),
        ({"temperature": 0}, "temperature: Extra"),
        ({"stream_options": {}}, "stream_options: Extra"),
        ({"context_management": {}}, "context_management: Extra"),
        ({"messages": [{"role": "system", "content": "x"}, USER]}, "top-level"),
        ({"messages": [USER, {"role": "tool", "content": "x"}]}, "Unexpected role"),
        ({"messages": [user(text(" "))]}, "non-empty"),
        ({"messages": [user()]}, "non-empty"),
        ({"messages": [USER, assistant(USE), USER]}, "without `tool_result`"),
        ({"messages": [USER, assistant(USE), user(text(), RESULT)]}, "without `tool_result`"),
        ({"messages": [user(RESULT)]}, "unexpected `tool_use_id`"),
        ({"messages": [USER, *[assistant(USE), user(RESULT)] * 2]}, "unique"),
        ({"messages": [USER, assistant(USE | {"input": "{}"})]}, "an object"),
        ({"messages": [USER, assistant({"type": "thinking", "thinking": "x"}), USER]}, "signature"),
        ({"tools": [{"type": "function", "function": {"name": "read"}}]}, "input_schema"),
        ({"messages": [user(*[text(**MARK)] * 5)]}, "5 cache markers"),
        ({"messages": [user(*[text(**MARK)] * 4, text())], **MARK}, "5 cache markers"),
        ({"system": [text(**MARK)], "messages": [user(text(**HOURLY))]}, "1h cache marker after"),
        ({"messages": [user(text(**HOURLY))], **MARK}, "differs"),
        ({"model": "claude-opus-4-6", "messages": [USER, assistant(text())]}, "prefill"),
        ({"model": "claude-sonnet-5-5", "thinking": {"type": "disabled"}}, "not supported"),
        ({"model": "claude-sonnet-5-5", "tool_choice": {"type": "any"}}, "not supported"),
    ],
)
def test_what_messages_refuses(claude, body, said):
    with pytest.raises(anthropic.BadRequestError, match=said) as raised:
        claude.messages.create(model="m", messages=[USER], max_tokens=1, extra_body=body)
    assert raised.value.body["type"] == "error"


def test_a_claude_profile_refuses_five_markers_in_chat_too(gpt):
    with pytest.raises(openai.BadRequestError, match="5 cache markers"):
        gpt.chat.completions.create(model="m", messages=[user(text(**MARK))] * 5)


def test_what_messages_takes(server):
    turns = [USER, USER, assistant(text()), assistant(USE), user(RESULT | MARK), user(text(**MARK))]
    body = {"model": "m", "max_tokens": 1, "temperature": 0, "system": [text(**HOURLY)] * 2}
    body |= {"messages": turns, **MARK}
    headers = {"anthropic-version": "2023-06-01"}
    assert server[0].post("messages", json=body, headers=headers).status_code == 200
    assert "anthropic-version" in server[0].post("messages", json=body).text


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ({"max_output_tokens": 15}, "from 16 up"),
        ({"max_tokens": 20}, "Unknown parameter: 'max_tokens'"),
        ({"stream_options": {"include_usage": True}}, "Unknown parameter"),
        ({"tools": [{"type": "function", "function": {"name": "read"}}]}, r"tools\[0\].name"),
        ({"input": [USER, CALL]}, "No tool output found"),
        ({"input": [USER, OUTPUT]}, "No tool call found"),
        ({"input": [USER, CALL | {"arguments": {}}, OUTPUT]}, "must be text"),
        ({"input": [{"role": "tool", "content": "x"}]}, "Invalid value: 'tool'"),
        ({"input": [user(text())]}, "input_text"),
        ({"input": [assistant(text(type="input_text"))]}, "output_text"),
        ({"input": [user(text(type="input_text", **MARK))]}, "cache_control"),
        ({"previous_response_id": "r", "conversation": "c"}, "excludes"),
    ],
)
def test_what_responses_refuses(gpt, body, said):
    with pytest.raises(openai.BadRequestError, match=said):
        gpt.responses.create(model="m", input="Hello", extra_body=body)


WORDS = (
    "type", "role", "content", "text", "user", "assistant", "system", "id", "input", "output",
    "tool_use", "tool_result", "thinking", "signature", "cache_control", "ttl", "ephemeral", "name",
    "function_call", "function_call_output", "call_id", "arguments", "reasoning", "summary",
)  # fmt: skip
ODD = st.recursive(
    st.none() | st.integers(0, 1) | st.sampled_from(WORDS),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(WORDS), inner),
    max_leaves=6,
)
SOUND = [USER, USE, RESULT, CALL, OUTPUT, text(), {"type": "reasoning"}, {"type": "thinking"}]


@settings(max_examples=40)
@given(st.sampled_from(SOUND), st.sampled_from(WORDS), ODD)
def test_an_odd_entry_is_answered_or_refused(server, sound, name, value):
    entry, headers = sound | {name: value}, {"anthropic-version": "2023-06-01"}
    for route, body in [
        ("messages", {"messages": [entry], "max_tokens": 1}),
        ("messages", {"messages": [user(entry)], "max_tokens": 1, "system": value}),
        ("responses", {"input": [USER, entry, user(value)]}),
    ]:
        status = server[0].post(route, json={"model": "m", **body}, headers=headers).status_code
        assert status in (200, 400)
