"""Defines `outlast spend`, which adds up the bill in agents' logs."""

from pathlib import Path
from typing import Literal, cast

from outlast.commands.common.decorators import Count, Name, command
from outlast.commands.common.flag_types import text
from outlast.io.write.result import CommandResult


@command
def spend(
    *paths: Name,
    since: str | None = None,
    until: str | None = None,
    by: Literal["session", "project", "model", "day", "agent", "tool", "file"] | None = None,
    split: str | None = None,
    prices: Name | None = None,
    jobs: Count | None = None,
) -> CommandResult:
    """Show where the money went, from your agents' logs.

        outlast spend
        outlast spend ~/logs --since 7d --by tool
        outlast spend --split 2026-12-01

    PATH is a log or a folder of logs. If you leave it out, Outlast looks in the usual folders of
    Claude Code, Codex, OpenCode, Pi, Gemini CLI, Qwen Code, Cline and Copilot CLI. PATH may also be
    a trace exported from Langfuse, Phoenix or OpenTelemetry.

    The logs are only read, and nothing leaves this machine.
    """
    from outlast.billing.spend.adding import add_up
    from outlast.billing.spend.report import bill_result
    from outlast.llm.providers.price_book import PriceBook
    from outlast.logs.sessions.discovery import LogFinder
    from outlast.logs.sessions.period import Period, parse_split
    from outlast.parallel.processes import default_jobs

    period = Period.of(since, until)
    bill = add_up(
        LogFinder([Path(path) for path in paths]),
        PriceBook(prices),
        period,
        items=by if by in ("tool", "file") else None,
        split=None if split is None else parse_split(split, period),
        jobs=cast(int, jobs or default_jobs()),
    )
    shared = {"--since": since, "--until": until, "--prices": prices}
    flags = [word for flag, value in shared.items() if value for word in (flag, text(value))]
    return bill_result(bill, by, [*map(text, paths)], flags)
