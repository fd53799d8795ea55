"""What a call used."""

from dataclasses import dataclass


@dataclass(unsafe_hash=True)  # never changed; a frozen one takes four times as long to make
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
    last_pass_tokens: int | None = None
    """The prompt of the last pass, if the server made several and the other counts add them up."""
    excess_cached_tokens: int | None = None
    """Reported as cached or written beyond the whole prompt, and left out of those counts."""
    service_tier: str | None = None
    """As a live endpoint named it, such as `default` or `priority`."""
    speed: str | None = None
    """As Anthropic named it, such as `standard` or `fast`."""

    @property
    def context_tokens(self) -> int | None:
        """How full the window was."""
        return self.last_pass_tokens or self.prompt_tokens
