import json
from pathlib import Path

import pytest

import outlast
from outlast.bench.ledger.folder import read_manifest


def test_values_are_read_as_the_command_reads_them(cli):
    flags = ("--arm", "prefix", "--context-limit", "128k", "--provider", "anthropic", "--turns", 2)
    printed = cli("run", "smoke", *flags, "--format", "json").json
    for arm, limit in (
        ("prefix", "128k"),
        (["prefix"], 128_000),
        (("prefix",), ["128k", "128,000"]),
    ):
        given = {"arm": arm, "context_limit": limit, "provider": "anthropic", "turns": "2"}
        result = outlast.run("smoke", **given, model=None, live=False, seed=[])
        assert (result, type(result)) == (printed, dict)


def test_a_resume_takes_from_the_run_what_is_not_given_again():
    outlast.run("smoke", arm="prefix", turns=1, stream=False, real_time=True, out=Path("out"))
    assert read_manifest(Path("out")).settings["stream"] is False
    assert outlast.run(resume="out", real_time=False)["trials"][0]["turns_completed"] == 1
    with pytest.raises(outlast.OutlastError, match="takes `stream` from the run"):
        outlast.run(resume="out", stream=True)


def test_a_function_logs_and_prints_nothing(capsys, logged):
    outlast.run("smoke", arm="prefix", max_total_tokens=1, out="out")
    assert capsys.readouterr() == ("", "")
    said = logged()
    assert "error: smoke / prefix / generic / repeat 1: stopped by --max-total-tokens" in said
    assert "info: Saved in out" in said


def test_a_share_is_read_once(cli):
    cli("run", "smoke", "--arm", "prefix", "--turns", 1, "--out", "out")
    assert cli("check", "out", "--baseline", "out", "--cost-tolerance", "500%").code == 0
    with pytest.raises(outlast.OutlastError, match="For per cent, write 5%"):
        outlast.check("out", baseline="out", cost_tolerance=5)


def test_a_cause_comes_back_as_plain_text(write):
    bodies = [{"model": name, "messages": [{"role": "user", "content": "Hi"}]} for name in "aab"]
    bodies[1:] = [
        {**b, "messages": [*b["messages"], {"role": "assistant", "content": "Yes"}]}
        for b in bodies[1:]
    ]
    found = outlast.explain(write("trace.jsonl", "\n".join(map(json.dumps, bodies))), fail_on="any")
    assert [(b["cause"], type(b["cause"])) for b in found["breaks"]] == [("model-changed", str)]
