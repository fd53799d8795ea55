"""Looks up today's prices of any model that a log names.

A log may name a model as Bedrock, Vertex or a router does. Such a name is reduced to the maker's
own before the lookup. A model that is not listed has no price: it never gets a similar model's.
"""

import re
from copy import copy
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any, Protocol

from pydantic import RootModel

from outlast import bundled
from outlast.io.read.models import validate
from outlast.io.read.yaml_files import read_yaml
from outlast.llm.providers.prices import Prices, RatesByLifetime
from outlast.llm.providers.profile import HOUR, WRITE_PREMIUMS
from outlast.llm.providers.public_prices import (
    OUTDATED,
    as_prices,
    context_window,
    rates_at_tier,
    rates_in_force,
)

# Before the maker's name may stand a router's path, a region and a cloud's vendor. After it may
# stand a cloud's version, a variant and a context window.
_NAME_AFFIXES = re.compile(
    r"^(.*/)?((us|eu|apac|au|jp|ca|us-gov|global)\.)?((anthropic|openai|moonshotai|minimax)\.)?"
    r"|(-v\d+:\d+|(?<=\d{8})-v\d|(?<=-\d)-v1)?(@default|@latest)?(:(thinking|beta|nitro|exacto))?(\[\w+\])?$"
)
_DATE = re.compile(r"-(\d{4}-?\d\d-?\d\d|\d\d-\d\d(\d\d)?|\d{4}|00\d)(?=-|$)")
# These words do not tell one model from another.
_ALIAS_WORDS = {"0", "latest", "preview", "thinking", "customtools"}


class PriceSource(Protocol):
    def prices(self, model: str, tier: str = "") -> Prices | None:
        """Returns a model's prices at a service tier such as `fast`, or None if they are unknown.

        The usual tier is "".
        """


@dataclass(frozen=True)
class ModelPrices:
    """One model's prices at one service tier, with its context window if that is listed."""

    prices: Prices
    window: int | None = None


class PriceBook:
    """Finds a model's prices in the user's `file`, or else in the makers' off-peak price lists."""

    def __init__(self, file: str | PathLike[str] | None = None) -> None:
        self.user_prices = _read_price_file(Path(file)) if file else {}
        self._lookups: dict[tuple[str, str], ModelPrices | None] = {}

    def __getstate__(self) -> dict[str, Any]:
        # The lookups are left out, as they may grow while another thread pickles the book.
        return {**vars(self), "_lookups": {}}

    def lookup(self, model: str, tier: str = "") -> ModelPrices | None:
        """Returns a model's prices and window at a service tier, or None if it has no price."""
        if (model, tier) not in self._lookups:
            self._lookups[model, tier] = self._search(model, tier)
        return self._lookups[model, tier]

    def prices(self, model: str, tier: str = "") -> Prices | None:
        entry = self.lookup(model, tier)
        return entry.prices if entry else None

    def _search(self, model: str, tier: str) -> ModelPrices | None:
        name = maker_name(model)
        spellings = (model.lower(), name, _DATE.sub("", name))
        with_tier = [f"{spelling}:{tier}" for spelling in spellings]
        for key in (*with_tier, *spellings):
            if key in self.user_prices:
                return ModelPrices(self.user_prices[key])
        return _list_prices(name, tier)


def maker_name(model: str) -> str:
    """Returns the maker's own name for what Bedrock, Vertex or a router calls `model`."""
    return _NAME_AFFIXES.sub("", model.strip().lower()).replace("@", "-")


def _read_price_file(path: Path) -> dict[str, Prices]:
    """Returns a file's prices under each model's name as it is written, and under its maker's."""
    stated = validate(RootModel[dict[str, Prices]], read_yaml(path)).root
    as_written = {name.lower(): _with_default_1h_rate(prices) for name, prices in stated.items()}
    return {maker_name(name): prices for name, prices in as_written.items()} | as_written


def _with_default_1h_rate(prices: Prices) -> Prices:
    """Fills in the one-hour rates that a price file leaves out.

    The default is twice the input price, as at Anthropic. Where the file states the rate, a tier
    that does not keeps the same proportion to its own input price.
    """
    premium = WRITE_PREMIUMS[HOUR]
    if prices.cache_write_1h is not None and prices.input:
        premium = prices.cache_write_1h / prices.input

    def rate_of(rates: RatesByLifetime) -> float:
        return premium * rates.input if rates.cache_write_1h is None else rates.cache_write_1h

    return prices.with_one_hour_rate(rate_of)


@cache
def _list_prices(name: str, tier: str = "") -> ModelPrices | None:
    seller, model = _find_at_maker(name)
    if model is None:
        return _list_prices(name.removesuffix("-fast"), "fast") if name.endswith("-fast") else None
    if (seller.id, model.id) in OUTDATED:
        return None if tier else _retired_prices(name)
    now = datetime.now(UTC)
    usual_rates, _ = rates_in_force(model, now, peaks=False)
    rates = rates_at_tier(model, usual_rates, tier, now)
    if rates is None:
        rates = _rates_at_router(model, tier, now)
    prices = None if rates is None else as_prices(rates)
    return ModelPrices(prices, context_window(seller, model)) if prices else None


def _find_at_maker(name: str) -> tuple[Any, Any]:
    """Returns the genai-prices records of the model's maker and of the model, or two Nones."""
    from genai_prices.data_snapshot import get_snapshot

    sellers = get_snapshot().providers
    makers = [each for each in sellers if each.model_match and each.model_match.is_match(name)]
    # GLM's maker has one list for China, and one in dollars, which must come first.
    for seller in [each for each in sellers if each.id == "zai"] + makers:
        model = seller.find_model(name)
        if not model:
            continue
        # A rule that goes by how a name starts would take a newer model for an older one.
        matches_by_prefix = model.is_match(f"{name}-other")
        if not matches_by_prefix or _name_parts(name) == _name_parts(model.id):
            return seller, model
    return None, None


def _name_parts(name: str) -> set[str]:
    """Returns the version and the words that identify a model, however they are spelt."""
    undated = _DATE.sub("", name.lower())
    version = ".".join(number for number in re.findall(r"\d+", undated) if number != "0")
    return {version, *re.findall("[a-z]+", undated)} - _ALIAS_WORDS


def _rates_at_router(model: Any, tier: str, now: datetime) -> Any:
    """Returns the rates of a tier that the maker has withdrawn, or None if there are none.

    OpenRouter goes on listing such a tier as a model of its own, but without a one-hour rate.
    """
    from genai_prices.data_snapshot import find_provider_by_id, get_snapshot

    router: Any = find_provider_by_id(get_snapshot().providers, "openrouter")
    wanted = _name_parts(f"{model.id}-{tier}")
    for candidate in router.models:
        if _name_parts(maker_name(candidate.id)) == wanted:
            rates = copy(candidate.get_prices(now))
            vars(rates).update(cache_write_1h_mtok=int(WRITE_PREMIUMS[HOUR]) * rates.input_mtok)
            return rates
    return None


def _retired_prices(name: str) -> ModelPrices | None:
    """Returns a retired model's last list prices, if a bundled profile keeps them."""
    path = bundled.providers().get(name)
    profile = read_yaml(path).data if path else {}
    if profile.get("model") != name or "prices" not in profile:
        return None
    return ModelPrices(Prices.model_validate(profile["prices"]))
