"""Parses --since, --until and --split into times. Dates are in local time."""

import re
import time
from calendar import monthrange
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import cache
from math import inf
from typing import NamedTuple, Self

from outlast.errors import InputError
from outlast.io.read.numbers import parse_seconds

_DAYS_AGO = {"today": 0, "yesterday": 1}
_MONTHS = re.compile(r"(?<![\d.])(\d+) ?(?:(mos?|months?)|y|yrs?|years?)(?![a-z]) ?")
_WEEKS = re.compile(r"(\d+(?:\.\d+)?) ?(?:w|wks?|weeks?)(?![a-z]) ?")
_WEEK_SECONDS = 7 * 86_400
_QUARTER_HOUR = 900


class Period(NamedTuple):
    """The time from `start` up to but not including `end`, in seconds since 1970."""

    start: float = -inf
    end: float = inf

    @classmethod
    def of(cls, since: str | None, until: str | None) -> Self:
        """Return the period that the flags choose. A date in `until` includes that whole day."""
        start = -inf if since is None else _parse_moment("--since", since, extra_days=0)
        end = inf if until is None else _parse_moment("--until", until, extra_days=1)
        if start >= end:
            raise InputError(f"--since {since} is not before --until {until}. Swap them.")
        return cls(start, end)

    def holds(self, moment: float | None) -> bool:
        """Whether `moment` is in the period. An unknown time is only in an unlimited period."""
        return self == Period() if moment is None else self.start <= moment < self.end


def parse_split(text: str, period: Period) -> float:
    """Return the time that --split names, which must lie within the period."""
    moment = _parse_moment("--split", text, extra_days=0)
    if not period.start < moment < period.end:
        raise InputError(
            f"--split {text} is not between --since and --until, so one side would be empty. "
            "Widen the period."
        )
    return moment


def local_day(moment: float | None) -> str:
    """Return the local date of `moment` in ISO 8601, or "undated"."""
    return "undated" if moment is None else date.fromtimestamp(moment).isoformat()


def local_days(moments: Iterable[float | None]) -> list[str]:
    """Return the `local_day` of each moment. In every time zone, a day starts on a quarter hour."""
    day_of = cache(local_day)
    return [day_of(moment and moment - moment % _QUARTER_HOUR) for moment in moments]


def _parse_moment(flag: str, text: str, extra_days: int) -> float:
    """Return the time that `text` names. A bare date means its midnight, plus `extra_days`."""
    text = text.strip()
    with suppress(ValueError, OverflowError):
        ago = _DAYS_AGO.get(text.lower())
        day = date.fromisoformat(text) if ago is None else date.today() - timedelta(ago)
        day += timedelta(extra_days)
        return datetime(day.year, day.month, day.day).timestamp()
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(text).timestamp()
    with suppress(ValueError, OverflowError):
        span = text.lower().removesuffix(" ago")
        if re.search("[a-z]$", span):
            return _time_ago(flag, span)
    raise InputError(
        f"{flag}: {text!r} is not a date. "
        "Write 2026-12-01, 2026-12-01T09:00, yesterday, 7d, 1w or 1mo."
    )


def _time_ago(flag: str, span: str) -> float:
    """Return the time that lies `span` before now. Months and years are those of the calendar."""
    rest = _WEEKS.sub("", _MONTHS.sub("", span))
    if bare := re.fullmatch(r"([\d.]+) ?m", rest):
        raise InputError(
            f"{flag}: {span!r} is ambiguous. "
            f"Write {bare[1]}mo for months, or {bare[1]}min for minutes."
        )
    if rest and not rest[-1].isalpha():
        raise ValueError("a number has no unit")
    moment = time.time()
    if months := sum(int(number) * (1 if unit else 12) for number, unit in _MONTHS.findall(span)):
        now = datetime.fromtimestamp(moment)
        year, month = divmod(now.year * 12 + now.month - 1 - months, 12)
        day = min(now.day, monthrange(year, month + 1)[1])
        moment = now.replace(year, month + 1, day).timestamp()
    weeks = sum(map(float, _WEEKS.findall(span)))
    return moment - weeks * _WEEK_SECONDS - parse_seconds(rest or 0)
