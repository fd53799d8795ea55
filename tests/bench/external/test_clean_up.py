"""However a run ends, its programs leave no process and no scratch folder behind."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support.playing import play
from support.programs import SCENARIO, program

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="this reads /proc")
# It ignores SIGTERM and detaches a child, and notes all that must be gone afterwards.
STUBBORN = """trap '' TERM
(setsid sleep 600 & echo /proc/$! >> left)
mkdir "$HOME/locked"; touch "$HOME/locked/file"; chmod 0 "$HOME/locked"
printf '%s\\n' /proc/$$ "${HOME%/*}" >> left
"""


def noted():
    return Path("left").read_text().split() if Path("left").exists() else []


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize(
    ("kind", "ending", "message"),
    [
        ("filter", "cat", None),
        ("proxy", "exit 1", "exited with status 1"),
        pytest.param("filter", "sleep 600", "did not answer", marks=pytest.mark.slow),
        pytest.param("filter", "cat /dev/zero", "more than 64 MB", marks=pytest.mark.slow),
        pytest.param("proxy", "yes >&2", "more than 64 MB", marks=pytest.mark.slow),
    ],
)
def test_nothing_outlives_its_trial(capsys, kind, ending, message):
    arm = program(kind, ["sh", "-c", STUBBORN + ending], timeout=3 if "sleep" in ending else 60)
    end = play(SCENARIO, arm).end
    assert message in end.message if message else end.status == "completed"
    assert len(noted()) == 3
    assert not [path for path in noted() if os.path.lexists(path)]
    assert len(capsys.readouterr().err) < 30_000


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stop", "jobs"), [(signal.SIGINT, 1), (signal.SIGTERM, 2), (signal.SIGKILL, 2)]
)
def test_nothing_outlives_a_run_that_is_stopped(stop, jobs):
    command = ["sh", "-c", STUBBORN + "sleep 600"]
    arms = [f"--arm={program(kind, command)}" for kind in ("filter", "proxy")]
    words = [sys.executable, "-m", "outlast", "run", "smoke", *arms, f"--jobs={jobs}"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as run:
        try:
            wait_until(lambda: len(noted()) == 3 * jobs)
        finally:
            run.send_signal(stop)
        assert "Traceback" not in run.communicate(timeout=60)[1]
    assert not [path for path in noted() if os.path.lexists(path)]
