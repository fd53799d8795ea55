"""The profile that findings make of a starting one, and its YAML."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import yaml

from outlast.calibration.prober import CalibrationFindings
from outlast.llm.providers.load import GENERIC
from outlast.llm.providers.profile import FORMAT, Provider
from outlast.llm.providers.secrets import without_secret_fields


def merged(start: Provider, found: CalibrationFindings) -> dict[str, Any]:
    """The starting profile under the findings. Its cache keys that remain count as assumed."""
    data = start.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    data = {key: value for key, value in data.items() if key not in ("name", "description")}
    data["headers"] = without_secret_fields(start.headers)
    data["body"] = without_secret_fields(start.body)
    kept = {} if start.name == GENERIC else data.get("cache", {})
    data["cache"] = {key: value for key, value in kept.items() if key not in ("source", "assumed")}
    assumed = [key for key in data["cache"] if f"cache.{key}" not in found.values]
    data.pop("tokens", None)
    for path, value in found.values.items():
        section, _, key = path.rpartition(".")
        (data.setdefault(section, {}) if section else data)[key] = value
    if "cache.rule" in found.values:
        data["cache"]["source"] = f"Measured by outlast calibrate, {datetime.now(UTC):%Y-%m-%d}"
    if assumed:
        data["cache"]["assumed"] = assumed
    return {key: data[key] for key in Provider.model_fields if data.get(key) not in (None, {})}


def as_yaml(data: dict[str, Any], found: CalibrationFindings) -> str:
    """With the evidence beside each value, and what was left out at the end."""
    lines = ["# Written by outlast calibrate.", f"format: {FORMAT}", *_lines(data, found)]
    lines += [
        f"# {key} was not determined: {one_line(why)}." for key, why in found.left_out.items()
    ]
    return "\n".join(lines) + "\n"


def shown(value: Any) -> str:
    """A value as YAML on one line."""
    value = int(value) if isinstance(value, float) and value.is_integer() else value
    listed = yaml.safe_dump([value], default_flow_style=True, sort_keys=False, width=10**9)
    return listed.strip()[1:-1]


def _lines(data: dict[str, Any], found: CalibrationFindings, section: str = "") -> Iterator[str]:
    for key, value in data.items():
        if not section and key in ("cache", "tokens", "quirks"):
            yield f"{key}:"
            yield from (f"  {line}" for line in _lines(value, found, f"{key}."))
        else:
            evidence = found.evidence.get(section + key)
            yield f"{key}: {shown(value)}" + (f"  # {one_line(evidence)}" if evidence else "")


def one_line(text: str) -> str:
    """An endpoint's words must not reach beyond their comment."""
    return " ".join("".join(c if c.isprintable() else " " for c in text).split()).rstrip(".")
