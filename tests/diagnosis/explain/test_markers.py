"""Markers that keep a history uncached. Sonnet 4.6 costs $3, $0.30 read, $3.75 written."""

import pytest

import outlast
from outlast.diagnosis.explain.explain import explain
from support.claude import MARK, answered, block, request, well_cached
from support.traces import as_responses, chat, said, save, system, used, user

HOUR = MARK | {"ttl": "1h"}


def found(trace, **flags):
    return [(f.request, f.kind, f.cause) for f in explain(trace, **flags).findings]


def warned(cause, *requests):
    return [(number, "warning", cause) for number in requests]


def test_a_marker_that_moves_with_the_history_is_sound():
    for bodies in (
        [request(n) for n in range(4)],
        [request(n, (), cache_control=MARK) for n in range(4)],
    ):
        assert found(bodies) == found(well_cached(bodies)) == []


def test_an_unmarked_history_is_paid_for_in_full(cli):
    bodies = [request(n, ()) for n in range(1, 4)]
    trace = [
        answered(b, 3000 * (n > 0), 3000 * (n == 0), 500 * (n + 1)) for n, b in enumerate(bodies)
    ]
    assert found(trace) == found(bodies) == warned("history-unmarked", 1, 2)
    costs = [(each.reread_tokens, each.cost) for each in explain(trace).warnings]
    assert costs == [(n, pytest.approx(n * 2.7 / 1e6)) for n in (500, 1000)]
    gates = ("warning", "any", "history-unmarked", "warning --allow history-unmarked")
    codes = [cli("explain", save(trace), "--fail-on", *gate.split()).code for gate in gates]
    assert codes == [1, 0, 1, 0]


def test_a_miss_of_the_marked_part_is_still_a_miss():
    trace = [answered(request(n, ()), 0, 3000, 500 * n) for n in (1, 2)]
    assert [(f.cause, f.reread_tokens) for f in explain(trace).findings] == [
        ("history-unmarked", 500),
        ("provider-miss", 3000),
    ]


def test_with_no_marker_nothing_is_cached_unless_a_gateway_adds_some():
    bodies = [request(n, (), marker=None) for n in range(3)]
    cold = [answered(body, 0, 0, 3000 + 500 * n) for n, body in enumerate(bodies)]
    assert found(bodies) == found(cold) == warned("no-markers", 1, 2)
    assert found(well_cached(bodies)) == []
    assert found(bodies, model="gpt-6-luna") == []


def test_a_marker_that_never_moves():
    bodies = [request(n, [0]) for n in range(4)]
    trace = [
        answered(b, 3000 * (n > 0), 3000 * (n == 0), 500 * n + 3) for n, b in enumerate(bodies)
    ]
    assert found(bodies) == found(trace) == warned("marker-stuck", 2, 3)


@pytest.mark.parametrize(
    ("model", "calls", "marked", "exceeded"),
    [
        ("us.anthropic.claude-sonnet-4-6", 10, [-1], True),
        ("us.anthropic.claude-sonnet-4-6", 9, [-1], False),
        ("us.anthropic.claude-sonnet-4-6", 10, [-2, -1], False),
        ("claude-sonnet-4-6", 10, [-1], False),
    ],
)
def test_the_lookback(model, calls, marked, exceeded):
    bodies = [request(1, model=model), request(2, marked, calls=calls, model=model)]
    assert found(bodies) == warned("lookback-exceeded", 1) * exceeded
    assert found(well_cached(bodies)) == []


def test_a_loss_shows_that_a_gateway_counts_each_block():
    trace = [answered(request(1), 0, 3500), answered(request(2, calls=12), 3000, 1500)]
    [warning] = explain(trace).findings
    assert (warning.cause, warning.cost) == (
        "lookback-exceeded",
        pytest.approx(503 * 3.45e-6, 0.01),
    )


def test_openais_explicit_mode_does_not_look_back():
    def body(turns, marked):
        made = as_responses(
            chat(system("Be exact. " * 600), *[user("Go on. " * 200), said("So.")] * turns)
        )
        for at in marked:
            made["input"][at]["content"][0]["prompt_cache_breakpoint"] = {"mode": "explicit"}
        return made | {"model": "gpt-6-luna", "prompt_cache_options": {"mode": "explicit"}}

    assert found([body(1, [-1]), body(2, [-1])]) == warned("lookback-exceeded", 1)
    assert found([body(1, [-1]), body(2, [1, -1])]) == []


def test_what_claude_would_refuse():
    assert found([request(3, range(4))]) == warned("too-many-markers", 0)
    assert found([request(3, range(3))]) == []
    late = request(1, marker=HOUR) | {"system": [block("Be exact.", MARK)]}
    assert found([late]) == warned("lifetimes-out-of-order", 0)
    assert found([request(1) | {"system": [block("Be exact.", HOUR)]}]) == []


def test_the_minimum_is_the_models_own():
    def trace(model):
        return [answered(request(n, model=model), 0, 0, 3000 + 500 * n) for n in range(2)]

    assert found(trace("claude-haiku-4-5")) == warned("below-minimum", 1)
    assert found(trace("claude-sonnet-4-6")) == [(1, "miss", "provider-miss")]
    assert explain(trace("claude-haiku-4-5")).lost_cost == pytest.approx(3000 * 0.9 / 1e6)
    short = [
        used(chat(*[user("Go."), said("So.")] * n, model="gpt-4o"), 300 * n, 0) for n in (1, 2)
    ]
    assert found(short) == warned("below-minimum", 1)


def test_single_questions_behind_a_marked_prompt_that_is_too_short():
    asked = [[{"role": "user", "content": text}] for text in ("Why?", "Who pays?")]
    bodies = [request(0, model="claude-haiku-4-5") | {"messages": each} for each in asked]
    assert found(bodies) == warned("below-minimum", 1)
    assert found(bodies, model="claude-sonnet-4-6") == []


def test_the_bill_follows_the_lifetimes_that_the_usage_reports():
    record = answered(request(1), 0, 4000, 0)
    record["response"]["usage"]["cache_creation"] = {"ephemeral_1h_input_tokens": 3000}
    cost = (3000 * 6 + 1000 * 3.75 + 10 * 15) / 1e6
    assert outlast.explain([record])["cost"] == pytest.approx(cost)
    assert outlast.spend(save([record]))["total"]["cost"] == pytest.approx(cost)


def test_the_markers_lifetime_tells_expiry_from_a_miss_and_sets_the_price():
    def miss(marker):
        bodies = [request(n, marker=marker) for n in (1, 2)]
        trace = [answered(bodies[0], 0, 4000, 0, time=0), answered(bodies[1], 0, 5000, 0, time=900)]
        [each] = explain(trace).findings
        return each.cause, each.cost

    assert miss(MARK) == ("expiry", pytest.approx(4000 * (3.75 - 0.3) / 1e6))
    assert miss(HOUR) == ("provider-miss", pytest.approx(4000 * (6 - 0.3) / 1e6))
