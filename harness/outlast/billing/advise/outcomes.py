"""Defines what a session is replayed under, and the figures that a replay gives."""

from typing import NamedTuple

from outlast.billing.advise.agent_settings import Value


class ReplayArm(NamedTuple):
    """An arm to replay a session under. The default leaves the session as it was."""

    name: str = "prefix"
    settings: tuple[tuple[str, Value], ...] = ()
    has_larger_summaries: bool = False


class ReplayOutcome(NamedTuple):
    """The figures of one session, replayed under one arm. Those of its parts add up."""

    unfinished_parts: int
    cost: float
    """The cost of all calls, including those that write summaries, whether logged or added."""
    steps_cost: float
    """The cost of only those calls that the log has too."""
    steps: int
    compactions: int
    forgotten: int
    lost: int
    audited_steps: int
    """The steps for which it is known whether they lack text."""
    missing_steps: int
