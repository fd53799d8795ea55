"""A cap may stop a run, but it does not change what the run measures."""

import re
import threading
import time

import pytest

from outlast.llm.endpoints.base import Spend
from outlast.llm.endpoints.budget import Budget, Reservation
from outlast.llm.endpoints.trial_budget import TrialBudget
from outlast.llm.providers.profile import Provider
from support.billing import LIVE, chat, endpoint, ledger

FAN_OUT = """
    system: {tokens: 1000}
    fan_out: {lanes: 1, copies: 4, concurrency: 4, warm_up: false}
    turns: [{repeat: 2, user: Hello, reply: Hi}]
"""
ONE_ROUND = FAN_OUT.replace("repeat: 2, ", "")
PRICE = ("--price", "100,10,100")  # about $0.10 for each call


@pytest.fixture
def run(cli, write):
    return lambda scenario, *flags: cli(
        "run", write("scenario.yaml", scenario), "--arm", "prefix", *PRICE, *flags
    )


@pytest.mark.parametrize("cap", [(), ("--max-cost", 2), ("--max-total-tokens", 20_000)])
def test_every_round_of_a_fan_out_is_in_flight_at_once(run, httpx2_mock, cap):
    all_four = threading.Barrier(4, timeout=5)
    heard = endpoint(httpx2_mock, lambda _: {"created": all_four.wait()}, prompt_tokens=1010)
    assert run(FAN_OUT, *LIVE, *cap).code == 0 and len(heard) == 8


@pytest.mark.parametrize("where", [LIVE, ()], ids=["live", "simulated"])
@pytest.mark.parametrize("cap", [("--max-cost", 0.35), ("--max-total-tokens", 3_500)])
def test_a_round_that_does_not_fit_is_not_begun(run, httpx2_mock, where, cap):
    heard = endpoint(httpx2_mock, prompt_tokens=1010) if where else []
    printed = run(ONE_ROUND, *where, *cap, "--out", "out")
    assert (printed.code, heard, ledger()) == (3, [], [])
    enough = re.search(r"would go with (\S+) ([\d.]+)", printed.err).groups()
    assert enough[0] == cap[0] and run(ONE_ROUND, *where, *enough).code == 0


def test_a_simulated_fan_out_that_was_stopped_resumes_to_the_same_figures(run, cli):
    run(FAN_OUT, "--out", "whole")
    assert run(FAN_OUT, "--max-cost", 0.6, "--out", "out").code == 3 and len(ledger()) == 4
    assert cli("run", "--resume", "out", "--max-cost", 9).code == 0
    cached = [[call["cached_tokens"] for call in ledger(name)] for name in ("out", "whole")]
    assert cached[0] == cached[1] and cached[0][:4] == [0] * 4


def test_under_a_tight_cap_trials_take_turns_whole(run, httpx2_mock):
    # Room for 128,000 tokens of thought costs $12.80, so two calls cannot be in flight.
    heard = endpoint(httpx2_mock, lambda _: {"created": time.sleep(0.005)})
    assert (
        run(chat(5), *LIVE, "--repeats", 3, "--jobs", 3, "--max-cost", 2, "--out", "out").code == 0
    )
    order = [call["repeat"] for call in ledger()]
    assert len(heard) == 15 and order == sorted(order, key=order.index)


def test_a_trial_that_has_begun_stops_before_it_waits_its_cache_out():
    budget, provider = Budget(10), Provider()
    first, second = TrialBudget(budget, longest_wait=0), TrialBudget(budget, longest_wait=0)

    def costing(most, worst):
        return lambda: Reservation(Spend(most), Spend(worst))

    first.settle(provider, Spend(1), first.admit(provider, costing(1, 4), "main"))
    assert second.admit(provider, costing(1, 4), "main")
    assert first.admit(provider, costing(6, 9), "main") is None  # $1 + $4 + $6 is over $10
    assert "--jobs 1" in first.refusal
