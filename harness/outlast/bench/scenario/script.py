"""A scenario unfolded into rounds of steps. Nothing is generated before it is needed."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from outlast.bench.scenario.load import Workload
from outlast.bench.scenario.schema import FanOut
from outlast.bench.scenario.script_builder import ScriptBuilder, ScriptState
from outlast.bench.scenario.steps import ScriptStep


@dataclass
class Round:
    steps: list[ScriptStep] = field(default_factory=list)
    """Calls that are launched together: more than one only in a fan-out."""
    closed: list[str] = field(default_factory=list)
    """Conversations that were over before this round."""


def unfold(workload: Workload, seed: str, turns: int | None = None) -> Iterator[Round]:
    fan = workload.scenario.fan_out or FanOut()
    stage = ScriptState(workload, seed, turns or workload.turns)
    seats = [(lane, copy) for lane in range(1, fan.lanes + 1) for copy in range(1, fan.copies + 1)]
    if fan.warm_up:
        seats.sort(key=lambda seat: seat[1] > 1)
    waiting = deque(seats)
    running: list[Iterator[ScriptStep]] = []
    while running or (waiting and stage.turn < stage.last_turn):
        launched = Round()
        for steps in list(running):
            _advance(steps, running, launched)
        warming = set()
        while waiting and len(running) < fan.concurrency and waiting[0][0] not in warming:
            lane, copy = waiting.popleft()
            if fan.warm_up and copy == 1:
                warming.add(lane)
            running.append(ScriptBuilder.leading(stage, lane, copy).play())
            _advance(running[-1], running, launched)
        launched.closed, stage.closed = stage.closed, []
        if launched.steps:
            yield launched


def _advance(
    steps: Iterator[ScriptStep], running: list[Iterator[ScriptStep]], launched: Round
) -> None:
    if step := next(steps, None):
        launched.steps.append(step)
    else:
        running.remove(steps)
