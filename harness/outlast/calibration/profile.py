"""Merges a calibration's findings into the starting profile, and writes the result as YAML."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import yaml

from outlast.calibration.findings import CalibrationFindings
from outlast.llm.protocols.parts import without
from outlast.llm.providers.load import GENERIC
from outlast.llm.providers.profile import FORMAT, Provider
from outlast.llm.providers.secrets import without_secret_fields


def merged_profile(start: Provider, findings: CalibrationFindings) -> dict[str, Any]:
    """The starting profile's data, overwritten by the findings.

    Cache settings that were inherited and not measured are listed as `assumed`.
    """
    data = start.model_dump(
        mode="json", exclude={"name", "description"}, exclude_unset=True, exclude_none=True
    )
    data["headers"] = without_secret_fields(start.headers)
    data["body"] = without_secret_fields(start.body)
    starting_cache = {} if start.name == GENERIC else data.get("cache", {})
    data["cache"] = without(starting_cache, "source", "assumed")
    assumed = [key for key in data["cache"] if f"cache.{key}" not in findings.values]
    data.pop("tokens", None)
    for path, value in findings.values.items():
        section, _, key = path.rpartition(".")
        table = data.setdefault(section, {}) if section else data
        table[key] = value
    if "cache.rule" in findings.values:
        data["cache"]["source"] = f"Measured by outlast calibrate, {datetime.now(UTC):%Y-%m-%d}"
    if assumed:
        data["cache"]["assumed"] = assumed
    return {key: data[key] for key in Provider.model_fields if data.get(key) not in (None, {})}


def as_yaml(data: dict[str, Any], findings: CalibrationFindings) -> str:
    """The profile as YAML, with the evidence beside each value and the gaps at the end."""
    lines = ["# Written by outlast calibrate.", f"format: {FORMAT}", *_yaml_lines(data, findings)]
    lines += [
        f"# {key} was not determined: {one_line(reason)}."
        for key, reason in findings.left_out.items()
    ]
    return "\n".join(lines) + "\n"


def inline_yaml(value: Any) -> str:
    """A value as YAML on one line."""
    value = int(value) if isinstance(value, float) and value.is_integer() else value
    listed = yaml.safe_dump([value], default_flow_style=True, sort_keys=False, width=10**9)
    # A scalar alone would be followed by a document marker, so it is written in a list.
    return listed.strip()[1:-1]


def _yaml_lines(
    data: dict[str, Any], findings: CalibrationFindings, section: str = ""
) -> Iterator[str]:
    for key, value in data.items():
        if not section and key in ("cache", "tokens", "quirks"):
            yield f"{key}:"
            yield from (f"  {line}" for line in _yaml_lines(value, findings, f"{key}."))
        else:
            evidence = findings.evidence.get(section + key)
            yield f"{key}: {inline_yaml(value)}" + (f"  # {one_line(evidence)}" if evidence else "")


def one_line(text: str) -> str:
    """The text on one line, so that an endpoint's words cannot reach beyond a YAML comment."""
    printable = "".join(char if char.isprintable() else " " for char in text)
    return " ".join(printable.split()).rstrip(".")
