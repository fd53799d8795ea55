from itertools import takewhile
from typing import ClassVar

from pydantic import NonNegativeInt, PositiveInt

from outlast import Arm, Context, Env, ToolCall

STUB = "[Old output omitted.]"


class MaskObservations(Arm):
    """Replaces all but the last few tool results with a short note, as SWE-agent does.

    Cache: breaks near the end of the prompt, once for every `every` results.
    """

    keep: NonNegativeInt = 5
    """How many of the newest results stay."""
    every: PositiveInt = 1
    """Wait until this many can be masked at once."""

    search: ClassVar = {"keep": [3, 5, 10, 20], "every": [1, 5, 20]}

    def __post_init__(self) -> None:
        self.masked: list[ToolCall] = []
        """The oldest calls, all masked already, which a long history need not go through again."""

    def __call__(self, context: Context, env: Env) -> Context:
        calls = context.of(ToolCall)
        if calls[: len(self.masked)] != self.masked:
            self.masked = []
        self.masked += takewhile(lambda call: call.text == STUB, calls[len(self.masked) :])
        # What the agent has fetched again for this very call must reach it.
        shown = [
            call
            for call in calls[len(self.masked) :]
            if call.text != STUB and not (call.refetched and call.step == env.step)
        ]
        surplus = len(shown) - self.keep
        return context.clear(shown[:surplus], STUB) if surplus >= self.every else context
