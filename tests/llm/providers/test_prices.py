"""Prices against arithmetic. Rates are dollars per million tokens."""

import pytest

from outlast.llm.prompt.usage import Usage
from outlast.llm.providers.prices import Prices
from outlast.llm.providers.profile import Provider

RATES = {"input": 3, "cached": 0.3, "cache_write": 3.75, "output": 15}
TIERS = [
    {"above": 500_000, "input": 12, "output": 45},
    {"above": 200_000, "input": 6, "cached": 0.6, "cache_write": 7.5, "output": 22.5},
]


def test_each_token_is_billed_once_at_its_own_rate():
    # 10,000 fresh, 60,000 read and 30,000 written make the prompt.
    cost = Prices(**RATES).cost(100_000, 60_000, 30_000, 2_000)
    assert cost == pytest.approx(0.03 + 0.018 + 0.1125 + 0.03)


@pytest.mark.parametrize(
    ("prompt", "dollars"),
    [(200_000, 0.6 + 0.015), (200_001, 1.200006 + 0.0225), (600_000, 7.2 + 0.045)],
)
def test_the_highest_tier_passed_prices_the_whole_request(prompt, dollars):
    assert Prices(**RATES, tiers=TIERS).cost(prompt, 0, 0, 1_000) == pytest.approx(dollars)


def test_cached_and_written_tokens_cost_as_input_unless_priced():
    assert Prices(input=2, output=8).cost(1_000_000, 400_000, 100_000, 0) == pytest.approx(2)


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
