"""The stretch of time that --since and --until choose. Dates are in local time."""

import re
import time
from contextlib import suppress
from datetime import date, datetime, timedelta
from math import inf
from typing import NamedTuple, Self

from outlast.errors import InputError
from outlast.inputs.numbers import parse_seconds


class Period(NamedTuple):
    start: float = -inf
    end: float = inf

    @classmethod
    def of(cls, since: str | None, until: str | None) -> Self:
        start = -inf if since is None else _moment("--since", since, days=0)
        end = inf if until is None else _moment("--until", until, days=1)
        if start >= end:
            raise InputError(f"--since {since} is not before --until {until}. Swap them.")
        return cls(start, end)

    def holds(self, moment: float | None) -> bool:
        return self == Period() if moment is None else self.start <= moment < self.end


def local_day(moment: float | None) -> str:
    return "undated" if moment is None else date.fromtimestamp(moment).isoformat()


def _moment(flag: str, text: str, days: int) -> float:
    """A bare date stands for its start, and `days` more."""
    text = text.strip()
    with suppress(ValueError, OverflowError):
        day = date.fromisoformat(text) + timedelta(days)
        return datetime(day.year, day.month, day.day).timestamp()
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(text).timestamp()
    with suppress(ValueError):
        if re.search("[a-z]$", text):
            return time.time() - parse_seconds(text)
    raise InputError(f"{flag}: {text!r} is not a date. Write 2026-12-01, 2026-12-01T09:00 or 7d.")
