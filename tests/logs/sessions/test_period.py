import time
from datetime import date, datetime, timedelta

import pytest

from outlast.errors import InputError
from outlast.logs.sessions.period import Period, local_days

NOW = datetime(2026, 3, 31, 12).timestamp()
DAY = 86_400


@pytest.mark.parametrize(
    ("typed", "start"),
    [
        ("1w", NOW - 7 * DAY),
        ("2 Weeks ago", NOW - 14 * DAY),
        ("1w2d", NOW - 9 * DAY),
        ("1mo", datetime(2026, 2, 28, 12).timestamp()),
        ("3 months", datetime(2025, 12, 31, 12).timestamp()),
        ("1y", datetime(2025, 3, 31, 12).timestamp()),
        ("3min", NOW - 180),
        ("1h30m", NOW - 5_400),
    ],
)
def test_a_length_of_time_counts_back_from_now(monkeypatch, typed, start):
    monkeypatch.setattr(time, "time", lambda: NOW)
    assert Period.of(typed, None).start == start


def test_yesterday_is_a_whole_day():
    day = (date.today() - timedelta(1)).isoformat()
    assert Period.of("yesterday", "Yesterday") == Period.of(day, day)


@pytest.mark.parametrize("typed", ["3m", "3M", "3 m", "1y3m"])
def test_m_could_be_months_or_minutes(typed):
    with pytest.raises(InputError, match="3mo for months, or 3min for minutes"):
        Period.of(typed, None)


@pytest.mark.parametrize("typed", ["1.5mo", "-1w", "w", "99999y", "5 1w", "soon"])
def test_what_is_no_date_is_refused(typed):
    with pytest.raises(InputError, match="is not a date"):
        Period.of(typed, None)


def test_a_day_ends_exactly_at_local_midnight():
    midnight = datetime(2026, 3, 31).timestamp()
    days = local_days([midnight - 0.001, midnight, midnight + 899, None])
    assert days == ["2026-03-30", "2026-03-31", "2026-03-31", "undated"]
