import json

from hypothesis import given
from hypothesis import strategies as st

from outlast.bench.ledger.records import TrialKey
from outlast.bench.ledger.request_log import RequestEncoder, TracedCall, decode, request_lines
from outlast.llm.prompt.messages import Message, Request
from support.playing import play

MESSAGES = st.sampled_from("abcd\ud800").map(lambda c: Message.of({"role": "user", "content": c}))
CALLS = st.tuples(st.sampled_from(["main", "side"]), st.lists(MESSAGES, max_size=8))


@given(st.lists(CALLS, max_size=6))
def test_requests_come_back_as_they_were(calls):
    key, encoder = TrialKey("s", "a", "p", 1), RequestEncoder()
    traced = [
        TracedCall(key, name, number, 0.0, Request(tuple(messages), None, {"model": "m"}))
        for number, (name, messages) in enumerate(calls, 1)
    ]
    encoded = [encoder.encode(call) for call in traced]
    lines = [line for each in encoded for line in (*each.values.values(), each.line)]
    bodies = {}
    assert list(decode(request_lines(map(json.loads, lines), bodies), bodies)) == traced


def test_the_trace_grows_linearly():
    def size(turns):
        scenario = "turns:\n  - {repeat: 200, user: {tokens: 50}, reply: Done.}"
        return (play(scenario, turns=turns).folder / "trace.jsonl").stat().st_size

    assert size(200) < 10.5 * size(20)
