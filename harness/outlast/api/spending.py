"""What agents' own logs cost, and what would cost less."""

from pathlib import Path
from typing import Literal

from outlast.api.calling import Name, command
from outlast.api.keywords import text
from outlast.display.result import Result


@command
def spend(
    *paths: Name,
    since: str | None = None,
    until: str | None = None,
    by: Literal["session", "project", "model", "day", "agent"] | None = None,
    prices: Name | None = None,
) -> Result:
    """Where the money in your agents' logs went.

    A path is a log or a folder of them. With none, it looks where Claude Code, Codex, OpenCode,
    Pi, Gemini CLI and Qwen Code keep theirs. It only reads, and nothing leaves this machine.
    """
    from outlast.logs.finding import Search
    from outlast.logs.period import Period
    from outlast.providers.price_book import PriceBook
    from outlast.spending.bill import add_up
    from outlast.spending.result import bill_result

    period, book = Period.of(since, until), PriceBook(None if prices is None else Path(prices))
    bill = add_up(Search([Path(path).expanduser() for path in paths]), book, period)
    return bill_result(bill, by, [*map(text, paths)])
