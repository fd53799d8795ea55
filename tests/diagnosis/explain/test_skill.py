"""The agent skill: its format, and every command in it."""

import re
import shlex
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest
import yaml

from outlast.diagnosis.explain.causes.catalogue import Cause
from outlast.llm.prompt.messages import json_bytes
from support.claude import ClaudeCode
from support.serving import serving
from support.traces import session

SKILL = Path(__file__).parents[3] / "skills" / "prompt-cache-debugging"
PAGES = [SKILL / "SKILL.md", *sorted(SKILL.glob("references/*.md"))]


def test_the_format():
    _, head, body = PAGES[0].read_text().split("---\n", 2)
    fields = yaml.safe_load(head)
    assert fields["name"] == SKILL.name
    assert 0 < len(fields["description"]) <= 1024
    assert {SKILL / link for link in re.findall(r"\]\((.+?)\)", body)} == set(PAGES[1:])


def test_every_cause_is_covered():
    text = "".join(page.read_text() for page in PAGES)
    assert [cause for cause in Cause if f"| `{cause}` |" not in text] == []


def record(arguments, faults):
    """Play an agent through the real command, and give what that printed."""
    command = [sys.executable, "-m", "outlast", *arguments]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as proxy:
        try:
            address = proxy.stdout.readline().strip()
            for body in session(1, faults, calls=3):
                direct.open(f"{address}/chat/completions", json_bytes(body)).read()
        finally:
            proxy.terminate()
        return proxy.stdout.read()


@pytest.mark.slow
def test_its_commands_find_a_break_and_prove_the_fix(cli, write):
    for copy in (1, 2):
        write(f"rendered/{copy}.md", f"# Audit\nWork in /srv/loop-{copy}/app.\nBe brief.")
    lines = [
        line for page in PAGES for line in re.findall(r"(?m)^ *outlast (.*)", page.read_text())
    ]
    printed, log = {}, ClaudeCode().user(pause=400).miss().saved()
    with serving() as upstream:
        for line in lines:
            arguments = shlex.split(line.replace("$BASE_URL", upstream).replace("$LOGS", str(log)))
            if arguments[0] == "record":
                printed[arguments[-1]] = record(arguments, ["clock"] * ("before" in arguments))
            else:
                result = cli(*arguments)
                assert result.code == 0, (line, result.err)
                printed[line] = result.out
    assert (printed["before"].count("break, clock"), printed["after"]) == (2, "")
    assert "miss, expiry" in printed['explain "$LOGS"']
    assert printed["explain before"].count("break, clock") == 1
    assert Path("findings.txt").read_text().count("break, clock") == 2
    assert "system prompt changed" in printed["compare --cold-run before --warm-run after"]
    assert "Varies between copies: path" in printed["prompts rendered"]
