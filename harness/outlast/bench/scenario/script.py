"""Unfolds a scenario into its script, which is a series of rounds of steps.

A step is one call to the model. Nothing is generated before it is needed.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from outlast.bench.scenario.load import Workload
from outlast.bench.scenario.schema import FanOut
from outlast.bench.scenario.script_builder import ScriptBuilder
from outlast.bench.scenario.script_state import ScriptState
from outlast.bench.scenario.steps import ScriptStep


@dataclass
class Round:
    """The steps that are launched together. Only a fan-out has more than one."""

    steps: list[ScriptStep] = field(default_factory=list)
    closed: list[str] = field(default_factory=list)
    """The conversations that were over before this round."""


def unfold(workload: Workload, seed: str, turns: int | None = None) -> Iterator[Round]:
    """Yield the script's rounds, up to `turns` turns. The same seed gives the same script."""
    fan_out = workload.scenario.fan_out or FanOut()
    state = ScriptState(workload, seed, turns or workload.turns)
    conversations = [
        (lane, copy)
        for lane in range(1, fan_out.lanes + 1)
        for copy in range(1, fan_out.copies + 1)
    ]
    if fan_out.warm_up:
        # The first copy of every lane goes ahead of all the other copies.
        conversations.sort(key=lambda lane_and_copy: lane_and_copy[1] > 1)
    waiting = deque(conversations)
    running: list[Iterator[ScriptStep]] = []
    while running or (waiting and state.turn < state.last_turn):
        round_ = Round()
        for steps in list(running):
            _advance(steps, running, round_)
        warming_lanes = set()
        while waiting and len(running) < fan_out.concurrency:
            lane, copy = waiting[0]
            if lane in warming_lanes:
                break
            waiting.popleft()
            if fan_out.warm_up and copy == 1:
                warming_lanes.add(lane)
            running.append(ScriptBuilder.for_main_agent(state, lane, copy).build_steps())
            _advance(running[-1], running, round_)
        round_.closed = state.closed
        state.closed = []
        if round_.steps:
            yield round_


def _advance(
    steps: Iterator[ScriptStep], running: list[Iterator[ScriptStep]], round_: Round
) -> None:
    """Add a conversation's next step to the round, or take it off `running` if it is over."""
    if step := next(steps, None):
        round_.steps.append(step)
    else:
        running.remove(steps)
