import json
import shlex

import pytest

from outlast.bench.plugins.arm_spec import chained, resolve_arm
from outlast.bench.runner.execution.in_memory import trial_result
from outlast.bench.runner.execution.run import execute
from outlast.bench.runner.settings import Settings
from outlast.bench.tuning import evaluator
from outlast.bench.tuning.candidates import families
from outlast.bench.tuning.inactive import inactive_arms
from support.logs import save
from support.playing import plan_for
from support.sessions import session

REREADS = """
    files: {a.py: {tokens: 600}}
    turns:
      - {repeat: 4, user: {tokens: 20}, steps: [read: a.py], reply: {tokens: 20}}
"""
READS_AND_OUTPUT = """
    files: {a.py: {tokens: 600}}
    turns:
      - repeat: 3
        user: {tokens: 20}
        steps:
          - read: a.py
          - {run: make, output: {tokens: [1600, 1900]}}
          - {run: ls, output: {tokens: 1000}}
        reply: {tokens: 20}
"""
# The shorter that `size` cuts a tool's output, the cheaper the arm, and the less it keeps.
CUTTER = """
    from typing import ClassVar
    from outlast import Arm, Command

    class Cutter(Arm):
        size: int = 100_000
        search: ClassVar = {"size": [6000, 4000, 100_000]}

        def __call__(self, context, env):
            long = [each for each in context.of(Command) if len(each.text) > self.size]
            return context.swap({each: each.with_text(each.text[: self.size]) for each in long})
"""


@pytest.fixture
def tune(cli, write):
    def run(scenario, *flags, arms=(), format="json"):
        path = write("my work.yaml", scenario).name
        named = [word for arm in arms for word in ("--arm", arm)]
        jobs = () if "--jobs" in flags else ("--jobs", 1)
        return cli("tune", path, *jobs, *named, *flags, "--format", format)

    return run


def variant_names(arms):
    found = families([resolve_arm(text) for text in arms])
    return {name: [arm.name for arm in variants] for name, variants in found.items()}


def test_the_name_of_each_variant_gives_the_same_arm_on_the_command_line():
    variants = [arm for family in families([]).values() for arm in family]
    variants.append(chained(variants[-1:] + variants[:1]))
    assert [resolve_arm(arm.name) for arm in variants] == variants


def test_a_grid_is_written_as_the_settings_that_are_not_defaults():
    assert variant_names(["sliding-window:budget=0.5", "drop-clean-reads", "full-prefix"]) == {
        "sliding-window:budget=0.5": [
            "sliding-window:budget=0.5",
            "sliding-window:budget=0.5,down_to=0.125",
        ],
        "drop-clean-reads": [
            "drop-clean-reads",
            "drop-clean-reads:after=5",
            "drop-clean-reads:after=20",
        ],
    }


def test_a_file_joins_the_installed_arms_and_a_name_narrows_them(write):
    write("cutter.py", CUTTER)
    assert variant_names(["./cutter.py"]).keys() == {"./cutter.py", *variant_names([])}
    assert variant_names(["./cutter.py", "prefix"]).keys() == {"./cutter.py"}


def test_the_scout_passes_over_exactly_the_arms_that_change_nothing():
    arms = tuple(arm for family in variant_names([]).values() for arm in family[:2])
    settings = {"scenarios": ("smoke",), "context_limit": 1500}
    played = execute(plan_for(Settings(arms=arms, **settings))).trials
    unchanged = {t.start.arm for t in played if not any(call.changed for call in t.calls)}
    baseline = plan_for(Settings(arms=("prefix",), **settings))
    assert [*inactive_arms([*map(resolve_arm, arms)], baseline).values()] == [unchanged]
    assert 3 < len(unchanged) < len(arms) - 3


def test_the_whole_search_picks_the_plainest_of_the_arms_that_never_resend_a_file(tune):
    found = tune(REREADS).json
    assert found["arm"] == found["pick"] and found["arm"] in ("dedupe-reads", "cache-aware")
    assert {"reminder-inline", "truncate-outputs:max_tokens=500"} <= set(found["never_acted"])
    assert found["trials"] <= found["candidates"] - len(found["never_acted"]) + 3 * 5
    assert found["confirmation"]["seeds_matter"] is False


@pytest.mark.slow
def test_the_printed_commands_give_the_printed_figures(cli, tune, write):
    write("my cutter.py", CUTTER)
    flags = ("--seed", 7, "--price", "1,0.5,2", "--context-limit", "20k", "--turns", 2)
    flags += ("--min-kept", 0)
    arms = ("./my cutter.py", "dedupe-reads")
    found = tune(READS_AND_OUTPUT, *flags, arms=arms).json
    assert set(found["arm"].split("+")) == {"./my cutter.py:size=4000", "dedupe-reads"}
    last_line = tune(READS_AND_OUTPUT, *flags, arms=arms, format="table").out.splitlines()[-1]
    assert shlex.split(last_line) == ["--arm", found["arm"]]

    confirmation = found["confirmation"]
    assert confirmation["seeds_matter"] and "--seed 8 --repeats 5" in confirmation["command"]
    again = cli(*shlex.split(confirmation["command"])[1:], "--format", "json").json
    for score in confirmation["arms"]:
        costs = [trial["cost"] for trial in again["trials"] if trial["arm"] == score["arm"]]
        assert score["cost"] == pytest.approx(sum(costs) / 5)
    ratio = confirmation["arms"][0]["to_baseline"]
    assert ratio["interval"][0] < ratio["value"] < ratio["interval"][1] < 1


@pytest.mark.slow
def test_min_kept_moves_the_pick_and_the_trade_offs_stay(tune, write):
    write("cutter.py", CUTTER)
    arms = ("./cutter.py", "prefix")
    found = tune(READS_AND_OUTPUT, arms=arms).json
    assert (found["arm"], found["lossy"][0]) == ("prefix", "./cutter.py:size=4000")
    assert tune(READS_AND_OUTPUT, "--min-kept", 0, arms=arms).json["arm"] == found["lossy"][0]
    found = tune(READS_AND_OUTPUT, "--min-kept", "100%", arms=arms).json
    assert found["arm"] == "prefix"
    rows = found["trade_offs"]
    assert [row["arm"] for row in rows] == [
        "prefix",
        *(f"{arms[0]}:size={n}" for n in (4000, 6000)),
    ]
    assert rows[1]["cost"] < rows[2]["cost"] and rows[1]["kept"] < rows[2]["kept"]


def test_an_arm_that_forgets_is_named_and_never_picked(tune):
    printed = tune(REREADS, "--context-limit", 1800, arms=["sliding-window"], format="markdown")
    assert "stopping early with prefix and accepting the losses of sliding-window" in printed.out
    assert "No pick" in printed.out and "Use:" not in printed.out


@pytest.mark.slow
def test_a_pick_that_only_suited_the_seed_is_reported(cli, tune, write):
    """This arm forgets unless it is given the very text that the search sees."""
    write("peek.py", "def arm(messages):\n    print(messages[0])\n    return messages\n")
    seen = cli("run", write("w.yaml", REREADS), "--arm", "./peek.py").err.splitlines()[0]
    write(
        "lucky.py",
        f"""
        def arm(messages):
            return messages if messages[0] == {seen} else messages[1:] or messages
        """,
    )
    arms = ["dedupe-reads+./lucky.py", "prefix"]
    found = tune(REREADS, arms=arms).json
    assert (found["pick"], found["confirmation"]["holds"], found["arm"]) == (
        arms[0],
        False,
        "prefix",
    )
    assert "does not hold up" in tune(REREADS, arms=arms, format="table").out


def test_an_arm_that_raises_or_prints_spoils_nothing_else(tune, write):
    write("bad.py", "def arm(messages):\n    print('hello')\n    return 1 / 0\n")
    printed = tune(REREADS, arms=["./bad.py", "dedupe-reads"])
    assert printed.code == 3 and printed.json["arm"] == "dedupe-reads"
    assert "ZeroDivisionError at bad.py:3" in printed.json["failures"]["./bad.py"]


def test_when_nothing_fits_there_is_no_pick(tune):
    printed = tune(REREADS, "--context-limit", 10, arms=["dedupe-reads"], format="table")
    assert "the very first step does not fit" in printed.out and "--arm" not in printed.out


@pytest.mark.slow
def test_workers_give_the_same_result_on_several_scenarios(tune):
    flags = ("smoke", "--turns", 2, "--arm", "dedupe-reads")
    assert tune(REREADS, *flags, "--jobs", 2).out == tune(REREADS, *flags).out


@pytest.mark.parametrize(
    ("search", "flags", "said"),
    [
        ({}, ("--min-kept", 80), "write 80%"),
        ({}, ("--min-kept", "120%"), "more than 100%"),
        ({}, ("--provider", "openai", "--provider", "groq"), "one at a time"),
        ({"sise": [1]}, (), "Did you mean 'size'"),
        ({"size": ["1+a"]}, (), "as one setting"),
        ({"size": 5}, (), "as lists"),
        ({"size": list(range(3000))}, (), "3,000 points"),
    ],
)
def test_bad_input_is_refused(tune, write, search, flags, said):
    write("cutter.py", CUTTER.replace('{"size": [6000, 4000, 100_000]}', json.dumps(search)))
    printed = tune(REREADS, *flags, arms=["./cutter.py"])
    assert (printed.code, printed.out) == (2, "") and said in printed.err


def test_a_trial_is_not_played_if_its_result_is_known(cli, write, monkeypatch):
    played = []

    def play(trial):
        played.append((trial.start.scenario, trial.start.arm))
        return trial_result(trial)

    monkeypatch.setattr(evaluator, "trial_result", play)
    scenarios = write("rereads.yaml", REREADS), save("log.jsonl", session([10, 10]))
    flags = ("--provider", "anthropic", "--arm", "dedupe-reads", "--format", "json")
    confirmation = cli("tune", *scenarios, *flags, "--jobs", 1).json["confirmation"]
    # The search skips the arm in the log, where it has nothing to do.
    assert played[:3] == [("rereads", "prefix"), ("log", "prefix"), ("rereads", "dedupe-reads")]
    # Each of the two arms plays the scenario on six seeds, and the log only once.
    assert len(played) == 2 * 6 + 2
    trials = cli(*shlex.split(confirmation["command"])[1:], "--format", "json").json["trials"]
    for score in confirmation["arms"]:
        in_full = sum(trial["cost"] for trial in trials if trial["arm"] == score["arm"]) / 5
        assert score["cost"] == pytest.approx(in_full, rel=1e-12)


def test_an_arm_whose_edits_are_the_servers_is_never_taken_for_idle():
    baseline = plan_for(
        Settings(scenarios=("smoke",), arms=("prefix",), providers=("anthropic",), turns=1)
    )
    arms = map(resolve_arm, ["anthropic-clearing:trigger=500", "sliding-window"])
    assert [*inactive_arms([*arms], baseline).values()] == [{"sliding-window"}]
