"""Follows docs/tutorial.md in an empty folder, as a reader would."""

import re
import shlex
from pathlib import Path

import pytest
import yaml

TUTORIAL = Path(__file__).parent.parent / "docs/tutorial.md"
INSTRUCTION = re.compile(
    r"Save\s+this\s+as\s+`(?P<saved>\S+)`:\s+```\w+\n(?P<content>.*?)^```"
    r"|In\s+`(?P<edited>\S+)`,\s+change\s+`(?P<old>\S+)`\s+to\s+`(?P<new>\S+)`"
    r"|^```console\n(?P<session>.*?)^```",
    re.M | re.S,
)


def play(cli, line, shown=""):
    """Run a command, and check its exit code and each line of output that the page shows."""
    printed = cli(*shlex.split(line, comments=True)[1:])
    assert printed.code == (1 if line.endswith("# exits with 1") else 0), f"{line}: {printed.err}"
    absent = [row for row in shown.splitlines() if row not in printed.out.splitlines()]
    assert absent == [], f"{line} now prints:\n{printed.out}"


@pytest.mark.slow
def test_the_tutorial_can_be_followed(cli, write):
    text = TUTORIAL.read_text(encoding="utf-8")
    instructions = list(INSTRUCTION.finditer(text))
    assert sum(not each["edited"] for each in instructions) == text.count("```") // 2
    for each in instructions:
        if each["saved"]:
            write(each["saved"], each["content"])
        elif each["edited"]:
            write(
                each["edited"], Path(each["edited"]).read_text().replace(each["old"], each["new"])
            )
        else:
            for command in each["session"].split("$ outlast")[1:]:
                play(cli, *f"outlast{command}".split("\n", 1))

    workflow = yaml.safe_load(Path(".github/workflows/context.yml").read_text())
    for step in workflow["jobs"]["check"]["steps"]:
        if step.get("run", "").startswith("outlast "):
            play(cli, step["run"])
    assert "Passed: 1 trial." in Path("check.md").read_text(encoding="utf-8")
