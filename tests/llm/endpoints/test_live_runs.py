"""Whole runs against a server: `outlast run --base-url`."""

import json
import time
from pathlib import Path

import pytest
import respx

from outlast.llm.server import faults
from outlast.llm.server.faults import Faults
from support.mocking import BASE_URL, URL, completion
from support.serving import serving

COUNTS = ("arm", "call", "prompt_tokens", "cached_tokens", "cache_write_tokens", "output_tokens")
ARMS = ("--arm", "prefix", "--arm", "drop-clean-reads")


@pytest.fixture
def scenario(write):
    return write(
        "loop.yaml",
        """
        system: {tokens: 1100}
        files: {a.py: {tokens: 300}}
        turns:
          - {repeat: 8, user: {tokens: 20}, steps: [read: a.py], reply: {tokens: 70}}
        """,
    )


def ledger(folder):
    return [json.loads(line) for line in Path(folder, "usage.jsonl").read_text().splitlines()]


def counts(folder):
    return [[call[name] for name in COUNTS] for call in ledger(folder)]


@pytest.mark.slow
@pytest.mark.parametrize("stream", ["--stream", "--no-stream"])
def test_a_fifth_of_requests_failing_changes_no_count(cli, scenario, monkeypatch, stream):
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    monkeypatch.setattr(faults, "_STALL_KEEP_ALIVES", 1)
    for out, rate in (("clean", 0), ("faulty", 0.2)):
        with serving(faults=Faults(rate)) as url:
            assert cli("run", scenario, *ARMS, stream, "--base-url", url, "--out", out).code == 0
    assert counts("faulty") == counts("clean")
    assert len(counts("clean")) == 32
    assert sum(call["attempts"] - 1 for call in ledger("faulty")) >= 4


@pytest.mark.parametrize("provider", ["generic", "claude-openrouter", "deepseek"])
def test_each_rule_counts_the_same_in_process_and_through_serve(cli, scenario, provider):
    run = ("run", scenario, *ARMS, "--provider", provider)
    cli(*run, "--out", "simulated")
    with serving(provider) as url:
        printed = cli(*run, "--base-url", url, "--out", "served")
    assert counts("served") == counts("simulated")
    assert "warning" not in printed.err


def test_the_servers_own_window_ends_a_trial(cli, scenario):
    with serving(context_limit=2500) as url:
        served = cli("run", scenario, *ARMS, "--base-url", url, "--format", "json")
    simulated = cli("run", scenario, *ARMS, "--context-limit", 2500, "--format", "json")
    steps = [[t["exhausted_step"] for t in run.json["trials"]] for run in (served, simulated)]
    assert served.code == 0 and steps[0] == steps[1] != [None, None]


def test_no_secret_reaches_a_file_or_the_terminal(cli, scenario, write, httpx2_mock, monkeypatch):
    secrets = ["sk-shared-0123456789", "sk-own-0123456789", "header-0123456789", "body-0123456789"]
    monkeypatch.setenv("ACME_KEY", secrets[0])
    monkeypatch.setenv("ACME_KEY_PREFIX", secrets[1])
    profile = {"base_url": BASE_URL, "api_key_env": "ACME_KEY"}
    profile |= {"headers": {"X-Gateway": secrets[2]}, "body": {"api_key": secrets[3]}}
    heard = []

    def echo(request):
        heard.append(f"{dict(request.headers)} {json.loads(request.content)['api_key']}")
        if len(heard) % 2:
            return respx.MockResponse(200, json=completion(usage=None, debug=heard[-1]))
        return respx.MockResponse(401, json={"error": {"message": heard[-1]}})

    httpx2_mock.post(URL).side_effect = echo
    flags = ["--provider", write("acme.yaml", json.dumps(profile)), "--live", "--out", "run"]
    printed = cli("run", scenario, *ARMS, *flags)
    assert printed.code == 3 and "HTTP 401" in printed.err
    assert secrets[1] in heard[0] and all(secrets[n] in heard[-1] for n in (0, 2, 3))
    written = [path.read_text() for path in Path("run").iterdir()]
    assert any("[hidden]" in text for text in written)
    assert not any("0123456789" in text for text in (*written, printed.out, printed.err))


def test_a_missing_key_stops_the_run_before_it_starts(cli, scenario, monkeypatch):
    monkeypatch.delenv("ACME_KEY", raising=False)
    with serving() as url:
        printed = cli(
            "run", scenario, "--base-url", url, "--api-key-env", "ACME_KEY", "--out", "run"
        )
    assert printed.code == 2 and "ACME_KEY is not set" in printed.err
    assert not Path("run").exists()


@pytest.mark.parametrize(("repeats", "basis"), [(3, ""), (7, ", going by 3 of its 7 repeats")])
def test_the_cost_is_foreseen_for_every_repeat(cli, write, repeats, basis):
    # Each repeat has 5 of salt, 100 said, 2 × 4 + 3 of framing, and a reply of 10.
    path = write("one.yaml", "turns: [{user: {tokens: 100}, reply: {tokens: 10}}]")
    flags = ("--arm", "prefix", "--repeats", repeats, "--price", "10000,10000,10000")
    with serving() as url:
        printed = cli("run", path, *flags, "--base-url", url).err
    assert (
        f"${1.26 * repeats:.2f} for {repeats} calls and {126 * repeats} tokens{basis}." in printed
    )
