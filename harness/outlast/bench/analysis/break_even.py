"""Works out how many more steps would cancel a saving that was made by giving up text.

A script fixes the agent's steps, but a real agent that has lost something may take more of them.
"""

from typing import NamedTuple

from outlast.bench.analysis.comparison import Ratio, Trials, shared_steps
from outlast.bench.analysis.eligibility import dropped


class BreakEven(NamedTuple):
    """The further steps that would cancel a saving, if each cost as much as the mean step."""

    share: float
    """As a share of the steps taken: 0.25 is a quarter more."""
    steps: float


def break_even(cost: float, other_cost: float, steps: float) -> BreakEven | None:
    """The break-even of paying `cost` for these steps in place of `other_cost`.

    The costs may be in any one unit. The result is None if there is no saving, or no cost.
    """
    if not 0 < cost < other_cost:
        return None
    more = other_cost / cost - 1
    return BreakEven(more, more * steps)


def break_even_against(arm: Trials, rival: Trials, ratio: Ratio | None) -> BreakEven | None:
    """The break-even of an arm whose cost is `ratio` times its rival's, in steps per repeat.

    The result is None unless the arm gives up text, and saves more than a tie.
    """
    if ratio is None or ratio.tie or not dropped(arm):
        return None
    repeats = len({case.repeat for case in arm.keys() & rival.keys()})
    return break_even(ratio.value, 1, shared_steps(arm, rival) / repeats)
