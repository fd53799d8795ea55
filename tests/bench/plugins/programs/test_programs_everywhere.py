"""Filters and proxies work wherever an arm does, and start only when the user names them."""

import json
import shlex
from pathlib import Path

import pytest

from support import logs
from support.playing import play
from support.programs import PYTHON_CLEAR, SCENARIO, figures, filter_file, program, proxy_file
from support.serving import serving

slow = pytest.mark.slow
BOTH = pytest.mark.parametrize("file_for", [filter_file, proxy_file])
MARKING = ["sh", "-c", "touch started; cat"]


def ledger(folder):
    return Path(folder, "usage.jsonl").read_text()


def test_a_scenario_never_starts_a_program(cli, write):
    arm = program("filter", MARKING)
    printed = cli("run", write("chat.yaml", f"arms: [{arm}]\nturns: [{{user: Hi, reply: Hello}}]"))
    for refused in (printed, cli("run", arm)):
        assert (refused.code, "Give it with --arm" in refused.err) == (2, True)
    assert not Path("started").exists()


def test_a_run_folder_starts_a_program_only_if_it_is_named_again(cli):
    arm = program("filter", MARKING)
    assert cli("run", "smoke", "--turns", 1, "--arm", arm, "--out", "run").code == 0
    Path("started").unlink()
    for flag in ("--resume", "--replay"):
        refused = cli("run", flag, "run")
        assert (refused.code, f"runs the code of {arm}" in refused.err) == (2, True)
    assert cli("report", "run").code == 0
    assert not Path("started").exists()
    assert cli(*shlex.split(refused.err.splitlines()[-1])[1:]).code == 0
    assert Path("started").exists()


def test_the_other_arms_finish_when_a_program_is_missing(cli):
    arms = ["--arm", program("proxy", ["no-such-proxy"]), "--arm", "prefix"]
    missing, prefix = cli("run", "smoke", "--turns", 1, *arms, "--format", "json").json["trials"]
    assert (missing["status"], prefix["status"]) == ("error", "completed")
    assert "no-such-proxy was not found on PATH. Install it" in missing["message"]


@slow
@BOTH
def test_a_run_is_resumed_replayed_checked_and_explained(cli, write, file_for):
    arms = ["--arm", "prefix", "--arm", arm := file_for("clear")]
    run = ["run", write("work.yaml", SCENARIO), *arms]
    assert cli(*run, "--jobs", 2, "--out", "whole").code == 0
    assert cli(*run, "--max-total-tokens", 6_000, "--out", "cut").code == 3
    assert cli("run", "--resume", "cut", *arms, "--max-total-tokens", "1M").code == 0
    assert cli("check", "cut", "--baseline", "whole").code == 0
    assert cli("run", "--replay", "whole", *arms, "--out", "again").code == 0
    assert ledger("again") == ledger("whole")
    assert "[cleared]" in cli("show", "whole", "--arm", arm, "--call", 3).out
    assert arm in cli("explain", "whole").out

    file_for("clear", quiet=True)
    edited = cli("run", "--resume", "whole", *arms)
    assert (edited.code, arm in edited.err) == (2, True)


@slow
@BOTH
def test_a_live_run_sends_what_the_program_made_and_keeps_the_key_from_it(monkeypatch, file_for):
    monkeypatch.setenv("MINE", "private-123456")
    arm = file_for("summarise")
    file = json.loads(Path(arm).read_text())
    file["command"] = ["sh", "-c", 'env > seen; exec "$@"', "sh", *file["command"]]
    Path(arm).write_text(json.dumps(file))
    served = []
    with serving(on_call=served.append) as url:
        played = play(SCENARIO, arm, base_url=url, api_key_env="MINE")
    assert played.end.status == "completed"
    assert [call.request["messages"] for call in served] == [r["messages"] for r in played.requests]
    assert "summary" in {call.purpose for call in played.calls}
    assert "OUTLAST_MODEL" in Path("seen").read_text()
    assert "private" not in Path("seen").read_text()


@slow
@pytest.mark.parametrize(
    "source", ["smoke", "review", "fan-out", pytest.param(logs.claude_code, id="log")]
)
def test_chains_of_programs_play_any_workload_as_python_does(source):
    name = str(logs.save("log", source())) if callable(source) else source
    chain = f"{proxy_file(api='anthropic')}+{filter_file('clear')}+dedupe-reads"
    in_python = f"{PYTHON_CLEAR}+dedupe-reads"
    assert figures(play(name, chain, turns=2)) == figures(play(name, in_python, turns=2))


@slow
def test_tune_tries_a_program(cli):
    arms = ["--arm", "prefix", "--arm", arm := program("filter", ["cat"])]
    printed = cli("tune", "smoke", "--turns", 1, *arms)
    assert (printed.code, arm in printed.out) == (0, True)
