import json
from pathlib import Path

import pytest

import outlast

SYSTEM = {"tokens": 2000}
TOOLS = [{"name": "find", "description": {"tokens": 700}}]
PRICE = "input=2,cached=0.2,cache_write=2.5,output=10"


def chat(system=SYSTEM, **keys):
    turn = {"repeat": 3, "idle": "2h", "user": {"tokens": 300}, "reply": {"tokens": 100}}
    return {"shared_prompt": True, "system": system, "turns": [turn], **keys}


def calls(scenario, provider="anthropic", arm="prefix"):
    out = Path(f"run-{len(list(Path().iterdir()))}")
    outlast.run(scenario, provider=provider, arm=arm, price=PRICE, out=out)
    return [json.loads(line) for line in (out / "usage.jsonl").read_text().splitlines()]


def cached(*arguments, **keywords):
    return [call["cached_tokens"] for call in calls(*arguments, **keywords)]


def test_a_chat_costs_what_arithmetic_says():
    # Every call comes after an expiry. It reads the system prompt and writes all the history.
    history = 300 + 700 + 1100
    expected = (3 * 2000 * 0.2 + history * 2.5 + 3 * 100 * 10) / 1e6
    unshared = ((3 * 2000 + history) * 2.5 + 3 * 100 * 10) / 1e6
    shared_calls = calls(chat())
    # The tolerance is for the few tokens that frame each message.
    assert sum(call["cost"] for call in shared_calls) == pytest.approx(expected, rel=0.02)
    assert sum(call["cost"] for call in calls(chat(shared_prompt=False))) == pytest.approx(
        unshared, rel=0.02
    )


@pytest.mark.parametrize(
    ("rule", "tokens"),
    [
        ("{rule: block, block: 512}", 1536),
        ("{rule: unit, block: 512}", 1536),
        ("{rule: breakpoint, block: 512, lookback: 1}", 1536),
        ("{rule: breakpoint, minimum: 4096}", 0),
        ("{rule: block, block: 512, shortfall: 600}", 1024),
        ("{rule: none}", 0),
    ],
)
def test_each_cache_rule_rounds_the_shared_part_in_its_own_way(write, rule, tokens):
    profile = write("own.yaml", f"cache: {rule[:-1]}, ttl: 5m}}")
    assert cached(chat(), profile) == [tokens] * 3


def test_only_what_comes_before_a_variable_is_shared():
    first, *others = cached(chat([SYSTEM, "It is {{now}}.", {"tokens": 900}], tools=TOOLS))
    assert 2700 < first < 2850 and others == [first] * 2
    assert 700 < cached(chat(["It is {{now}}.", SYSTEM], tools=TOOLS))[0] < 850
    assert cached(chat(tools=[{"name": "find", "description": "At {{now}}."}])) == [0] * 3


def test_an_arm_loses_what_it_alters():
    def longer_system(context, env):
        return context.with_system(context.system.removesuffix(" Be brief.") + " Be brief.")

    def no_tools(context, env):
        return context.with_tools([])

    assert all(700 < tokens < 800 for tokens in cached(chat(tools=TOOLS), arm=longer_system))
    assert cached(chat(tools=TOOLS), arm=no_tools) == [0] * 3


@pytest.mark.parametrize("provider", ["anthropic", "openai", "deepseek", "groq"])
def test_the_bound_of_hindsight_still_holds(provider):
    arms = ["prefix", "hindsight"]
    prefix, hindsight = outlast.run(chat(tools=TOOLS), provider=provider, arm=arms)["trials"]
    cheapest = min(prefix["cost"], hindsight["cost"])
    assert 0.8 * cheapest < hindsight["bound"] <= cheapest + 1e-12


@pytest.mark.slow
def test_a_live_run_says_that_it_is_left_out():
    with outlast.serve(provider="vllm", port=0) as url:
        [trial] = outlast.run(chat(), base_url=url, arm="prefix", turns=1)["trials"]
    assert trial["cached_tokens"] == 0
    assert any("`shared_prompt` is left out of a live run" in each for each in trial["warnings"])
