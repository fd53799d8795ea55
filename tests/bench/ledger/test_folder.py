import json
from pathlib import Path

import pytest

from outlast.bench.ledger import folder
from support.serving import serving

RUN = ("run", "smoke", "--arm", "prefix", "--out", "out", "--format", "json")
USAGE, TRACE, MANIFEST = (Path("out", name) for name in ("usage.jsonl", "trace.jsonl", "run.json"))


def rewrite(path, change):
    path.write_text("".join(change(path.read_text().splitlines(keepends=True))))


def test_a_folder_that_holds_a_run_is_not_overwritten(cli):
    cli(*RUN)
    before = USAGE.read_bytes()
    again = cli(*RUN, "--seed", 5)
    assert (again.code, USAGE.read_bytes()) == (2, before)
    assert "--out out: it already holds a run" in again.err


def test_lost_lines_are_not_a_cheaper_trial_and_a_resume_restores_them(cli):
    whole = cli(*RUN).json
    rewrite(USAGE, lambda lines: lines[:3])
    assert cli("report", "out", "--format", "json").json["trials"][0]["status"] == "error"
    assert cli("run", "--resume", "out", "--format", "json").json == whole


def test_a_call_whose_trace_line_is_lost_is_not_paid_for_again(cli):
    with serving() as url:
        cli(*RUN, "--base-url", url)
        rewrite(TRACE, lambda lines: lines[:5])
        Path("out/trials.jsonl").write_text("")
        before = USAGE.read_bytes()
    resumed = cli("run", "--resume", "out", "--base-url", url, "--retries", 0)  # it has stopped
    assert (resumed.code, USAGE.read_bytes()) == (0, before)


@pytest.mark.parametrize("again", [("--replay", "out"), ("--resume", "out")])
def test_the_trace_is_read_once_however_many_trials_it_holds(cli, monkeypatch, again):
    whole = cli(*RUN, "--repeats", 3).json["trials"]
    Path("out/trials.jsonl").write_text("")
    read, opened = folder._read_lines, []
    monkeypatch.setattr(folder, "_read_lines", lambda path: opened.append(path) or read(path))
    assert cli("run", *again, "--format", "json").json["trials"] == whole
    assert opened.count(TRACE) == 1


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda lines: lines + lines[:1], "call 1 is there twice"),
        (
            lambda lines: [json.dumps(json.loads(lines[0]) | {"cost": float("nan")}) + "\n"],
            ":1: cost",
        ),
        (lambda lines: ["[]\n"], "usage.jsonl:1"),
    ],
)
def test_a_damaged_ledger_is_refused(cli, change, words):
    cli(*RUN)
    rewrite(USAGE, change)
    printed = cli("report", "out")
    assert printed.code == 2
    assert words in printed.err


def test_added_keys_are_ignored_and_a_newer_format_is_refused(cli):
    whole = cli(*RUN).json
    manifest = json.loads(MANIFEST.read_text())
    manifest["providers"]["generic"]["cache"]["novelty"] = 1
    MANIFEST.write_text(json.dumps(manifest))
    assert cli("report", "out", "--format", "json").json == whole
    MANIFEST.write_text(json.dumps(manifest | {"format": 2}))
    assert "upgrade" in cli("report", "out").err
