"""The layouts in the ledger, against the scenario's sizes and the requests that were sent."""

from collections import Counter

import pytest

from outlast.bench.ledger.prompt_layout import decode_layout
from outlast.bench.runner.execution.in_memory import play_in_memory
from outlast.bench.runner.settings import Settings
from support.playing import plan_for, play

WORK = """
    tool_style: %s
    context_limit: 20k
    system: {tokens: 500}
    files: {a.py: {tokens: 2000}}
    turns:
      - repeat: 8
        user: {tokens: 100}
        steps: [{read: a.py}, {run: make, output: {tokens: 700}}]
        reply: {tokens: 300}
"""
CUT = """
    def arm(messages):
        cut = lambda message: {**message, "content": message["content"][:400]}
        return [cut(message) if message["role"] == "tool" else message for message in messages]
"""


def prompts(played):
    entries = []
    for call in played.calls:
        if call.layout:
            entries = decode_layout(call.layout, entries)
            yield call, entries


def last_prompt(played):
    *_, (_, entries) = prompts(played)
    return sum(map(Counter, entries), Counter())


@pytest.mark.parametrize("style", ["native", "inline"])
def test_each_kind_has_the_size_that_the_scenario_gives_it(style):
    sizes = last_prompt(play(WORK % style, turns=2))
    scripted = {"system": 500, "user": 200, "file_reads": 4000, "tool_output": 1400, "replies": 300}
    # Each message has a few tokens of framing, and replies hold the tool calls too.
    assert all(0 <= sizes[kind] - tokens < 70 for kind, tokens in scripted.items()), sizes
    assert bool(sizes["tools"]) == (style == "native")


@pytest.mark.parametrize("arm", ["sliding-window", "drop-clean-reads", "summarise"])
def test_every_layout_has_its_requests_messages_and_size(arm):
    played = play(WORK % "native", arm, "anthropic")
    requests = played.requests
    assert played.breaks
    framing = set()
    for call, entries in prompts(played):
        assert len(entries) == 1 + len(requests[call.call - 1]["messages"])
        framing.add(call.local_tokens - sum(sum(entry.values()) for entry in entries))
    assert len(framing) == 1
    assert bool(last_prompt(played)["summaries"]) == (arm == "summarise")


def test_a_file_that_a_function_has_cut_is_still_a_file_read():
    sizes = last_prompt(play(WORK % "native", CUT, turns=1))
    assert 0 < sizes["file_reads"] < 2000
    assert 0 < sizes["tool_output"] < 700


def test_reasoning_is_told_from_the_reply():
    scenario = """
        send_reasoning: true
        turns: [{user: Hi., steps: [{run: ls, output: a, reasoning: {tokens: 400}}], reply: Done.}]
    """
    sizes = last_prompt(play(scenario))
    assert sizes["reasoning"] == 400
    assert sizes["replies"] < 30


def test_a_throwaway_trial_records_none():
    [plan] = plan_for(Settings(scenarios=("smoke",), arms=("prefix",), turns=1)).trials
    assert {call.layout for call in play_in_memory(plan).calls} == {None}


@pytest.mark.parametrize("layout", ["0:2", "x5", "u", "u5+", "", "u-1"])
def test_a_damaged_layout_is_not_decoded(layout):
    assert decode_layout(layout, [{"tools": 0}]) is None
