"""Holds what all the conversations of one script share: its counters, its clock and its draws."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property
from random import Random

from outlast.bench.scenario.load import Workload
from outlast.bench.scenario.tools import tools_used

# {{now}} starts here, and moves by the pauses and a second a step, so that every arm reads alike.
_START = datetime(2026, 1, 5, 9, tzinfo=UTC)
# The clock stops here, which keeps the date within the calendar.
_MAX_SECONDS = 1e10


@dataclass
class ScriptState:
    """How far a script has been unfolded."""

    workload: Workload
    seed: str
    last_turn: int
    """The script ends after this turn."""
    turn: int = 0
    step: int = 0
    """The number of the last step that was finished."""
    seconds: float = 0
    closed: list[str] = field(default_factory=list)
    """The conversations that have ended since the last round."""
    varying_tools: set[str] = field(default_factory=set)
    """The names of the tools whose descriptions hold a variable that varies."""

    def __post_init__(self) -> None:
        # Each kind of range has its own stream, so that changing one moves no other draw.
        self._repeats = Random(ascii((self.seed, "repeat")))
        self._pauses = Random(ascii((self.seed, "idle")))

    def draw_repeat(self, repeat: int | tuple[int, int]) -> int:
        """Return how often to play a turn this time."""
        return self._repeats.randint(*repeat) if isinstance(repeat, tuple) else repeat

    def draw_pause(self, pause: float | tuple[float, float]) -> float:
        """Return the seconds that a pause lasts this time."""
        return self._pauses.uniform(*pause) if isinstance(pause, tuple) else pause

    def now(self) -> str:
        """Return the value of {{now}}."""
        now = _START + timedelta(seconds=int(min(self.seconds, _MAX_SECONDS)))
        return f"{now:%Y-%m-%d %H:%M:%S} UTC"

    @cached_property
    def tools_used(self) -> list[str]:
        """The names of the tools that need a definition from the start."""
        scenario = self.workload.scenario
        return tools_used(scenario.turns) if scenario.tool_style == "native" else []
