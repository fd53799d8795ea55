"""A live call is priced by its own time and its own service tier."""

import json
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest

from outlast.llm.providers.load import load_provider
from support.billing import LIVE, chat, endpoint, ledger

# DeepSeek's peak hours begin at 06:00 on weekdays. A million tokens of output cost $0.60 before.
PEAK = datetime(2026, 12, 29, 6, tzinfo=UTC).timestamp()
MILLION = {"completion_tokens": 1_000_000, "prompt_tokens": 1_000}
OFF_PEAK_CALL = 0.6 + 1_000 * 0.15 / 1e6


@pytest.fixture
def run(cli, write):
    def start(profile, *flags, turns=4):
        files = write("chat.yaml", chat(turns, 1)), "--provider", write("acme.yaml", profile)
        return cli("run", *files, *LIVE, "--arm", "prefix", "--out", "out", *flags)

    return start


@pytest.fixture
def peak_after_two_calls(httpx2_mock, monkeypatch):
    heard = endpoint(httpx2_mock, **MILLION)
    monkeypatch.setattr(time, "time", lambda: PEAK + (600 if len(heard) >= 2 else -600))
    return heard


DEEPSEEK = "model: deepseek-flash\nprice_provider: deepseek\n"


def column(name, folder="out"):
    return [call[name] for call in ledger(folder)]


def test_calls_in_peak_hours_cost_double_but_compare_at_one_price(run, cli, peak_after_two_calls):
    assert run(DEEPSEEK).code == 0
    expected = pytest.approx([OFF_PEAK_CALL * times for times in (1, 1, 2, 2)])
    assert column("cost") == expected and column("budget_cost") == expected
    assert len(set(column("work_cost"))) == 1
    assert cli("run", "--replay", "out", "--out", "again").code == 0
    for name in ("cost", "input_cost", "work_cost", "prices"):
        assert column(name, "again") == column(name)


def test_a_cap_reserves_at_the_peak_price(run, peak_after_two_calls):
    assert run(DEEPSEEK, "--max-cost", 2).code == 3  # $1.20 is spent, and the next is $1.20
    assert len(peak_after_two_calls) == 2


def test_the_users_price_holds_at_any_hour(run, peak_after_two_calls):
    run(DEEPSEEK, "--price", "0,0,1")
    assert column("cost") == [1, 1, 1, 1]


def test_a_run_stored_without_each_calls_prices_replays_at_its_own(run, cli, peak_after_two_calls):
    run(DEEPSEEK)
    lines = [{k: v for k, v in call.items() if k != "prices"} for call in ledger()]
    Path("out/usage.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    assert cli("run", "--replay", "out", "--out", "again").code == 0
    assert len(set(column("cost", "again"))) == 1


@pytest.mark.parametrize(
    ("asked", "served", "times"),
    [
        ("ultrafast", None, 3),
        ("ultrafast", "ultrafast", 3),
        ("ultrafast", "default", 1),
        ("auto", "ultrafast", 3),
        ("auto", "unheard_of", None),
    ],
)
def test_the_tier_in_the_reply_decides_and_else_the_one_asked_for(
    run, httpx2_mock, asked, served, times
):
    endpoint(httpx2_mock, lambda _: {"service_tier": served}, prompt_tokens=1_000)
    run(f"model: gpt-6.2-sol\nprice_provider: openai\nbody: {{service_tier: {asked}}}\n", turns=1)
    usual = (1_000 * 2 + 1 * 10) / 1e6
    assert column("cost") == [times and pytest.approx(times * usual)]
    assert column("budget_cost") == [pytest.approx((times or 1) * usual)]


def test_claudes_fast_speed_holds_though_the_reply_names_only_its_service_tier(run, httpx2_mock):
    endpoint(httpx2_mock, prompt_tokens=1_000, service_tier="standard")
    run("model: claude-opus-5-5\nprice_provider: anthropic\nbody: {speed: fast}\n", turns=1)
    assert column("cost") == [pytest.approx((1_000 * 8 + 1 * 40) / 1e6)]


def test_a_forecast_is_at_the_tier_asked_for(write):
    def priced(tier):
        text = f"model: gpt-6.2-sol\nbody: {{service_tier: {tier}}}\n"
        return load_provider(write("acme.yaml", text)).prices

    assert (priced("auto").input, priced("ultrafast").input, priced("unheard_of")) == (2, 6, None)
