"""What the probes have settled, and what they could not."""

from dataclasses import dataclass, field
from typing import Any


class Undetermined(Exception):
    """A probe ended without an answer. The message says why."""


@dataclass
class CalibrationFindings:
    """Keys are those of a profile, such as `cache.block`."""

    values: dict[str, Any] = field(default_factory=dict)
    evidence: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    """Why each of these keys has no value."""

    def add(self, key: str, value: Any, evidence: str = "") -> None:
        self.values[key] = value
        self.evidence[key] = evidence
