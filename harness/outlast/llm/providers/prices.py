"""Holds a model's prices, and computes what a call costs at them."""

from collections.abc import Callable
from typing import Any, Self

from pydantic import SerializerFunctionWrapHandler, model_serializer, model_validator

from outlast.io.read.models import Amount, Positive, StrictModel
from outlast.llm.prompt.usage import CacheLifetime, Usage

MILLION = 1e6
_RATE_DIGITS = 10  # Rounding keeps 3 × 1.1 from being stored as 3.3000000000000003.


class Rates(StrictModel):
    """US dollars per million tokens."""

    input: Amount
    cached: Amount
    """A token read from the cache. Default: `input`."""
    cache_write: Amount
    """A token written to the cache, in place of `input`. Default: `input`."""
    output: Amount
    cache_write_1h: Amount | None = None
    """A token written to the one-hour cache, where `cache_write` is the five-minute rate."""

    @model_validator(mode="before")
    @classmethod
    def _default_to_input(cls, data: Any) -> Any:
        if isinstance(data, dict) and "input" in data:
            return {"cached": data["input"], "cache_write": data["input"], **data}
        return data

    @property
    def one_hour_write(self) -> float:
        """The rate of a token that is reported as written to the one-hour cache."""
        return self.cache_write if self.cache_write_1h is None else self.cache_write_1h

    def microdollars(
        self,
        *,
        fresh: float = 0,
        cached: float = 0,
        written: float = 0,
        written_1h: float = 0,
        output: float = 0,
    ) -> float:
        """Returns the cost of these tokens in millionths of a dollar.

        `fresh` tokens were neither read from the cache nor written to it. `written_1h` is the part
        of `written` that went to the one-hour cache.
        """
        cost = fresh * self.input + cached * self.cached + written * self.cache_write
        if written_1h:
            cost += min(written, written_1h) * (self.one_hour_write - self.cache_write)
        return cost + output * self.output

    @model_serializer(mode="wrap")
    def _omit_missing_rate(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Leaves out a one-hour rate that is not given, so that every stored rate is a number."""
        data: dict[str, Any] = serialize(self)
        if self.cache_write_1h is None:
            data.pop("cache_write_1h", None)
        return data


class PriceTier(Rates):
    above: Positive
    """The whole request is billed at these rates once its prompt is larger than this."""


class Prices(Rates):
    tiers: tuple[PriceTier, ...] = ()

    def at(self, prompt: int) -> Rates:
        """Returns the rates for a prompt of this many tokens."""
        if not self.tiers:
            return self
        passed = [tier for tier in self.tiers if prompt > tier.above]
        return max(passed, key=lambda tier: tier.above) if passed else self

    def cost(self, usage: Usage) -> float:
        """Returns a call's cost in dollars. An unknown count is taken as zero."""
        prompt = usage.prompt_tokens or 0
        cached = usage.cached_tokens or 0
        written = usage.cache_write_tokens or 0
        microdollars = self.at(prompt).microdollars(
            fresh=max(0, prompt - cached - written),
            cached=cached,
            written=written,
            written_1h=usage.cache_write_1h_tokens or 0,
            output=usage.output_tokens or 0,
        )
        return microdollars / MILLION

    def for_lifetime(self, lifetime: CacheLifetime) -> Self:
        """Returns these prices for a provider whose writes all have this lifetime."""
        if lifetime == "1h":
            return self.with_write_rate(lambda rates: rates.one_hour_write)
        return self.with_write_rate(lambda rates: rates.cache_write)

    def with_write_rate(self, rate_of: Callable[[Rates], float]) -> Self:
        """Returns these prices with one rate for all writes, which `rate_of` gives for each tier.

        A run's provider has such prices, so that arms find their own rate in `cache_write`.
        """
        return self._updated(lambda rates: {"cache_write": rate_of(rates), "cache_write_1h": None})

    def with_one_hour_rate(self, rate_of: Callable[[Rates], float]) -> Self:
        """Returns these prices with the `cache_write_1h` that `rate_of` gives for each tier."""
        return self._updated(lambda rates: {"cache_write_1h": rate_of(rates)})

    def times(self, factor: float) -> Self:
        """Returns these prices with every rate multiplied by `factor`."""

        def multiplied(rates: Rates) -> dict[str, float]:
            known = rates.model_dump(include=set(Rates.model_fields))
            return {name: round(rate * factor, _RATE_DIGITS) for name, rate in known.items()}

        return self if factor == 1 else self._updated(multiplied)

    def _updated(self, changes_to: Callable[[Rates], dict[str, Any]]) -> Self:
        tiers = tuple(tier.model_copy(update=changes_to(tier)) for tier in self.tiers)
        return self.model_copy(update={**changes_to(self), "tiers": tiers})
