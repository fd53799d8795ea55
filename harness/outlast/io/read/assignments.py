"""Parses the NAME=VALUE of --set and the NAME=VALUES of --vary, as typed or as a Python dict."""

import csv
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise

from outlast.errors import InputError

_THREE_DIGITS = re.compile(r"\d{3}")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d{3})+")
_PAIRS_OF_GROUPS = re.compile(r"\d{1,3},\d{3}(,\d{1,3},\d{3})+")


def parse_assignments(given: Iterable[object]) -> dict[str, str]:
    """Return the value of each name that --set was given."""
    values = {}
    for name, value in _named(given, "--set", "pause=6m"):
        if isinstance(value, list | tuple | range):
            raise InputError(f"--set {name}: give one value. `outlast sweep` plays several.")
        values[name] = _as_text(value)
    return values


def parse_value_lists(given: Iterable[object]) -> dict[str, list[str]]:
    """Return the values of each name that --vary was given."""
    lists = {}
    for name, written in _named(given, "--vary", "pause=1m,6m,20m"):
        if isinstance(written, str):
            values = _split_values(name, written)
        else:
            values = [*map(_as_text, written if isinstance(written, Iterable) else [written])]
        if not values or "" in values:
            raise InputError(f"--vary {name}: a value is empty. Write {name}=A,B,C.")
        if len(set(values)) < len(values):
            raise InputError(
                f"--vary {name}: a value appears twice. Give each once, with no comma inside it."
            )
        lists[name] = values
    return lists


def _named(given: Iterable[object], flag: str, example: str) -> Iterator[tuple[str, object]]:
    """Yield each name with what follows its `=`. An entry may be text, or a dict of several."""
    seen = set()
    for entry in given:
        if isinstance(entry, Mapping):
            pairs = [(str(name), value) for name, value in entry.items()]
        else:
            name, equals, value = str(entry).partition("=")
            if not (equals and name.strip()):
                raise InputError(f"{flag} {entry}: give a name and `=`, as in {flag} {example}.")
            pairs = [(name.strip(), value.strip())]
        for name, value in pairs:
            if name in seen:
                raise InputError(f"{flag} {name}: this name is given twice. Keep one.")
            seen.add(name)
            yield name, value


def _as_text(value: object) -> str:
    if value is None or isinstance(value, bool):
        return str(value).lower()
    return str(os.fspath(value) if isinstance(value, os.PathLike) else value)


def _split_values(name: str, text: str) -> list[str]:
    """Split a list at its commas, but not at those in double quotes or in a number like 32,000."""
    spaced = re.split(r",\s+", text)
    if len(spaced) > 1 and all("," not in part or _THOUSANDS.fullmatch(part) for part in spaced):
        return spaced
    try:
        [row] = csv.reader([text], skipinitialspace=True, strict=True)
    except csv.Error:
        fix = "Put double quotes around a whole value, and close them."
        raise InputError(f"--vary {name}: cannot read these values. {fix}") from None
    pieces = [piece.strip() for piece in row]
    return pieces if '"' in text else _with_thousands_joined(name, pieces)


def _with_thousands_joined(name: str, pieces: list[str]) -> list[str]:
    """Join the pieces of numbers such as 32,000, and refuse a list that can be read in two ways."""
    values: list[str] = []
    for piece in pieces:
        continues_number = piece.startswith("0") and _THREE_DIGITS.match(piece)
        if continues_number and values and values[-1][-1:].isdigit():
            values[-1] += f",{piece}"
        else:
            values.append(piece)
    if len(values) < len(pieces):
        # In 1,500,2,000, the 500 may be a value of its own, or the end of 1,500.
        is_ambiguous = any(
            _THREE_DIGITS.match(later) and not ("," in earlier and "," in later)
            for earlier, later in pairwise(values)
        )
    elif _PAIRS_OF_GROUPS.fullmatch(",".join(pieces)):
        # In 8,192,16,384, the sizes jump up and down, as a list of four values would not.
        numbers = [*map(int, pieces)]
        is_ambiguous = numbers not in (sorted(numbers), sorted(numbers, reverse=True)) and any(
            len(piece) < 3 for piece in pieces[2:]
        )
    else:
        is_ambiguous = False
    if is_ambiguous:
        raise InputError(
            f"--vary {name}: it is unclear whether a comma separates two values or groups "
            "thousands. Write numbers as 1500 or 32k, or put a space after each comma that "
            "separates two values."
        )
    return values
