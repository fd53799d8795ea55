"""`spend`, `explain` and a replay all price a logged call as it was billed."""

import json
from pathlib import Path

import pytest
import yaml

import outlast
from outlast.errors import InputError
from outlast.logs.importer.importing import import_as_yaml
from support import logs
from support.bills import session, turn, usage

NEW_YEAR = 1_798_761_600 - logs.START
PEAK_HOURS = NEW_YEAR + 3_600
SHORT_SESSION = [(0, 0, 20_000), (20, 20_000, 1_000), (40, 21_000, 1_000)]


def claude(model="claude-opus-4-6", **more_usage):
    turns = (
        turn(f"m{at}", at, usage(read, written) | more_usage, model)
        for at, read, written in SHORT_SESSION
    )
    return session("a.jsonl", *turns)


def claude_cost(cached=0.5, write=6.25, output=25):
    return (41_000 * cached + 22_000 * write + 300 * output) / 1e6


def codex(model, times, asked=None, served=None):
    """Saves a log whose calls each send 10,000 uncached tokens, and write 100."""
    lines = [logs.codex_line("session_meta", id="s"), logs.codex_line("turn_context", model=model)]
    settings = {"type": "thread_settings_applied", "thread_settings": {"service_tier": asked}}
    lines.append(logs.codex_line("event_msg", **settings))
    for number, at in enumerate(times, 1):
        counted = logs.codex_usage(number * 10_000, 10_000, output=100)
        counted["payload"]["info"]["service_tier"] = served
        lines += [logs.codex_message("user", "Go.", at), logs.codex_message("assistant", "So.", at)]
        lines.append(counted)
    return logs.save("a.jsonl", lines)


def replayed_input_rates(path):
    """Returns the input rate at which each call of the log is replayed."""
    scenario = yaml.safe_load(import_as_yaml(path))
    key, found = next(iter(scenario["models"])), []
    for each in scenario["turns"]:
        key = each.get("model", key)
        found.append(scenario["models"][key]["prices"]["input"])
    return found


@pytest.mark.parametrize(
    ("model", "change", "before", "after"),
    [
        ("gemini-3.8-flash", NEW_YEAR, (0.75, 3.75), (1.5, 7.5)),
        ("deepseek-flash", PEAK_HOURS, (0.15, 0.6), (0.3, 1.2)),
    ],
)
def test_a_price_that_changes_within_a_session(model, change, before, after):
    path = codex(model, [change - 60, change + 60])
    cost = sum(10_000 * rates[0] + 100 * rates[1] for rates in (before, after)) / 1e6
    assert outlast.spend(path)["total"]["cost"] == pytest.approx(cost)
    assert outlast.explain(path)["cost"] == pytest.approx(cost)
    assert replayed_input_rates(path) == [before[0], after[0]]


@pytest.mark.parametrize(
    ("model", "more_usage"),
    [("claude-opus-4-6", {"inference_geo": "us"}), ("eu.anthropic.claude-opus-4-6-v1", {})],
)
def test_a_regional_premium_is_billed_named_and_replayed(model, more_usage):
    path = claude(model, **more_usage)
    bill = outlast.spend(path)
    assert bill["total"]["cost"] == pytest.approx(1.1 * claude_cost())
    assert bill["premiums"] == pytest.approx({"regional": 0.1 * claude_cost()})
    assert outlast.explain(path)["cost"] == pytest.approx(1.1 * claude_cost())
    assert replayed_input_rates(path) == [5.5] * 3


def test_a_change_of_price_leaves_the_simulated_cache_as_it_was():
    def cached_tokens(name, last_region):
        # The opening that the first call found cached outlasts the pause before the last call.
        last = turn("m1", 900, usage(9_000, 12_000) | {"inference_geo": last_region})
        path = session(f"{name}.jsonl", turn("m0", 0, usage(9_000, 11_000)), last)
        return outlast.run(path, arm="prefix")["trials"][0]["cached_tokens"]

    assert cached_tokens("a", "us") == cached_tokens("b", "global") >= 2 * 9_000


def test_a_trace_has_the_premium_that_its_usage_names():
    request = {"model": "claude-opus-4-6", "messages": [{"role": "user", "content": "Go."}]}
    response = {"usage": usage(0, 20_000) | {"inference_geo": "us"}}
    path = logs.save("a.jsonl", [{"request": request, "response": response}])
    cost = 1.1 * (20_000 * 6.25 + 100 * 25) / 1e6
    assert outlast.spend(path)["total"]["cost"] == pytest.approx(cost)
    assert outlast.explain(path)["cost"] == pytest.approx(cost)


@pytest.mark.parametrize(
    ("model", "served", "rates", "premium"),
    [
        ("gpt-5.4", None, (5, 30), 0.0265),
        ("gpt-5.4", "default", (2.5, 15), None),
        ("gpt-5.4-nano", None, (0.2, 1.25), None),  # It has no such tier.
    ],
)
def test_a_tier_is_priced_as_asked_unless_the_log_knows_better(model, served, rates, premium):
    path = codex(model, [0], asked="priority", served=served)
    bill = outlast.spend(path)
    assert bill["total"]["cost"] == pytest.approx((10_000 * rates[0] + 100 * rates[1]) / 1e6)
    assert bill["premiums"].get("priority") == pytest.approx(premium)
    assert any("$0.03 is the premium" in note for note in bill["notes"]) == bool(premium)
    assert replayed_input_rates(path) == [rates[0]]


@pytest.mark.parametrize("command", ["spend", "explain", "advise"])
def test_an_unlisted_model_that_reads_the_cache_needs_that_rate(write, command):
    prices = write("prices.yaml", "mine: {input: 1, output: 2}")
    with pytest.raises(InputError, match=r"prices.yaml: mine: .* Add `cached`"):
        getattr(outlast, command)(claude("mine"), prices=prices)
    assert outlast.spend(codex("mine", [0]), prices=prices)["total"]["cost"] == 0.0102


@pytest.mark.parametrize("command", ["spend", "explain", "import", "run"])
def test_an_entry_that_matches_no_model_is_named(write, cli, command):
    entries = "claude-opus-4-6: {input: 1, output: 2}\nclaude-opus-46: {input: 1, output: 2}"
    one_arm = ["--arm", "prefix"] if command == "run" else []
    printed = cli(command, claude(), "--prices", write("prices.yaml", entries), *one_arm)
    assert "no model in the logs matches claude-opus-46. " in printed.err


def test_an_entry_for_the_model_to_replay_on_is_used_and_needs_a_cached_rate(write, cli):
    prices = write("prices.yaml", "mine: {input: 1, output: 2}")
    printed = cli("run", claude(), "--model", "mine", "--prices", prices)
    assert "Add `cached`" in printed.err
    assert "matches" not in printed.err


def test_a_price_flag_without_cache_rates_keeps_the_logged_models_proportions():
    outlast.run(claude(), arm="prefix", price="input=10,output=1", out="out")
    [scenario] = json.loads(Path("out/run.json").read_text())["scenarios"].values()
    [[model]] = [models.values() for models in scenario["models"].values()]
    assert (model["prices"]["cached"], model["prices"]["cache_write"]) == (1, 12.5)


def test_a_run_keeps_its_prices_when_the_price_list_changes(monkeypatch):
    outlast.run(claude(), arm="prefix", out="out")
    stored = Path("out/run.json").read_text()
    versions = json.loads(stored)["versions"] | {"genai-prices": "9"}
    monkeypatch.setattr("outlast.bench.runner.planning.plan._versions", lambda: versions)
    monkeypatch.setattr("outlast.llm.providers.price_book._regional_premium", lambda *_: 2)
    before = Path("out/usage.jsonl").read_text()
    Path("out/usage.jsonl").write_text(before.splitlines(keepends=True)[0])
    [trial] = outlast.run(resume="out")["trials"]
    costs = [json.loads(line).get("cost") or 0 for line in before.splitlines()]
    assert trial["cost"] == pytest.approx(sum(costs))


def test_a_change_of_price_is_no_change_of_model_to_the_floor_on_cost():
    last = turn("m1", 20, usage(20_000, 1_000) | {"inference_geo": "us"})
    path = session("a.jsonl", turn("m0", 0, usage(0, 20_000)), last)
    prefix, hindsight = outlast.run(path, arm=["prefix", "hindsight"])["trials"]
    assert hindsight["bound"] <= hindsight["cost"] * 1.0001 <= prefix["cost"] * 1.0002
