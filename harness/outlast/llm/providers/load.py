"""From `--provider` and the flags that amend it to one resolved profile."""

import os
import re
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from outlast import bundled
from outlast.errors import InputError, suggest
from outlast.io.read.models import check_format, validate
from outlast.io.read.numbers import parse_amount
from outlast.io.read.paths import expand_home
from outlast.io.read.yaml_files import read_yaml
from outlast.io.write.terminal import warn
from outlast.llm.providers.address import clean_base_url, origin, versioned
from outlast.llm.providers.prices import Prices
from outlast.llm.providers.profile import FORMAT, Provider, cache_minimum, variable_name
from outlast.llm.providers.public_prices import public_listing
from outlast.llm.providers.secrets import without_secret_fields

T = TypeVar("T")

GENERIC = "generic"
_ALIASES = {"llama.cpp": "llama-cpp", "llamacpp": "llama-cpp", "z.ai": "zai"}
# At another address these are taken to be behind a gateway that speaks Chat Completions.
_CHAT_ELSEWHERE = ("anthropic", "anthropic-1h")
# These take tools in Chat Completions as they are, and refuse `reasoning_effort: none`.
_BEFORE_EFFORT_NONE = re.compile(r"gpt-([34]|5(?![.\d])|oss)|(^|/)o\d")
_PRICE_ORDER = ("input", "cached", "output", "cache_write")


def load_provider(
    name: str | Path | None = None,
    *,
    base_url: str | None = None,
    model: str | None = None,
    api: str | None = None,
    api_key_env: str | None = None,
    price: str | None = None,
    live: bool = False,
    priced_at: str | None = None,
) -> Provider:
    """A bundled profile or a file, with flags applied and prices settled as of `priced_at`."""
    path = _locate(str(name or GENERIC))
    provider = profile = _read(path)
    live = live or base_url is not None
    if base_url is not None:
        address = _flag("--base-url", clean_base_url, base_url)
        provider = _moved(provider, address, rekeyed=api_key_env is not None)
        if str(name).lower() in _CHAT_ELSEWHERE and origin(address) != origin(
            profile.base_url or ""
        ):
            api = api or "chat"
    provider = _speaking(provider, api or provider.api)
    if api_key_env is not None:
        provider = _with(provider, api_key_env=_flag("--api-key-env", variable_name, api_key_env))
    if live and not provider.base_url:
        raise InputError(
            f"--live: the provider {provider.name!r} has no address. "
            "Give --base-url, or a --provider that has a base_url."
        )
    provider = _with(provider, model=model or provider.model)
    other_model = profile.model not in (None, provider.model)
    if other_model or (live and path.resolve() == bundled.providers()[GENERIC].resolve()):
        provider = _with(provider, prices=None, price_source=None)
    listing = None
    if other_model or (provider.prices is None and price is None):
        when = datetime.fromisoformat(priced_at) if priced_at else datetime.now(UTC)
        listing = public_listing(provider, when.replace(tzinfo=when.tzinfo or UTC), live=live)
    if other_model:
        provider = _with(provider, context_limit=listing.window if listing else None)
        least = cache_minimum(provider.model or "") if provider.cache.rule == "breakpoint" else None
        if least:
            provider = _with(provider, cache=provider.cache.model_copy(update={"minimum": least}))
        if path == bundled_profile("openai") and _BEFORE_EFFORT_NONE.search(provider.model or ""):
            provider = _with(provider, body={})
        both_claude = least and cache_minimum(profile.model or "")
        if (provider.base_url and not both_claude) or provider.context_limit is None:
            _warn_of_other_model(profile, provider)
    if price is not None:
        return _with(provider, prices=_flag("--price", _prices, price), price_source="--price")
    if listing is not None:
        return _with(provider, prices=listing.prices, price_source=listing.source)
    return provider


def bundled_profile(name: str) -> Path | None:
    return bundled.providers().get(_ALIASES.get(name.lower(), name.lower()))


def as_written(provider: Provider, other_model: bool) -> dict[str, Any]:
    """What its author decided: not a list price, nor what follows from --model."""
    data = provider.model_dump(exclude={"price_source"})
    if (provider.price_source or "genai-prices").startswith("genai-prices"):
        del data["prices"]
    if other_model:
        del data["context_limit"], data["cache"]["minimum"]
    return data


def _locate(name: str) -> Path:
    if found := bundled_profile(name):
        return found
    path = Path(expand_home(name))
    is_file_name = path.name != name or path.suffix.lower() in (".yaml", ".yml", ".json")
    if not is_file_name and not os.access(path, os.F_OK):
        fix = suggest(name, bundled.providers())
        raise InputError(f"--provider: unknown provider {name!r}. {fix}")
    return path


def _read(path: Path) -> Provider:
    document = read_yaml(path)
    if document.data in (None, {}):
        warn(f"{path}: this profile is empty, so all of it is defaults. Is it the file you meant?")
        document.data = {}
    if isinstance(document.data, dict):
        check_format(document.data, FORMAT, document.where(["format"]), required=False)
        document.data.pop("format", None)
        for key in Provider.model_fields:
            if document.data.get(key) in (None, ""):  # a key left empty is not given
                document.data.pop(key, None)
        document.data.setdefault("name", path.stem)
    provider = validate(Provider, document)
    if provider.prices and not provider.price_source:
        provider = _with(provider, price_source=f"the profile {path.name}")
    tokenizer = provider.tokens.huggingface
    if tokenizer and os.access(beside := path.parent / expand_home(tokenizer), os.F_OK):
        tokens = provider.tokens.model_copy(update={"huggingface": str(beside.resolve())})
        provider = _with(provider, tokens=tokens)
    return provider


def _moved(provider: Provider, address: str, *, rekeyed: bool) -> Provider:
    """The profile at another address. What was entrusted to its own host stays behind."""
    if provider.base_url is None or origin(provider.base_url) == origin(address):
        return _with(provider, base_url=address)
    headers = without_secret_fields(provider.headers) if rekeyed else {}
    body = without_secret_fields(provider.body)
    return _with(provider, base_url=address, api_key_env=None, headers=headers, body=body)


def _speaking(provider: Provider, api: str) -> Provider:
    """The profile on this API, which decides how markers are written and whether any are needed."""
    quirks = provider.quirks
    if api != "chat" and quirks.markers != "none":
        native = api == "anthropic"
        marks = quirks.cache_control or "cache_control" not in quirks.model_fields_set
        spelling = "cache_control" if native else "prompt_cache_breakpoint"
        quirks = quirks.model_copy(update={"markers": spelling, "cache_control": native and marks})
        provider = _with(provider, quirks=quirks)
    if api == "anthropic" and provider.base_url:
        provider = _with(provider, base_url=versioned(provider.base_url))
    return provider if api == provider.api else _with(provider, api=api)


def _warn_of_other_model(profile: Provider, provider: Provider) -> None:
    limit = provider.context_limit
    window = f"Its listed window is {limit:,}" if limit else "Its window is not known"
    warn(
        f"the profile {profile.name!r} describes {profile.model}. Its cache rule and request "
        f"fields may not suit {provider.model}. {window}; --context-limit sets another."
    )


def _prices(text: str) -> Prices:
    pieces = [piece.strip() for piece in text.split(",")]
    pairs = [(name.strip(), rate) for name, _, rate in (piece.partition("=") for piece in pieces)]
    if "=" not in text and len(pieces) in (3, 4):
        pairs = list(zip(_PRICE_ORDER, pieces, strict=False))
    rates = dict(pairs)
    if len(rates) < len(pairs) or not {"input", "output"} <= set(rates) <= set(_PRICE_ORDER):
        raise ValueError(
            f"cannot read {text!r}. Write INPUT,CACHED,OUTPUT[,WRITE] in dollars per million "
            "tokens, as in 0.14,0.028,0.28, or by name: input=0.14,output=0.28"
        )
    prices = Prices.model_validate({name: parse_amount(rate) for name, rate in rates.items()})
    if "=" not in text and prices.cached > prices.input:
        raise ValueError(
            f"{text!r} makes cached tokens dearer than others. The order is INPUT,CACHED,OUTPUT"
        )
    return prices


def _flag(flag: str, parse: Callable[[str], T], value: str) -> T:
    try:
        return parse(value)
    except ValueError as error:
        raise InputError(f"{flag}: {error}.") from None


def _with(provider: Provider, **changes: Any) -> Provider:
    return provider.model_copy(update=changes)
