"""Anthropic's message threads, in which a request sends only what is new."""

import pytest

from outlast.diagnosis.explain.explain import explain
from outlast.logs.requests.read import exchanges_in
from support.claude import request, well_cached

TOOLS = [{"name": "read", "input_schema": {"type": "object"}}]


def whole(turns):
    return request(turns, tools=TOOLS, thread={"type": "create"})


def threaded(count, *, creates=(0,), replies=True, **kept):
    bodies = [
        whole(n)
        if n in creates
        else {
            "model": whole(n)["model"],
            "messages": whole(n)["messages"][-1:],
            "thread": {"type": "continue", "previous_message_id": f"msg_{n - 1}"},
            **kept,
        }
        for n in range(count)
    ]
    trace = well_cached(bodies)
    for n, record in enumerate(trace if replies else ()):
        record["response"] |= {"id": f"msg_{n}", "content": whole(n + 1)["messages"][-2]["content"]}
    return trace


@pytest.mark.parametrize("kept", [{}, {"system": "x-anthropic-billing-header: cch=1a3f9;"}])
def test_a_thread_is_the_conversation_that_whole_requests_would_be(kept):
    def keys(exchange):
        return exchange.request.tools.key, [message.key for message in exchange.request.messages]

    expected = map(keys, exchanges_in([whole(n) for n in range(4)]))
    assert [*map(keys, exchanges_in(threaded(4, **kept)))] == [*expected]


@pytest.mark.parametrize("options", [{}, {"creates": (0, 4)}, {"replies": False}])
def test_a_sound_thread_has_no_finding(options):
    explanation = explain(threaded(7, **options))
    assert (explanation.findings, explanation.conversations, explanation.appends) == ([], 1, 6)


def test_a_miss_in_a_thread_is_seen():
    trace = threaded(3)
    trace[2]["response"]["usage"] |= {
        "cache_read_input_tokens": 0,
        "cache_creation_input_tokens": 4_000,
    }
    assert [(miss.request, miss.previous) for miss in explain(trace).misses] == [(2, 1)]
