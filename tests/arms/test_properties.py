"""Every bundled arm, on seeded random scenarios."""

import json
import random
from dataclasses import fields
from functools import cache
from operator import attrgetter

import pytest

from outlast.bench.plugins.chain import Chain
from support.arm_names import CLIENT_ARMS
from support.playing import play

ONLY_APPEND = ["prefix", "dedupe-reads", "reminder-in-own-message", "truncate-outputs"]
FILES = ["a.py", "b.py", "c.py"]
# The first three have both styles of tools, and each cache rule.
some_seeds = pytest.mark.parametrize(
    "seeds", [(0, 4, 7), pytest.param((1, 2, 3, 5, 6), marks=pytest.mark.slow)], ids=["few", "more"]
)


def random_scenario(seed, events):
    chance = random.Random(seed)
    native = seed % 3 > 0

    def text(most):
        return {"tokens": chance.randint(1, most)}

    def action():
        return chance.choice(
            [
                {"read": chance.sample(FILES, chance.randint(1, 3))},
                {"read": chance.choice(FILES), "lines": "2-4"},
                {"edit": chance.choice(FILES), "change": text(30)},
                {"run": "pytest", "output": text(500)},
                {"tool": "search", "arguments": {"q": "x"}, "output": text(50)},
            ]
        )

    def step():
        agent = {"agent": {"task": text(20), "steps": [action()], "reply": text(20)}}
        beside = {**action(), "say": text(9), "reasoning": text(9)} if native else action()
        return chance.choice(
            [action(), action(), beside, {"parallel": [action(), action()]}, agent]
        )

    def turn():
        extras = [{}, {"reminder": chance.choice(["Plan.", "Review."])}, {"needs": FILES[:2]}]
        extras += [{"restart": True}, {"idle": "9m"}]
        extras += [{"compact": {"summary": text(50), "keep_steps": 2}}] * events
        steps = [step() for _ in range(chance.randint(0, 3))]
        more = {key: value for extra in chance.sample(extras, 2) for key, value in extra.items()}
        return {"user": text(40), "steps": steps, "reply": text(80), **more}

    scenario = {
        "tool_style": "native" if native else "inline",
        "context_limit": 6000,
        "system": text(100),
        "files": {name: {"tokens": chance.randint(100, 400)} for name in FILES},
        "turns": [turn() for _ in range(10)],
    }
    return json.dumps(scenario, indent=1)


def assert_valid(messages):
    waiting = []
    for message in messages:
        if message["role"] == "tool":
            waiting.remove(message["tool_call_id"])
        else:
            assert not waiting
            waiting = [call["id"] for call in message.get("tool_calls", [])]
    assert not waiting
    assert messages[-1]["role"] in ("user", "tool")


@cache
def reader_of_fields(kind):
    return attrgetter(*(field.name for field in fields(kind)))


def snapshot(context):
    parts = (*context.items, *context.sections, *context.tools)
    return [reader_of_fields(type(part))(part) for part in parts]


@some_seeds
@pytest.mark.parametrize("arm", CLIENT_ARMS)
def test_requests_are_valid_and_the_input_is_left_alone(arm, seeds, monkeypatch):
    apply = Chain.apply

    def watched(chain, context, env):
        before = snapshot(context)
        result = apply(chain, context, env)
        assert snapshot(context) == before
        return result

    monkeypatch.setattr(Chain, "apply", watched)
    for seed in seeds:
        rule = ["block", "breakpoint", "unit"][seed // 3]
        settings = ":summary_tokens=100,threshold=0.5" if arm == "summarise" else ""
        played = play(
            random_scenario(seed, True), arm + settings, f"cache: {{rule: {rule}, ttl: 5m}}\n"
        )
        assert played.end.status in ("completed", "exhausted")
        for call, request in zip(played.calls, played.requests, strict=True):
            assert_valid(request["messages"])
            assert arm not in ("prefix", "cache-aware") or not (call.lost or call.forgotten)
        assert arm != "prefix" or played.total("rereads") == 0


@some_seeds
@pytest.mark.parametrize("arm", ONLY_APPEND)
def test_arms_that_only_append_never_break_the_cache(arm, seeds):
    for seed in seeds:
        played = play(random_scenario(seed, False), arm)
        assert (played.breaks, played.total("rereads")) == ([], 0)
        # In so small a window, its cap is under 500 tokens.
        assert not played.lost or arm == "truncate-outputs"
