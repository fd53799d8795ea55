"""What holds for any request, reply or stream, whole or damaged, in each API."""

import json
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import outlast
from outlast.errors import InputError
from outlast.llm.prompt.messages import Request
from outlast.llm.protocols import anthropic, converse, responses
from outlast.llm.protocols.request import convert
from outlast.llm.protocols.response import ResponseReader, read_response
from support import traces
from support.spoiling import spoiled
from support.streams import STREAMS, frame

SPELLINGS = [traces.as_anthropic, traces.as_responses, traces.as_gemini, traces.as_converse]
few = settings(max_examples=25)
every_stream = pytest.mark.parametrize("api", STREAMS)

WORDS = st.text(min_size=1, max_size=8).filter(str.strip)
PIECES = st.lists(WORDS, min_size=1, max_size=3)
COUNTS = st.tuples(*[st.integers(1, 10**6)] * 3)


@st.composite
def conversations(draw):
    messages = [traces.system(draw(WORDS)), traces.user(draw(WORDS))]
    for number in range(draw(st.integers(0, 3))):
        arguments = json.dumps({"path": draw(WORDS)}, ensure_ascii=False, separators=(",", ":"))
        used = [traces.call(f"c{number}", arguments), traces.result(f"c{number}", draw(WORDS))]
        talked = [traces.said(draw(WORDS)), traces.user(draw(WORDS))]
        messages += draw(st.sampled_from([used, talked]))
    return traces.chat(*messages, max_tokens=99)


def content(request):
    messages = responses.joined(request.messages)
    return [(m.role, m.text, m.calls, m.body.get("tool_call_id")) for m in messages]


def said_and_used(response):
    usage = response.usage
    counts = usage.prompt_tokens, usage.cached_tokens, usage.output_tokens
    return response.message.text, counts


def as_stream(events):
    return [f"data: {json.dumps(event, ensure_ascii=False)}\n\n".encode() for event in events]


@few
@given(conversations())
def test_a_conversation_is_the_same_in_every_api(body):
    request = Request.from_body(body)
    written = [json.loads(api.write(request)) for api in (anthropic, responses)]
    for spelt in (*written, *(spell(body) for spell in SPELLINGS)):
        assert content(convert(spelt).request) == content(request)


@pytest.mark.parametrize("spell", SPELLINGS)
@few
@given(data=st.data())
def test_an_odd_request_is_explained_or_refused_by_its_place(spell, data):
    *_, first, second = map(spell, traces.session(3, ["reasoning"], calls=3))
    try:
        found = outlast.explain([first, data.draw(spoiled(second))])
    except InputError as error:
        assert str(error).startswith("trace[1]: ")
    else:
        assert found["appends"] + len(found["breaks"]) < found["requests"] <= 2


@every_stream
@few
@given(PIECES, COUNTS, st.lists(st.integers(0, 600), max_size=8))
def test_a_stream_adds_up_however_its_bytes_arrive(api, pieces, counts, cuts):
    fresh, cached, output = counts
    raw, reader = b"".join(as_stream(STREAMS[api](pieces, *counts))), ResponseReader()
    for start, end in pairwise([0, *sorted(cuts), None]):
        reader.feed(raw[start:end])
    assert said_and_used(reader.finish()) == ("".join(pieces), (fresh + cached, cached, output))


@every_stream
@few
@given(st.integers(0, 5), st.binary(max_size=20))
def test_a_damaged_event_costs_only_that_event(api, at, junk):
    events = as_stream(STREAMS[api](["One ", "look."], 5, 600, 50))
    events.insert(at, b'data: {"' + junk.translate(None, b'"\r\n') + b"\n\n")
    assert said_and_used(read_response(b"".join(events))) == ("One look.", (605, 600, 50))


@every_stream
@few
@given(data=st.data())
def test_odd_events_give_counts_that_could_be_true(api, data):
    response = read_response(data.draw(spoiled(STREAMS[api](["One ", "look."], 5, 600, 50))))
    usage = response.usage
    assert 0 <= (usage.cached_tokens or 0) <= (usage.prompt_tokens or 10**15)
    assert all(isinstance(message.text, str) for message in response.reply)


@pytest.mark.parametrize("spell", [str, float])
@every_stream
def test_counts_that_were_saved_as_text_or_with_a_point_are_the_same(api, spell):
    text = json.dumps(STREAMS[api](["One look."], 5, 600, 50))
    events = json.loads(text, parse_int=lambda digits: spell(digits) if int(digits) > 1 else 0)
    assert said_and_used(read_response(events)) == ("One look.", (605, 600, 50))


@given(st.integers(0, 500), st.integers(0, 500), st.integers(1, 255))
def test_bedrocks_frames_cut_or_damaged_give_only_events_that_were_sent(cut, at, flipped):
    events = STREAMS["converse"](["One ", "look."], 5, 600, 50)
    frames = [frame(*next(iter(event.items()))) for event in events]
    ends = [sum(map(len, frames[: number + 1])) for number in range(len(frames))]
    data = bytearray(b"".join(frames))
    assert [*converse.stream_events(bytes(data[:cut]))] == events[: sum(e <= cut for e in ends)]

    data[at := at % len(data)] ^= flipped
    hit = sum(end <= at for end in ends)
    read, others = [*converse.stream_events(bytes(data))], events[:hit] + events[hit + 1 :]
    in_length = at - [0, *ends][hit] < 4  # then nothing says where the next one starts
    assert read[:hit] == events[:hit] and all(event in others for event in read)
    assert in_length or read == others
