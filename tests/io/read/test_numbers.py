import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from outlast.io.read.numbers import parse_amount, parse_count, parse_seconds, parse_time


@pytest.mark.parametrize(
    "text",
    ["128k", "128K", "128,000", "128_000", "128 000", " 128000", "0.128M", "1.28e5", 128000.0],
)
def test_ways_to_write_a_count(text):
    assert parse_count(text) == 128_000


@pytest.mark.parametrize("text", ["128.000", "1,28", "1.5", "-1", "", "k", "nan", True])
def test_a_doubtful_count_is_refused(text):
    with pytest.raises(ValueError, match=r"[Ww]rite|Round"):
        parse_count(text)


@pytest.mark.parametrize(
    ("text", "seconds"), [("30s", 30), ("1h30m", 5400), ("5 min", 300), ("250ms", 0.25), (90, 90)]
)
def test_ways_to_write_a_time(text, seconds):
    assert parse_seconds(text) == seconds


@pytest.mark.parametrize("text", ["0,14", "inf", "nan", "-0.1", "free"])
def test_a_doubtful_amount_is_refused(text):
    with pytest.raises(ValueError, match=r"0\.14"):
        parse_amount(text)


@given(st.integers(0, 10**12))
def test_counts_round_trip(number):
    assert parse_count(f"{number:,}") == parse_count(number) == number


@given(
    st.text("0123456789.,kmhse-+ :"), st.sampled_from([parse_count, parse_seconds, parse_amount])
)
def test_any_text_gives_a_finite_number_or_an_error(text, parse):
    with contextlib.suppress(ValueError):
        assert 0 <= parse(text) < float("inf")


@pytest.mark.parametrize(
    "written",
    [
        *(1_772_618_400 * 1000**n for n in range(4)),
        "2026-03-04T11:00:00+01:00",
        "2026-03-04 10:00:00 utc",
    ],
)
def test_a_time_in_any_unit(written):
    assert parse_time(written) == 1_772_618_400
