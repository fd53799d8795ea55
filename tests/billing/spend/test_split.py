"""`--split`, on sessions whose figures can be worked out by hand."""

import csv
import io

import numpy as np
import pytest

from outlast.billing.spend.intervals import SessionRatio, change_intervals
from outlast.commands.spend import spend
from outlast.errors import InputError
from support import logs
from support.bills import OPUS, session, turn, usage

DAY = 86_400
SPLIT = logs.iso(10 * DAY)


def side(first_day, size, *, count=6, model=OPUS, messages=2):
    """Sessions of `size` tokens and a little more. The first call writes them, and others read."""
    for number in range(count):
        at, tokens = first_day * DAY + number * 1_000, size + 100 * number
        usages = [usage(0, tokens), *[usage(tokens, 0)] * (messages - 1)]
        turns = (turn(f"m{at}-{n}", at + n, used, model) for n, used in enumerate(usages))
        session(f"logs/{at}.jsonl", *turns)


def test_the_sides_add_up_and_a_saving_is_found():
    side(0, 20_000)
    side(20, 10_000)
    found = spend("logs", split=SPLIT)
    before, after = (6 * (size * 6.75e-6 + 200 * 25e-6) for size in (20_250, 10_250))
    assert found["before"].keys() == found["after"].keys() == found["total"].keys()
    assert (found["before"]["cost"], found["after"]["cost"]) == pytest.approx((before, after))
    measures = found["split"]["measures"]
    assert {name: each["after"] for name, each in measures.items()} == pytest.approx(
        {
            "cost_per_call": after / 12,
            "cost_per_message": after / 12,
            "steps_per_message": 1,
            "prompt_tokens_per_call": 10_250,
            "cached_share": 0.5,
            "compactions_per_session": 0,
        }
    )
    cost = measures["cost_per_message"]
    assert cost["low"] < cost["change"] == pytest.approx(after / before - 1)
    assert cost["change"] < cost["high"] < 0
    assert found["split"]["verdict"] == "cheaper"
    assert not measures["cached_share"]["clear"]
    result = spend.result("logs", split=SPLIT)
    assert result.render("table").startswith("Cheaper since")
    assert next(csv.DictReader(io.StringIO(result.render("csv"))))["verdict"] == "cheaper"


def test_equal_sides_claim_nothing():
    side(0, 20_000)
    side(20, 20_000)
    split = spend("logs", split=SPLIT)["split"]
    assert split["verdict"] == "no clear change"
    assert not any(each["clear"] for each in split["measures"].values())


@pytest.mark.parametrize(
    ("after", "doubt"),
    [
        ({"model": "claude-haiku-4-5"}, "The models changed: claude-haiku-4-5 had 0%"),
        ({"messages": 6}, "The work changed: user messages in a session went from 2 to 6."),
        ({"count": 4}, "There are too few sessions: 6 before and 4 after."),
        ({"count": 0}, "There are too few sessions: 6 before and 0 after."),
    ],
)
def test_it_says_why_it_cannot_tell(after, doubt):
    side(0, 20_000)
    side(20, 10_000, **after)
    split = spend("logs", split=SPLIT)["split"]
    assert split["verdict"] == "cannot tell"
    assert split["doubts"][0].startswith(doubt)


def test_a_cut_in_prices_is_not_taken_for_a_saving():
    cut = "2025-06-10T12:00:00+00:00"  # o3 went from $10 to $2 a million tokens on this day.
    day = (1_749_556_800 - logs.START) // DAY
    side(day - 20, 20_000, model="o3", messages=1)
    side(day + 20, 20_000, model="o3", messages=1)
    split = spend("logs", split=cut)["split"]
    assert split["verdict"] == "cannot tell"
    assert split["doubts"][0].startswith("The prices changed, which alone moves the cost by -80%")


def test_a_session_that_spans_the_date_counts_whole_where_it_began():
    session("a.jsonl", turn("m1", 0, usage(0, 9_000)), turn("m2", 20 * DAY, usage(0, 9_000)))
    found = spend("a.jsonl", split=SPLIT)
    assert (found["before"], found["after"]["calls"]) == (found["total"], 0)
    assert found["split"]["sessions_spanning"] == 1


def test_a_sub_agents_task_is_no_user_message_and_compactions_are_counted():
    task = [line | {"isSidechain": True, "agentId": "1"} for line in turn("s", 5, usage(0, 900))]
    summary = [logs.claude_user("Summary.", 7, isCompactSummary=True)]
    session(
        "a.jsonl", turn("m1", 0, usage(0, 9_000)), summary, turn("m2", 9, usage(0, 900)), name="a"
    )
    session("elsewhere/agent-1.jsonl", task, name="a")
    measures = spend("a.jsonl", "elsewhere", split=SPLIT)["split"]["measures"]
    assert measures["steps_per_message"]["before"] == 3 / 2
    assert measures["compactions_per_session"]["before"] == 1


def test_a_date_outside_the_period_is_refused():
    with pytest.raises(InputError, match="not between --since and --until"):
        spend(since="2026-02-01", split="2026-01-01")


def random_ratios(random, sessions):
    """Six ratios of sessions whose lengths and sizes have long tails, as real ones do."""
    messages = np.ceil(random.lognormal(1, 1, sessions))
    calls = np.ceil(messages * random.lognormal(2, 0.8, sessions))
    tokens = calls * np.minimum(20_000 + 500 * calls, 150_000) * random.lognormal(0, 0.3, sessions)
    cached = tokens * random.beta(18, 1, sessions)
    cost = 0.5 * cached + 6 * (tokens - cached) + 10_000 * calls
    relative = [(cost, calls), (cost, messages), (calls, messages), (tokens, calls)]
    plain = [(cached, tokens), (random.poisson(calls / 150), np.ones(sessions))]
    return [SessionRatio(*terms, True) for terms in relative] + [
        SessionRatio(*terms, False) for terms in plain
    ]


@pytest.mark.slow
@pytest.mark.parametrize(("before", "after"), [(5, 5), (15, 6)])
def test_where_nothing_changed_some_interval_excludes_zero_one_time_in_twenty(before, after):
    random = np.random.default_rng(1)
    alarms = 0
    for _ in range(200):
        intervals = change_intervals(random_ratios(random, before + after), before)
        alarms += any(low > 0 or high < 0 for low, high in filter(None, intervals))
    assert 2 <= alarms <= 19  # At a true rate of 5%, 99.7% of counts are in this range.
