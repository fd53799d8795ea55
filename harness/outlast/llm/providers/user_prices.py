"""Reads the prices that a user gives, with --price or in a --prices file.

A user often gives only the input and output rates. Pricing cached tokens as input would then make
a bill several times too high, so the cache rates keep the proportions of the model's list prices.
"""

from pathlib import Path

from pydantic import RootModel

from outlast.io.read.models import Amount, Positive, StrictModel, validate
from outlast.io.read.numbers import parse_amount
from outlast.io.read.yaml_files import read_yaml
from outlast.llm.providers.prices import Prices, Rates

_CACHE_RATES = ("cached", "cache_write", "cache_write_1h")
_FLAG_ORDER = ("input", "cached", "output", "cache_write")


class _UserRates(StrictModel):
    input: Amount
    cached: Amount | None = None
    cache_write: Amount | None = None
    cache_write_1h: Amount | None = None
    output: Amount

    def rates_like(self, example: Rates | None) -> dict[str, float]:
        """Returns these rates, with the missing ones in `example`'s proportion to input."""
        given = self.model_dump(exclude_none=True, exclude={"tiers"})
        if example is None or not example.input:
            return given
        example_rates = example.model_dump(include=set(_CACHE_RATES))
        factor = self.input / example.input
        return {name: rate * factor for name, rate in example_rates.items()} | given


class _UserTier(_UserRates):
    above: Positive


class UserPrices(_UserRates):
    """One model's prices as a user gave them, in which any cache rate may be missing."""

    tiers: tuple[_UserTier, ...] = ()

    def completed(self, example: Rates | None) -> Prices:
        """Returns whole prices. Missing rates follow `example`, and a tier's follow the first."""
        first = Prices.model_validate(self.rates_like(example))
        tiers = [tier.rates_like(first) for tier in self.tiers]
        return Prices.model_validate({**first.model_dump(), "tiers": tiers})


def read_price_file(path: Path) -> dict[str, UserPrices]:
    """Returns the entries of a --prices file, by each model's name as it is written."""
    return validate(RootModel[dict[str, UserPrices]], read_yaml(path)).root


def parse_price_flag(text: str, listed: Prices | None) -> Prices:
    """Parses the value of --price, whose rates are given either in order or by name.

    Without a cached rate, the cache rates keep the proportions of `listed`, the model's own prices.
    """
    pieces = [piece.strip() for piece in text.split(",")]
    pairs = [(name.strip(), rate) for name, _, rate in (piece.partition("=") for piece in pieces)]
    if "=" not in text and len(pieces) in (3, 4):
        pairs = list(zip(_FLAG_ORDER, pieces, strict=False))
    rates = dict(pairs)
    if len(rates) < len(pairs) or not {"input", "output"} <= set(rates) <= set(_FLAG_ORDER):
        raise ValueError(
            f"cannot read {text!r}. Write INPUT,CACHED,OUTPUT[,WRITE] in dollars per million "
            "tokens, as in 0.14,0.028,0.28, or by name: input=0.14,output=0.28"
        )
    given = UserPrices.model_validate({name: parse_amount(rate) for name, rate in rates.items()})
    prices = given.completed(listed if given.cached is None else None)
    if "=" not in text and prices.cached > prices.input:
        raise ValueError(
            f"{text!r} makes cached tokens more expensive than uncached ones. The order is "
            "INPUT,CACHED,OUTPUT"
        )
    return prices
