"""Nights against `outlast serve`. No bundled provider has a key here."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from outlast import bundled
from outlast.bench.analysis.summary import summarise
from outlast.bench.runner.execution.run import execute
from outlast.bench.runner.settings import Settings
from outlast.gate import nightly
from outlast.llm.providers.load import load_provider
from outlast.llm.providers.profile import Provider
from outlast.llm.server.faults import Faults
from support.playing import plan_for
from support.serving import serving

ROOT = Path(__file__).parents[2]
PRICES = {"input": 1000, "cached": 100, "output": 2000}
WORK = ("smoke", "--turns", "2", "--arm", "prefix", "--live")


@pytest.fixture(autouse=True)
def _no_keys(monkeypatch):
    for name in list(os.environ):
        if "_KEY" in name:
            monkeypatch.delenv(name)


@pytest.fixture
def url():
    with serving() as address:
        yield address


@pytest.fixture
def profile(write, url):
    def flags(name, **keys):
        return "--provider", write(f"{name}.yaml", json.dumps({"base_url": url, **keys}))

    return flags


@pytest.fixture
def night(cli):
    return lambda *flags: cli("nightly", *WORK, *flags, "--format", "json")


def results(printed):
    return {visit["provider"]: visit["result"] for visit in printed.json["providers"]}


def stored():
    return sorted(Path("results/nightly").glob("*"))


@pytest.mark.slow
def test_make_nightly_runs_end_to_end(cli, profile, tmp_path):
    paid, free = profile("paid", prices=PRICES), profile("free")
    assert cli("nightly", *WORK, *paid, *free, "--max-cost", 5).code == 0
    variables = {
        "BIN": f"'{Path(sys.executable).parent}'",
        "PROVIDERS": f"{paid[1]},openai {free[1]}",
        "SCENARIO": "smoke",
        "MAX_COST": 5,
        "NIGHTS": tmp_path / "results/nightly",
        "ARGS": "--turns 2 --arm prefix --max-drift 0",
    }
    make = ["make", "-C", ROOT, "-o", ".venv/runnable", "nightly"]
    make += [f"{name}={value}" for name, value in variables.items()]
    done = subprocess.run(make, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for said in ("smoke on paid: 2 runs", "smoke on free: 2 runs", "OPENAI_API_KEY is not set"):
        assert said in done.stdout
    assert "the cap of $5.00" in done.stdout and "passed, on 2 providers" in done.stdout
    assert "smoke on paid: 2 runs" in cli("report", *stored()).out


def test_with_no_key_every_provider_is_skipped_and_the_night_fails(cli):
    printed = cli("nightly", "--live")
    assert printed.code == 1 and "no provider ran" in printed.out and not stored()
    assert printed.out.count("_API_KEY is not set") == len(nightly.HOSTED)


def test_the_default_night_shows_caching_on_every_hosted_provider_within_its_cap():
    keyed = {name for name in bundled.providers() if load_provider(name).api_key_env}
    assert set(nightly.HOSTED) == keyed - {"anthropic-1h"}
    settings = Settings(
        scenarios=(nightly.SCENARIO,), turns=nightly.TURNS, providers=nightly.HOSTED
    )
    trials = [summarise(trial) for trial in execute(plan_for(settings)).trials]
    assert all(trial.status == "completed" and trial.cached_share > 0.5 for trial in trials)
    assert sum(trial.cost for trial in trials) < nightly.MAX_COST * 0.75


def test_one_cap_covers_all_providers(night, profile):
    paid = [flag for name in "abc" for flag in profile(name, prices=PRICES)]
    alone = night(*paid[:2], "--max-cost", 100, "--out", "other").json["providers"][0]["cost"]
    cap = 2 * alone + 0.01
    printed = night(*paid, *profile("free"), "--max-cost", cap)
    assert printed.code == 3
    assert results(printed) == {"free": "passed", "a": "passed", "b": "error", "c": "error"}
    assert alone < sum(visit["cost"] or 0 for visit in printed.json["providers"]) <= cap
    assert "not started" in printed.json["providers"][-1]["message"] and len(stored()) == 3


def test_a_provider_that_fails_does_not_stop_the_next(night, profile, monkeypatch):
    monkeypatch.setenv("ACME_KEY", "sk-0123456789")
    unpriced = profile("unpriced", api_key_env="ACME_KEY")
    with serving(faults=Faults(1, ["5xx"])) as broken:
        printed = night(
            *profile("down", base_url=broken), *unpriced, *profile("up"), "--retries", 0
        )
    assert printed.code == 3 and printed.json["passed"] is False
    assert results(printed) == {"down": "error", "up": "passed", "unpriced": "error"}
    assert "cannot be capped" in printed.json["providers"][-1]["message"]


def test_a_key_for_the_arm_alone_is_enough(night, profile, monkeypatch):
    monkeypatch.setenv("ACME_KEY_PREFIX", "sk-0123456789")
    free = {"input": 0, "output": 0}
    assert night(*profile("acme", api_key_env="ACME_KEY", prices=free)).code == 0


def test_a_provider_that_stops_caching_fails_against_its_last_whole_night(night, profile):
    assert night(*profile("acme")).code == 0
    (first,) = stored()
    with serving(faults=Faults(1, ["5xx"])) as broken:
        assert night(*profile("acme", base_url=broken), "--retries", 0).code == 3
    with serving(Provider(cache={"rule": "none"})) as changed:
        printed = night(*profile("acme", base_url=changed))
        alone = night(*profile("acme", base_url=changed), "--out", "new", "--max-drift", "10%")
    (visit,) = printed.json["providers"]
    assert (printed.code, visit["message"]) == (1, f"against {first.name}")
    assert "cached share went from" in str(visit["check"])
    assert len(printed.json["trend"]["trends"]) == 3
    assert alone.code == 1 and "cached tokens were predicted and 0 measured" in alone.out


def test_a_damaged_night_is_left_out_with_a_warning(night, profile):
    night(*profile("acme"))
    (stored()[0] / "usage.jsonl").write_text("{}\n{}\n")
    printed = night(*profile("acme"))
    assert printed.code == 0 and printed.err.count("leaving out a stored night") == 1


def test_bad_input_is_refused_before_any_call(cli, night, profile, url, write):
    good = profile("acme")
    twin = write("other/acme.yaml", f"base_url: {url}")
    for flags, said in [
        (("--provider", "opnai"), "Did you mean 'openai'"),
        (("--provider", twin), "called 'acme' too"),
        (("--provider", "vllm", "--model", "m"), "--model can apply to only one provider"),
        (("--out", good[1]), "--out"),
    ]:
        printed = night(*good, *flags)
        assert printed.code == 2 and said in printed.err
    assert "Add --live" in cli("nightly", *good).err
    assert not stored()
