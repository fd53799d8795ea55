"""Importing a folder of logs, and playing a folder of scenarios."""

from dataclasses import replace
from pathlib import Path

import pytest

from outlast.errors import InputError
from outlast.logs.importer.workloads import load_workloads
from support import logs, request_logs
from support.logs import SESSION, save

SCENARIO = "turns:\n  - {user: a, reply: b}\n"


def names(folder):
    return [workload.name for workload in load_workloads([folder])]


def test_a_team_pools_redacted_sessions(cli):
    save("one/secret-shop/a.jsonl", logs.pi(SESSION[:3]))
    save("two/secret-shop/a.jsonl", logs.cline([replace(c, output=40) for c in SESSION]))
    for person in ("one", "two"):
        assert cli("import", person, "--redact", "--output", "pool").code == 0
    save("one/secret-shop/a.jsonl", logs.pi())
    assert "Wrote 1 scenario in pool" in cli("import", "one", "--redact", "--output", "pool").err
    files = [*Path("pool").iterdir()]
    assert len(files) == 2
    assert not any(word in f"{f}{f.read_text()}" for f in files for word in ("secret", "shapes"))
    trials = cli("run", "pool", "--arm", "prefix", "--format", "json").json["trials"]
    assert [trial["steps_completed"] for trial in trials] == [5, 5]


def test_an_import_with_text_is_private_and_keeps_an_edit(cli):
    save("logs/a.jsonl", logs.pi())
    assert "Give --output FOLDER" in cli("import", "logs").err
    cli("import", "logs", "--output", "logs")
    [path] = Path("logs").glob("a-*.yaml")
    assert path.stat().st_mode & 0o077 == 0
    assert names("logs") == ["a"]  # The session is not played twice.
    path.write_text(edited := path.read_text().replace("Test it.", "Try it."))
    assert "was edited" in cli("import", "logs", "--output", "logs").err
    assert path.read_text() == edited


def test_a_folder_of_scenarios_may_hold_other_files_but_no_broken_scenario(write):
    Path("all/more").mkdir(parents=True)
    write("all/b.yaml", "turns:\n  - {user: {file: chat.json}, reply: b}\n")
    save("all/chat.json", request_logs.openai_messages())
    write("all/more/c.yml", SCENARIO)
    write("all/a.json", '{"turns": [{"user": "a", "reply": "b"}]}')
    write("all/prices.yaml", "m: {input: 1, output: 2}\n")
    assert names("all") == ["a", "b", "c"]
    write("all/d.yaml", SCENARIO.replace("reply", "replie"))
    with pytest.raises(InputError, match=r"d\.yaml:2"):
        names("all")


def test_sessions_that_start_alike_get_a_file_each(cli):
    for cached in (0, 1):
        save(f"logs/{cached}.jsonl", request_logs.trace([replace(SESSION[0], cached=cached)]))
    cli("import", "logs", "--redact", "--output", "pool")
    assert len([*Path("pool").iterdir()]) == 2
