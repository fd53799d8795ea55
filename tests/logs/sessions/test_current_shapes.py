"""Logs in the shapes that agents write today."""

from collections import Counter
from pathlib import Path

import pytest

from outlast.logs.importer.importing import import_log, read_log
from outlast.logs.sessions.file_access import detect_file_access
from outlast.logs.sessions.transcript import Log, ModelCall, ToolUse
from support.logs import unzipped

SHAPES = Path(__file__).parents[2] / "fixtures/shapes"


@pytest.mark.parametrize("path", sorted(SHAPES.iterdir()), ids=lambda path: path.name)
def test_nothing_is_unknown(path, logged):
    assert import_log(path).turns and "unknown" not in logged()


def test_pis_pings_are_billed_and_its_prompt_is_read():
    log = read_log(SHAPES / "pi-cache-warming.jsonl.gz")
    assert Counter(call.purpose for call in log.billed) == {"step": 8, "ping": 16}
    assert log.main.system and [tool["name"] for tool in log.main.definitions] == ["read"]


def test_claude_codes_attachments_are_as_they_were_sent():
    log = read_log(SHAPES / "claude-code-attachments.jsonl.gz")
    said = str(log.main.events)
    assert [
        said.count(f"<system-reminder>{text}") > 0 for text in ("CLAUDEM", "SKILLBO", "HOOKERR")
    ] == [True] * 3


@pytest.mark.parametrize(
    ("script", "read", "edits"),
    [
        ('text((await tools.exec_command({cmd: "cat a.py"})).output)', "a.py", ()),
        (
            "await tools.exec_command({'workdir': 'src', 'cmd': `sed -n '1,9p' a.py`})",
            "src/a.py",
            (),
        ),
        (
            'await tools.exec_command({cmd: "cat a.py"}); await tools.exec_command({cmd: "ls"})',
            None,
            (),
        ),
        ('await tools.exec_command({cmd: "sed -i \\"s/a/b/\\" a.py\\npytest"})', None, ("a.py",)),
        (
            'const p = "*** Begin Patch\\n*** Update File: b.py\\n"; await tools.apply_patch(p)',
            None,
            ("b.py",),
        ),
        ("text(\"tools.exec_command({cmd: 'cat a.py'})\")", None, ()),
    ],
)
def test_reads_and_edits_inside_javascript(script, read, edits):
    log, call = Log(), ToolUse("exec", script, "Script completed\nOutput:\nx")
    log.main.reply(ModelCall(calls=[call]))
    detect_file_access(log)
    assert (call.access.read, call.access.edits) == (read, edits)


def test_a_real_codex_log_shows_its_reads_its_edit_and_its_tools(corpus):
    paths = sorted(unzipped(corpus / "captures/codex/log").rglob("*.jsonl"))
    found = [read_log(path) for path in paths]
    for log in found:
        detect_file_access(log)
    touched = [call.access for log in found for call in log.calls]
    assert (sum(bool(a.read) for a in touched), sum(bool(a.edits) for a in touched)) == (7, 1)
    assert "exec" in {tool["name"] for tool in found[0].main.definitions}
