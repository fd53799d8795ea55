"""How figures are written. Unknown is `?`."""

import math
from collections.abc import Sequence

UNKNOWN = "?"


def whole(value: float | None) -> str:
    return UNKNOWN if value is None else f"{round(value):,}"


def count(value: float | None) -> str:
    """A count, or a mean of counts. One loss in a hundred repeats must not read as none."""
    if value is None or value == int(value) or value >= 100:
        return whole(value)
    return f"{value:.1f}" if value >= 0.1 else f"{value:.1g}"


def percent(value: float | None) -> str:
    """Only none is 0%, and only all is 100%."""
    if value is None:
        return UNKNOWN
    if 0 < value < 0.005:
        return "<1%"
    return ">99%" if 0.995 <= value < 1 - 1e-9 else f"{value:.0%}"


def change(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:+z.1%}"


def dollars(value: float | None) -> str:
    """To three significant digits, and at least to the cent."""
    if value is None:
        return UNKNOWN
    places = max(2, 2 - math.floor(math.log10(value))) if value > 0 else 0
    return f"${value:,.{min(places, 8)}f}"


def seconds(milliseconds: float) -> str:
    return f"{milliseconds / 1000:,.2f} s" if milliseconds >= 100 else f"{milliseconds:.0f} ms"


def plural(number: float | None, noun: str) -> str:
    return f"{count(number)} {noun}{'' if number == 1 else 's'}"


def listed(names: Sequence[str], most: int = 5) -> str:
    """a, b and c."""
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def cents(value: float | None) -> str:
    """A sum of money that someone paid: to the cent, unless that would hide it."""
    return dollars(value) if value is None or 0 < value < 0.01 else f"${value:,.2f}"
