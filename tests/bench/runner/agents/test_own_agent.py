import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from outlast.bench.runner.agents import events
from support.agents import agent_file, command
from support.playing import play
from support.programs import PYTHON_CLEAR, SCENARIO, figures, program

pytestmark = pytest.mark.usefixtures("scratch_root")
slow = pytest.mark.slow


@pytest.fixture
def scratch_root(tmp_path, monkeypatch):
    """Scratch folders are made here, and none may be left after a test."""
    root = tmp_path / "scratch"
    root.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(root))
    yield root
    assert list(root.iterdir()) == []


def purposes(played):
    return [call.purpose for call in played.calls]


def test_an_agent_that_changes_nothing_has_the_figures_of_prefix():
    played = play(SCENARIO, agent_file(), "anthropic")
    assert figures(played) == figures(play(SCENARIO, "prefix", "anthropic"))
    assert (played.breaks, played.end.warnings) == ([], [])
    assert not any(call.changed for call in played.calls)


def test_an_agent_has_the_figures_of_the_same_rule_in_python():
    played, in_python = play(SCENARIO, agent_file("clear")), play(SCENARIO, PYTHON_CLEAR)
    assert figures(played) == figures(in_python)
    assert played.total("rereads") == 1
    for field in ("dropped_tokens", "dropped", "changed", "stale_copies"):
        assert [getattr(call, field) for call in played.calls] == [
            getattr(call, field) for call in in_python.calls
        ]


@slow
@pytest.mark.parametrize("scenario", ["smoke", "bugfix"])
def test_it_fetches_again_what_the_rule_in_python_does(scenario):
    played, in_python = (
        play(scenario, arm, turns=5) for arm in (agent_file("clear"), PYTHON_CLEAR)
    )
    assert figures(played) == figures(in_python)
    assert played.total("rereads") > 4


@slow
@pytest.mark.parametrize(("scenario", "turns"), [("agent-day", 27), ("review", 4), ("fan-out", 3)])
def test_it_costs_what_prefix_costs_on_bundled_scenarios(scenario, turns):
    played = play(scenario, agent_file(), "anthropic", turns=turns)
    plain = play(scenario, "prefix", "anthropic", turns=turns)
    assert played.end.status == "completed", played.end.message
    assert played.total("cost") == pytest.approx(plain.total("cost"), rel=0.001)
    assert (purposes(played), played.breaks, played.lost) == (purposes(plain), plain.breaks, {})


@pytest.mark.parametrize(
    ("marker", "provider", "warns"),
    [("", "anthropic", True), ("marker", "anthropic", False), ("", "generic", False)],
)
def test_an_agent_on_claudes_api_is_told_if_it_places_no_cache_marker(marker, provider, warns):
    chat = "turns:\n  - {user: Hello., reply: Hello.}"
    played = play(chat, agent_file(f"claude-api,{marker}"), provider)
    assert played.end.status == "completed", played.end.message
    assert played.end.warnings == [events.NO_MARKERS] * warns


def test_a_warning_about_one_of_several_arms_names_it(cli, write):
    chat = write("chat.yaml", "turns: [{user: Hello., reply: Hello.}]")
    arms = ["--arm", "prefix", "--arm", agent_file("claude-api")]
    ran = cli("run", chat, "--provider", "anthropic", *arms, "--format", "json")
    assert f"agent-claude-api.yaml: {events.NO_MARKERS}" in ran.err


def test_side_calls_are_charged_and_take_no_step():
    played, plain = play(SCENARIO, agent_file("side,wrap"), turns=1), play(SCENARIO, turns=1)
    assert purposes(played) == ["side", "side", "ping", "side", "step"] * 3
    assert all(call.cost for call in played.calls)
    assert [call.output_tokens for call in played.steps] == [c.output_tokens for c in plain.steps]
    assert (played.breaks, played.lost, played.steps[-1].kept) == ([], {}, 1)


@slow
@pytest.mark.parametrize(("modes", "size"), [("compact", 1_000), ("compact,transcript", 300)])
def test_the_call_after_a_compaction_is_the_step(modes, size):
    played = play(SCENARIO, agent_file(modes))
    # The first turn leaves six messages, so the second begins with a summary and loses a.py.
    assert purposes(played) == ["step"] * 3 + ["summary", "reread"] + ["step"] * 2 + [
        "summary",
        "step",
    ]
    assert {call.output_tokens for call in played.calls if call.purpose == "summary"} == {size}
    assert (played.steps[-1].forgotten, played.steps[-1].summarised) == (2, 2)


@slow
def test_a_reminder_after_the_history_does_not_hide_the_step():
    played = play(SCENARIO, agent_file("remind"))
    assert (purposes(played), played.breaks) == (["step"] * 6, [2, 3, 4, 5, 6])


def test_a_call_that_cannot_be_placed_ends_the_trial_and_is_shown():
    played = play(SCENARIO, agent_file("astray"))
    assert (played.end.status, purposes(played)) == ("error", ["side"])
    assert "could not be placed: it had 2 messages and 3 tools" in played.end.message
    assert 'ended with the user message "Something else."' in played.end.message


@slow
def test_a_prompt_that_does_not_fit_is_refused_and_the_agent_may_recover():
    plain = play(SCENARIO, context_limit=1_000)
    full = play(SCENARIO, agent_file(quiet=True), context_limit=1_000)
    assert (full.end.status, full.end.message) == ("exhausted", plain.end.message)
    # Its summary of 1,000 tokens cannot fit, and it gives up.
    stuck = play(SCENARIO, agent_file("compact", quiet=True), context_limit=1_000)
    assert (stuck.end.status, stuck.calls[-1].step, len(stuck.steps)) == ("exhausted", 4, 3)
    recovered = play(SCENARIO, agent_file("recover"), context_limit=1_000)
    assert (recovered.end.status, recovered.steps[-1].forgotten) == ("completed", 1)


@slow
def test_events_that_cannot_be_played_are_named():
    scenario = """
        turns:
          - {user: One., steps: [{run: ls}], interrupted: true}
          - user: Two.
            restart: true
            idle: 1h
            steps: [{run: ls}, {compact: true, add_tools: [{name: more}]}]
            reply: Done.
    """
    played = play(scenario, agent_file(), "anthropic")
    assert (played.end.status, played.lost) == ("completed", {})
    named = ("interrupted turn", "pause", "restart", "compaction was not", "changed within a turn")
    assert len(played.end.warnings) == len(named)
    assert all(words in line for words, line in zip(named, played.end.warnings, strict=True))


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo no module >&2; exit 3", 'exited with status 3. Its last words: "no module".'),
        pytest.param("sleep 60", "did not call the model or end its turn within 0.3 s", marks=slow),
        pytest.param("while :; do echo .; done", "within 0.3 s", marks=slow),
        pytest.param("read l; echo '{\"done\": true}'; sleep 9", "ended its turn with", marks=slow),
        pytest.param("tr '\\0' x < /dev/zero", "printed more than", marks=slow),
    ],
)
def test_a_failure_ends_the_trial_with_its_cause(script, message):
    timeout = 0.3 if "0.3" in message else 20
    end = play(SCENARIO, program("agent", ["sh", "-c", script], timeout=timeout, quiet=True)).end
    assert end.status == "error"
    assert message in end.message


@slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_leaves_no_process_or_folder(scratch_root, number):
    arm = program("agent", ["sh", "-c", "sleep 60 & echo $! > child.part; mv child.part pid; wait"])
    run = [sys.executable, "-m", "outlast", "run", "smoke", "--arm", arm]
    outlast = subprocess.Popen(run, env={**os.environ, "TMPDIR": str(scratch_root)})
    while not Path("pid").exists() and outlast.poll() is None:
        time.sleep(0.05)
    outlast.send_signal(number)
    outlast.wait()
    deadline = time.monotonic() + 20
    while any(scratch_root.iterdir()) and time.monotonic() < deadline:
        time.sleep(0.05)
    with pytest.raises(ProcessLookupError):
        os.kill(int(Path("pid").read_text()), 0)


@slow
def test_the_other_commands_read_an_agents_run(cli, write):
    scenario = write("work.yaml", SCENARIO)
    arm = program("agent", command("clear"), version=["sh", "-c", "echo stand-in v1.2.3"])
    ran = cli("run", scenario, "--arm", "prefix", "--arm", arm, "--out", "run")
    assert (ran.code, "agent.yaml: Version 1.2.3." in ran.out) == (0, True)
    trial = cli("report", "run", "--format", "json").json["trials"][1]
    assert trial["opening_tokens"] == trial["scenario_opening_tokens"] > 100
    assert "[cleared]" in cli("show", "run", "--arm", arm, "--call", "3").out
    assert len(cli("explain", "run", "--format", "json").json["breaks"]) == trial["breaks"] > 0
    assert "a folder may not do by itself" in cli("run", "--replay", "run").err
    assert cli("run", "--replay", "run", "--arm", arm, "--out", "again").code == 0
    assert cli("check", "again", "--baseline", "run").code == 0


@slow
@pytest.mark.parametrize(("modes", "rates"), [("", (2, 10)), (",haiku", (1, 5))])
def test_a_summary_has_its_own_models_prices_and_pays_for_no_write(modes, rates):
    played = play(SCENARIO, agent_file(f"compact,transcript{modes}"), "anthropic")
    summary = next(call for call in played.calls if call.purpose == "summary")
    assert (summary.cached_tokens, summary.cache_write_tokens) == (0, 0)
    assert summary.cost == pytest.approx((summary.prompt_tokens * rates[0] + 300 * rates[1]) / 1e6)
    assert (played.end.status, played.end.warnings) == ("completed", [])
