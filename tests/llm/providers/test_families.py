import pytest

from outlast.llm.providers.families import family, provider_for
from outlast.llm.providers.price_book import PriceBook


@pytest.mark.parametrize(
    ("profile", "models"),
    [
        ("anthropic", "us.anthropic.claude-opus-4-5-20251101-v1:0 claude-sonnet-4-5@20250929"),
        ("anthropic", "anthropic/claude-sonnet-4.6 Claude-Opus-4-6[1m] claude-opus-9"),
        ("openai-blocks", "gpt-4o o3 openai/gpt-5.5 gpt-5-mini gpt-5-2025-08-07 gpt-5.3-codex"),
        ("openai", "gpt-5.6-sol azure/gpt-6-luna gpt-6.3-codex gpt-5.10"),
        ("gemini", "models/gemini-3.8-flash publishers/google/models/gemini-2.5-pro"),
        ("deepseek", "deepseek/deepseek-v4.1-flash"),
        ("moonshot", "moonshotai.kimi-k2.5"),
        (None, "openai/gpt-oss-120b claude-proxy/qwen3-coder mock-model"),
    ],
)
def test_a_model_follows_its_makers_rule_however_it_is_spelt(profile, models):
    assert {family(model) for model in models.split()} == {profile}


def test_a_model_has_its_own_prices_at_each_lifetime(logged):
    model = "global.anthropic.claude-opus-4-6-v1"
    short, long = provider_for(model), provider_for(model, lifetime="1h")
    assert (short.cache.ttl, short.prices.input, short.prices.cache_write) == (300, 5, 6.25)
    assert (long.cache.ttl, long.prices.cached, long.prices.cache_write) == (3600, 0.5, 10)
    assert (short.model, short.cache.minimum, logged()) == (model, 4096, "")


@pytest.mark.parametrize(("model", "rule"), [("claude-opus-9", "breakpoint"), ("mine", "block")])
def test_an_unknown_price_stays_unknown_until_it_is_given(write, logged, model, rule):
    found = provider_for(model)
    assert (found.cache.rule, found.prices, found.context_limit, logged()) == (rule, None, None, "")
    book = PriceBook(write("prices.yaml", f"{model}: {{input: 7, output: 9}}"))
    assert provider_for(model, book=book).prices.input == 7
