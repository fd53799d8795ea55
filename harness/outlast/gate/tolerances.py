"""How much worse than its baseline a trial may be."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Tolerances:
    cost: float = 0.02
    """A share of the baseline's."""
    endurance: float = 0
    """A share of the baseline's steps, and of its turns."""
    cached: float = 0.02
    """The fall in the cached share."""
    kept: float | None = None
    """The fall in `kept`. None allows any."""
    missing: float = 0.02
    """The rise in `missing`."""
    breaks: int = 0
    losses: int = 0
    """For `lost`, and for `forgotten`."""
    drift: float | None = None
    """Of predicted from measured tokens, as a share of the measured. None allows any."""
