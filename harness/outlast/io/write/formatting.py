"""Formats numbers, money and lists of names for reports. An unknown value is written `?`."""

import itertools
import math
from collections.abc import Container, Sequence

UNKNOWN = "?"
_ROUNDING_ERROR = 1e-9
_MAX_DECIMALS = 8


def whole(value: float | None) -> str:
    """Format a number as an integer with thousands separators, such as `12,345`."""
    return UNKNOWN if value is None else f"{round(value):,}"


def count(value: float | None) -> str:
    """Format a count, or a mean of counts.

    A small mean keeps its decimals, so that one loss in a hundred repeats does not read as none.
    """
    if value is None or value == int(value) or value >= 100:
        return whole(value)
    return f"{value:.1f}" if value >= 0.1 else f"{value:.1g}"


def percent(value: float | None) -> str:
    """Format a share as a whole percentage. Only none of it is `0%`, and only all is `100%`."""
    if value is None:
        return UNKNOWN
    if 0 < value < 0.005:
        return "<1%"
    return ">99%" if 0.995 <= value < 1 - _ROUNDING_ERROR else f"{value:.0%}"


def fine_percent(value: float | None) -> str:
    """Format a share to a tenth of a per cent. Only all of it is `100.0%`."""
    if value is None:
        return UNKNOWN
    return f"{value if value >= 1 - _ROUNDING_ERROR else min(value, 0.999):.1%}"


def change(value: float | None) -> str:
    """Format a relative change with its sign, such as `+2.5%`."""
    return UNKNOWN if value is None else f"{value:+z.1%}"


def dollars(value: float | None) -> str:
    """Format dollars to three significant digits, and at least to the cent."""
    if value is None:
        return UNKNOWN
    places = max(2, 2 - math.floor(math.log10(value))) if value > 0 else 0
    return f"${value:,.{min(places, _MAX_DECIMALS)}f}"


def seconds(milliseconds: float) -> str:
    """Format a duration in seconds, or in milliseconds if it is under a tenth of a second."""
    return f"{milliseconds / 1000:,.2f} s" if milliseconds >= 100 else f"{milliseconds:.0f} ms"


def plural(number: float | None, noun: str) -> str:
    """Return the number with its noun, such as `1 call` or `2 calls`."""
    return f"{count(number)} {noun}{'' if number == 1 else 's'}"


def listed(names: Sequence[str], most: int = 5) -> str:
    """Join names as in `a, b and c`. With over `most` names, the last item is `N more`."""
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    if not names:
        return ""
    all_but_last = ", ".join(names[:-1])
    return " and ".join(part for part in (all_but_last, names[-1]) if part)


def cents(value: float | None) -> str:
    """Format a sum that someone paid to the cent, or more finely if it is under a cent."""
    return dollars(value) if value is None or 0 < value < 0.01 else f"${value:,.2f}"


def unique_name(name: str, taken: Container[str]) -> str:
    """Return the name, or if it is taken, the first free one of `name-2`, `name-3` and so on."""
    name = name.encode(errors="replace").decode()
    numbered = (f"{name}-{number}" for number in itertools.count(2))
    return next(free for free in itertools.chain([name], numbered) if free not in taken)
