"""What a night is not to blame for: the provider's prices, and its luck."""

import json
import random
from dataclasses import replace

import pytest

from outlast.bench.runner.execution.run import execute
from outlast.bench.runner.settings import Settings
from outlast.gate.figures import Tolerances
from outlast.gate.night_check import check_night
from support.playing import plan_for
from support.serving import serving


@pytest.fixture(scope="module")
def night():
    with serving() as url:
        arms = ("prefix", "drop-clean-reads")
        return execute(
            plan_for(Settings(scenarios=("smoke",), arms=arms, base_url=url, price="1,0.02,2"))
        )


def changed(run, change):
    return replace(run, trials=[replace(t, calls=list(map(change, t.calls))) for t in run.trials])


def missing(run, rate, chance, left=0):
    return changed(run, lambda c: replace(c, cached_tokens=left) if chance.random() < rate else c)


def judged(tonight, *earlier):
    return check_night(tonight, earlier, earlier[-1], Tolerances())


@pytest.mark.parametrize(("rate", "left"), [(0.03, 0), (0.03, None), (0.24, 0)])
def test_chance_misses_fail_at_most_one_night_of_thirty(night, rate, left):
    chance = random.Random(0)
    nights = [missing(night, rate, chance, left) for _ in range(31)]
    checks = [judged(nights[n], *nights[max(0, n - 13) : n]) for n in range(1, 31)]
    assert sum("less than the forecast" in str(check.notes) for check in checks) >= 5
    assert sum(not check.passed for check in checks) <= 1
    assert not judged(missing(night, 1, chance, left), *nights[-13:]).passed


def test_a_cache_that_weakens_fails_and_so_does_one_that_then_stops(night):
    weak = changed(night, lambda call: replace(call, cached_tokens=call.cached_tokens * 6 // 10))
    assert "too many to be chance" in judged(weak, night).trials[0].faults[0]
    assert judged(weak, *[weak] * 13).passed
    assert not judged(missing(night, 1, random.Random(0)), *[weak] * 13).passed


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda call: replace(call, prompt_tokens=call.prompt_tokens + 50), "cost rose"),
        (lambda call: replace(call, break_section="system"), "breaks rose"),
        (lambda call: replace(call, lost=("reminder",)), "lost rose"),
    ],
)
def test_what_is_ours_fails_at_once(night, change, said):
    assert said in str(judged(changed(night, change), night).trials[0].faults)


def test_a_higher_bill_at_the_same_prices_is_news(night):
    def billed(times):
        return changed(night, lambda c: replace(c, cost=c.cost * times, cost_source="billed"))

    found = judged(billed(2), billed(1))
    assert found.passed and "from 1.00× to 2.00×" in str(found.notes)


def test_a_price_that_doubles_is_news(cli):
    with serving() as url:
        flags = ("smoke", "--turns", 2, "--arm", "prefix", "--base-url", url, "--format", "json")
        _, dear = (cli("nightly", *flags, "--price", price) for price in ("1,0.1,2", "2,0.2,4"))
    assert dear.code == 0 and "input $1 \\u2192 $2" in json.dumps(dear.json)
