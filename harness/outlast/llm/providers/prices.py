"""What a call costs."""

from typing import Any

from pydantic import model_validator

from outlast.io.read.models import Amount, Positive, StrictModel


class Rates(StrictModel):
    """US dollars per million tokens."""

    input: Amount
    cached: Amount
    """A token read from the cache. Default: `input`."""
    cache_write: Amount
    """A token written to the cache, in place of `input`. Default: `input`."""
    output: Amount

    @model_validator(mode="before")
    @classmethod
    def _default_to_input(cls, data: Any) -> Any:
        if isinstance(data, dict) and "input" in data:
            return {"cached": data["input"], "cache_write": data["input"], **data}
        return data


class PriceTier(Rates):
    above: Positive
    """The whole request is billed at these rates once its prompt is larger than this."""


class Prices(Rates):
    tiers: tuple[PriceTier, ...] = ()

    def at(self, prompt: int) -> Rates:
        """The rates for a prompt of this size."""
        if not self.tiers:
            return self
        passed = [tier for tier in self.tiers if prompt > tier.above]
        return max(passed, key=lambda tier: tier.above) if passed else self

    def cost(self, prompt: int, cached: int, written: int, output: int) -> float:
        rates = self.at(prompt)
        fresh = max(0, prompt - cached - written)
        reading = fresh * rates.input + cached * rates.cached + written * rates.cache_write
        return (reading + output * rates.output) / 1e6
