"""What users stored in format 1 still opens whole, with its own figures."""

import json
import shutil
from pathlib import Path

import pytest

import outlast

STORED = Path(__file__).parent / "fixtures/format-1"
TRIAL_KEYS = """scenario arm provider repeat status turns_completed exhausted_turn exhausted_step
    calls prompt_tokens cached_tokens cache_write_tokens output_tokens cost breaks rereads lost
    forgotten kept missing bound"""


def test_a_stored_run_opens_whole(cli):
    trial = outlast.report(STORED / "run")["trials"][0]
    assert set(TRIAL_KEYS.split()) <= set(trial)
    # The sums of the stored lines, the compaction's left out.
    assert (trial["calls"], trial["prompt_tokens"], trial["cached_tokens"]) == (12, 5809, 4269)
    assert trial["cost"] == pytest.approx(0.0061858)
    assert "Plan only." in cli("show", STORED / "run", "--arm", "prefix", "--call", 1).out
    assert outlast.explain(STORED / "run")["requests"] == 26


def test_a_stored_scenario_and_profile_still_send_what_they_sent():
    shutil.copytree(STORED, "stored")
    stored = outlast.report("stored/run")["trials"]
    assert outlast.run(replay="stored/run")["trials"] == stored
    assert outlast.run(resume="stored/run")["trials"] == stored


def test_new_runs_write_every_key_of_format_1():
    outlast.run("smoke", arm="prefix", turns=1, out="new")
    for name in ("usage.jsonl", "trials.jsonl"):
        old, new = (Path(run, name).read_text().splitlines()[0] for run in (STORED / "run", "new"))
        assert set(json.loads(old)) <= set(json.loads(new))


def test_a_stored_recording_opens_whole():
    sent = (STORED / "recording/requests.jsonl").read_text().splitlines()
    found = outlast.explain(STORED / "recording")
    assert found["requests"] == found["calls_with_usage"] == len(sent)
