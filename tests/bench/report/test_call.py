import json
from pathlib import Path

import pytest

SCENARIO = """
    arms: [prefix, reminder-inline]
    system: Be brief.
    turns:
      - {user: "First question \\e[2J ```", reminder: Plan only., reply: First answer}
      - {user: Second question, reply: Second answer}
"""


@pytest.fixture
def show(cli, write):
    assert cli("run", write("chat.yaml", SCENARIO), "--out", "kept").code == 0
    return lambda *arguments: cli("show", "kept", *arguments)


def test_an_append(show):
    text = " ".join(show("--arm", "full-prefix", "--call", 2).out.split())
    assert "2 new assistant First answer 12 3 new user Second question 15" in text
    assert text.endswith("Since call 1: 2 messages appended, and nothing changed. No break.")


def test_a_break_is_shown_where_it_happens(show):
    text = show("--arm", "reminder-inline", "--call", 2).out
    opening, diff = text.split("Since call 1: a break in the history, at message 1.\n")
    assert any(line.startswith("-") and "Plan only." in line for line in diff.split("\n"))
    assert "\x1b" not in opening + diff


def test_json_holds_the_request_and_the_ledger_line(show):
    found = show("--arm", "reminder-inline", "--call", 2, "--format", "json").json
    assert found["break"] == {"section": "history", "message": 1}
    assert found["request"]["messages"][-1] == {"role": "user", "content": "Second question"}
    line = json.loads(Path("kept/usage.jsonl").read_text().splitlines()[-1])
    assert line.items() <= found["call"].items()


def test_markdown_fences_hold_text_that_has_fences(show):
    text = show("--arm", "prefix", "--call", 1, "--full", "--format", "markdown").out
    assert "````\nFirst question" in text


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--call", 1], "Add --arm. Choose from: prefix, reminder-inline."),
        (["--call", 1, "--arm", "prefx"], "Did you mean 'prefix'?"),
        (["--call", 3, "--arm", "prefix"], "Choose from 1 to 2."),
        (["--call", 1, "--arm", "prefix", "--repeat", 2], "--repeat 2: not in kept"),
    ],
)
def test_bad_input(show, arguments, words):
    printed = show(*arguments)
    assert (printed.code, printed.out) == (2, "")
    assert words in printed.err
