"""Defines `outlast advise`, which recommends settings from an agent's logs."""

from pathlib import Path
from typing import cast

from outlast.commands.common.decorators import Amount, Count, Name, command
from outlast.io.write.result import CommandResult


@command
def advise(
    *paths: Name,
    since: str | None = None,
    until: str | None = None,
    prices: Name | None = None,
    max_missing: Amount | None = None,
    seed: Count | None = None,
    all: bool = False,
    jobs: Count | None = None,
    scheduler: str | None = None,
) -> CommandResult:
    """Recommend agent settings, with what each saves and loses.

        outlast advise
        outlast advise ~/.claude/projects --since 30d

    It simulates your sessions under other values of each setting. If there are many sessions, it
    takes a sample. It never changes the agent's files.

    PATH is a log or a folder of logs. If you leave it out, logs are found as `outlast spend` finds
    them, and your current settings are read from the agent's configuration.
    """
    from outlast.bench.analysis.eligibility import LossLimits
    from outlast.billing.advise import advise as advising
    from outlast.billing.advise.display import advice_result
    from outlast.billing.advise.replays import Replayer
    from outlast.logs.sessions.discovery import LogFinder
    from outlast.logs.sessions.period import Period
    from outlast.parallel.processes import default_jobs

    advice = advising.advise(
        LogFinder([Path(path) for path in paths]),
        Period.of(since, until),
        None if prices is None else Path(prices),
        LossLimits(max_missing=cast(float | None, max_missing)).most_missing,
        None if all else cast(int, seed or 0),
        Replayer(cast(int, jobs or default_jobs()), scheduler),
    )
    return advice_result(advice)
