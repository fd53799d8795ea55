"""How a ratio between two arms is written."""

import math

from outlast.analysis.comparison import Ratio
from outlast.display.figures import UNKNOWN


def times(ratio: Ratio | None) -> str:
    return UNKNOWN if ratio is None else f"{_multiple(ratio.value)}×"


def bounds(ratio: Ratio | None) -> str:
    """Its interval, if it has any width."""
    low, high = ratio.interval if ratio and ratio.interval else (0, 0)
    return "" if math.isclose(low, high) else f"{_multiple(low)}–{_multiple(high)}"


def _multiple(value: float) -> str:
    return f"{value:.3f}" if value < 0.095 else f"{value:.2f}" if value < 100 else f"{value:.3g}"
