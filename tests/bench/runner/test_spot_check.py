"""Spot checks from end to end, against a mock model."""

import json
import random
import shutil
import stat
from pathlib import Path

import pytest

import outlast
from outlast.errors import InputError
from support.acting import SUMMARY, acting, by_sight, payment, shop
from support.claude import ClaudeCode
from support.traces import save

# Keeping one result loses the order's record before its refund. Keeping two does not.
HARMFUL = "clear-tool-results:trigger=2,keep=1,at_least=0"
HARMLESS = "clear-tool-results:trigger=2,keep=2,at_least=0"
SUMMARISER = "summarise:threshold=700,keep=100,summary_tokens=200"
COUNTS = ("steps", "agreed", "fetched", "control_agreed")


@pytest.fixture(scope="module")
def running():
    with acting() as model:
        yield model


@pytest.fixture
def model(running):
    running.act = by_sight
    running.prompts.clear()
    running.parameters.clear()
    return running


def check(model, steps, *arms, orders=3, scenario=None, **options):
    Path("shop.yaml").write_text(json.dumps(scenario or shop(orders)))
    return outlast.run("shop.yaml", arm=arms, base_url=model.url, spot_check=steps, **options)


def counts(report):
    return [tuple(trial["spot_check"][key] for key in COUNTS) for trial in report["trials"]]


def lines(folder):
    return [json.loads(line) for line in Path(folder, "usage.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("api", ["chat", "anthropic", "responses"])
def test_steps_that_quote_dropped_text_are_drawn_first(model, api):
    report = check(model, 3, "prefix", HARMFUL, HARMLESS, api=api)
    assert counts(report) == [(0, 0, 0, 0), (3, 0, 0, 3), (3, 3, 0, 3)]


def test_without_uses_the_arguments_show_what_a_step_quotes(model):
    scenario = shop(3)
    for turn in scenario["turns"]:
        del turn["steps"][-1]["uses"]
    assert counts(check(model, 3, HARMFUL, scenario=scenario)) == [(3, 0, 0, 3)]


def test_no_assumed_refetch_hands_the_model_a_value(model):
    # The simulation fetches the record for the step before the refund, and then still has it.
    scenario = shop(1)
    steps = scenario["turns"][0]["steps"]
    steps[2:2] = [steps[1], steps[1] | {"uses": "order"}]
    report = check(model, 2, HARMLESS, scenario=scenario)
    assert report["trials"][0]["rereads"] == 1
    assert counts(report) == [(2, 0, 0, 1)]


def test_a_servers_clearing_is_checked_and_its_compaction_refused(model, write):
    clearing = {"type": "clear_tool_uses_20250919", "keep": {"type": "tool_uses", "value": 1}}
    clearing["trigger"] = {"type": "tool_uses", "value": 1}
    profile = {"api": "anthropic", "body": {"context_management": {"edits": [clearing]}}}
    report = check(model, 1, "prefix", orders=1, provider=write("p.yaml", json.dumps(profile)))
    assert counts(report) == [(1, 0, 0, 1)]
    assert "context_management" not in model.parameters
    with pytest.raises(InputError, match="the server writes the summaries"):
        check(model, 1, "anthropic-compaction", provider="anthropic")


def test_a_fetch_is_counted_apart(model):
    model.act = lambda prompt: by_sight(prompt, lacking=("get_order", {"id": "0"}))
    assert counts(check(model, 1, HARMFUL, orders=1)) == [(1, 0, 1, 1)]


def test_the_figures_are_those_of_the_offline_run_and_controls_are_shared(model, logged):
    checked = check(model, 99, HARMFUL, HARMLESS, out="run")
    offline = outlast.run("shop.yaml", arm=[HARMFUL, HARMLESS])
    assert checked["comparisons"] == offline["comparisons"]
    assert [t["cost"] for t in checked["trials"]] == [t["cost"] for t in offline["trials"]]
    # Of nine tool calls, the first two come before one arm acts, and three before the other does.
    assert [steps for steps, *_ in counts(checked)] == [7, 6]
    assert len(model.prompts) == 7 + 6 + 7
    assert "for 20 calls" in logged()
    assert {line["purpose"] for line in lines("run") if line["budget_tokens"]} == {"spot_check"}


@pytest.mark.slow
def test_the_model_writes_the_summaries_and_the_control_has_its_window(model):
    report = check(model, 99, "prefix", SUMMARISER, orders=8, context_limit=1000)
    prefix, summariser = report["trials"]
    assert (prefix["status"], summariser["status"]) == ("exhausted", "completed")
    assert summariser["spot_check"]["last_step"] == 31 > prefix["exhausted_step"]
    assert f"{SUMMARY}{payment(0)}" in model.prompts[-1]
    assert sum("Summarise" in prompt for prompt in model.prompts) == summariser["summaries"]


@pytest.mark.slow
def test_steps_whose_control_is_beyond_the_profiles_window_are_not_drawn(model, write):
    profile = write("small.yaml", "context_limit: 1000")
    report = check(model, 2, "prefix", HARMLESS, orders=8, provider=profile)
    prefix, harmless = report["trials"]
    assert harmless["spot_check"]["steps"] == 2
    assert harmless["spot_check"]["last_step"] < prefix["exhausted_step"] < 32
    assert harmless["spot_check"]["without_control"] > 0


def test_steps_are_drawn_again_if_the_model_refuses_a_control(model):
    model.act = lambda prompt: 400 if "Refund order 2" in prompt else by_sight(prompt)
    figures = check(model, 3, HARMLESS, orders=6)["trials"][0]["spot_check"]
    # The arm acts from the second turn on, and the third is too long.
    assert (figures["steps"], figures["first_step"], figures["last_step"]) == (3, 5, 7)


@pytest.mark.slow
def test_a_capped_check_resumes_without_asking_twice_and_replays_offline(model, cli):
    arms = (HARMFUL, SUMMARISER, HARMLESS)
    whole = check(model, 4, *arms, orders=6, out="whole")
    asked = [*model.prompts]
    cap = sum(line["budget_tokens"] or 0 for line in lines("whole")) * 2 // 3
    model.prompts.clear()
    capped = check(model, 4, *arms, orders=6, out="capped", max_total_tokens=cap)
    assert capped["trials"][-1]["status"] == "budget"
    assert 0 < sum(line["budget_tokens"] or 0 for line in lines("capped")) <= cap
    sent = len(model.prompts)

    assert cli("run", "--replay", "capped").code == 3
    refused = cli("run", "--resume", "capped")
    assert f"sends calls to {model.url}" in refused.err
    assert len(model.prompts) == sent
    resumed = outlast.run(resume="capped", base_url=model.url, max_total_tokens="1m")
    assert sorted(model.prompts) == sorted(asked)
    assert counts(resumed) == counts(outlast.run(replay="capped")) == counts(whole)
    assert len(model.prompts) == len(asked)


def test_a_folder_cannot_send_a_resumed_check_elsewhere(model, cli):
    model.act = lambda prompt: 401
    assert check(model, 1, HARMFUL, out="run")["trials"][0]["status"] == "error"
    shutil.copytree("run", "forged")
    manifest = Path("forged/run.json")
    stored = json.loads(manifest.read_text())
    stored["spot_check_models"]["generic"]["base_url"] = f"{model.url}/elsewhere"
    manifest.write_text(json.dumps(stored))
    model.act = by_sight
    assert (
        "but this command leads to" in cli("run", "--resume", "forged", "--base-url", model.url).err
    )
    assert len(model.prompts) == 1
    assert counts(outlast.run(resume="run", base_url=model.url)) == [(1, 0, 0, 1)]


def test_the_report_quotes_a_few_answers_and_show_has_them_all(model, cli):
    check(model, 5, HARMFUL, orders=5, out="run")
    report = " ".join(cli("report", "run").out.split())
    assert f"{HARMFUL} is clearly worse than the control" in report
    assert report.count('"PAY-1"') == 3
    answers = cli("show", "run", "--format", "json").json["answers"]
    assert [json.loads(a["expected"].split()[1])["payment"] for a in answers] == [
        *map(payment, range(5))
    ]
    assert "The arm's answer (differed)" in cli("show", "run", "--call", answers[0]["call"]).out


@pytest.mark.slow
def test_a_log_keeps_its_own_prices_and_its_report_is_private(model, cli):
    log = ClaudeCode()
    for order in range(3):
        use = {"type": "tool_use", "id": f"t{order}", "name": "get", "input": {"id": f"A{order}"}}
        result = {"type": "tool_result", "tool_use_id": f"t{order}", "content": f"Order {order}."}
        log.user(f"Get A{order}.").reply(30_000, 100, content=[use], stop_reason="tool_use")
        log.user([result]).reply(30_100, 100)
    save(log.lines, "log.jsonl")
    model.act = lambda prompt: ("get", {"id": "A2"})
    flags = ["--arm", "prefix", "--arm", HARMFUL]
    asking = ["--base-url", model.url, "--spot-check", 5, "--out", "run", "--output", "run.md"]
    asking += ["--price", "1,0.1,4"]
    assert cli("run", "log.jsonl", *flags, *asking).code == 0
    checked, offline = outlast.report("run"), outlast.run("log.jsonl", arm=flags[1::2])
    assert counts(checked)[1] == (1, 1, 0, 1)
    assert [t["cost"] for t in checked["trials"]] == [t["cost"] for t in offline["trials"]]
    assert counts(outlast.run(replay="run")) == counts(checked)
    for path in ("run.md", "run/usage.jsonl"):
        assert stat.S_IMODE(Path(path).stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        (["--spot-check", "5"], "Add --live or --base-url"),
        (["--spot-check", "0", "--live"], "Use 1 or more"),
        (["--spot-check", "5", "--live", "--probe"], "a separate run"),
    ],
)
def test_flags_that_cannot_work(cli, flags, problem):
    printed = cli("run", "support", *flags)
    assert printed.code == 2
    assert problem in printed.err


@pytest.mark.slow
def test_a_harmless_arm_passes_and_wins_and_a_harmful_one_is_barred(model):
    # The cheaper arm clears each payment's code before its refund, and hides that from `missing`.
    scenario = shop(22)
    for turn in scenario["turns"]:
        del turn["steps"][-1]["uses"]
    options = {"scenario": scenario, "price": "1,1,1"}
    report = check(model, 40, "prefix", HARMFUL, HARMLESS, **options)
    assert [row["result"] for row in report["spot_checks"][1:]] == ["worse", "passed"]
    [verdict] = report["verdicts"]
    assert (verdict["winner"], verdict["may_drop_because"]) == (HARMLESS, "spot_check")
    assert "does clearly worse in the spot check" in verdict["text"]

    def winner(*arms, **more):
        return outlast.run("shop.yaml", arm=arms, price="1,1,1", **more)["verdicts"][0]["winner"]

    assert winner("prefix", HARMFUL, HARMLESS) == "prefix"
    assert winner("prefix", HARMFUL, min_kept=0) == HARMFUL
    asking = {"base_url": model.url, "spot_check": 5}
    assert winner("prefix", HARMFUL, min_kept=0, **asking) == "prefix"
    assert winner("prefix", HARMLESS, **asking) == "prefix"


@pytest.mark.slow
def test_a_pass_lets_a_summariser_win_but_excuses_no_dropped_user_message(model):
    forgetful = "sliding-window:budget=500"
    summariser = "summarise:threshold=1200,keep=300,summary_tokens=200"
    report = check(model, 40, "prefix", summariser, forgetful, orders=22, price="1,1,1")
    assert [row["result"] for row in report["spot_checks"][1:]] == ["passed", "passed"]
    assert report["verdicts"][0]["winner"] == summariser
    assert report["verdicts"][0]["forgetful"] == [forgetful]


@pytest.mark.slow
def test_a_model_that_is_right_at_random_seldom_finds_an_arm_worse(model):
    chance = random.Random(0)
    model.act = lambda prompt: by_sight(prompt) if chance.random() < 0.7 else "I cannot say."
    reports = [check(model, 12, HARMLESS, orders=5, seed=seed) for seed in range(10)]
    assert sum(report["spot_checks"][0]["result"] == "worse" for report in reports) <= 1
