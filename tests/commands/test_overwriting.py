"""--output replaces a report or other text, and nothing that Outlast reads."""

import gzip
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import zstandard

from outlast.commands.common.overwriting import refuse_to_replace
from support import logs
from support.every_format import WRITERS

STORED = Path(__file__).parents[1] / "fixtures" / "format-1"
LOG = "".join(json.dumps(line) + "\n" for line in logs.claude_code())
SCENARIO = "# Mine.\nsystem: Be brief.\nturns:\n  - user: Hi\n    reply: Hello\n"
INPUTS = {
    "gzip": gzip.compress(LOG.encode()),
    "cut gzip": gzip.compress(LOG.encode())[:30],
    "zstd": zstandard.compress(LOG.encode()),
    "utf-16": LOG.encode("utf-16"),
    "damaged start": b"\xff junk\n" * 5 + LOG.encode(),
    "half a line": LOG[:60].encode(),
    "damaged document": json.dumps(logs.atif(), indent=1).replace(",", "", 1).encode(),
    "unknown records": b'{"a": 1}\n{"a": 2}\n',
    "one request": b'{"model": "m", "messages": [{"role": "user", "content": "Hi"}]}',
    "scenario": SCENARIO.encode(),
    "utf-16 scenario": SCENARIO.encode("utf-16"),
    "broken scenario": SCENARIO.replace("Hi", "{Hi: : [").encode(),
    "json scenario": b'{"turns": [{"user": "Hi", "reply": "Hello"}]}',
    "profile": b"base_url: http://localhost:8080/v1\n",
    "misspelt profile": b"format: 1\nmodel: m\ncontext_limt: 8k\n",
    "json profile": b'{"model": "m", "context_limit": 8000}',
    "prices": b"my-model: {input: 1, output: 2}\n",
    "broken prices": b"my-model: {input: 1, output: 2\n",
    "program file": b"kind: filter\ncommand: [node, filter.mjs]\n",
    "broken program file": b'kind: proxy\ncommand: [squeeze, {{port}}\nenv: {A: "1"}\n',
    "script": b"#!/bin/sh\ncat\n",
    "summary": b'{"prompt_tokens": 9, "prefix_hash": "a"}',
}


def assert_survives(cli, path, *command):
    before = Path(path).read_bytes()
    printed = cli(*command, "--format", "json", "--output", path)
    assert printed.code == 2 and f"--output {path}: this is " in printed.err
    assert Path(path).read_bytes() == before


@pytest.mark.parametrize("format", WRITERS)
def test_a_log_survives_a_slip_of_the_shell(cli, format):
    first, second = (logs.save(name, WRITERS[format]()) for name in ("a", "b"))
    assert_survives(cli, first, "spend", second)


@pytest.mark.parametrize("kind", INPUTS)
def test_an_input_survives_whatever_it_is_called(cli, kind):
    Path("file").write_bytes(INPUTS[kind])
    Path("link.txt").symlink_to("file")
    assert_survives(cli, "link.txt", "list")


def test_a_database_an_arm_and_a_log_of_one_line_survive(cli, write):
    with closing(sqlite3.connect("opencode.db")) as database:
        database.execute("create table session (id)")
    Path("link").symlink_to(write("arm.py", "def mine(messages):\n    return messages\n"))
    write("short.jsonl", '{"type": "title"}\n')
    scripts = [str(write(name, "main()\n")) for name in ("filter.mjs", "filter.php", "filter.R")]
    for path in ("opencode.db", "arm.py", "link", "short.jsonl", *scripts):
        assert_survives(cli, path, "list")


@pytest.mark.parametrize("folder", ["run", "recording"])
def test_every_file_of_a_run_or_a_recording_survives(cli, folder):
    for path in Path(shutil.copytree(STORED / folder, folder)).iterdir():
        assert_survives(cli, path, "list")


@pytest.mark.parametrize(
    "command",
    [
        "run smoke", "tune smoke", "report r", "report r --chart cost", "show r --call 1",
        "check r --baseline r", "advise b", "explain b", "compare --cold-run b --warm-run b",
        "prompts r", "nightly",
    ],
)  # fmt: skip
def test_every_command_spares_a_log(cli, write, command):
    assert_survives(cli, write("a.jsonl", LOG), *command.split())


INCLUDING = "system: {file: %s}\nturns:\n  - {user: Hi, reply: Hello}\n"
FILTER = "kind: filter\ncommand: %s\n"


@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("run far/s.yaml", {"far/s.yaml": INCLUDING % "../text/mine.x"}),
        ("tune far", {"far/deep/s.yml": INCLUDING % "..\\..\\text\\mine.x"}),
        ("list", {"s.yaml": INCLUDING % "text/mine.x"}),
        ("list", {"text/f.yaml": FILTER % "[tclsh, mine.x]"}),
        ("run smoke --arm prefix+x/f.yaml", {"x/f.yaml": FILTER % "[sh, -c, . ../text/mine.x]"}),
        ("list", {"f.yaml": FILTER % '[tclsh, "{{folder}}/text/mine.x"]'}),
        ("list", {"f.yaml": FILTER % "[sh, start]", "start": "awk -f $HERE/mine.x"}),
        ("run text/s.yaml --set doc=mine.x", {"text/s.yaml": INCLUDING % '"{{doc}}"'}),
        ("run smoke --arm a.py:prompt=text/mine.x", {}),
        ("run smoke --arm a:arm", {"a.py": "import b", "b.py": "open(HERE / 'mine.x')"}),
        ("run smoke --provider x/p.yaml", {"x/p.yaml": "tokens: {huggingface: ../text/mine.x}"}),
        ("prompts text", {}),
    ],
)  # fmt: skip
def test_plain_text_survives_if_an_input_uses_it(cli, write, command, files):
    for name, text in files.items():
        write(name, text)
    write("text/mine.x", "Be brief.")
    assert_survives(cli, "text/mine.x", *command.split())


def test_what_a_stored_run_included_survives(cli, write, monkeypatch):
    write("work/far/s.yaml", INCLUDING % "../text/mine.txt")
    text = write("work/text/mine.txt", "Be brief.")
    monkeypatch.chdir("work")
    cli("run", "far/s.yaml", "--arm", "prefix", "--out", "../r")
    monkeypatch.chdir("..")
    assert_survives(cli, text, "report", "r")
    assert_survives(cli, text, "run", "--replay", "r")


def test_an_agents_settings_survive(cli, write, monkeypatch):
    settings = write("claude/settings.json", '{"promptCacheTtl": "1h"}')
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(settings.parent))
    assert_survives(cli, settings, "advise", write("log", LOG))


def test_a_report_that_inputs_only_mention_is_replaced(cli, write):
    call = "{tool: write, arguments: {file: report.md}, output: Wrote report.md}"
    write("s.yaml", f"turns:\n  - {{user: report.md, steps: [{call}], reply: Done}}\n")
    write("compose.yaml", "command: [outlast, run, s.yaml, --output, report.md]\n")
    write("a.py", '"""Try --output report.md"""\ndef arm(messages):\n    return messages\n')
    write("report.md", "old")
    assert cli("run", "s.yaml", "--arm", "a.py", "--output", "report.md").code == 0
    assert "a.py" in Path("report.md").read_text()


@pytest.mark.parametrize("text", ["", "old", "Notes: café\n\n- one\n", "{}", '{"old": true}'])
def test_other_text_is_replaced(cli, text):
    Path("file").write_bytes(text.encode("cp1252"))
    command = ("explain", STORED / "recording")
    assert cli(*command, "--output", "file").code == 0
    assert Path("file").read_text() == cli(*command).out


@pytest.mark.parametrize(
    ("command", "formats"),
    [
        ("list", "table markdown json"),
        ("report r", "table markdown json csv html"),
        ("report r --chart cost", "table"),
        ("show r --call 2 --full", "table markdown json"),
        ("check r --baseline r", "table markdown json junit"),
        ("spend log", "table markdown json csv html"),
        ("explain log --all", "table markdown json"),
        ("compare --cold-run r --warm-run r", "table markdown json"),
        ("prompts r", "table markdown json"),
        pytest.param("advise log --jobs 1", "table markdown json csv html", marks=pytest.mark.slow),
        pytest.param(
            "tune smoke --turns 2 --jobs 1", "table markdown json", marks=pytest.mark.slow
        ),
    ],
)
def test_an_earlier_report_is_replaced_even_if_it_quotes_inputs(cli, write, command, formats):
    turns = [{"user": SCENARIO, "reply": "Yes"}, {"user": LOG, "reply": "Yes"}]
    write("cache.yaml", json.dumps({"turns": turns}))
    write("log", LOG)
    cli("run", "cache.yaml", "--arm", "prefix", "--out", "r")
    for format in formats.split():
        cli(*command.split(), "--format", format, "--output", format)
        assert Path(format).stat().st_size
        refuse_to_replace(Path(format))


def test_an_import_replaces_only_an_import_that_nobody_has_edited(cli, write):
    write("log", LOG)
    logs.save("other", logs.codex())
    for log in ("log", "other"):
        assert cli("import", log, "--output", "s.yaml").code == 0
        assert Path("s.yaml").read_text() == cli("import", log).out
    assert_survives(cli, "s.yaml", "list")
    edited = Path("s.yaml").read_text().replace("Test it.", "Test all of it.")
    for text in (edited, SCENARIO, INPUTS["profile"].decode()):
        write("s.yaml", text)
        assert cli("import", "other", "--output", "s.yaml").code == 2
        assert Path("s.yaml").read_text() == text


def test_an_import_without_a_checksum_is_replaced_only_by_the_same_scenario(cli, write):
    lines = cli("import", write("log", LOG)).out.splitlines(keepends=True)
    earlier = "".join(line for line in lines if "Checksum" not in line)
    for text, code in ((earlier, 0), (earlier.replace("Test it.", "Edited."), 2)):
        assert cli("import", "log", "--output", write("s.yaml", text)).code == code
