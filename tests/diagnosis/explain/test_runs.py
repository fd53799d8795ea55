"""`explain` gives each call of a run the model and the prices that the run used for it."""

import pytest

import outlast
from outlast.diagnosis.explain.explain import explain
from support.bills import session, turn, usage
from support.playing import play

CHAT = """
    system: {tokens: 2000}
    turns:
      - {repeat: 4, user: {tokens: 1000}, reply: {tokens: 100}}
"""


def test_a_summary_by_another_model_has_that_models_price():
    arm = "summarise:threshold=5000,model=claude-haiku-4-5"
    played = play(CHAT, arm, "anthropic", context_limit=7_000)
    explanation = explain(played.folder)
    assert explanation.models == ["claude-sonnet-5-5", "claude-haiku-4-5"]
    assert explanation.spent.cost == pytest.approx(played.total("cost"))


def test_a_replayed_log_has_the_price_of_each_call():
    # The last call is in the US, at 10% more, and comes after the cache has expired.
    last = turn("m1", 900, usage(0, 21_000) | {"inference_geo": "us"}, "claude-opus-4-6")
    log = session("a.jsonl", turn("m0", 0, usage(0, 20_000), "claude-opus-4-6"), last)
    [trial] = outlast.run(log, arm="prefix", out="replay")["trials"]
    explanation = explain("replay")
    assert explanation.spent.cost == pytest.approx(trial["cost"])
    [miss] = explanation.findings
    assert miss.cause == "expiry"
    assert miss.cost == pytest.approx(miss.reread_tokens * (6.25 - 0.5) * 1.1 / 1e6, rel=0.001)


@pytest.mark.parametrize("pause", ["1m", "10m"])
def test_the_servers_clearing_is_the_same_break_as_the_clients(pause):
    scenario = f"""
        system: {{tokens: 2000}}
        turns:
          - repeat: 3
            idle: {pause}
            user: Go on.
            steps: [{{run: make, output: {{tokens: 1500}}}}]
            reply: {{tokens: 300}}
    """
    arms = ("anthropic-clearing:", "clear-tool-results:at_least=0,")
    server, client = (
        explain(play(scenario, f"{arm}trigger=4k,keep=1", "anthropic").folder) for arm in arms
    )
    assert [f.cause for f in server.findings] == [f.cause for f in client.findings]
    expected = [broke.reread_tokens for broke in client.breaks]
    assert len(expected) == 2
    assert [broke.reread_tokens for broke in server.breaks] == pytest.approx(expected, abs=10)
