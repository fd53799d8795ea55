"""A folder's logs: on every core, and on disk until they are played."""

import errno
import os
import pickle
import shutil
from pathlib import Path

import pytest

import outlast
from outlast.bench.ledger.folder import read_manifest
from outlast.bench.scenario import spool as shelf
from outlast.errors import CutShort
from outlast.logs.importer.workloads import load_workloads
from support.logs import save
from support.sessions import session, warm_cost

ARMS = ["prefix", "summarise:threshold=8000,summary_tokens=100", "cache-aware"]


@pytest.fixture(autouse=True)
def folder():
    for name, pause in (("a", 600), ("b", 10), ("c", 20)):
        save(f"all/{name}/same-name.jsonl", session([pause] * 4, name=name))


def stored(run):
    return [Path(run, name).read_bytes() for name in ("usage.jsonl", "trace.jsonl")]


def test_every_core_is_used_by_default_and_changes_nothing(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 3)
    outlast.run("all", arm=ARMS, out="many")
    outlast.run("all", arm=ARMS, out="one", jobs=1)
    assert read_manifest(Path("many")).settings["jobs"] == 3
    assert stored("many") == stored("one")


def test_an_arm_is_not_touched_by_those_that_played_the_log_before_it():
    def trials(*arms):
        found = outlast.run("all/a", arm=arms)["trials"]
        return [trial for trial in found if trial["arm"] == arms[-1]]

    [alone], [last] = trials("prefix"), trials(*ARMS[::-1])
    assert alone["cost"] == last["cost"] and alone["prompt_tokens"] == last["prompt_tokens"]


def test_logs_of_one_name_resume():
    outlast.run("all", arm="prefix", out="whole", jobs=1)
    shutil.copytree("whole", "cut")
    for name in ("usage.jsonl", "trace.jsonl", "trials.jsonl"):
        Path("cut", name).write_text("")
    outlast.run(resume="cut")
    assert stored("cut")[0] == stored("whole")[0]


def test_a_log_waits_on_disk_and_travels_whole():
    workload = load_workloads(["all"])[0]
    assert (workload.scenario.turns, workload.turns) == ((), 5)
    assert len(pickle.loads(pickle.dumps(workload)).whole().scenario.turns) == 5


def test_a_full_temporary_folder_is_named(monkeypatch):
    def full(*place, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(shelf, "open", full, raising=False)
    with pytest.raises(CutShort, match=r"No space left on device\. Make room, or set TMPDIR"):
        load_workloads(["all"])


@pytest.mark.slow
def test_a_cluster_gives_the_same_advice_and_the_same_run():
    from distributed import LocalCluster

    place = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with LocalCluster(n_workers=1, threads_per_worker=2, **place) as cluster:
        advice = outlast.advise("all", scheduler=cluster.scheduler_address)
        assert cluster.scheduler.n_tasks >= 5  # two imports, and the replays of three
        outlast.run("all", arm=ARMS, out="far", scheduler=cluster.scheduler_address)
    assert advice == outlast.advise("all", jobs=1)
    outlast.run("all", arm=ARMS, out="near", jobs=1)
    assert stored("far") == stored("near")


def test_logs_that_a_shell_lists_are_told_of_in_one_line_and_keep_their_order(cli):
    paths = [f"./all/{name}/same-name.jsonl" for name in "cab"]
    printed = cli("run", *paths, "--arm", "prefix", "--jobs", 1, "--out", "listed").err
    assert printed.splitlines() == ["3 sessions.", "Saved in listed"]
    assert [each.source for each in read_manifest(Path("listed")).scenarios.values()] == paths


def test_a_log_too_deep_for_a_worker_plays_on_one_core(cli):
    lines = session([10], name="deep")
    lines[1]["message"]["content"] = [{"type": "tool_use", "id": "t", "name": "X", "input": "@"}]
    path = save("all/deep.jsonl", lines)
    path.write_text(path.read_text().replace('"@"', '{"a":' * 600 + "1" + "}" * 600))
    on_two, on_one = (cli("run", "all", "--arm", "prefix", "--jobs", jobs) for jobs in (2, 1))
    assert on_one.code == 0
    assert on_two.code == 0 or "nests too deeply to go to a worker. Use --jobs 1." in on_two.err


@pytest.mark.parametrize("given", [["two"], ["two/resumed.jsonl", "two/first.jsonl"]])
def test_a_resumed_sessions_copy_plays_once_whatever_the_files_times(cli, given):
    first, _ = save("two/first.jsonl", session([10])), save("two/resumed.jsonl", session([10] * 4))
    os.utime(first, (0, 0))
    trials = outlast.run(*given, arm="prefix", out="once")["trials"]
    assert sorted(trial["steps_completed"] for trial in trials) == [2, 3]
    assert sum(trial["cost"] for trial in trials) == pytest.approx(warm_cost(5, 300), rel=0.001)
    os.utime("two/resumed.jsonl", (0, 0))
    os.utime(first)
    assert cli("run", "--replay", "once").code == 0


def test_a_named_log_that_another_holds_whole_is_left_out_with_a_word(cli):
    shutil.copy("all/a/same-name.jsonl", "copy.jsonl")
    ran = cli("run", "all", "copy.jsonl", "--arm", "prefix", "--format", "json")
    assert len(ran.json["trials"]) == 3
    assert "Left out copy.jsonl, whose calls the other logs hold too." in ran.err


def test_a_named_folder_with_no_log_is_an_error_beside_others_too(cli):
    Path("empty").mkdir()
    ran = cli("run", "all", "empty", "--arm", "prefix")
    assert ran.code == 2 and "empty: there is no log in this folder" in ran.err
