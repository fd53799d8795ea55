"""Parses numbers and times as people type them: 128k, 128,000, 30s, 1h30m, $0.14."""

import math
import re
from datetime import UTC, datetime
from decimal import Decimal

_GROUPED_DIGITS = r"[1-9]\d{0,2}(?:[,_ \u00a0\u202f]\d{3})+"
_COUNT = re.compile(
    rf"\+?({_GROUPED_DIGITS}|\d{{1,18}}(?:\.\d{{1,9}})?(?:e\+?\d{{1,2}})?) ?([km]?)", re.I
)
_LATEST_SECONDS = 1e11
"""A time in the year 5138. A larger timestamp must be in a finer unit than seconds."""
_PLAIN_NUMBER = re.compile(r"[-+]?[\d.]++(e[-+]?\d+)?", re.I)
_SPAN = re.compile(r"(\d+(?:\.\d+)?) ?([a-z]+) ?")
_UNIT_SECONDS = {
    name: seconds
    for names, seconds in (
        ("ms", 0.001),
        ("s sec secs second seconds", 1),
        ("m min mins minute minutes", 60),
        ("h hr hrs hour hours", 3600),
        ("d day days", 86400),
    )
    for name in names.split()
}


def parse_count(value: object) -> int:
    """Return a whole number that is not negative. k is 1,000 and M is 1,000,000."""
    if type(value) is int and 0 <= value < 10**18:
        return value
    match = _COUNT.fullmatch(str(value).strip())
    if not match:
        raise ValueError(f"{value!r} is not a count. Write a whole number, such as 400 or 128k")
    digits = re.sub(r"[,_\s]", "", match[1])
    unit = match[2].lower()
    if not unit and re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", digits):
        plain = digits.replace(".", "")
        raise ValueError(f"{value!r} could be a fraction or thousands. For thousands write {plain}")
    number = Decimal(digits) * {"": 1, "k": 1_000, "m": 1_000_000}[unit]
    if number != int(number):
        raise ValueError(f"{value!r} is not a whole number. Round it")
    return int(number)


def parse_positive(value: object) -> int:
    """Return a count that is at least 1."""
    if (number := parse_count(value)) < 1:
        raise ValueError(f"{value} is too small. Use 1 or more")
    return number


def parse_amount(value: object) -> float:
    """Return a finite number that is not negative, such as a price."""
    text = str(value).strip().removeprefix("$")
    if "," in text:
        raise ValueError(
            f"the comma in {value!r} is ambiguous. Use a point for decimals, as in 0.14"
        )
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise ValueError(f"{value!r} is not an amount. Write a number from 0 up, such as 0.14")
    return number


def parse_seconds(value: object) -> float:
    """Return a length of time in seconds. A bare number is seconds."""
    text = str(value).strip().lower()
    if re.fullmatch(r"\d+:\d\d", text):
        large, small = text.split(":")
        raise ValueError(f"{value!r} is ambiguous. Write {large}m{small}s or {large}h{small}m")
    spans = _SPAN.findall(text[:100])
    if spans and not _SPAN.sub("", text) and all(unit in _UNIT_SECONDS for _, unit in spans):
        return sum(float(number) * _UNIT_SECONDS[unit] for number, unit in spans)
    try:
        return parse_amount(text)
    except ValueError:
        raise ValueError(f"{value!r} is not a length of time. Write 30s, 5m or 1h30m") from None


def parse_share(value: object, *, of_whole: bool = False) -> float:
    """Return the fraction that `5%` or `0.05` stands for. With `of_whole`, it is at most 1.

    A bare 5 is refused as ambiguous, because a gate that took it for 500% would never fail.
    """
    text = str(value).strip()
    is_percent = text.endswith("%")
    try:
        share = parse_amount(text.removesuffix("%")) / (100 if is_percent else 1)
    except ValueError:
        raise ValueError(f"{text!r} is not a share. Write it like 5% or 0.05") from None
    if not is_percent and (share > 1 or (share == 1 and not of_whole)):
        raise ValueError(f"{text} is ambiguous. For per cent, write {text}%")
    if of_whole and share > 1:
        raise ValueError(f"{text} is more than 100%. Use 100% or less")
    return share


def parse_time(value: object) -> float:
    """Return seconds since 1970, from ISO 8601 or from a count of seconds or of any finer unit."""
    text = str(value).strip()
    try:
        if text[-1:] == "Z" and text[10:11] == "T":  # This is a fast path for agents' logs.
            return datetime.fromisoformat(text).timestamp()
        if _PLAIN_NUMBER.fullmatch(text) and math.isfinite(seconds := float(text)):
            while seconds > _LATEST_SECONDS:
                seconds /= 1000
            return seconds
        moment = datetime.fromisoformat(text.upper().removesuffix(" UTC"))
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except (ValueError, OverflowError):
        example = "2026-03-04T10:00:00Z"
        raise ValueError(
            f"the time {text[:40]!r} is neither seconds nor ISO 8601 ({example})"
        ) from None
