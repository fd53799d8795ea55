"""Reading traces: three APIs, streams, stored responses, and files as people save them."""

import gzip
import json
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from outlast.diagnosis.explain.explain import explain
from outlast.errors import InputError
from outlast.llm.protocols.response import read_response
from outlast.logs.requests.read import read_conversations
from support.traces import as_anthropic, as_responses, call, chat, result, said, save, system, user

RECORDING = Path(__file__).parents[2] / "fixtures" / "format-1" / "recording"
FIRST = chat(system("Now: 10:00. Bills for Zoë."), user("Why?"))
SECOND = chat(system("Now: 10:01. Bills for Zoë."), user("Why?"), said("So."), user("\ud800\0"))
LINES = f"{json.dumps(FIRST)}\n{json.dumps(SECOND)}\n"


def places(path):
    return [(b.request, b.section, b.message) for b in explain(path).breaks]


@pytest.mark.parametrize(
    "data",
    [
        gzip.compress(LINES.encode()),
        LINES.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        LINES.encode("utf-16"),
        json.dumps([FIRST, SECOND], indent=2).encode(),
        "\n".join(json.dumps({"request": json.dumps(body)}) for body in (FIRST, SECOND)).encode(),
        f'{{"input": ["to embed"]}}\n{LINES}{{"messages": [{{"ro'.encode(),
    ],
    ids=["gzip", "crlf", "utf-16", "array", "quoted", "other-lines"],
)
def test_however_it_was_saved(data):
    Path("a trace é").write_bytes(data)
    assert places("a trace é") == [(1, "system", 0)]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "no request here"),
        ('{"type": "user"}\n', "outlast import"),
        ("{oops}\n{\n", "trace.jsonl:1:2: not valid JSON"),
        ("7\n", "trace.jsonl:1: this is not a JSON object"),
        ('{"messages": "hi"}\n', "trace.jsonl:1: `messages` is not a list"),
        ('{"messages": [{"role": "user"}, {"content": "x"}]}\n', "messages[1] is not"),
        ('{"messages": [], "time": "noon"}\n', "the time 'noon'"),
        ('{"messages": ' + "[" * 100_000 + "\n", "nests too deeply"),
    ],
    ids=range(8),
)
def test_bad_input_is_named(cli, text, complaint):
    Path("trace.jsonl").write_text(text)
    printed = cli("explain", "trace.jsonl")
    assert (printed.code, printed.out) == (2, "")
    assert complaint in printed.err


def test_indices_are_those_of_the_body_as_sent():
    calls = [call("call_1"), call("call_2", '{"path": "b.py"}')]
    both = said("", tool_calls=[made["tool_calls"][0] for made in calls])

    def history(second):
        return [system(), user("Why?"), both, result("call_1", "one"), result("call_2", second)]

    bodies = [chat(*history("two " * 99)), chat(*history("[cleared]"), said("So."), user("Ah."))]
    assert places(save(bodies)) == [(1, "history", 4)]
    assert places(save(map(as_anthropic, bodies))) == [(1, "history", 2)]
    assert places(save(map(as_responses, bodies))) == [(1, "history", 4)]
    assert places(save(map(as_anthropic, (FIRST, SECOND)))) == [(1, "system", None)]


def test_a_deferred_tool_is_no_break():
    first, second = map(as_anthropic, (FIRST, chat(*FIRST["messages"], said("So."), user("Ah."))))
    second["tools"].append({"name": "late", "input_schema": {}, "defer_loading": True})
    assert places(save([first, second])) == []


def stored(name, previous, text, instructions="Be brief.", answered=True):
    body = {"model": "m", "instructions": instructions, "input": text}
    body |= {"previous_response_id": previous} if previous else {}
    output = [{"type": "message", "id": name, "role": "assistant", "content": f"On {text}"}]
    return {"request": body, "response": {"id": name, "output": output}} if answered else body


def test_previous_response_id_is_followed():
    trace = [
        stored("a1", None, "one"),
        stored("b1", None, "other"),
        stored("a2", "a1", "two"),
        stored("b2", "b1", "two"),
        stored("a3", "a2", "three", "Be kind."),
    ]
    numbered = read_conversations(save(trace))
    assert [number for number, _ in numbered] == [0, 1, 0, 1, 0]
    texts = [message.text for message in numbered[-1][1].request.messages]
    assert texts == ["Be kind.", "one", "On one", "two", "On two", "three"]
    assert places("trace.jsonl") == [(4, "system", None)]


def test_previous_response_id_without_responses_is_no_break():
    trace = [stored("", previous, "go", answered=False) for previous in (None, "a1", "a2")]
    found = explain(save(trace))
    assert (found.breaks, found.conversations, found.appends) == ([], 1, 2)


def stream(*events):
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)


def test_an_anthropic_stream_gives_usage_and_reply():
    usage = {"input_tokens": 5, "cache_read_input_tokens": 100, "cache_creation_input_tokens": 20}
    block = {"type": "tool_use", "id": "t1", "name": "read", "input": {}}
    response = read_response(
        stream(
            {"type": "message_start", "message": {"usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            *(
                {"type": "content_block_delta", "index": 0, "delta": {"partial_json": piece}}
                for piece in ('{"path"', ': "a.py"}')
            ),
            {"type": "message_stop"},
        )
    )
    assert (response.usage.prompt_tokens, response.usage.cached_tokens) == (125, 100)
    assert response.reply[0].calls == (("t1", "read", '{"path":"a.py"}'),)


def test_a_responses_stream_gives_usage_reply_and_id():
    usage = {"input_tokens": 125, "input_tokens_details": {"cached_tokens": 100}}
    item = {"type": "function_call", "call_id": "c1", "name": "read", "arguments": "{}"}
    response = read_response(
        stream(
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": "r1", "usage": usage, "output": []}},
        )
    )
    assert (response.id, response.usage.cached_tokens) == ("r1", 100)
    assert response.reply[0].calls == (("c1", "read", "{}"),)


def test_a_recording_of_format_1_still_opens():
    found = explain(RECORDING)
    assert [(b.request, b.cause, b.message) for b in found.breaks] == [(2, "reminder-removed", 1)]
    assert (found.requests, found.calls_with_usage, found.misses) == (3, 3, [])


def test_a_newer_recording_is_refused(cli):
    shutil.copytree(RECORDING, "newer")
    Path("newer/recording.json").write_text('{"format": 2}')
    printed = cli("explain", "newer")
    assert printed.code == 2
    assert "format 2" in printed.err


FIELDS = st.sampled_from(
    [
        "role",
        "content",
        "type",
        "text",
        "tool_calls",
        "function",
        "arguments",
        "id",
        "name",
        "input",
        "output",
        "summary",
        "thinking",
        "tool_use_id",
        "call_id",
        "usage",
        "response",
        "index",
        "delta",
        "content_block",
        "input_schema",
    ]
)
WORDS = st.sampled_from(
    [
        "user",
        "assistant",
        "system",
        "tool",
        "text",
        "tool_use",
        "tool_result",
        "thinking",
        "reasoning",
        "function_call",
        "function_call_output",
        "content_block_start",
        "content_block_delta",
    ]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 9) | WORDS | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(FIELDS, inner, max_size=4),
    max_leaves=6,
)
BLOCKS = st.builds(
    dict.__or__, st.dictionaries(FIELDS, VALUES, max_size=2), st.fixed_dictionaries({"type": WORDS})
)
MESSAGES = st.fixed_dictionaries({"role": WORDS, "content": VALUES | st.lists(BLOCKS, max_size=2)})
SETTINGS = st.dictionaries(
    st.sampled_from(["tools", "system", "model", "reasoning"]), VALUES, max_size=2
)


@pytest.mark.slow
@settings(max_examples=60)
@given(
    st.sampled_from(["messages", "input"]),
    st.lists(MESSAGES | BLOCKS, max_size=2),
    SETTINGS,
    VALUES,
)
def test_any_json_is_explained_or_refused(field, entries, more, response):
    opening = [user("Why?"), call("call_1"), result("call_1", "So.")]
    bodies = [{field: opening + entries}, {field: [*opening, *entries[1:], said("Ah.")], **more}]
    with suppress(InputError):
        found = explain(save({"request": body, "response": response} for body in bodies))
        assert found.conversations + found.appends + len(found.breaks) == found.requests
        assert all(0 <= entry.position <= 1 for entry in found.breaks)
