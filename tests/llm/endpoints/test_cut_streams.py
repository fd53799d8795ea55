"""Streams that lose an event or their usage: live, replayed, and in a trace."""

import json
import time

import pytest
import respx

from outlast.llm.protocols.response import read_response
from support.mocking import URL, USAGE, call_of, completion, delta, endpoint_for, events
from support.traces import chat, save, user


def named(*bodies):
    return [f"event: {body['type']}\ndata: {json.dumps(body)}\n\n" for body in bodies]


START, BLOCK, TEXT, DELTA, STOP = named(
    {"type": "message_start", "message": {"usage": {"input_tokens": 100, "output_tokens": 1}}},
    {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
    {"type": "content_block_delta", "index": 0, "delta": {"text": "word " * 40}},
    {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 50}},
    {"type": "message_stop"},
)
[COMPLETED] = named({"type": "response.completed", "response": {"usage": USAGE}})
HI, FINISH, COUNTS = (
    events(body, done=False) for body in (delta(content="Hi"), delta("stop"), {"usage": USAGE})
)
DONE = events()


def corrupt(event):
    return f"{event[:-12]}\n\n"


CUT = {
    "corrupt delta": START + BLOCK + TEXT + corrupt(DELTA) + STOP,
    "no delta": START + BLOCK + TEXT + STOP,
    "before usage": HI + FINISH,
    "within usage": HI + FINISH + COUNTS[:30],
    "corrupt usage": HI + FINISH + corrupt(COUNTS) + DONE,
    "running count": events(delta(content="Hi") | {"usage": USAGE}, done=False) + FINISH,
    "corrupt completion": corrupt(COMPLETED) + DONE,
}
DAMAGED_TEXT = {
    "corrupt block": START + BLOCK + corrupt(TEXT) + DELTA + STOP,
    "corrupt chunk": HI + corrupt(HI) + FINISH + COUNTS + DONE,
}
WHOLE = {
    "anthropic": (START + "event: ping\ndata: {\n\n" + BLOCK + TEXT + DELTA + STOP, 50),
    "no usage": (HI + FINISH + DONE, None),
    "anthropic, no usage": (BLOCK + TEXT + STOP, None),
    "keep-alives": ("data: ping\n\ndata:\n\n" + HI + FINISH + COUNTS + DONE, 5),
    "within done": (HI + FINISH + COUNTS + DONE[:9], 5),
    "junk after done": (HI + FINISH + COUNTS + DONE + corrupt(HI), 5),
}


@pytest.mark.parametrize("name", [*CUT, *DAMAGED_TEXT])
def test_a_cut_stream_is_retried_and_replays_as_cut(httpx2_mock, monkeypatch, name):
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    cut = respx.MockResponse(200, text=(CUT | DAMAGED_TEXT)[name])
    httpx2_mock.post(URL).side_effect = [cut, respx.MockResponse(200, json=completion()), cut]
    answer = endpoint_for().send(call_of())
    assert (answer.status, answer.attempts, answer.usage.output_tokens) == ("ok", 2, 5)
    failed = endpoint_for(retries=0).send(call_of())
    assert failed.status == "error"
    assert endpoint_for().replay(call_of().request, failed.exchange) == failed


@pytest.mark.parametrize("name", WHOLE)
def test_a_whole_stream_is_not_retried(httpx2_mock, name):
    text, output = WHOLE[name]
    httpx2_mock.post(URL).respond(text=text)
    answer = endpoint_for().send(call_of())
    assert (answer.status, answer.attempts, answer.usage.output_tokens) == ("ok", 1, output)


def test_a_stream_that_a_stored_run_accepted_still_replays():
    stored = {"status": 200, "body": CUT["before usage"]}
    assert endpoint_for().replay(call_of().request, stored).status == "ok"


@pytest.mark.parametrize("name", CUT)
def test_a_cut_stream_has_no_output_count(name):
    assert read_response(CUT[name]).usage.output_tokens is None


def test_a_gemini_stream_is_cut_until_its_finish_reason():
    def piece(count, **more):
        counts = {"promptTokenCount": 9, "candidatesTokenCount": count}
        return {"candidates": [{"content": {"parts": []}, **more}], "usageMetadata": counts}

    pieces = [piece(3), piece(8, finishReason="STOP")]
    first, last = (events(each, done=False) for each in pieces)
    read = [read_response(first + rest) for rest in ("", corrupt(last), last)]
    assert [each.usage.output_tokens for each in read] == [3, None, 8]
    assert [each.counts_lost for each in read] == [True, True, False]


@pytest.mark.parametrize("command", ["explain", "spend"])
def test_a_cut_stream_in_a_trace_is_named(cli, command):
    request = chat(user("Go."), model="claude-sonnet-4-5")
    path = save([{"request": request, "response": CUT["corrupt delta"]}])
    printed = cli(command, str(path))
    assert printed.code == 0 and "trace.jsonl:1: its response was cut" in printed.err
