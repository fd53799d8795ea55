import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from engine.llama import ONE_LAYER, serving
from outlast.cli import main


@dataclass
class Played:
    folder: Path
    trials: dict
    """Each arm's summary."""

    def lines(self, name):
        return [json.loads(line) for line in (self.folder / name).read_text().splitlines()]

    def calls(self, arm=None):
        lines = self.lines("usage.jsonl")
        return [call for call in lines if call["status"] == "ok" and arm in (None, call["arm"])]


@pytest.fixture(scope="session")
def play(tmp_path_factory):
    """`outlast run`, with its table printed. Simulated unless given a `url`."""

    def run(scenario, provider, *flags, arms=(), url=None):
        place = tmp_path_factory.mktemp("run")
        folder, summary = place / "run", place / "summary.json"
        live = ("--base-url", url) if url else ()
        words = [scenario, "--provider", provider, "--out", folder, *live, *flags]
        assert main(["run", *map(str, words), *(f"--arm={arm}" for arm in arms)]) == 0
        assert main(["report", str(folder), "--format", "json", "--output", str(summary)]) == 0
        trials = json.loads(summary.read_text())["trials"]
        return Played(folder, {trial["arm"]: trial for trial in trials})

    return run


@pytest.fixture(scope="module")
def server():
    with serving(ONE_LAYER) as url:
        yield url


@pytest.fixture(scope="module")
def small_server():
    with serving(ONE_LAYER, window=1536) as url:
        yield url
