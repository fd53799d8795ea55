"""Defines what a run folder stores of a spot check. docs/spot-checks.md describes the check."""

from dataclasses import dataclass
from typing import Literal

SpotOutcome = Literal["agreed", "fetched", "differed", "cut_off"]
"""How a model's next action compares with the script's.

An answer is `cut_off` if the output limit ended it before it showed what the model would do.
"""


@dataclass(frozen=True)
class JudgedAnswer:
    """A model's next action, in short, and how it compares with the script's."""

    outcome: SpotOutcome
    text: str


@dataclass(frozen=True)
class SpotCall:
    """What the ledger adds to the line of a call that a spot check made to the real model."""

    role: Literal["arm", "control", "summary"]
    """Whether the call had the arm's prompt, had the whole history, or wrote an arm's summary."""
    expected: str = ""
    """The script's tool calls at this step, in short."""
    answer: JudgedAnswer | None = None
    """None for a summary, and for a call that failed."""
    control: JudgedAnswer | None = None
    """On an arm's line, the control's answer, which another arm's trial may have asked for."""
    history: str = ""
    """On an arm's line, a hash of the whole history, which tells if a repeat asked the same."""


@dataclass(frozen=True)
class SpotCoverage:
    """The steps from which a trial's spot check could draw."""

    eligible: int
    """How many steps call a tool, and come after the arm has dropped or shortened something."""
    without_control: int
    """How many of those could not be drawn, as the whole history does not fit the model."""
