"""Formats ratios between arms, with their intervals and break-evens."""

from outlast.bench.analysis.break_even import BreakEven
from outlast.bench.analysis.comparison import Ratio
from outlast.io.write.document import BLANK
from outlast.io.write.formatting import UNKNOWN


def format_ratio(ratio: Ratio | None) -> str:
    """Return a ratio as text, such as `0.48×`."""
    return UNKNOWN if ratio is None else f"{_round_ratio(ratio.value)}×"


def format_break_even(break_even: BreakEven | None) -> str:
    """Return a break-even as a cell, such as `+25%`."""
    return f"+{break_even.share:,.0%}" if break_even else BLANK


def format_interval(ratio: Ratio | None) -> str:
    """Return a ratio's interval, such as `0.45–0.52`, or "" if it is too narrow to show."""
    if not (ratio and ratio.interval):
        return ""
    low, high = map(_round_ratio, ratio.interval)
    return "" if low == high else f"{low}–{high}"


def _round_ratio(value: float) -> str:
    if value < 0.095:  # Two decimals would leave only one significant digit.
        return f"{value:.3f}"
    return f"{value:.2f}" if value < 100 else f"{value:,.0f}"
