"""A calibrated profile's forecast, made first, against the live run that follows."""

from pathlib import Path

import pytest
from tabulate import tabulate

from engine.llama import TOKENIZER
from outlast.cli import main
from outlast.llm.providers.load import load_provider
from support.arm_names import CLIENT_ARMS

HERE = Path(__file__).parent
# With its default size of summary, `summarise` would never act in so small a window.
ARMS = [*sorted(CLIENT_ARMS), "summarise:summary_tokens=40"]


def calibrated(folder, url, *flags):
    path = folder / "calibrated.yaml"
    assert main(["calibrate", "--base-url", url, "--output", str(path), *flags]) == 0
    return path


def compared(forecast, measured, arm):
    """The errors in prompt and cached tokens over the steps that both completed; their turns."""
    runs = forecast, measured
    last = min(run.calls(arm)[-1]["step"] for run in runs)
    errors = []
    for key in ("prompt_tokens", "cached_tokens"):
        ours, theirs = (sum(c[key] for c in run.calls(arm) if c["step"] <= last) for run in runs)
        errors.append(ours / theirs - 1)
    return *errors, *(run.trials[arm]["turns_completed"] for run in runs)


@pytest.fixture(scope="module")
def fitted(small_server, tmp_path_factory):
    return calibrated(tmp_path_factory.mktemp("fitted"), small_server)


@pytest.fixture(scope="module")
def exact(server, tmp_path_factory):
    return calibrated(tmp_path_factory.mktemp("exact"), server, "--tokenizer", str(TOKENIZER))


def test_calibrate_finds_one_slot_that_caches_every_token(fitted):
    profile = load_provider(fitted)
    cache = profile.cache
    assert (profile.context_limit, cache.rule, cache.block, cache.minimum) == (1536, "block", 1, 0)
    assert (cache.last_prompt_only, cache.output, cache.first) == (True, True, "tools")


def test_a_fitted_scale_forecasts_every_arm_within_3_percent(fitted, small_server, play):
    forecast = play(HERE / "unseen.yaml", fitted, arms=ARMS)
    measured = play(HERE / "unseen.yaml", fitted, arms=ARMS, url=small_server)
    rows = [(arm, *compared(forecast, measured, arm)) for arm in ARMS]
    print(tabulate(rows, ("arm", "prompt", "cached", "turns forecast", "live"), floatfmt="+.2%"))
    assert measured.trials["prefix"]["status"] == "exhausted"
    missed = [r for r in rows if max(abs(r[1]), abs(r[2])) > 0.03 or abs(r[3] - r[4]) > 1]
    assert not missed


def test_calibrate_finds_the_chat_templates_own_overheads(exact):
    # <|im_start|> role \n … <|im_end|> \n, where "assistant" is two tokens.
    tokens = load_provider(exact).tokens
    assert (tokens.scale, tokens.per_message, tokens.per_reply, tokens.per_request) == (1, 5, 1, 4)


@pytest.mark.parametrize("scenario", ["unseen", "sources"])
def test_the_models_tokenizer_forecasts_every_call_within_half_a_percent(
    scenario, exact, server, play
):
    arms = ["prefix", "drop-clean-reads", "reminder-in-own-message"]
    arguments = HERE / f"{scenario}.yaml", exact, "--allow-outside-files"
    forecast = play(*arguments, arms=arms).calls()
    measured = play(*arguments, arms=arms, url=server).calls()
    errors = [
        ours["prompt_tokens"] / theirs["prompt_tokens"] - 1
        for ours, theirs in zip(forecast, measured, strict=True)
    ]
    print(f"{scenario}: {len(errors)} calls, from {min(errors):+.2%} to {max(errors):+.2%}")
    assert max(map(abs, errors)) <= 0.005
