"""Rates are those of the makers' price pages, in dollars per million tokens."""

import pytest

from outlast.errors import InputError
from outlast.providers.price_book import PriceBook


def rates(model, tier="", book=None):
    found = (book or PriceBook()).tariff(model, tier)
    if found is None:
        return None
    usual = found.prices
    return usual.input, usual.cached, usual.cache_write, found.hourly.cache_write, usual.output


@pytest.mark.parametrize(
    "model",
    [
        "claude-opus-4-5-20251101",
        "global.anthropic.claude-opus-4-5-20251101-v1:0",
        "arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.claude-opus-4-5-20251101-v1:0",
        "eu.anthropic.claude-opus-4-6-v1",
        "claude-opus-4-5@20251101",
        "publishers/anthropic/models/claude-opus-4-6@default",
        "openrouter/anthropic/Claude-Opus-4.5:thinking",
        "claude-opus-4-6[1m]",
    ],
)
def test_a_clouds_or_a_routers_name_is_the_makers_model(model):
    assert rates(model) == (5, 0.5, 6.25, 10, 25)


@pytest.mark.parametrize(
    "model",
    [
        "claude-opus-4-5-9",
        "claude-haiku-4-55",
        "claude-opus-9",
        "gpt-4o-ultra",
        "gemini-3-flash-9",
        "my-model",
        "",
        "anthropic/claude-opus-4.5:free",
    ],
)
def test_no_model_gets_anothers_rates(model):
    assert rates(model) is None


@pytest.mark.parametrize(
    ("model", "tier", "expected"),
    [
        ("claude-opus-4-8", "fast", (10, 1, 12.5, 20, 50)),
        ("anthropic/claude-opus-4.8-fast", "", (10, 1, 12.5, 20, 50)),
        ("claude-opus-4-6", "fast", (30, 3, 37.5, 60, 150)),
        ("claude-opus-4-6", "batch", (2.5, 0.25, 3.125, 5, 12.5)),
        ("gpt-5.4", "priority", (5, 0.5, 5, 5, 30)),
        ("claude-haiku-4-5", "fast", None),
    ],
)
def test_a_tier_has_its_own_rates_or_none(model, tier, expected):
    assert rates(model, tier) == expected


def test_a_file_comes_first_under_any_spelling_of_the_name(write):
    text = """
    claude-opus-4-5: {input: 1, cached: 0.1, cache_write: 1.25, output: $4}
    "claude-opus-4-5:fast": {input: 3, cache_write_1h: 4.5, output: 9}
    """
    book = PriceBook(write("prices.yaml", text))
    assert rates("us.anthropic.claude-opus-4-5-20251101-v1:0", "", book) == (1, 0.1, 1.25, 2, 4)
    assert rates("claude-opus-4-5", "fast", book) == (3, 3, 3, 4.5, 9)
    assert rates("claude-opus-4-6", "", book) == (5, 0.5, 6.25, 10, 25)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("mine:\n  input: 1\n  outptu: 2", "prices.yaml:3: mine.outptu: .* Did you mean 'output'"),
        ("input: 1\noutput: 2", "prices.yaml:1: input: expected `key: value` entries"),
    ],
)
def test_a_bad_file_names_its_line(write, text, said):
    with pytest.raises(InputError, match=said):
        PriceBook(write("prices.yaml", text))
