"""A name from a log is text wherever it is shown, whatever characters it holds."""

import csv
import io
import json
import re
import shlex
from html.parser import HTMLParser
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import outlast
from outlast.io.write.document import Heading, Lines, Preformatted, Table
from outlast.io.write.terminal import emit
from outlast.io.write.text import as_markdown
from support import logs
from support.sessions import MODEL, session

NASTY = "=1|<script>\x1b[2J\n# `*a*`[b](c)\r\"'$(d)\u202e<!--&lt;"
PLAIN = "p" * len(NASTY)
CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]")
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
FORMATS = {
    "spend": "table markdown csv html",
    "advise": "table markdown csv html",
    "explain": "table markdown",
    "run": "table markdown csv html",
}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, *(name for name, _ in attributes)))

    def handle_data(self, data):
        self.text.append(data)


def without_paragraphs(html):
    """Its other tags. Equal notes are shown once, and a name may move a note's figures."""
    return [tag for tag in Page(html).tags if tag != ("p",)]


def logs_named(name):
    """Its file, project, session, title, model and tool have this name. So does a stray file."""
    lines = session([600, 600, 5], models=[MODEL, MODEL, MODEL, name], misses=[2])
    lines[1]["message"]["content"].append(logs.tool_use("t", name, file_path=name))
    lines[2:2] = [logs.claude_result("t", name, uuid="result", parentUuid=lines[1]["uuid"])]
    lines[3]["parentUuid"] = "result"
    lines = [line | {"cwd": f"/{name}", "sessionId": name} for line in lines]
    folder = Path("plain" if name == PLAIN else "nasty")
    logs.save(folder / f"{name}.jsonl", [{"type": "summary", "summary": name}, *lines])
    logs.save(folder / f"{name}2.jsonl", session([600, 600], name="other"))
    logs.save(folder / f"{name}.txt", [])
    return folder, logs.save("prices.json", {name: {"input": 1, "output": 2}})


def shown(command, name, capsys):
    folder, prices = logs_named(name)
    results = {
        "spend": lambda: [outlast.spend.result(folder, by=by) for by in (None, "project", "model")],
        "advise": lambda: [outlast.advise.result(folder, prices=p, jobs=1) for p in (None, prices)],
        "explain": lambda: [outlast.explain.result(folder, all=True)],
        "run": lambda: [outlast.run.result(folder, arm="prefix", price="1,1,1", jobs=1)],
    }[command]()

    def printed(result, format):
        capsys.readouterr()
        emit(result.render(format))
        return capsys.readouterr().out

    return [(f, printed(result, f)) for result in results for f in FORMATS[command].split()]


@pytest.mark.slow
@pytest.mark.parametrize("command", FORMATS)
def test_a_nasty_name_changes_no_structure(command, capsys):
    pairs = zip(shown(command, NASTY, capsys), shown(command, PLAIN, capsys), strict=True)
    seen = ""
    for (format, nasty), (_, plain) in pairs:
        assert not CONTROL.search(nasty.partition("<script")[0] if format == "html" else nasty)
        if format == "markdown":
            nasty, plain = MARKDOWN.render(nasty), MARKDOWN.render(plain)
        if format in ("markdown", "html"):
            assert without_paragraphs(nasty) == without_paragraphs(plain)
            seen += "".join(Page(nasty).text) * (format == "markdown")
        elif format == "csv":
            rows, usual = (list(csv.reader(io.StringIO(text))) for text in (nasty, plain))
            assert [*map(len, rows)] == [*map(len, usual)]
            assert not [cell for row in rows for cell in row if cell.startswith("=")]
    assert "script" in seen


@pytest.mark.slow
@settings(max_examples=300)
@example("<1@a.b>")
@example("1. a #")
@given(st.text("ab1 \t\n.)#>-+=*_`~|\\[]!<&;:@", min_size=1).filter(str.strip))
def test_any_text_in_markdown_reads_as_it_was_written(text):
    def rendered(text):
        table = Table(["x", "x"], [[text, text]], caption=text, notes=[text])
        blocks = [Heading(text), Lines([text]), table, Preformatted(text, text)]
        return Page(MARKDOWN.render(as_markdown(blocks)))

    page = rendered(text)
    assert page.tags == rendered(PLAIN).tags
    assert [piece.split() for piece in page.text if piece.strip() and piece != "x"] == [
        text.split()
    ] * 8


@pytest.mark.parametrize("name", ["a b", "it's $(x) `y`; z", "two\nlines"])
def test_a_command_to_paste_names_the_very_file(cli, name):
    text = json.dumps(logs.atif() | {"agent": {"name": "a", "model_name": MODEL}})
    Path(name).write_text(text)
    chains = ("spend", "advise", ()), ("spend", "explain", ()), ("advise", "tune", ("--jobs", 1))
    for command, following, flags in chains:
        printed = cli(command, name, *flags).out
        pasted = printed[printed.rindex(f"outlast {following} ") :].partition("\n\n")[0]
        assert shlex.split(pasted) == ["outlast", following, name]
