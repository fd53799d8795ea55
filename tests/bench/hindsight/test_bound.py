"""The floor is under every schedule, and the arm's own schedule is near it."""

from statistics import mean

import pytest

from arms.test_properties import random_scenario
from support.brute_force import CACHED, INPUT, OUTPUT, PRICES, PROFILES, WRITE, solve, tiny_case
from support.playing import play


def cost(played):
    return sum(call.cost for call in played.calls if call.purpose != "compact")


@pytest.mark.slow
def test_against_every_schedule_of_tiny_cases():
    solved = [each for seed in range(3) for each in solve(tiny_case(seed, 2)).values()]
    assert all(0.9 * each.optimum < each.bound <= each.optimum for each in solved)
    assert mean(each.hindsight / each.optimum for each in solved) < 1.02


@pytest.mark.parametrize(
    ("rule", "write"),
    [("block", INPUT), ("breakpoint", WRITE), ("breakpoint, bills_writes: false", INPUT)],
)
@pytest.mark.parametrize("idle", ["1m", "9m"])
def test_with_nothing_to_drop_the_floor_is_plain_arithmetic(rule, write, idle):
    scenario = f"""
        system: {{tokens: 3000}}
        turns:
          - {{user: {{tokens: 500}}, reply: {{tokens: 100}}}}
          - {{user: {{tokens: 700}}, reply: {{tokens: 100}}, idle: {idle}}}
    """
    played = play(scenario, "hindsight", PRICES + f"cache: {{rule: {rule}, block: 1, ttl: 5m}}\n")
    first, second = (call.prompt_tokens for call in played.calls)
    warm = first * write + first * CACHED + (second - first) * INPUT
    expected = (warm if idle == "1m" else (first + second) * INPUT) + 200 * OUTPUT
    assert played.end.bound * 1e6 == pytest.approx(expected, abs=2)


@pytest.mark.parametrize("provider", ["generic", "anthropic"])
@pytest.mark.parametrize("scenario", ["bugfix", "analysis", "debug-loop"])
def test_it_plays_within_a_tenth_of_its_floor(scenario, provider):
    played = play(scenario, "hindsight", provider)
    assert played.end.bound <= cost(played) <= 1.1 * played.end.bound
    assert (played.lost, played.steps[-1].forgotten) == ({}, 0)


@pytest.mark.parametrize("seed", range(4))
def test_through_compactions_and_sub_agents(seed):
    rule = ["block", "breakpoint", "unit", "none"][seed % 4]
    profile = PRICES + f"cache: {{rule: {rule}, block: 1, ttl: 5m}}\n"
    scenario = random_scenario(seed, events=True)
    ours, prefix = (
        play(scenario, arm, profile, context_limit=50_000) for arm in ("hindsight", "prefix")
    )
    assert ours.end.bound <= cost(ours) < cost(prefix)
    assert (ours.lost, ours.steps[-1].forgotten, prefix.end.bound) == ({}, 0, None)


def test_what_copies_share_is_charged_once():
    scenario = """
        system: {tokens: 2000}
        files: {a.py: {tokens: 2000}}
        fan_out: {copies: 4}
        turns: [{user: Read it., steps: [read: a.py], reply: Done.}]
    """
    played = play(scenario, "hindsight", PROFILES["block"])
    assert 0.5 * cost(played) < played.end.bound <= cost(played)


def test_a_logs_own_counts_and_cached_opening_are_in_the_floor():
    scenario = """
        system: {tokens: 3000}
        turns: [{user: {tokens: 500}, reply: {tokens: 100}, scale: 0.5, found_cached: 1000}]
    """
    played = play(scenario, "hindsight", PROFILES["block"])
    expected = 1000 * CACHED + (played.calls[0].prompt_tokens - 1000) * INPUT + 100 * OUTPUT
    assert played.end.bound * 1e6 == pytest.approx(expected, abs=1)


def test_without_prices_it_plays_but_has_no_floor():
    played = play("smoke", "hindsight", "cache: {rule: block}\n")
    assert (played.end.status, played.end.bound) == ("completed", None)
