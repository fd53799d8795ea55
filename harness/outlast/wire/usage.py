"""What a call used."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Usage:
    """What an endpoint reported. None is unknown, not zero."""

    prompt_tokens: int | None = None
    """Cached and written ones included."""
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    output_tokens: int | None = None
    """Reasoning included."""
    reasoning_tokens: int | None = None
    billed_cost: float | None = None
    energy_joules: float | None = None
