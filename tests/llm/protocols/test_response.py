import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from outlast.llm.prompt.usage import Usage
from outlast.llm.protocols.response import ResponseReader, read_response
from outlast.llm.protocols.sse import COMMENT, EventReader, ServerSentEvent
from support.mocking import USAGE, completion, delta, events

LINE = st.text(st.characters(exclude_characters="\r\n"), max_size=6)
EVENTS = st.builds(ServerSentEvent, st.just(COMMENT), LINE) | st.builds(
    ServerSentEvent,
    st.sampled_from(["", "ping"]),
    st.lists(LINE, min_size=1, max_size=3).map("\n".join),
)
ENDINGS = st.sampled_from(["\n", "\r\n", "\r"])
CUTS = st.lists(st.integers(0, 400), max_size=20)


def pieces(whole, cuts):
    return [whole[start:end] for start, end in pairwise([0, *sorted(cuts), None])]


@given(st.lists(EVENTS, max_size=5), ENDINGS, CUTS)
def test_events_survive_any_line_ending_and_any_cuts(sent, ending, cuts):
    lines = []
    for name, data in sent:
        if name == COMMENT:
            lines.append(f": {data}")
        else:
            lines += [f"event: {name}", *(f"data: {line}" for line in data.split("\n")), ""]
    reader = EventReader()
    read = [event for piece in pieces(ending.join(lines), cuts) for event in reader.feed(piece)]
    assert read + reader.finish() == sent


@given(st.lists(st.text(max_size=5), max_size=4), ENDINGS, CUTS)
def test_a_stream_reads_the_same_however_its_bytes_arrive(texts, ending, cuts):
    bodies = [delta(role="assistant"), *(delta(content=text) for text in texts), {"usage": USAGE}]
    lines = [f"data:{json.dumps(body, ensure_ascii=False)}" for body in bodies]
    raw = "\ufeff" + (ending * 2).join([": keep-alive", *lines, "data: [DONE]"])
    reader = ResponseReader()
    for piece in pieces(raw.encode(), cuts):
        reader.feed(piece)
    response = reader.finish()
    assert (response.message.text, response.complete) == ("".join(texts), True)
    assert response.usage == Usage(100, None, None, 5)


def test_cost_and_energy_in_comments():
    comments = ': energy {"energy_joules": 72.5}\n\n: cost {"request_cost_usd": 0.004}\n\n'
    raw = events(delta("stop"), {"usage": USAGE}, done=False) + comments + "data: [DONE]\n\n"
    assert read_response(raw).usage == Usage(100, None, None, 5, None, 0.004, 72.5)


def test_blank_lines_may_precede_json_and_be_missing_between_events():
    assert read_response("\n\n \n" + json.dumps(completion())).message.text == "Hi"
    crowded = events(delta(content="a"), delta(content="b"), {"usage": USAGE}).replace("\n\n", "\n")
    assert read_response(crowded).message.text == "ab"


def test_tool_calls_and_reasoning_are_put_together():
    def part(index, **function):
        return delta(tool_calls=[{"index": index, "id": f"c{index}", "function": function}])

    raw = events(
        delta(reasoning_content="Hm"),
        part(0, name="read", arguments='{"a"'),
        part(1, name="run", arguments="{}"),
        part(0, arguments=":1}"),
    )
    reply = read_response(raw).message
    assert reply.calls == (("c0", "read", '{"a":1}'), ("c1", "run", "{}"))
    assert reply.reasoning == "Hm"


@pytest.mark.parametrize(
    "first",
    [
        delta(content="a"),
        delta(reasoning_content="a"),
        delta(reasoning="a"),
        delta(tool_calls=[{"index": 0, "id": "c"}]),
        {"type": "content_block_delta"},
    ],
)
def test_the_first_token_may_be_of_any_kind_but_is_not_the_role(first):
    reader = ResponseReader()
    reader.feed(": ping\n\n" + events(delta(role="assistant", content=""), done=False))
    assert not reader.answering
    reader.feed(events(first, done=False))
    assert reader.answering


@pytest.mark.parametrize(
    "raw",
    ["", events(), events(delta(content="a"), done=False), json.dumps(completion())[:-9], "<html>"],
)
def test_what_is_cut_or_empty_is_not_complete(raw):
    assert not read_response(raw).complete


@pytest.mark.parametrize(
    "raw", ["event: error\ndata: Overloaded\n\n", 'error: {"message": "Overloaded"}\n\n']
)
def test_an_error_may_be_named_by_the_event_alone(raw):
    failure = read_response(raw).failure
    assert (failure.kind, failure.words) == ("retry", "Overloaded")


@pytest.mark.parametrize(
    "raw",
    [
        {
            "type": "message",
            "content": [{"type": "text", "text": "So."}],
            "stop_reason": "end_turn",
        },
        {"status": "completed", "output": [{"role": "assistant", "content": "So."}]},
        [
            {"type": "response.output_item.done", "item": {"role": "assistant", "content": "So."}},
            {"type": "response.completed"},
        ],
    ],
)
def test_a_whole_reply_without_usage_is_complete_in_any_api(raw):
    response = read_response(raw)
    assert (response.complete, response.message.text) == (True, "So.")
