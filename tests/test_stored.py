"""What commit 7166e62 stored still opens, with its own figures.

That commit wrote every generated file of the fixture, including each run's report.json. Its live
runs and its recording called its own `serve`.
"""

import json
import shutil
from pathlib import Path

import pytest

import outlast

STORED = Path(__file__).parent / "fixtures/stored-7166e62"
STORED_ADDRESS = "http://127.0.0.1:46601/v1"


@pytest.fixture(autouse=True)
def _in_a_copy(_in_an_empty_folder):
    shutil.copytree(STORED, ".", dirs_exist_ok=True)


def assert_has_the_stored_figures(report, run):
    stored = json.loads((STORED / run / "report.json").read_text())
    for name in ("trials", "comparisons"):
        for before, now in zip(stored[name], report[name], strict=True):
            assert {key: now[key] for key in before} == before
    assert report["verdicts"][0]["winner"] == stored["verdicts"][0]["winner"]


@pytest.mark.parametrize("run", ["live", "masked", "from-log", "from-import", "stopped"])
def test_a_run_reports_its_own_figures(run):
    assert_has_the_stored_figures(outlast.report(run), run)


@pytest.mark.parametrize(("run", "arms"), [("live", ["trim.py"]), ("from-import", [])])
def test_a_run_replays_to_the_same_figures_and_passes_as_a_baseline(run, arms):
    assert_has_the_stored_figures(outlast.run(replay=run, arm=arms, out="again"), run)
    assert outlast.check("again", baseline=run)["passed"]


def test_a_replay_that_a_corrected_arm_changes_says_so(cli):
    printed = cli("run", "--replay", "masked")
    assert printed.code == 1
    assert "Outlast has changed the built-in arm mask-observations:keep=1" in printed.err


def test_a_run_that_stopped_at_its_cap_goes_on_from_its_stored_calls():
    paid = Path("stopped/usage.jsonl").read_text()
    with outlast.serve() as url:
        for file in map(Path, ("stopped/run.json", "profile.yaml")):
            file.write_text(file.read_text().replace(STORED_ADDRESS, url))
        endpoint = {"base_url": url, "provider": "profile.yaml"}
        [trial] = outlast.run(resume="stopped", max_total_tokens="9k", **endpoint)["trials"]
    assert (trial["status"], trial["calls"]) == ("completed", 4)
    assert Path("stopped/usage.jsonl").read_text().startswith(paid)


def test_an_imported_scenario_plays_as_it_did():
    assert_has_the_stored_figures(outlast.run("imported.yaml", arm="prefix"), "from-import")


def test_a_calibrated_profile_gives_the_counts_that_its_endpoint_reported():
    lines = [*map(json.loads, Path("stopped/usage.jsonl").read_text().splitlines())]
    report = outlast.run("scenario.yaml", arm="prefix", provider="profile.yaml", turns=1)
    for key in ("prompt_tokens", "cached_tokens", "cost"):
        assert report["trials"][0][key] == pytest.approx(sum(line[key] for line in lines))


def test_a_recording_has_its_requests_its_bill_and_its_break():
    found = outlast.explain("recording")
    assert (found["requests"], found["calls_with_usage"]) == (3, 3)
    assert found["cost"] == pytest.approx(0.000174)
    assert [(each["request"], each["cause"]) for each in found["breaks"]] == [(2, "clock")]
