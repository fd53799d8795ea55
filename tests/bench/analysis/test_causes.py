"""`cost_by_cause`, by arithmetic, and adding up for every kind of trial."""

import pytest

import outlast
from outlast.bench.analysis.causes import cost_by_cause
from support.agents import agent_file
from support.ledgers import call, extra, run, saved, trial
from support.logs import save
from support.playing import play
from support.programs import SCENARIO, filter_file, proxy_file
from support.sessions import session

slow = pytest.mark.slow
# Dollars for each token: 1 if uncached, 0.1 if cached and 2 for output.
RATES = {"layout": "d0", "cached_price": 1e5, "output_price": 2e6, "cache_lifetime": 300}
CLAUDE = """
    api: anthropic
    quirks: {cache_control: true}
    prices: {input: 2, cached: 0.2, cache_write: 2.5, output: 10}
    cache: {rule: breakpoint, minimum: 512, ttl: 5m}
"""
CHAT = """
    context_limit: 12k
    system: {tokens: 2000}
    turns: [{repeat: 12, idle: 6m, user: {tokens: 900}, reply: {tokens: 100}}]
"""


def priced(prompt, cached, **fields):
    input_cost = prompt - cached + cached / 10
    tokens = {"prompt_tokens": prompt, "cached_tokens": cached, "input_cost": input_cost}
    return call(**{"cost": input_cost + 20, **tokens, **RATES, **fields})


def paid(*calls):
    return {cause: cost for cause, cost in cost_by_cause(trial("a", calls).calls).items() if cost}


def reported(played):
    [figures] = outlast.report(played.folder)["trials"]
    assert sum(figures["cost_by_cause"].values()) == pytest.approx(figures["cost"], rel=1e-12)
    assert min(figures["cost_by_cause"].values()) >= 0
    return figures["cost_by_cause"]


BREAK = {"break_section": "history", "new_tokens": 300}


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        (priced(1500, 1000), {"cache_reads": 100, "new_content": 500}),
        (priced(1500, 960), {"cache_reads": 96, "new_content": 540}),
        (priced(1500, 0, time=301), {"rewritten_after_expiry": 1000, "new_content": 500}),
        (priced(1500, 0, time=299), {"rewritten_otherwise": 1000, "new_content": 500}),
        (
            priced(900, 100, **BREAK),
            {"cache_reads": 10, "rewritten_after_break": 500, "new_content": 300},
        ),
        (priced(900, 0, time=301, **BREAK), {"rewritten_after_expiry": 600, "new_content": 300}),
        (priced(1500, 0, conversation="sub-agent"), {"new_content": 1500}),
        (
            priced(1500, 1000, refetched_tokens=400),
            {"cache_reads": 100, "refetches": 400, "new_content": 100},
        ),
    ],
)
def test_a_second_call_by_arithmetic(second, expected):
    with_first = expected | {"new_content": expected["new_content"] + 1000, "output": 40}
    assert paid(priced(1000, 0), second) == pytest.approx(with_first)


def test_a_reread_is_charged_what_the_step_would_not_have_paid():
    costs = paid(priced(1000, 0), priced(1500, 1000, purpose="reread"))
    assert costs == pytest.approx({"new_content": 1500, "output": 20, "refetches": 120})


def test_a_miss_after_a_ping_is_no_expiry():
    ping = extra("ping", 7, conversation="main/ping-1", time=270, cache_lifetime=300)
    costs = paid(priced(1000, 0), ping, priced(1000, 0, time=400))
    assert (costs["pings"], costs["rewritten_otherwise"]) == (7, pytest.approx(1000))


def test_a_cache_with_no_lifetime_does_not_expire_at_a_break():
    costs = paid(priced(1000, 0, cache_lifetime=None), priced(900, 0, time=9999, **BREAK))
    assert costs["rewritten_after_break"] == pytest.approx(600)


def test_a_bill_is_split_as_the_prices_are_and_stays_whole_without_them():
    assert paid(priced(1000, 0, cost=510)) == pytest.approx({"new_content": 500, "output": 10})
    assert paid(call(3, layout="d0")) == {"unsplit": 3}


def test_it_is_unknown_without_a_cost_and_in_an_older_ledger():
    assert cost_by_cause(trial("a", [priced(1000, 0, cost=None)]).calls) is None
    assert cost_by_cause(trial("a", [call(), priced(1000, 0)]).calls) is None


def test_calls_that_are_in_no_total_are_in_no_part():
    apart = [extra(purpose, 50) for purpose in ("spot_check", "probe", "compact")]
    folder = saved(run(trial("a", [*apart, priced(1000, 0)])), "kept")
    assert sum(outlast.report(folder)["trials"][0]["cost_by_cause"].values()) == 1020


def test_the_verdict_names_the_largest_difference_over_equal_work():
    base = trial("prefix", [priced(1000, 0), priced(1500, 0, time=301)], "exhausted")
    warm = trial("warm", [priced(1000, 0), priced(1500, 1000), priced(90_000, 1500)])
    [verdict] = outlast.report(saved(run(base, warm), "kept"))["verdicts"]
    assert "is in tokens written again after expiry: $0 against $1,000.00." in verdict["text"]


def test_each_long_pause_writes_the_last_prompt_again():
    played = play(CHAT, "prefix", CLAUDE, turns=4)
    costs, resent = reported(played), sum(step.prompt_tokens for step in played.steps[:-1])
    assert costs["rewritten_after_expiry"] == pytest.approx(resent * 2.5e-6, rel=1e-3)
    assert costs["new_content"] == pytest.approx(played.steps[-1].prompt_tokens * 2.5e-6, rel=1e-3)
    assert costs["output"] == pytest.approx(4 * 100 * 10e-6)


@pytest.mark.parametrize(
    ("arm", "purpose", "cause"),
    [("keep-warm", "ping", "pings"), pytest.param("opencode", "summary", "summaries", marks=slow)],
)
def test_an_arms_own_calls_are_charged_whole(arm, purpose, cause):
    played = play(CHAT.replace("12k", "60k").replace("900", "4900"), arm, "anthropic")
    own_calls = sum(call.cost for call in played.calls if call.purpose == purpose)
    assert reported(played)[cause] == pytest.approx(own_calls) != 0


@slow
@pytest.mark.parametrize("pause", ["false", "true"])
def test_the_servers_compaction_is_a_summary(pause):
    chat = "system: {tokens: 999}\nturns: [{repeat: 4, user: {tokens: 20000}, reply: {tokens: 20}}]"
    played = play(
        chat, f"anthropic-compaction:trigger=50000,pause_after_compaction={pause}", CLAUDE
    )
    costs = reported(played)
    [compacting] = [call for call in played.calls if call.server_compacted]
    answered = compacting.context_tokens or 0
    assert costs["output"] == pytest.approx(4 * 20 * 10e-6)
    # The pass that answers has a prompt of its own, at no more than the price of a write.
    assert 0 <= compacting.cost - costs["summaries"] <= answered * 2.5e-6 + 20 * 10e-6 + 1e-9


@slow
@pytest.mark.parametrize("program", [filter_file, proxy_file, agent_file])
def test_a_program_that_changes_nothing_has_the_parts_and_layouts_of_prefix(program):
    played, prefix = (play(SCENARIO, arm, "anthropic") for arm in (program(), "prefix"))
    assert reported(played) == pytest.approx(reported(prefix))
    assert [call.layout for call in played.calls] == [call.layout for call in prefix.calls]


def test_the_conversations_of_a_fan_out_and_their_sub_agents_are_kept_apart():
    scenario = """
        fan_out: {copies: 3, concurrency: 3}
        system: {tokens: 2000}
        turns: [{user: {tokens: 900}, steps: [{agent: {task: Look., reply: Seen.}}], reply: Hi.}]
    """
    costs = reported(play(scenario, "prefix", CLAUDE))
    assert [cause for cause in costs if costs[cause]] == ["cache_reads", "new_content", "output"]


@slow
def test_a_log_that_changes_its_model_has_a_break():
    models = ["claude-sonnet-4-5"] * 2 + ["claude-haiku-4-5"] * 2
    log = save("s.jsonl", session([10, 10, 10], models=models))
    assert reported(play(str(log)))["rewritten_after_break"] > 0


def test_a_live_bill_adds_up(httpx2_mock):
    choices = [{"message": {"role": "assistant", "content": "ok"}, "finish_reason": "stop"}]
    usage = {"prompt_tokens": 3000, "completion_tokens": 100, "cost": 0.5}
    usage["prompt_tokens_details"] = {"cached_tokens": 1000}
    httpx2_mock.post("http://127.0.0.1:9/v1/chat/completions").respond(
        json={"choices": choices, "usage": usage}
    )
    profile = "prices: {input: 2, cached: 0.5, output: 5}\n"
    played = play(CHAT, "prefix", profile, base_url="http://127.0.0.1:9/v1", stream=False, turns=1)
    # At the prices, the parts are 500, 4,000 and 500 millionths of a dollar.
    costs = {cause: cost for cause, cost in reported(played).items() if cost}
    assert costs == pytest.approx({"cache_reads": 0.05, "new_content": 0.4, "output": 0.05})
