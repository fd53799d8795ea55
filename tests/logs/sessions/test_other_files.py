"""Finding logs in the agents' own folders, and refusing the files that are none."""

import json
import os
import zipfile
from pathlib import Path

import pytest

import outlast
from outlast.logs.sessions.detect import FORMATS
from support import logs
from support.every_format import WRITERS
from support.logs import save

USUAL_PLACES = {
    ".cache/.gemini/tmp/p/chats/session-1.jsonl": "gemini-cli",
    ".qwen/projects/p/chats/archive/a.jsonl": "qwen-code",
    ".codex/archived_sessions/rollout.jsonl": "codex",
    ".cline/data/sessions/s/s.messages.json": "cline",
}


@pytest.mark.parametrize("place", USUAL_PLACES)
def test_a_log_is_found_in_its_usual_place(place, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path)})
    save(place, WRITERS[USUAL_PLACES[place]]())
    assert [row["agent"] for row in outlast.spend()["sessions"]] == [USUAL_PLACES[place]]


def zipped(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("log.jsonl", json.dumps(logs.pi()))


@pytest.mark.parametrize("command", ["spend", "explain", "import", "run"])
@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("logs.zip", None, "a zip archive"),
        ("a.png", b"\x89PNG\r\n\x1a\n\0{{", "a binary file"),
        ("a.har", b'{\n "log": {"entries": []}}', "a HAR file"),
        ("a.md", b"\n# aider chat started at 9\n", "Aider's chat history"),
        ("a.csv", b"id,type,model,input\r\n1,GENERATION,m,{}", "a CSV file"),
    ],
)
def test_a_file_of_another_kind_is_named_with_the_formats(cli, command, name, content, reason):
    path = Path(name)
    path.write_bytes(content) if content else zipped(path)
    printed = cli(command, path)
    assert printed.code == 2 and f"it is {reason}" in printed.err
    assert all(known in printed.err for known in FORMATS)


@pytest.mark.parametrize("command", ["spend", "explain", "import"])
def test_a_scenario_is_said_to_be_one(cli, write, command):
    path = write("mine.yaml", "name: mine\nturns:\n  - {user: a, reply: b}\n")
    assert "it is a scenario. Play it with `outlast run`" in cli(command, path).err


@pytest.mark.slow
def test_public_samples_give_their_totals_or_a_true_refusal(corpus, cli):
    refusals = {"kimi-code": "Kimi Code", "inspect": "Inspect", "har": "HAR", "aider": "Aider"}
    for case in json.loads((corpus / "formats/index.json").read_text()):
        path = corpus / "formats" / case["file"]
        if name := refusals.get(case["format"]):
            assert all(name in cli(each, path).err for each in ("spend", "explain", "run"))
            continue
        total = outlast.spend(path)["total"]
        assert total["calls"] == case["model_calls"]
        for key in ("prompt_tokens", "cached_tokens", "output_tokens"):
            assert total[key] == case[f"sum_{key}"]
        assert cli("run", path, "--arm", "prefix").code == cli("import", path).code == 0
