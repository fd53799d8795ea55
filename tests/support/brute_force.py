"""Tiny random scenarios, solved by playing every schedule through the real runner."""

import json
import random
from contextlib import suppress
from itertools import pairwise
from math import inf
from typing import NamedTuple
from unittest.mock import patch

from outlast import ToolCall
from outlast.bench.plugins.chain import Chain
from outlast.bench.runner.caller import RunResources
from outlast.bench.runner.settings import Settings
from outlast.bench.runner.trial import play
from support.playing import plan_for, saved

INPUT, CACHED, WRITE, OUTPUT = 1, 0.1, 1.25, 4
PRICES = f"prices: {{input: {INPUT}, cached: {CACHED}, cache_write: {WRITE}, output: {OUTPUT}}}\n"
PROFILES = {
    "block": PRICES + "cache: {rule: block, block: 1, ttl: 5m}\n",
    "breakpoint": PRICES + "cache: {rule: breakpoint, ttl: 5m}\n",
}


class Solved(NamedTuple):
    bound: float
    optimum: float
    hindsight: float


class Lost(BaseException):
    pass


def tiny_case(seed, turn_count):
    chance = random.Random(seed)

    def text(most):
        return {"tokens": chance.randint(10, most)}

    def action(files):
        edit = {"edit": chance.choice(files), "change": text(200)}
        run = {"run": "make", "output": text(900)}
        return chance.choice([{"read": chance.choice(files)}, edit, run])

    turns = [{"user": text(60), "steps": [{"read": "a.py"}], "reply": text(300)}]
    turns += [{"user": text(60), "steps": [], "reply": text(300)} for _ in range(turn_count - 1)]
    for _ in range(2):
        chance.choice(turns)["steps"].append(action(["a.py", "a.py", "b.py"]))
    for turn in turns[1:]:
        turn |= chance.choice([{}, {}, {"idle": "9m"}])
        turn |= chance.choice([{}, {"needs": "a.py"}])
    files = {"a.py": text(1500), "b.py": text(1500)}
    style = chance.choice(["native", "native", "inline"])
    case = {"tool_style": style, "system": text(200), "files": files, "turns": turns}
    return json.dumps(case, indent=1)


def solve(case):
    """For each cache rule, in millionths of a dollar."""
    optimum = dict.fromkeys(PROFILES, inf)
    for calls in _every_schedule(_plan(case, "prefix", "block")):
        optimum["block"] = min(optimum["block"], _priced(calls, INPUT))
        optimum["breakpoint"] = min(optimum["breakpoint"], _priced(calls, WRITE))
    solved = {}
    # Pasted results share a message, and no marker can stand inside one.
    for rule in ["block"] if "inline" in case else PROFILES:
        end, calls = _played(_plan(case, "hindsight", rule))
        solved[rule] = Solved(end.bound * 1e6, optimum[rule], sum(c.cost for c in calls) * 1e6)
    return solved


def _priced(calls, write):
    """As if markers wrote just what the next call reads."""
    total = 0
    for call, after in pairwise([*calls, None]):
        written = max(0, after.cached_tokens - call.cached_tokens) if after else 0
        total += (call.prompt_tokens - call.cached_tokens - written) * INPUT + written * write
        total += call.cached_tokens * CACHED + call.output_tokens * OUTPUT
    return total


def _every_schedule(plan):
    """The calls of each way to drop whole results, once a step, that loses nothing."""
    pending = [[]]
    while pending:
        drops = pending.pop()
        with patch.object(Chain, "apply", _dropping(drops, pending)), suppress(Lost):
            yield _played(plan)[1]


def _dropping(drops, pending):
    """Follows `drops`, and then keeps everything, leaving each other choice for later."""
    made, asked = [], set()

    def apply(chain, context, env):
        for call in [] if env.step in asked else context.of(ToolCall):
            if len(made) >= len(drops):
                pending.append([*made, True])
            made.append(len(made) < len(drops) and drops[len(made)])
            context = context.remove([call] * made[-1])
        asked.add(env.step)
        return context, context

    return apply


def _plan(case, arm, rule):
    profile = saved(PROFILES[rule], ".yaml")
    settings = Settings(scenarios=(saved(case, ".yaml"),), arms=(arm,), providers=(profile,))
    return plan_for(settings).trials[0]


def _played(plan):
    calls = []

    def emit(entry):
        if entry.record.lost:
            raise Lost
        calls.append(entry.record)

    return play(plan, RunResources(emit, traces=False)), calls
