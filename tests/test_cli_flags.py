"""Paths, repeated flags and suffixes, as people type them."""

import io
import sys
from pathlib import Path

import pytest

import outlast
from outlast.cli import main
from support import logs

RUN = ("run", "smoke", "--arm", "prefix", "--turns", 1)


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return tmp_path / "home"


def test_a_tilde_is_the_home_folder_in_every_path(cli, write, home):
    logs.save(home / "log", logs.claude_code())
    write("home/prices.yaml", "claude-x: {input: 1, cached: 0.1, output: 2}")
    write("home/p.yaml", "model: m\nprices: {input: 1, output: 2}")
    write("home/text", "Be brief.")
    write("home/s.yaml", "system: {file: ~/text}\nturns: [{user: Hi, reply: Hello}]")
    for command in (
        "init ~/start",
        "run ~/s.yaml --provider=~/p.yaml --arm prefix --out=~/run --output=~/run.txt",
        "run --resume=~/run",
        "run --replay=~/run --out ~/again",
        "report ~/run",
        "show ~/run --call 1",
        "check ~/again --baseline=~/run",
        "compare --cold-run=~/run --warm-run=~/again",
        "prompts ~/run --out=~/prompts",
        "import ~/log --prices=~/prices.yaml --output=~/imported.yaml",
        "spend ~/log --prices=~/prices.yaml",
        "explain ~/log --provider=~/p.yaml",
    ):
        assert cli(*command.split()).code == 0, command
    assert outlast.report(Path("~/run")) == outlast.report(home / "run")
    assert outlast.explain("~/log")["requests"] == len(logs.SESSION)
    assert [*Path().iterdir()] == [Path("home")]
    assert {"start", "run.txt", "prompts", "imported.yaml"} < {each.name for each in home.iterdir()}


def test_a_name_that_only_starts_with_a_tilde_is_left_alone(cli):
    assert cli("spend", logs.save("~nobody-here", logs.claude_code())).code == 0


@pytest.mark.parametrize(
    "flags",
    [
        "--turns 2",
        "--max-cost 1 --max-cost 100",
        "--format json --format csv",
        "--output a --output b",
        "--stream --no-stream",
        "--api-key-env sk-secret --api-key-env KEY",
    ],
)
def test_a_flag_with_two_values_is_refused(cli, flags):
    printed = cli(*RUN, *flags.split())
    assert printed.code == 2 and f"{flags.split()[0]} takes one value" in printed.err
    assert "secret" not in printed.err and not [*Path().iterdir()]


def test_the_same_value_may_be_given_twice(cli):
    twice = "--context-limit 32k --context-limit 32000 --no-stream --no-stream --turns 1"
    more = "--format json --format json --output a --output ./a --per-turn --per-turn"
    assert cli(*RUN, *twice.split(), *more.split()).code == 0


def test_a_keyword_with_two_values_is_refused():
    with pytest.raises(outlast.OutlastError, match="--turns takes one value"):
        outlast.run("smoke", turns=[1, 2])


@pytest.mark.parametrize(
    ("command", "name", "format"),
    [
        ("report r", "a.HTML", "html"),
        ("report r", "a.htm", "html"),
        ("report r", "a.json", "json"),
        ("report r", "a.csv", "csv"),
        ("report r", "a.md", "markdown"),
        ("report r", "a.txt", "table"),
        ("report r --format csv", "a.html", "csv"),
        ("report r --chart cost", "a.svg", "table"),
        ("report r --chart cost", "a.html", "table"),
        ("check r --baseline r", "a.xml", "junit"),
    ],
)
def test_the_suffix_chooses_the_format(cli, command, name, format):
    cli(*RUN, "--out", "r")
    assert cli(*command.split(), "--output", name).code == 0
    assert Path(name).read_text() == cli(*command.split(), "--format", format).out


@pytest.mark.parametrize(
    ("command", "name", "fix"),
    [
        ("tune smoke", "a.html", "--format table|markdown|json"),
        ("run smoke", "a.pdf", ".html"),
        ("report r --chart cost", "a.json", ".svg"),
    ],
)
def test_a_suffix_that_cannot_be_written_is_refused_before_any_work(cli, command, name, fix):
    printed = cli(*command.split(), "--output", name)
    assert printed.code == 2 and fix in printed.err and not [*Path().iterdir()]


@pytest.mark.parametrize(("on_terminal", "written"), [(False, "日本"), (True, r"\u65e5\u672c")])
def test_redirected_output_is_utf8_whatever_the_code_page(monkeypatch, on_terminal, written):
    for name in ("stdout", "stderr"):
        monkeypatch.setattr(sys, name, stream := io.TextIOWrapper(io.BytesIO(), "cp1252"))
        stream.isatty = lambda: on_terminal
    assert [main(["init", "日本"]) for _ in range(2)] == [0, 2]
    for stream in (sys.stdout, sys.stderr):
        assert written.encode() in stream.buffer.getvalue()
