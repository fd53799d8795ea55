"""A replay that differs from its recording still writes its --output."""

import json
from pathlib import Path

import pytest

import outlast

SCENARIO = "turns: [{{user: {}, reply: Done.}}]"


@pytest.fixture
def recorded(cli, write):
    write("chat.yaml", SCENARIO.format("Hello"))
    assert cli("run", "chat.yaml", "--arm", "prefix", "--out", "before").code == 0


@pytest.mark.parametrize("name", ["out.txt", "out.md", "out.json", "out.csv", "out.html"])
def test_the_difference_replaces_an_earlier_report(cli, write, recorded, name):
    write(name, "An earlier report")
    write("chat.yaml", SCENARIO.format("Goodbye<b>"))
    # The second replay shows that the difference is itself a report that may be replaced.
    for folder in ("first", "second"):
        printed = cli("run", "--replay", "before", "--out", folder, "--output", name)
        assert printed.code == 1 and "call 1 differs" in printed.err
    report = Path(name).read_text(encoding="utf-8")
    assert "call 1 differs" in report and "Hello" in report
    assert ("Goodbye&lt;b&gt;" if name == "out.html" else "Goodbye<b>") in report
    assert Path(name).stat().st_mode & 0o077 == 0
    if name == "out.json":
        assert json.loads(report)["passed"] is False


def test_python_still_raises(write, recorded):
    write("chat.yaml", SCENARIO.format("Goodbye"))
    with pytest.raises(outlast.OutlastError, match="call 1 differs"):
        outlast.run(replay="before")
