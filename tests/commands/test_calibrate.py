"""`outlast calibrate` against `outlast serve`."""

from pathlib import Path

import pytest

from outlast.llm.providers.load import load_provider
from outlast.llm.providers.profile import Provider
from support.serving import serving


@pytest.mark.parametrize("rule", ["block", "breakpoint", "unit"])
def test_it_recovers_what_serve_was_given(cli, rule):
    truth = Provider(
        context_limit=20_000,
        cache={"rule": rule, "block": 48, "minimum": 700, "first": "system", "output": True},
        tokens={"scale": 1.21, "per_message": 7},
    )
    with serving(truth) as url:
        printed = cli("calibrate", "--base-url", url, "--output", "new/found.yaml")
    assert printed.code == 0
    assert "warning" not in printed.err
    assert "usage.prompt_tokens_details.cached_tokens" in printed.out
    found = load_provider("new/found.yaml")
    assert found.cache.model_dump(exclude={"source"}) == truth.cache.model_dump(exclude={"source"})
    assert found.tokens.model_dump() == truth.tokens.model_dump()
    assert (found.base_url, found.context_limit, found.prices) == (url, 20_000, None)


def test_a_budget_that_runs_out_keeps_what_was_found_and_no_secret(cli, write, monkeypatch):
    monkeypatch.setenv("MY_KEY", "sk-not-a-real-key")
    start = write("start.yaml", "headers: {X-Api-Key: hush-hush, X-Title: mine}")
    with serving(Provider(cache={"minimum": 2048})) as url:
        printed = cli(
            *("calibrate", "--base-url", url, "--output", "found.yaml", "--provider", start),
            *("--api-key-env", "MY_KEY", "--max-total-tokens", "12k", "--price", "1,0.1,2"),
        )
    assert printed.code == 3
    assert "--max-total-tokens 12,000" in printed.err
    found, text = load_provider("found.yaml"), Path("found.yaml").read_text()
    assert (found.tokens.per_message, found.prices.cached) == (4, 0.1)
    assert (found.api_key_env, found.headers) == ("MY_KEY", {"X-Title": "mine"})
    assert "\ncache:" not in text
    assert "not fully measured" in printed.err
    assert "hush-hush" not in text and "sk-not" not in text


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--output", "taken.yaml"], "this file exists"),
        (["--output", "new.yaml", "--max-cost", "1"], "--max-total-tokens"),
        (["--output", "new.yaml", "--tokenizer", "cl100k"], "Did you mean"),
        (["--output", "new.yaml", "--tokenizer", "taken.yaml"], "cannot load the tokenizer"),
        (["--output", "new.yaml", "--tokenizer", "gone/tokenizer.json"], "no such file"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(cli, write, flags, words):
    taken = write("taken.yaml", "mine")
    with serving() as url:
        printed = cli("calibrate", "--base-url", url, *flags)
    assert (printed.code, printed.out) == (2, "")
    assert words in printed.err
    assert taken.read_text() == "mine"
    assert not Path("new.yaml").exists()


def test_a_profiles_own_address_is_not_called_unasked(cli, write):
    with serving() as url:
        start = write("start.yaml", f"base_url: {url}")
        printed = cli("calibrate", "--provider", start, "--output", "new.yaml")
    assert printed.code == 2
    assert "--live" in printed.err


def test_a_wrong_address_ends_with_the_endpoints_words_and_no_file(cli):
    with serving() as url:
        printed = cli("calibrate", "--base-url", f"{url}/wrong", "--output", "new.yaml")
    assert printed.code == 3
    assert "/v1/chat/completions" in printed.err
    assert not Path("new.yaml").exists()


def test_a_file_that_appears_meanwhile_is_spared_and_the_profile_is_printed(cli, monkeypatch):
    monkeypatch.setattr(
        "outlast.calibration.survey.note", lambda _: Path("new.yaml").write_text("mine")
    )
    with serving() as url:
        printed = cli("calibrate", "--base-url", url, "--output", "new.yaml")
    assert (printed.code, Path("new.yaml").read_text()) == (2, "mine")
    assert "  block: 64" in printed.out
