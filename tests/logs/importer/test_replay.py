"""With no flags, a replay has the log's own models, prices and cache."""

import pytest

import outlast
from support.logs import save
from support.replays import ledger, steps
from support.sessions import MODEL, OPENING, cold_cost, prompts, session, warm_cost

HAIKU = "claude-haiku-4-5"


def cost(calls):
    return sum(call["cost"] for call in calls)


def cached(calls):
    return pytest.approx([call["cached_tokens"] for call in calls], abs=30)


@pytest.mark.parametrize(("ttl", "bill"), [(300, cold_cost(5, 300)), (3600, warm_cost(5, 3600))])
def test_the_log_brings_its_lifetime_and_prices(ttl, bill):
    found = outlast.run(save("s.jsonl", session([600] * 4, ttl)), arm="prefix")
    assert found["trials"][0]["cost"] == pytest.approx(bill, rel=0.003)
    recorded = found["verdicts"][0]["recorded"]
    assert (recorded["cost"], recorded["misses_from_log"]) == (pytest.approx(bill), 0)


def test_a_provider_that_serves_its_model_keeps_that_and_another_does_not():
    path = save("s.jsonl", session([600] * 4))
    hourly = steps(path, "--provider", "anthropic-1h")
    assert cost(hourly) == pytest.approx(warm_cost(5, 3600), rel=0.003)
    assert {call["model"] for call in hourly} == {MODEL}
    assert {call["model"] for call in steps(path, "--provider", "deepseek")} == {"deepseek-flash"}
    assert cost(steps(path, "--model", HAIKU)) == pytest.approx(cold_cost(5, 300) / 3, rel=0.003)


def test_each_model_has_its_own_cache():
    calls = steps(save("s.jsonl", session([10] * 3, models=[MODEL, HAIKU, MODEL, HAIKU])))
    assert cached(calls) == [0, 0, *prompts(2)]
    assert not any(call["miss_from_log"] for call in calls)


def test_an_unknown_price_stays_unknown():
    found = outlast.run(save("s.jsonl", session([10], models=["claude-next"] * 2)), arm="prefix")
    assert found["trials"][0]["cost"] is None


def test_what_the_first_call_found_stays_cached():
    calls = steps(save("s.jsonl", session([10, 900], warm=15_000)), "--ideal-cache")
    assert cached(calls) == [15_000, prompts(1)[0], 15_000]


def test_a_miss_that_no_rule_explains_hits_every_arm_unless_the_cache_is_ideal():
    path = save("s.jsonl", session([10] * 3, misses=[2]))
    calls = ledger(path, "--arm", "prefix", "--arm", "sliding-window:budget=22500")
    assert [call["cached_tokens"] for call in calls if call["step"] == 3] == [0, 0]
    assert [call["step"] for call in calls if call["miss_from_log"]] == [3, 3]
    assert cached(steps(path, "--ideal-cache")) == [0, *prompts(3)]


def test_a_resumed_session_replays_only_its_own_calls():
    save("all/first.jsonl", session([10] * 2))
    save("all/second.jsonl", session([10] * 4))
    calls = steps("all")
    assert [call["scenario"] for call in calls] == ["first"] * 3 + ["second"] * 2
    assert cost(calls) == pytest.approx(warm_cost(5, 300), rel=0.003)


def test_a_log_that_starts_in_mid_session_has_history_that_an_arm_can_drop():
    lines = session([10] * 2)
    for line in lines[1::2]:
        line["message"]["usage"]["cache_read_input_tokens"] += 130_000
    arm = "summarise:threshold=100000,keep=0"
    last = ledger(save("s.jsonl", lines), "--arm", arm)[-1]
    assert last["prompt_tokens"] < 2 * OPENING


def test_a_session_is_named_by_its_project_and_date(cli):
    lines = [line | {"cwd": "/home/me/shop"} for line in session([10])]
    printed = cli("run", save("0d3a8e6f-290f-4105-a327-0123456789ab.jsonl", lines))
    assert printed.out.startswith("shop-20")
    assert "The same as prefix, as they changed nothing: drop-clean-reads" in printed.out


def test_a_replay_uses_the_models_that_the_run_stored():
    path = save("s.jsonl", session([600, 10], models=[MODEL, HAIKU, MODEL]))
    first = outlast.run(path, arm="prefix", out="run")
    assert outlast.run(replay="run")["trials"] == first["trials"]
