"""Prices against arithmetic. Rates are dollars per million tokens."""

import pytest

from outlast.llm.prompt.usage import Usage
from outlast.llm.providers.prices import Prices
from outlast.llm.providers.profile import Provider, with_lifetime

RATES = {"input": 3, "cached": 0.3, "cache_write": 3.75, "output": 15}
TIERS = [
    {"above": 500_000, "input": 12, "output": 45},
    {"above": 200_000, "input": 6, "cached": 0.6, "cache_write": 7.5, "output": 22.5},
]


def test_each_token_is_billed_once_at_its_own_rate():
    # 10,000 fresh, 60,000 read and 30,000 written make the prompt.
    cost = Prices(**RATES).cost(Usage(100_000, 60_000, 30_000, 2_000))
    assert cost == pytest.approx(0.03 + 0.018 + 0.1125 + 0.03)


@pytest.mark.parametrize(
    ("prompt", "dollars"),
    [(200_000, 0.6 + 0.015), (200_001, 1.200006 + 0.0225), (600_000, 7.2 + 0.045)],
)
def test_the_highest_tier_passed_prices_the_whole_request(prompt, dollars):
    assert Prices(**RATES, tiers=TIERS).cost(Usage(prompt, 0, 0, 1_000)) == pytest.approx(dollars)


def test_cached_and_written_tokens_cost_as_input_unless_priced():
    assert Prices(input=2, output=8).cost(Usage(1_000_000, 400_000, 100_000, 0)) == pytest.approx(2)


@pytest.mark.parametrize(
    ("profile", "usage", "dollars"),
    [
        ({"prices": RATES}, Usage(1_000_000, 0, None, 0), 3),
        ({"prices": RATES}, Usage(1_000_000, 0, None, 0, billed_cost=1.5), 1.5),
        ({"prices": RATES}, Usage(1_000_000, None, None, 0), None),
        ({"prices": RATES, "cache": {"rule": "none"}}, Usage(1_000_000, None, None, 0), 3),
        ({"prices": RATES}, Usage(1_000_000, 0, None, None), None),
        ({}, Usage(1_000_000, 0, None, 0), None),
    ],
)
def test_a_bill_wins_and_a_count_that_matters_is_never_guessed(profile, usage, dollars):
    assert Provider(**profile).cost(usage) == dollars


def claude(ttl, **rates):
    cache = {"rule": "breakpoint", "ttl": ttl}
    return Provider(prices=RATES | rates, cache=cache, quirks={"cache_control": True})


MIXED_WRITE = Usage(1_000_000, 0, 1_000_000, 0, cache_write_1h_tokens=100_000)


def test_each_written_token_has_the_rate_of_its_lifetime():
    assert claude("5m", cache_write_1h=6).cost(MIXED_WRITE) == pytest.approx(0.9 * 3.75 + 0.1 * 6)


@pytest.mark.parametrize("ttl", ["5m", "1h"])
def test_prices_without_a_one_hour_rate_bill_every_write_alike(ttl):
    provider = claude(ttl, cache_write=7)
    assert provider.cost(MIXED_WRITE) == pytest.approx(7)
    assert "cache_write_1h" not in provider.model_dump()["prices"]


@pytest.mark.parametrize(
    ("ttl", "rates", "asked", "write"),
    [
        ("5m", {"cache_write_1h": 5}, 3600, 5),
        ("5m", {"cache_write": 3}, 3600, 3 * 2 / 1.25),
        ("1h", {"cache_write": 6}, 300, 3.75),
    ],
)
def test_an_arm_sees_the_write_rate_of_the_lifetime_that_it_asks_for(ttl, rates, asked, write):
    provider = with_lifetime(claude(ttl, **rates), asked)
    assert provider.prices.cache_write == pytest.approx(write)
    assert provider.cost(MIXED_WRITE) == pytest.approx(write)


def test_a_one_hour_profile_cannot_state_two_write_rates():
    with pytest.raises(ValueError, match="remove `cache_write_1h`"):
        claude("1h", cache_write_1h=6)
