import gc
import json
import logging
import os
import signal
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from outlast.cli import main
from support.offline import stay_offline

# Python's usual pace of garbage collection would take a tenth of the tests' time.
gc.set_threshold(100_000)
stay_offline()
# A shell's background job ignores Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
os.environ["OUTLAST_SCHEMA"] = "1"  # before any model is defined
pytest.register_assert_rewrite("support.adapting")
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # The tests and the libraries stay to the end, so no collection need scan them.


@dataclass
class Printed:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capsys):
    """Run `outlast` in this process: cli("run", "review").out"""

    def run(*arguments):
        capsys.readouterr()
        code = main([str(argument) for argument in arguments])
        return Printed(code, *capsys.readouterr())

    return run


@pytest.fixture
def logged(caplog):
    """Gives what has been logged since it was last asked, each line with its level."""
    caplog.set_level(logging.INFO, "outlast")

    def read():
        lines = [f"{record.levelname.lower()}: {record.message}" for record in caplog.records]
        caplog.clear()
        return "\n".join(lines)

    return read


@pytest.fixture
def write(tmp_path):
    """Save indented text under a name, and return its path."""

    def save(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    return save


@pytest.fixture
def corpus():
    """The `cases` folder of third-party logs and traces, which cannot be kept in this project."""
    if not (folder := os.environ.get("OUTLAST_CORPUS")):
        pytest.skip("OUTLAST_CORPUS is not set")
    return Path(folder)
