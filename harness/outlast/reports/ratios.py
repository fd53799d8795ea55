"""How a ratio between two arms is written."""

from outlast.analysis.comparison import Ratio
from outlast.display.figures import UNKNOWN


def times(ratio: Ratio | None) -> str:
    return UNKNOWN if ratio is None else f"{_multiple(ratio.value)}×"


def bounds(ratio: Ratio | None) -> str:
    """Its interval, if it is wide enough to show."""
    low, high = map(_multiple, ratio.interval if ratio and ratio.interval else (0, 0))
    return "" if low == high else f"{low}–{high}"


def _multiple(value: float) -> str:
    return f"{value:.3f}" if value < 0.095 else f"{value:.2f}" if value < 100 else f"{value:.3g}"
