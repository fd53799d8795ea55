"""Collects what a calibration found, with the evidence for each value."""

from dataclasses import dataclass, field
from typing import Any

Measured = tuple[Any, str]
"""A value, and the evidence for it in words."""


@dataclass
class CalibrationFindings:
    """The values found so far, by the keys of a profile, such as `cache.block`."""

    values: dict[str, Any] = field(default_factory=dict)
    evidence: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    """Why each of these keys has no value."""

    def add(self, key: str, value: Any, evidence: str = "") -> None:
        self.values[key] = value
        self.evidence[key] = evidence
