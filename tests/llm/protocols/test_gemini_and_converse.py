"""The two APIs that are only read."""

import base64
import json
import re
from pathlib import Path

import pytest
from aiohttp import web

from outlast.diagnosis.explain.explain import explain
from outlast.llm.prompt.hashes import hashes_of
from outlast.llm.protocols.request import convert
from outlast.llm.protocols.response import read_response
from outlast.logs.requests.read import read_exchanges
from support.proxying import post, proxied
from support.streams import frame
from support.traces import as_anthropic, as_converse, as_gemini, session

GEMINI_CHUNKS = [
    {"candidates": [{"content": {"role": "model", "parts": parts}}], "usageMetadata": counts}
    for parts, counts in (
        ([{"text": "Hm.", "thought": True}, {"text": "One "}], {"promptTokenCount": 900}),
        (
            [{"text": "look."}, {"functionCall": {"name": "read", "args": {"path": "a"}}}],
            {"promptTokenCount": 900, "cachedContentTokenCount": 600}
            | {"candidatesTokenCount": 20, "thoughtsTokenCount": 30, "totalTokenCount": 950},
        ),
    )
]
COUNTS = {"inputTokens": 5, "cacheReadInputTokens": 600, "cacheWriteInputTokens": 295}
CONVERSE_EVENTS = [
    {"contentBlockDelta": {"contentBlockIndex": 0, "delta": {"reasoningContent": {"text": "Hm."}}}},
    {"contentBlockDelta": {"contentBlockIndex": 1, "delta": {"text": "One "}}},
    {"contentBlockDelta": {"contentBlockIndex": 1, "delta": {"text": "look."}}},
    {"contentBlockStart": {"contentBlockIndex": 2, "start": {"toolUse": {"name": "read"}}}},
    {"contentBlockDelta": {"contentBlockIndex": 2, "delta": {"toolUse": {"input": '{"path"'}}}},
    {"contentBlockDelta": {"contentBlockIndex": 2, "delta": {"toolUse": {"input": ': "a"}'}}}},
    {"metadata": {"usage": COUNTS | {"outputTokens": 50, "totalTokens": 950}}},
]


def said_and_used(response):
    [reply], usage = response.reply, response.usage
    counts = usage.prompt_tokens, usage.cached_tokens, usage.output_tokens
    return reply.reasoning, reply.text, reply.calls[0][1:], counts


EXPECTED = ("Hm.", "One look.", ("read", '{"path":"a"}'), (900, 600, 50))


@pytest.mark.parametrize("api", [as_gemini, as_converse])
@pytest.mark.parametrize("fault", ["", "clock", "tools", "model", "ids", "pruned", "reasoning"])
def test_a_fault_is_found_where_it_is_in_messages(api, fault):
    def breaks(api):
        found = explain(map(api, session(3, [fault], calls=6)))
        return found.conversations, [(b.request, b.cause, b.message) for b in found.breaks]

    assert breaks(api) == breaks(as_anthropic)
    assert bool(breaks(api)[1]) == bool(fault)


def test_gemini_calls_need_no_ids():
    bodies = [json.dumps(as_gemini(body)) for body in session(3, ["pruned"])]
    bare = [json.loads(re.sub(r'"id": "\w+", ', "", body)) for body in bodies]
    with_ids, without = (explain(trace) for trace in (map(json.loads, bodies), bare))
    assert [b.request for b in without.breaks] == [b.request for b in with_ids.breaks] != []


@pytest.mark.parametrize(
    "raw",
    [
        "".join(f"data: {json.dumps(chunk)}\r\n\r\n" for chunk in GEMINI_CHUNKS),
        json.dumps(GEMINI_CHUNKS, indent=1),
        [{"response": chunk} for chunk in GEMINI_CHUNKS],
        CONVERSE_EVENTS,
    ],
    ids=["sse", "array", "code-assist", "converse"],
)
def test_a_stream_adds_up(raw):
    assert said_and_used(read_response(raw)) == EXPECTED


def test_gemini_leaves_out_a_hit_of_zero():
    assert read_response(GEMINI_CHUNKS[0]).usage.cached_tokens == 0


def test_every_spelling_of_a_gemini_request_is_one_prompt():
    contents, system = [{"role": "user", "parts": [{"text": "Hi"}]}], {"parts": [{"text": "Be."}]}
    rest = {"contents": contents, "systemInstruction": system}
    bodies = [
        {"model": "g", **rest},
        {"model": "g", "contents": contents, "system_instruction": system},
        {"model": "g", "contents": "Hi", "config": {"system_instruction": "Be."}},
        {"model": "g", "project": "p", "request": rest},
    ]
    requests = [convert(body).request for body in bodies]
    assert [message.text for message in requests[0].messages] == ["Be.", "Hi"]
    assert len({hashes_of(request) for request in requests}) == 1


def test_both_are_recorded_under_the_model_that_their_path_names():
    delta = {"type": "message_delta", "usage": {"input_tokens": 7}}
    streams = {
        "converse-stream": b"".join(frame(*next(iter(e.items()))) for e in CONVERSE_EVENTS),
        "invoke-with-response-stream": frame(
            "chunk", {"bytes": base64.b64encode(json.dumps(delta).encode()).decode()}
        ),
    }

    async def answer(request):
        if stream := streams.get(request.path.rpartition("/")[2]):
            cut = stream + stream[:20]
            return web.Response(body=cut, content_type="application/vnd.amazon.eventstream")
        return web.json_response(GEMINI_CHUNKS)

    body = next(session(0))
    with proxied(answer) as connection:
        for api, path in (
            (as_gemini, "/v1beta/models/gemini-2.5-pro:streamGenerateContent"),
            (as_gemini, "/v1beta/models/gemini-2.5-pro:countTokens"),
            (as_converse, "/model/us.anthropic.claude-opus-4-5-v1%3A0/converse-stream"),
            (as_anthropic, "/model/anthropic.claude-haiku-4-5/invoke-with-response-stream"),
        ):
            unnamed = {name: v for name, v in api(body).items() if not name.startswith("model")}
            assert post(connection, unnamed, path).read()
    *whole, invoked = exchanges = list(read_exchanges(Path("out")))
    assert [said_and_used(exchange.response) for exchange in whole] == [EXPECTED] * 2
    assert invoked.response.usage.prompt_tokens == 7
    assert [exchange.request.params["model"] for exchange in exchanges] == [
        "gemini-2.5-pro",
        "us.anthropic.claude-opus-4-5-v1:0",
        "anthropic.claude-haiku-4-5",
    ]
