"""Looks up what any model that a log names cost at the time of a call.

A log may name a model as Bedrock, Vertex or a router does. Such a name is reduced to the maker's
own before the lookup. A model that is not listed has no price: it never gets a similar model's.
"""

import re
from copy import copy
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, lru_cache
from os import PathLike
from pathlib import Path
from typing import Any, Protocol

from outlast import bundled
from outlast.errors import InputError
from outlast.io.read.yaml_files import read_yaml
from outlast.io.write.formatting import listed
from outlast.io.write.terminal import warn
from outlast.llm.providers.prices import Prices, Rates
from outlast.llm.providers.profile import HOUR, WRITE_PREMIUMS
from outlast.llm.providers.public_prices import (
    OUTDATED,
    as_prices,
    context_window,
    rates_at_tier,
    rates_in_force,
)
from outlast.llm.providers.user_prices import UserPrices, read_price_file

UNNAMED = "unnamed"
"""The model name given to calls in a log that names no model."""
# Before the maker's name may stand a router's path, a region and a cloud's vendor. After it may
# stand a cloud's version, a variant and a context window.
_NAME_AFFIXES = re.compile(
    r"^(.*/)?((us|eu|apac|au|jp|ca|in|us-gov|global)\.)?((anthropic|openai|moonshotai|minimax|xai)\.)?"
    r"|(-v\d+:\d+|(?<=\d{8})-v\d|(?<=-\d)-v1)?(@default|@latest)?(:(thinking|beta|nitro|exacto))?(\[\w+\])?$"
)
_DATE = re.compile(r"-(\d{4}-?\d\d-?\d\d|\d\d-\d\d(\d\d)?|\d{4}|00\d)(?=-|$)")
# These words do not tell one model from another.
_ALIAS_WORDS = {"0", "latest", "preview", "thinking", "customtools"}
# A Bedrock name is regional unless `global.` opens it. Vertex gives its location in a path.
_REGIONAL_NAME = re.compile(
    r"(^|/)((us|eu|apac|au|jp|ca|in|us-gov)\.)?(anthropic|openai|moonshotai|xai)\."
    r"|locations/(?!global/)[\w-]+/publishers/anthropic/"
)
# These models were released before regional endpoints had a premium, and never got one.
_WITHOUT_REGIONAL_PREMIUM = re.compile(
    r"claude-(3|v2|instant|(sonnet|opus)-4([-.][01])?(-\d{8})?$)|gpt-oss|kimi-k2"
)
_REGIONAL_PREMIUM, _GOVERNMENT_PREMIUM = 1.1, 1.2
_HALF_HOUR = 1_800
_EARLIEST_CALL, _LATEST_CALL = 1.5e9, 1e10  # These are in 2017 and 2286.
_NO_DISCOUNT = Rates.model_validate({"input": 1, "output": 1})


class PriceSource(Protocol):
    def prices(
        self, model: str, tier: str = "", *, time: float | None = None, region: str = ""
    ) -> Prices | None:
        """Returns the prices of a call, or None if they are unknown. See `PriceBook.lookup`."""

    def require_cached_rate(self, model: str, tier: str = "") -> None:
        """Raises an error if the model has prices, but its rate for cached tokens is unknown."""


@dataclass(frozen=True)
class ModelPrices:
    """One model's prices at one service tier, with its context window if that is listed."""

    prices: Prices
    window: int | None = None


class PriceBook:
    """Finds a model's prices in the user's `file`, or else in the makers' price lists."""

    def __init__(self, file: str | PathLike[str] | None = None) -> None:
        self.file = file
        self.user_prices = read_price_file(Path(file)) if file else {}
        as_written = {name.lower(): name for name in self.user_prices}
        self._entry_names = {maker_name(name): name for name in self.user_prices} | as_written
        self._used_entries: set[str] = set()
        self._lookups: dict[tuple[str, str, float | None, str], ModelPrices | None] = {}

    def __getstate__(self) -> dict[str, Any]:
        # What was looked up is left out, as it may grow while another thread pickles the book.
        return {**vars(self), "_lookups": {}, "_used_entries": set()}

    def lookup(
        self, model: str, tier: str = "", *, time: float | None = None, region: str = ""
    ) -> ModelPrices | None:
        """Returns a model's prices and window, or None if it has no price.

        `tier` is a service tier such as `fast`, or "" for the usual one. `time` is that of the
        call, in seconds since 1970; without it, prices are today's off-peak ones. `region` is
        where the call was required to run, as in Anthropic's `inference_geo`.
        """
        key = (model, tier, price_period(time), region)
        if key not in self._lookups:
            self._lookups[key] = self._search(*key)
        return self._lookups[key]

    def prices(
        self, model: str, tier: str = "", *, time: float | None = None, region: str = ""
    ) -> Prices | None:
        entry = self.lookup(model, tier, time=time, region=region)
        return entry.prices if entry else None

    def require_cached_rate(self, model: str, tier: str = "") -> None:
        """Raises an error if the user's entry for an unlisted model lacks the cached rate."""
        name = self._entry_name(model, tier) if self.user_prices else None
        if name is None or self.user_prices[name].cached is not None:
            return
        if _list_prices(maker_name(model), "", None) is None:
            raise InputError(
                f"{self.file}: {name}: this model reads from the cache, and has no list price to "
                "take that rate from. Add `cached`, and `cache_write` if writes cost extra."
            )

    def warn_of_unused_entries(self) -> None:
        """Names the entries of the user's file that have matched no model so far."""
        if unused := [name for name in self.user_prices if name not in self._used_entries]:
            warn(
                f"{self.file}: no model in the logs matches {listed(unused)}. "
                "`outlast spend --by model` lists their names."
            )

    def premium(self, model: str, tier: str, region: str) -> float:
        """Returns the factor that a call's region puts on its prices. A user's prices have none."""
        if self.user_prices and self._entry_name(model, tier) is not None:
            return 1
        return _regional_premium(model, region)

    def _entry_name(self, model: str, tier: str) -> str | None:
        """Returns the name of the user's entry for a model and tier, if there is one."""
        spellings = _spellings(model)
        with_tier = [f"{spelling}:{tier}" for spelling in spellings]
        known = (key for key in (*with_tier, *spellings) if key in self._entry_names)
        return next(map(self._entry_names.get, known), None)

    def _search(self, model: str, tier: str, time: float | None, region: str) -> ModelPrices | None:
        name = maker_name(model)
        if (entry_name := self._entry_name(model, tier)) is not None:
            self._used_entries.add(entry_name)
            listing = _list_prices(name, "", time)
            return ModelPrices(_completed(self.user_prices[entry_name], listing))
        if (listing := _list_prices(name, tier, time)) is None:
            return None
        return ModelPrices(listing.prices.times(self.premium(model, tier, region)), listing.window)


def price_period(time: float | None) -> float | None:
    """Returns the start of the half hour that holds `time`, within which no list price changes.

    A time that cannot be a call's, such as a count of seconds since a trace began, gives None.
    """
    if time is None or not _EARLIEST_CALL < time < _LATEST_CALL:
        return None
    return time - time % _HALF_HOUR


@lru_cache(maxsize=1_024)
def maker_name(model: str) -> str:
    """Returns the maker's own name for what Bedrock, Vertex or a router calls `model`."""
    return _NAME_AFFIXES.sub("", model.strip().lower()).replace("@", "-")


@cache
def _spellings(model: str) -> tuple[str, str, str]:
    """Returns the names that a price file may use for a model, the most exact first."""
    name = maker_name(model) or UNNAMED
    return model.lower(), name, _DATE.sub("", name)


def _completed(given: UserPrices, listing: ModelPrices | None) -> Prices:
    """Fills in the cache rates that a price file leaves out.

    They keep the proportions of the model's list prices. Where those have no one-hour rate, it is
    twice the input rate, as at Anthropic.
    """
    example = listing.prices if listing else _NO_DISCOUNT
    if example.cache_write_1h is None:
        example = example.model_copy(
            update={"cache_write_1h": WRITE_PREMIUMS[HOUR] * example.input}
        )
    return given.completed(example)


@cache
def _regional_premium(model: str, region: str) -> float:
    """Returns the factor on every rate of a call that had to stay within one region."""
    logged_name = model.lower()
    is_regional = region or _REGIONAL_NAME.search(logged_name)
    if not is_regional or _WITHOUT_REGIONAL_PREMIUM.search(maker_name(model)):
        return 1
    return _GOVERNMENT_PREMIUM if "us-gov." in logged_name else _REGIONAL_PREMIUM


@lru_cache(maxsize=1_024)
def _list_prices(name: str, tier: str, time: float | None) -> ModelPrices | None:
    """Returns a model's list prices at `time`, or without one, today's off-peak prices."""
    seller, model = _find_at_maker(name)
    if model is None:
        is_fast = name.endswith("-fast")
        return _list_prices(name.removesuffix("-fast"), "fast", time) if is_fast else None
    if (seller.id, model.id) in OUTDATED:
        return None if tier else _retired_prices(name)
    when = datetime.now(UTC) if time is None else datetime.fromtimestamp(time, UTC)
    usual_rates, _ = rates_in_force(model, when, peaks=time is not None)
    rates = rates_at_tier(model, usual_rates, tier, when)
    if rates is None:
        rates = _rates_at_router(model, tier, when)
    prices = None if rates is None else as_prices(rates)
    return ModelPrices(prices, context_window(seller, model)) if prices else None


@cache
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


def _rates_at_router(model: Any, tier: str, when: datetime) -> Any:
    """Returns the rates of a tier that the maker has withdrawn, or None if there are none.

    OpenRouter goes on listing such a tier as a model of its own, but without a one-hour rate.
    """
    if (listing := _find_at_router(f"{model.id}-{tier}")) is None:
        return None
    rates = copy(listing.get_prices(when))
    vars(rates).update(cache_write_1h_mtok=int(WRITE_PREMIUMS[HOUR]) * rates.input_mtok)
    return rates


@cache
def _find_at_router(name: str) -> Any:
    """Returns the genai-prices record of OpenRouter's model of this name, or None."""
    from genai_prices.data_snapshot import find_provider_by_id, get_snapshot

    router: Any = find_provider_by_id(get_snapshot().providers, "openrouter")
    wanted = _name_parts(name)
    return next(
        (each for each in router.models if _name_parts(maker_name(each.id)) == wanted), None
    )


@cache
def _retired_prices(name: str) -> ModelPrices | None:
    """Returns a retired model's last list prices, if a bundled profile keeps them."""
    path = bundled.providers().get(name)
    profile = read_yaml(path).data if path else {}
    if profile.get("model") != name or "prices" not in profile:
        return None
    return ModelPrices(Prices.model_validate(profile["prices"]))
