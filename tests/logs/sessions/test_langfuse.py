"""Langfuse's traces: its exports, its names for usage, and the messages of its integrations."""

import json

import pytest
from pydantic.alias_generators import to_snake

from outlast.logs.sessions.detect import read_logs
from outlast.logs.sessions.formats.langfuse_usage import usage_of
from support import request_logs
from support.logs import SESSION, iso, save
from support.stories import read, story


def bare(observation):
    return observation | {"input": None, "output": None}


EXPORTS = {
    "download": lambda seen: {
        "trace": {"id": "t", "observations": [*map(bare, seen)]},
        "observations": seen[::-1],
    },
    "api-trace": lambda seen: {"id": "t", "sessionId": "s", "observations": seen},
    "api-page": lambda seen: {"data": seen, "meta": {"page": 1}},
    "storage": lambda seen: [{to_snake(k): value for k, value in each.items()} for each in seen],
    "other-types": lambda seen: [
        seen[0] | {"type": "NEW"},
        *(s | {"type": "generation"} for s in seen[1:]),
    ],
    "quoted-twice": lambda seen: [each | {"input": json.dumps(each["input"])} for each in seen],
}


@pytest.mark.parametrize("export", EXPORTS)
def test_every_export_gives_the_same_session(export):
    log = read(EXPORTS[export](request_logs.langfuse()["observations"]))
    assert (log.format, story(log.main)) == ("langfuse", story(read(request_logs.trace()).main))
    assert [call.usage.prompt_tokens for call in log.billed] == [call.prompt for call in SESSION]


# Each of these is a prompt of 1,000 tokens, 300 of them cached, and 80 of output.
@pytest.mark.parametrize(
    "counts",
    [
        {"input": 700, "input_cache_read": 300, "output": 50, "output_reasoning": 30},
        {"input": 700, "input_cached_tokens": 300, "output": 50, "output_reasoning_tokens": 30},
        {"input": 1000, "input_cached_tokens": 300, "output": 80, "total": 1080},
        {"input": 1000, "prompt_details.cache_read": 300, "output": 80}
        | {"completion_details.reasoning": 30, "total": 1410},
        {"input": 500, "cache_read_input_tokens": 300, "cache_creation_input_tokens": 200}
        | {"output": 80},
        {"input": 500, "input_cache_read": 300, "input_cache_creation": 200, "output": 80}
        | {"input_ephemeral_5m_input_tokens": 200},
        {"input": 690, "input_audio": 10, "input_cache_read": 300, "output": 80, "total": 1080},
        {"prompt_tokens": 1000, "prompt_tokens_details": {"cached_tokens": 300}}
        | {"completion_tokens": 80, "completion_tokens_details": {"reasoning_tokens": 30}},
        {"promptTokenCount": 1000, "cachedContentTokenCount": 300, "candidatesTokenCount": 50}
        | {"thoughtsTokenCount": 30, "totalTokenCount": 1080},
    ],
)
def test_each_spelling_of_usage_gives_the_same_counts(counts):
    usage = usage_of({"usageDetails": counts})
    assert (usage.prompt_tokens, usage.cached_tokens, usage.output_tokens) == (1000, 300, 80)


def test_older_usage_counts_only_if_it_is_in_tokens():
    counts = {"input": 70, "output": 9}
    assert usage_of({"usage": counts | {"unit": "TOKENS"}}).prompt_tokens == 70
    assert usage_of({"usage": counts | {"unit": "CHARACTERS"}}).prompt_tokens is None


def observation(number, kind, prompt=0, parent=None, **more):
    ids = {"id": f"o{number}", "traceId": "t", "parentObservationId": parent and f"o{parent}"}
    usage = {"usageDetails": {"input": prompt, "output": 20} if prompt else {}}
    return ids | usage | {"type": kind, "startTime": iso(number), "model": "m"} | more


def test_nested_generations_count_once():
    nested = [
        observation(1, "AGENT", 330),
        observation(2, "GENERATION", 14, parent=1, input="Langfuse guessed this count."),
        observation(3, "GENERATION", 100, parent=2),
        observation(4, "GENERATION", 200, parent=1),
        observation(5, "GENERATION", parent=4),
        observation(6, "GENERATION", 30, parent=4, model="a-guard"),
        observation(7, "GENERATION", parent=1, level="ERROR"),
    ]
    [log] = read_logs(save("log", nested))
    assert sorted(call.usage.prompt_tokens for call in log.billed) == [30, 100, 200]


def langchain(kind, **fields):
    return {"lc": 1, "type": "constructor", "id": ["langchain", kind], "kwargs": fields}


CITY = {"city": "Oslo"}
ITEM = {"type": "function_call", "call_id": "c", "name": "weather", "arguments": json.dumps(CITY)}
USE = {"type": "tool_use", "id": "c", "name": "weather", "input": CITY}
SDK_CALL = {"type": "tool-call", "toolCallId": "c", "toolName": "weather", "input": CITY}
SDK_RESULT = {"type": "tool-result", "toolCallId": "c", "output": {"type": "text", "value": "Sun."}}
ASKED = {"role": "user", "content": "Oslo?"}
# The messages of the second call, and its output.
INTEGRATIONS = {
    "langchain": (
        [
            ASKED,
            {"role": "assistant", "tool_calls": [{"id": "c", "name": "weather", "args": CITY}]},
            {"role": "weather", "content": "Sun."},
            {"role": "tool", "content": {"type": "function", "function": {"name": "weather"}}},
        ],
        {"role": "assistant", "content": "Sunny."},
    ),
    "serialised": (
        [
            langchain("HumanMessage", content="Oslo?"),
            langchain("AIMessage", tool_calls=[{"id": "c", "name": "weather", "args": CITY}]),
            langchain("ToolMessage", content="Sun.", tool_call_id="c"),
        ],
        langchain("AIMessageChunk", content="Sunny."),
    ),
    "responses": (
        [ASKED, ITEM, {"type": "function_call_output", "call_id": "c", "output": "Sun."}],
        {"id": "r", "output": [{"role": "assistant", "content": "Sunny."}]},
    ),
    "anthropic": (
        [
            ASKED,
            {"role": "assistant", "content": [USE]},
            {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": "c"} | {"content": "Sun."}],
            },
        ],
        [{"type": "text", "text": "Sunny."}],
    ),
    "ai-sdk": (
        [
            ASKED,
            {"role": "assistant", "content": [SDK_CALL]},
            {"role": "tool", "content": [SDK_RESULT]},
        ],
        "Sunny.",
    ),
    "gemini": (
        [
            {"role": "user", "parts": [{"text": "Oslo?"}]},
            {"role": "model", "parts": [{"function_call": {"name": "weather", "args": CITY}}]},
            {"role": "user", "parts": [{"function_response": {"response": {"output": "Sun."}}}]},
        ],
        {"content": {"role": "model", "parts": [{"text": "Sunny."}]}},
    ),
}


@pytest.mark.parametrize("integration", INTEGRATIONS)
def test_each_integrations_messages_tell_the_same_story(integration):
    messages, output = INTEGRATIONS[integration]
    log = read(
        [
            observation(1, "GENERATION", 50, input=[messages[0], *messages[3:]]),
            observation(2, "GENERATION", 90, input={"messages": messages}, output=output),
        ]
    )
    assert story(log.main) == [">Oslo?", "<[Sun.]", "<Sunny."]
    [call] = log.calls
    assert (call.name, json.loads(call.argument_text)) == ("weather", CITY)
