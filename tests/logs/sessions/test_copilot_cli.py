"""Copilot CLI's logs, which count input only in totals."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import outlast
from outlast.errors import InputError
from support.logs import iso, save
from support.spoiling import spoiled
from support.stories import read, story

MODEL = "claude-haiku-4.5"
NAMES = ("inputTokens", "cacheReadTokens", "cacheWriteTokens", "outputTokens")


def event(kind, agent=None, **data):
    return {"type": kind, "data": data, "agentId": agent}


def turn(output=50, agent=None):
    return [
        event("user.message", agent, content="Go.", transformedContent="<now/>Go."),
        event("assistant.message", agent, content="Done.", model=MODEL, outputTokens=output),
    ]


def shutdown(requests, *counts):
    metrics = {"requests": {"count": requests}, "usage": dict(zip(NAMES, counts, strict=True))}
    return event("session.shutdown", modelMetrics={MODEL: metrics})


def session(*events, version="1.0.78"):
    start = event("session.start", sessionId="s", copilotVersion=version)
    return [each | {"id": n, "timestamp": iso(n)} for n, each in enumerate([start, *events])]


def totals(events):
    total = outlast.spend(save("log", events))["total"]
    return [total[key] for key in ("calls", "prompt_tokens", "cached_tokens", "output_tokens")]


def test_the_totals_are_billed_with_the_compaction_that_they_leave_out(cli):
    used = dict(zip(NAMES, (5_000, 4_000, 0, 300), strict=True))
    compaction = event(
        "session.compaction_complete", summaryContent="So.", compactionTokensUsed=used
    )
    events = session(*turn(), *turn(agent="a"), compaction, shutdown(2, 9_001, 4_000, 3_000, 100))
    bill = outlast.spend(save("log", events))
    # Haiku 4.5 costs $1, $0.10 read, $1.25 written and $5 for output.
    cost = (3_001 + 8_000 * 0.1 + 3_000 * 1.25 + 400 * 5) / 1e6
    assert (bill["total"]["calls"], bill["total"]["cost"]) == (3, pytest.approx(cost))
    assert any("cannot show cache misses" in note for note in bill["notes"])
    assert "only a session's totals" in cli("explain", "log").err
    assert [story(each) for each in read(events).transcripts] == [
        ["><now/>Go.", "<Done.", "~So.+0"],
        ["><now/>Go.", "<Done."],
    ]


@pytest.mark.parametrize("output", [50, None])
@pytest.mark.parametrize(
    ("version", "last"), [("1.0.78", (3, 7_000, 900, 150)), ("1.0.40", (2, 5_000, 900, 100))]
)
def test_a_resumed_session_counts_each_call_once(version, last, output):
    requests, prompt, cached, written = *last[:3], 0
    first = [*turn(output), shutdown(1, 2_000, 0, 0, 50), event("session.resume")]
    second = [*turn(output), *turn(output), shutdown(requests, prompt, cached, written, last[3])]
    assert totals(session(*first, *second, version=version)) == [3, 7_000, 900, 150]


def test_replies_after_the_last_exit_are_said_to_be_missing(logged):
    assert totals(session(*turn(), shutdown(1, 2_000, 0, 0, 50), *turn())) == [1, 2_000, 0, 50]
    assert "only when it exits" in logged()


@settings(max_examples=15)
@given(st.integers(1, 9), st.integers(0, 4), st.integers(10, 10**7), st.floats(0, 1))
def test_the_shares_add_up_to_the_totals(requests, replies, prompt, share):
    cached = int(prompt * share)
    events = session(*turn() * replies, shutdown(requests, prompt, cached, 0, 777))
    assert totals(events) == [requests, prompt, cached, 777]


@settings(max_examples=25)
@given(
    spoiled(session(*turn(), shutdown(1, 900, 0, 0, 50), *turn(), shutdown(2, 2_000, 9, 0, 100)))
)
def test_odd_values_give_a_bill_or_a_plain_error(events):
    try:
        assert min(totals(events)) >= 0
    except InputError as error:
        assert str(error).startswith("log")
