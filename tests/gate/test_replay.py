"""`make replay`, on the baseline that llama.cpp answered."""

import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BASELINE = ROOT / "results/baseline"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_baseline_replays_with_no_network_and_is_left_as_it_was(cli, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", None)
    before = contents(BASELINE)
    assert cli("run", "--replay", BASELINE, "--out", "replay").code == 0
    printed = cli("check", "replay", "--baseline", BASELINE, "--format", "json")
    assert printed.code == 0 and {trial["result"] for trial in printed.json["trials"]} == {"passed"}
    assert contents(BASELINE) == before


@pytest.mark.slow
def test_one_changed_character_in_a_stub_fails_and_says_where(tmp_path):
    copy, scratch = tmp_path / "copy", tmp_path / "scratch"
    for folder in ("harness", "arms", "scenarios", "make", "results/baseline"):
        shutil.copytree(ROOT / folder, copy / folder)
    shutil.copy(ROOT / "Makefile", copy)
    scratch.mkdir()
    arm = copy / "arms/drop_clean_reads.py"
    arm.write_text(arm.read_text().replace("[File dropped.", "[File dropped!"))

    done = subprocess.run(
        ["make", "-o", ".venv/runnable", "replay", f"BIN='{Path(sys.executable).parent}'"],
        cwd=copy,
        env={**os.environ, "PYTHONPATH": str(copy / "harness"), "TMPDIR": str(scratch)},
        capture_output=True,
        text=True,
    )
    assert done.returncode != 0
    # Turn 1 is calls 1 and 2. Call 3 is the first to go without its files.
    assert re.search(r"drop-clean-reads .* call 3 differs .* in message \d+", done.stderr)
    assert re.search(r"recorded: .*\[File dropped\..*\n +now: .*\[File dropped!", done.stderr)
    assert not any(scratch.glob("tmp.*"))
    assert [path.name for path in (copy / "results").iterdir()] == ["baseline"]
