"""What any model that a log names costs today. No model ever gets another's rates."""

import re
from copy import copy
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import RootModel

from outlast import bundled
from outlast.io.read.models import Amount, validate
from outlast.io.read.yaml_files import read_yaml
from outlast.llm.providers.prices import Prices
from outlast.llm.providers.public_prices import OUTDATED, as_prices, at_tier, in_force, window_of

HOURLY_WRITE = 2
"""Times the input price: Anthropic's rule for the one-hour cache, which no one else has."""
# A router's path, a region and a cloud's vendor; then a cloud's version, a variant and a window.
_AROUND = re.compile(
    r"^(.*/)?((us|eu|apac|au|jp|ca|us-gov|global)\.)?((anthropic|openai|moonshotai|minimax)\.)?"
    r"|(-v\d+:\d+|(?<=\d{8})-v\d|(?<=-\d)-v1)?(@default|@latest)?(:(thinking|beta|nitro|exacto))?(\[\w+\])?$"
)
_DATE = re.compile(r"-(\d{4}-?\d\d-?\d\d|\d\d-\d\d(\d\d)?|\d{4}|00\d)(?=-|$)")
_ALIAS_WORDS = {"0", "latest", "preview", "thinking", "customtools"}


class OwnPrices(Prices):
    cache_write_1h: Amount | None = None


@dataclass(frozen=True)
class ModelPrices:
    """One model's rates at one tier."""

    prices: Prices
    hourly: Prices
    """The same, for a call that writes to the one-hour cache."""
    window: int | None = None


class PriceBook:
    """The rates in `file`, by model, and else the makers' off-peak list prices."""

    def __init__(self, file: str | PathLike[str] | None = None) -> None:
        own = validate(RootModel[dict[str, OwnPrices]], read_yaml(Path(file))).root if file else {}
        self.own = {name.lower(): _own_tariff(prices) for name, prices in own.items()}
        self.own = {maker_name(name): each for name, each in self.own.items()} | self.own
        self._found: dict[tuple[str, str], ModelPrices | None] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_found": {}}  # which may grow while another thread packs this

    def tariff(self, model: str, tier: str = "") -> ModelPrices | None:
        """Of a model, at a tier such as `fast`, or "" for the usual one. None if unknown."""
        if (model, tier) not in self._found:
            self._found[model, tier] = self._tariff(model, tier)
        return self._found[model, tier]

    def _tariff(self, model: str, tier: str) -> ModelPrices | None:
        names = (model.lower(), name := maker_name(model), _DATE.sub("", name))
        keys = (*(f"{each}:{tier}" for each in names), *names)
        return next((self.own[key] for key in keys if key in self.own), None) or listed(name, tier)


def maker_name(model: str) -> str:
    """The maker's own name for what Bedrock, Vertex or a router calls `model`."""
    return _AROUND.sub("", model.strip().lower()).replace("@", "-")


@cache
def listed(name: str, tier: str = "") -> ModelPrices | None:
    seller, model = _listing(name)
    if model is None:
        return listed(name.removesuffix("-fast"), "fast") if name.endswith("-fast") else None
    if (seller.id, model.id) in OUTDATED:
        return None if tier else _last_known(name)
    now = datetime.now(UTC)
    rates = _at_any_tier(model, in_force(model, now, peaks=False)[0], tier, now)
    if rates is None or (prices := as_prices(rates, hourly=False)) is None:
        return None
    return ModelPrices(prices, as_prices(rates, hourly=True) or prices, window_of(seller, model))


def _listing(name: str) -> tuple[Any, Any]:
    from genai_prices.data_snapshot import get_snapshot

    sellers = get_snapshot().providers
    makers = [each for each in sellers if each.model_match and each.model_match.is_match(name)]
    # GLM's maker has one list for China, and one in dollars.
    for seller in [each for each in sellers if each.id == "zai"] + makers:
        model = seller.find_model(name)
        # A rule that goes by how a name starts would take a newer model for an older one.
        if model and (not model.is_match(f"{name}-other") or _words(name) == _words(model.id)):
            return seller, model
    return None, None


def _words(name: str) -> set[str]:
    undated = _DATE.sub("", name.lower())
    version = ".".join(number for number in re.findall(r"\d+", undated) if number != "0")
    return {version, *re.findall("[a-z]+", undated)} - _ALIAS_WORDS


def _at_any_tier(model: Any, usual: Any, tier: str, now: datetime) -> Any:
    """None if the model has no price at this tier."""
    from genai_prices.data_snapshot import find_provider_by_id, get_snapshot

    if (found := at_tier(model, usual, tier, now)) is not None:
        return found
    # A tier that its maker has withdrawn stays listed as a model of its own at the router.
    router: Any = find_provider_by_id(get_snapshot().providers, "openrouter")
    wanted = _words(f"{model.id}-{tier}")
    alike = (each for each in router.models if _words(maker_name(each.id)) == wanted)
    return next((_with_hourly(each.get_prices(now)) for each in alike), None)


def _with_hourly(rates: Any) -> Any:
    found = copy(rates)
    vars(found).update(cache_write_1h_mtok=HOURLY_WRITE * rates.input_mtok)
    return found


def _last_known(name: str) -> ModelPrices | None:
    """A retired model's last list price, if a bundled profile keeps it."""
    data = read_yaml(path).data if (path := bundled.providers().get(name)) else {}
    if data.get("model") != name or "prices" not in data:
        return None
    return ModelPrices(prices := Prices.model_validate(data["prices"]), prices)


def _own_tariff(own: OwnPrices) -> ModelPrices:
    usual = own.model_dump(exclude={"cache_write_1h"})
    stated = HOURLY_WRITE * own.input if own.cache_write_1h is None else own.cache_write_1h
    multiple = stated / own.input if own.input else HOURLY_WRITE
    tiers = [{**tier, "cache_write": multiple * tier["input"]} for tier in usual["tiers"]]
    return ModelPrices(Prices(**usual), Prices(**{**usual, "cache_write": stated, "tiers": tiers}))
