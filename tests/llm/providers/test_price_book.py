"""Rates are those of the makers' price pages, in dollars per million tokens."""

import json
import math
import pickle
import re
from datetime import datetime

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from outlast.errors import InputError
from outlast.llm.prompt.usage import Usage
from outlast.llm.providers.price_book import PriceBook, maker_name
from support.spoiling import spoiled


def rates(model, tier="", book=None, on="2026-12-25T12:00", region=""):
    """A day is always given, so that a later release of the price list changes no test."""
    time = datetime.fromisoformat(f"{on}Z").timestamp()
    prices = (book or PriceBook()).prices(model, tier, time=time, region=region)
    if prices is None:
        return None
    return prices.input, prices.cached, prices.cache_write, prices.one_hour_write, prices.output


@pytest.mark.parametrize(
    "model",
    [
        "claude-opus-4-5-20251101",
        "global.anthropic.claude-opus-4-5-20251101-v1:0",
        "arn:aws:bedrock:us-east-1:1:inference-profile/global.anthropic.claude-opus-4-6-v1",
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


@pytest.mark.parametrize(
    "model",
    [
        pytest.param("claude-opus-5-6", id="Claude Code"),
        pytest.param("claude-haiku-5-5", id="Claude Code's side calls"),
        pytest.param("gpt-6.3-astra", id="Codex"),
        pytest.param("gemini-3.8-flash", id="Gemini CLI"),
    ],
)
def test_each_agents_default_model_has_a_price(model):
    # The other agents have no default model of their own, or Qwen's, whose maker is not listed.
    prices = PriceBook().prices(model)
    assert 0 < prices.cached < prices.input < prices.output


@pytest.mark.parametrize(
    ("model", "tier", "on", "input_rate", "output_rate"),
    [
        ("gemini-3.8-flash", "", "2026-12-31T23:59", 0.75, 3.75),
        ("gemini-3.8-flash", "", "2027-01-01T00:00", 1.5, 7.5),
        ("deepseek-flash", "", "2026-12-25T00:59", 0.15, 0.6),
        ("deepseek-flash", "", "2026-12-25T01:00", 0.3, 1.2),
        ("deepseek-flash", "", "2026-12-26T01:00", 0.15, 0.6),  # This is a Saturday.
        ("deepseek-v4-flash", "", "2026-08-14T02:00", 0.14, 0.28),  # Peak hours came later.
        ("deepseek-v4-flash", "", "2026-08-22T02:00", 0.44, 1.32),  # So did free weekends.
        ("gpt-5.6-sol", "priority", "2026-11-01T12:00", 8, 40),
        ("gpt-5.6-sol", "priority", "2026-12-01T12:00", 10, 60),
        ("gpt-5.6-luna", "priority", "2026-07-20T12:00", 2, 12),  # The tier is listed from October.
    ],
)
def test_a_call_has_the_rates_of_its_day_and_hour(model, tier, on, input_rate, output_rate):
    found = rates(model, tier, on=on)
    assert (found[0], found[-1]) == pytest.approx((input_rate, output_rate))


@pytest.mark.parametrize(
    ("model", "region", "input_rate"),
    [
        ("claude-opus-4-6", "us", 5.5),
        ("eu.anthropic.claude-opus-4-6-v1", "", 5.5),
        ("bedrock/anthropic.claude-opus-4-6-v1", "", 5.5),
        ("arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.claude-opus-4-6-v1", "", 5.5),
        ("us-gov.anthropic.claude-opus-4-6-v1", "", 6),
        ("projects/p/locations/us-east5/publishers/anthropic/models/claude-opus-4-6", "", 5.5),
        ("projects/p/locations/global/publishers/anthropic/models/claude-opus-4-6", "", 5),
        ("us.anthropic.claude-sonnet-4-20250514-v1:0", "", 3),
        ("us.anthropic.claude-opus-4-1-20250805-v1:0", "", 15),
        ("us.openai.gpt-6-sol", "", 2.2),
    ],
)
def test_a_region_has_a_premium_on_every_rate_of_newer_models(model, region, input_rate):
    usual = rates(maker_name(model))
    expected = [rate * input_rate / usual[0] for rate in usual]
    assert rates(model, region=region) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("model", "entry", "expected"),
    [
        ("claude-opus-5-5", "input: 8, output: 1", (8, 0.4, 10, 16, 1)),
        ("claude-opus-5-5", "input: 8, cached: 1, output: 1", (8, 1, 10, 16, 1)),
        ("gpt-5.4", "input: 10, output: 1", (10, 1, 10, 20, 1)),
        ("mine", "input: 8, cached: 1, output: 1", (8, 1, 8, 16, 1)),
    ],
)
def test_missing_cache_rates_keep_the_listed_proportions(write, model, entry, expected):
    book = PriceBook(write("prices.yaml", f"{model}: {{{entry}}}"))
    assert rates(model, book=book) == pytest.approx(expected)


def test_a_file_comes_first_under_any_spelling_of_the_name(write):
    text = """
    claude-opus-4-5: {input: 1, cached: 0.1, cache_write: 1.25, output: $4}
    "claude-opus-4-5:fast": {input: 3, cache_write_1h: 4.5, output: 9}
    """
    book = PriceBook(write("prices.yaml", text))
    assert rates("us.anthropic.claude-opus-4-5-20251101-v1:0", "", book) == (1, 0.1, 1.25, 2, 4)
    assert rates("claude-opus-4-5", "fast", book) == pytest.approx((3, 0.3, 3.75, 4.5, 9))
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


RATE = st.integers(0, 10**6).map(lambda thousandths: thousandths / 1000)
NAMED_RATES = ("input", "cached", "cache_write", "cache_write_1h", "output")
MODELS = st.from_regex(r"my-[a-z]{1,5}", fullmatch=True)


@settings(max_examples=30)
@given(
    st.dictionaries(MODELS, st.tuples(*[RATE] * 5), min_size=1, max_size=3),
    st.sampled_from([json.dumps, yaml.safe_dump]),
)
def test_a_price_file_gives_each_model_the_rates_that_it_states(write, stated, dump):
    data = {model: dict(zip(NAMED_RATES, each, strict=True)) for model, each in stated.items()}
    book = PriceBook(write("prices", dump(data)))
    for model, expected in stated.items():
        assert rates(model.upper(), book=book) == pytest.approx(expected)


TIERED = {"input": 1, "output": 2, "cache_write_1h": 3}
TIERED["tiers"] = [{"above": 9, "input": 4, "output": 5}]


@given(spoiled({"mine": TIERED}))
def test_an_odd_price_file_gives_finite_prices_or_names_its_line(write, data):
    path = write("prices", json.dumps(data, indent=1))
    try:
        prices = PriceBook(path).prices("mine")
    except InputError as error:
        assert re.match(rf"{re.escape(str(path))}:\d+", str(error))
    else:
        assert (
            0 <= prices.cost(Usage(10**6, 10, 1000, 10**6, cache_write_1h_tokens=1000)) < math.inf
        )


def test_a_book_travels_without_what_it_has_looked_up():
    # A pool's thread packs it while the next log is being priced.
    book = PriceBook()
    packed, prices = pickle.dumps(book), book.prices("claude-sonnet-4-5")
    assert pickle.dumps(book) == packed
    assert pickle.loads(packed).prices("claude-sonnet-4-5") == prices
