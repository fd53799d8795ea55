"""Runs that an earlier release stored: Outlast has changed since, and the user has not."""

import json
import shlex
import shutil
from pathlib import Path

import pytest

from outlast import bundled
from outlast.bench.ledger.folder import read_run
from outlast.bench.plugins import arm_spec
from outlast.bench.runner.planning import plan
from outlast.gate.record_again import record_again_command
from support.logs import save
from support.serving import serving
from support.sessions import session

ARM = """
    from outlast import Arm, FileRead

    class Old(Arm):
        def __call__(self, context, env):
            return context.clear([r for r in context.of(FileRead) if env.is_over(r)], "Gone.")
"""
WORK = ("smoke", "--turns", 3)


def make_earlier(folder, **scenario):
    path = Path(folder, "run.json")
    manifest = json.loads(path.read_text())
    del manifest["revision"]
    for described in manifest["scenarios"].values():
        described |= scenario
    path.write_text(json.dumps(manifest))


@pytest.fixture
def earlier(cli, write, monkeypatch):
    """Runs as a release did whose `prefix`, `openai` profile and default arms were others."""
    arms = bundled.arms() | {"prefix": write("old/prefix.py", ARM)}
    profile = "model: old\nprices: {input: 0.01, cached: 0.001, output: 0.01}\ncontext_limit: 9k"
    profiles = bundled.providers() | {"openai": write("old/openai.yaml", profile)}

    def run(*flags):
        with monkeypatch.context() as patch:
            patch.setattr(bundled, "arms", lambda: arms)
            patch.setattr(bundled, "providers", lambda: profiles)
            patch.setattr(plan, "DEFAULT_ARMS", arm_spec.DEFAULT_ARMS[1:3])
            cli("run", *flags, "--out", "then")
        make_earlier("then")

    return run


def test_resume_and_replay_use_the_stored_profile_limit_and_arms(cli, earlier, write):
    scenario = write("plain.yaml", "turns: [{repeat: 3, user: {tokens: 300}, reply: Yes.}]")
    served = []
    with serving(on_call=served.append) as url:
        earlier(scenario, "--provider", "openai", "--base-url", url, "--max-total-tokens", 1000)
        before = len(served)
        flags = ("--base-url", url, "--max-total-tokens", "1M", "--format", "json")
        resumed = cli("run", "--resume", "then", *flags)
    assert resumed.code == 0 and 0 < before < len(served) == 6
    assert {call.request["model"] for call in served} == {"old"}
    assert not any("reasoning_effort" in call.request for call in served)
    assert [trial["arm"] for trial in resumed.json["trials"]] == [*arm_spec.DEFAULT_ARMS[1:3]]
    assert (
        cli("run", "--replay", "then", "--format", "json").json["trials"] == resumed.json["trials"]
    )


def test_a_changed_built_in_arm_is_named_and_the_other_trials_go_on(cli, earlier):
    earlier(*WORK, "--arm", "prefix", "--arm", "dedupe-reads", "--max-total-tokens", 2000)
    replayed = cli("run", "--replay", "then")
    assert replayed.code == 1 and "Outlast has changed the built-in arm prefix" in replayed.err
    resumed = cli("run", "--resume", "then", "--max-total-tokens", "1M", "--format", "json")
    assert "Outlast has changed the built-in arm prefix" in resumed.err
    assert [trial["status"] for trial in resumed.json["trials"]] == ["error", "completed"]
    assert cli("report", "then").code == 0


def test_a_failure_against_an_older_method_says_so_and_its_command_mends_it(cli, earlier):
    flags = (*WORK, "--provider", "openai", "--arm", "prefix")
    earlier(*flags)
    cli("run", *flags, "--out", "now")
    checked = cli("check", "now", "--baseline", "then")
    assert checked.code == 1 and "cost rose" in checked.out and "earlier release" in checked.out
    command = "outlast run smoke --arm prefix --provider openai --turns 3 --out then-2"
    assert command in checked.out.splitlines()
    for form in ("markdown", "json", "junit"):
        assert command in cli("check", "now", "--baseline", "then", "--format", form).out
    assert cli(*shlex.split(command)[1:]).code == 0
    checked = cli("check", "now", "--baseline", "then-2")
    assert checked.code == 0 and "earlier release" not in checked.out


def test_the_command_that_records_again_holds_every_setting_but_the_caps(cli, write, monkeypatch):
    write("my arm.py", ARM)
    write("-plain.yaml", "turns: [{repeat: 3, user: {tokens: 300}, reply: Yes.}]")
    write("mine.yaml", "model: mine")
    with serving() as url:
        flags = f"""./-plain.yaml --arm 'my arm.py' --arm prefix --provider mine.yaml --turns 2
            --baseline 'my arm.py' --min-kept 0 --max-missing 10% --context-limit 9k --repeats 2
            --seed 7 --price 1,0.1,2 --base-url {url} --model other --api chat --no-stream
            --replies live --real-time --probe --allow-outside-files --max-cost 0.5 --ideal-cache
            --max-total-tokens 1M --retries 0 --timeout 1.5m"""
        assert cli("run", *shlex.split(flags), "--out", "then").code == 0
        original = read_run(Path("then"))
        assert cli(*shlex.split(record_again_command(original))[1:]).code == 0
    uncapped = {**original.manifest.settings, "max_cost": None, "token_budget": None}
    assert read_run(Path("then-2")).manifest.settings == uncapped

    home = Path.cwd()
    monkeypatch.chdir("then-2")
    words = shlex.split(record_again_command(read_run(home / "then")))
    assert {str(home / name) for name in ("my arm.py", "mine.yaml", "then-3")} <= set(words)


def test_a_changed_importer_is_named_and_a_run_goes_on_if_it_sends_the_same(cli, write):
    turns = [{"role": role, "content": "Some words. " * 50} for role in ("user", "assistant") * 3]
    log, served = write("log.json", json.dumps({"messages": turns})), []
    flags = (log, "--arm", "prefix", "--arm", "dedupe-reads", "--max-total-tokens", 2800)
    with serving(on_call=served.append) as url:
        for folder, live in (("simulated", ()), ("same", ("--base-url", url))):
            assert cli("run", *flags, *live, "--out", folder).code == 3
            make_earlier(folder, digest="another")
        shutil.copytree("same", "other")

        def resume(folder):
            live = () if folder == "simulated" else ("--base-url", url)
            printed = cli("run", "--resume", folder, *live, "--max-total-tokens", "1M")
            assert "Outlast has changed the importer" in printed.err
            assert cli("report", folder).code == 0
            return printed.code

        assert (resume("simulated"), resume("same"), len(served)) == (0, 0, 6)
        write("log.json", json.dumps({"messages": turns}).replace("Some", "Other"))
        assert (resume("other"), len(served)) == (2, 6)
    replayed = cli("run", "--replay", "same")
    assert replayed.code == 1 and "Outlast has changed the importer" in replayed.err


def test_a_copied_log_that_played_then_still_replays_and_its_absence_fails_the_check(cli):
    first, copy = save("logs/a.jsonl", session([10])), Path("logs/b.jsonl")
    copy.write_text(first.read_text().replace('"id": "', '"id": "not yet a copy '))
    work = ("logs", "--arm", "prefix", "--provider", "generic")
    cli("run", *work, "--out", "then")
    make_earlier("then", digest="as it was imported then")
    shutil.copy(first, copy)
    replayed = cli("run", "--replay", "then", "--format", "json")
    assert [trial["scenario"] for trial in replayed.json["trials"]] == ["a", "b"]
    cli("run", *work, "--out", "now")
    checked = cli("check", "now", "--baseline", "then")
    assert checked.code == 1 and "but missing from this run" in checked.out
    assert "outlast run logs --arm prefix --provider generic --out then-2" in checked.out
