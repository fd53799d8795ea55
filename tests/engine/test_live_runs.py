"""What a live run records, against what the server itself says."""

import json
from itertools import pairwise, takewhile
from operator import eq
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from engine.llama import ONE_LAYER, WHOLE, serving
from outlast.bench.ledger.folder import read_trace
from outlast.llm.protocols.request import APIS


def ask(url, route, body):
    headers = {"Content-Type": "application/json"}
    request = Request(url.removesuffix("/v1") + route, json.dumps(body).encode(), headers)
    with build_opener(ProxyHandler({})).open(request) as response:
        return json.load(response)


def tokens_of(url, request, api):
    body = request.body()
    if api == "responses" and request.tools:  # the server puts this key into the prompt too
        body["tools"] = [t | {"function": t["function"] | {"strict": False}} for t in body["tools"]]
    prompt = ask(url, "/apply-template", body)["prompt"]
    return ask(url, "/tokenize", {"content": prompt})["tokens"]


@pytest.fixture(scope="module", params=APIS)
def api(request):
    return request.param


@pytest.fixture(scope="module")
def smoke(play, api):
    model = WHOLE if api == "chat" else ONE_LAYER
    with serving(model) as url:
        return play("smoke", "llama-cpp", "--model", model, "--api", api, url=url)


def test_every_arm_completes_smoke(smoke):
    assert [trial["status"] for trial in smoke.trials.values()] == ["completed"] * 5


def test_the_recorded_counts_are_the_servers(smoke, server, api):
    """Its tokenizer gives the prompt's size, and its one slot holds the prompt before."""
    before, generated = [], 0
    for line, call in zip(smoke.calls(), read_trace(smoke.folder), strict=True):
        tokens = tokens_of(server, call.request, api)
        shared = sum(takewhile(bool, map(eq, before, tokens)))
        assert line["prompt_tokens"] == len(tokens)
        # Where the model began its reply as the script does, that much is cached too.
        lucky = generated if shared == len(before) else 0
        assert shared <= line["cached_tokens"] <= shared + lucky
        before, generated = tokens, line["output_tokens"]


def test_whole_replies_give_the_counts_of_streams(smoke, server, play, api):
    run = play("smoke", "llama-cpp", "--api", api, "--no-stream", arms=["prefix"], url=server)
    streamed, whole = (each.calls("prefix") for each in (smoke, run))
    assert [call["prompt_tokens"] for call in whole] == [call["prompt_tokens"] for call in streamed]
    for before, call in pairwise(whole):
        assert 0 <= call["cached_tokens"] - before["prompt_tokens"] <= before["output_tokens"]


def test_trials_start_cold(smoke, server):
    """Only the template's opening, up to the salt, is left from the trial before."""
    tool = '{"type": "function", "function": {"name": "read_file", "description": "'
    opening = ask(server, "/tokenize", {"content": f"<|im_start|>system\n<tools>\n{tool}"})
    most = len(opening["tokens"]) + 6  # two salts may begin with the same digits
    for arm in smoke.trials:
        first = smoke.calls(arm)[0]
        assert first["cached_tokens"] <= most < first["prompt_tokens"] / 4


def test_a_limit_above_the_window_ends_at_the_servers_own_error(small_server, play, api):
    scenario = Path(__file__).parent / "unseen.yaml"
    flags = ("--context-limit", 100_000, "--api", api)
    run = play(scenario, "llama-cpp", *flags, arms=["prefix"], url=small_server)
    last = run.lines("usage.jsonl")[-1]
    assert run.trials["prefix"]["status"] == last["status"] == "exhausted"
    assert "exceeds the available context size (1536 tokens)" in last["error"]
    assert last["prompt_tokens"] is None
    assert run.calls()[-1]["prompt_tokens"] < 1536
