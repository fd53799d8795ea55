"""Loads the profile that `--provider` names, and applies the flags that amend it."""

import os
import re
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from outlast import bundled
from outlast.errors import InputError, suggest
from outlast.io.read.models import check_format, validate
from outlast.io.read.paths import expand_home
from outlast.io.read.yaml_files import read_yaml
from outlast.io.write.terminal import warn
from outlast.llm.providers.address import clean_base_url, origin, versioned
from outlast.llm.providers.claude import cache_minimum
from outlast.llm.providers.profile import FORMAT, Provider, variable_name
from outlast.llm.providers.public_prices import public_listing
from outlast.llm.providers.secrets import without_secret_fields
from outlast.llm.providers.user_prices import parse_price_flag

T = TypeVar("T")

GENERIC = "generic"
_ALIASES = {"llama.cpp": "llama-cpp", "llamacpp": "llama-cpp", "z.ai": "zai"}
# These models take tools in Chat Completions as they are, and refuse `reasoning_effort: none`.
REFUSES_EFFORT_NONE = re.compile(r"gpt-([34]|5(?![.\d])|oss)|(^|/)o\d")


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
    """Returns the bundled profile or the file that `name` gives, with the flags applied.

    Where neither the profile nor `price` gives the model's prices, they are the list prices at
    `priced_at`, an ISO date or time that defaults to the present.
    """
    path = _locate_profile(str(name or GENERIC))
    profile = _read_profile(path)
    provider = profile
    live = live or base_url is not None
    if base_url is not None:
        address = _parse_flag("--base-url", clean_base_url, base_url)
        provider = _at_address(provider, address, has_new_key=api_key_env is not None)
    provider = _for_api(provider, api or provider.api)
    if api_key_env is not None:
        provider = _updated(
            provider, api_key_env=_parse_flag("--api-key-env", variable_name, api_key_env)
        )
    if live and not provider.base_url:
        raise InputError(
            f"--live: the provider {provider.name!r} has no address. "
            "Give --base-url, or a --provider that has a base_url."
        )
    provider = _updated(provider, model=model or provider.model)
    other_model = profile.model not in (None, provider.model)
    # The generic profile's prices are only examples, so they never price a real call.
    is_generic = path.resolve() == bundled.providers()[GENERIC].resolve()
    if other_model or (is_generic and (live or price is not None)):
        provider = _updated(provider, prices=None, price_source=None)
    listing = None
    if provider.prices is None and (other_model or price is None or "=" in price):
        when = datetime.fromisoformat(priced_at) if priced_at else datetime.now(UTC)
        listing = public_listing(provider, when.replace(tzinfo=when.tzinfo or UTC), live=live)
    if other_model:
        provider = _updated(provider, context_limit=listing.window if listing else None)
        provider = _adapted_to_model(provider, profile, path)
    if price is not None:
        own_prices = listing.prices if listing else provider.prices
        prices = _parse_flag("--price", lambda text: parse_price_flag(text, own_prices), price)
        return _updated(provider, prices=prices, price_source="--price")
    if listing is not None:
        return _updated(provider, prices=listing.prices, price_source=listing.source)
    return provider


def bundled_profile(name: str) -> Path | None:
    """Returns the file of the bundled profile with this name or alias, if there is one."""
    return bundled.providers().get(_ALIASES.get(name.lower(), name.lower()))


def as_written(provider: Provider, other_model: bool) -> dict[str, Any]:
    """Returns the settings that the profile's author chose, to tell whether the file has changed.

    List prices are left out, and with `other_model` so is whatever follows from --model.
    """
    data = provider.model_dump(exclude={"price_source"})
    if (provider.price_source or "genai-prices").startswith("genai-prices"):
        del data["prices"]
    if other_model:
        del data["context_limit"], data["cache"]["minimum"]
    return data


def _locate_profile(name: str) -> Path:
    if bundled_path := bundled_profile(name):
        return bundled_path
    path = Path(expand_home(name))
    is_file_name = path.name != name or path.suffix.lower() in (".yaml", ".yml", ".json")
    if not is_file_name and not os.access(path, os.F_OK):
        fix = suggest(name, bundled.providers())
        raise InputError(f"--provider: unknown provider {name!r}. {fix}")
    return path


def _read_profile(path: Path) -> Provider:
    document = read_yaml(path)
    if document.data in (None, {}):
        warn(
            f"{path}: this profile is empty, so every setting has its default. Is it the file you "
            "meant?"
        )
        document.data = {}
    if isinstance(document.data, dict):
        check_format(document.data, FORMAT, document.where(["format"]), required=False)
        document.data.pop("format", None)
        for key in Provider.model_fields:
            if document.data.get(key) in (None, ""):  # An empty key counts as absent.
                document.data.pop(key, None)
        document.data.setdefault("name", path.stem)
    provider = validate(Provider, document)
    if provider.prices and not provider.price_source:
        provider = _updated(provider, price_source=f"the profile {path.name}")
    if tokenizer := provider.tokens.huggingface:
        # A tokenizer's path starts at the profile's folder.
        tokenizer_path = path.parent / expand_home(tokenizer)
        if os.access(tokenizer_path, os.F_OK):
            resolved = {"huggingface": str(tokenizer_path.resolve())}
            provider = _updated(provider, tokens=provider.tokens.model_copy(update=resolved))
    return provider


def _at_address(provider: Provider, address: str, *, has_new_key: bool) -> Provider:
    """Returns the profile at another address, without the credentials meant for its own host."""
    if provider.base_url is None or origin(provider.base_url) == origin(address):
        return _updated(provider, base_url=address)
    headers = without_secret_fields(provider.headers) if has_new_key else {}
    body = without_secret_fields(provider.body)
    return _updated(provider, base_url=address, api_key_env=None, headers=headers, body=body)


def _for_api(provider: Provider, api: str) -> Provider:
    """Returns the profile for this API, which decides whether and how markers are written."""
    quirks = provider.quirks
    if api != "chat" and quirks.markers != "none":
        is_anthropic = api == "anthropic"
        adds_markers = quirks.cache_control or "cache_control" not in quirks.model_fields_set
        marker_style = "cache_control" if is_anthropic else "prompt_cache_breakpoint"
        quirks = quirks.model_copy(
            update={"markers": marker_style, "cache_control": is_anthropic and adds_markers}
        )
        provider = _updated(provider, quirks=quirks)
    if api == "anthropic" and provider.base_url:
        provider = _updated(provider, base_url=versioned(provider.base_url))
    return provider if api == provider.api else _updated(provider, api=api)


def _adapted_to_model(provider: Provider, profile: Provider, path: Path) -> Provider:
    """Returns `provider` fitted to a model that `profile` does not describe, or warns of that."""
    model = provider.model or ""
    minimum = cache_minimum(model) if provider.cache.rule == "breakpoint" else None
    if minimum:
        provider = _updated(provider, cache=provider.cache.model_copy(update={"minimum": minimum}))
    if path == bundled_profile("openai") and REFUSES_EFFORT_NONE.search(model):
        provider = _updated(provider, body={})
    both_claude = minimum and cache_minimum(profile.model or "")
    if (provider.base_url and not both_claude) or provider.context_limit is None:
        _warn_of_other_model(profile, provider)
    return provider


def _warn_of_other_model(profile: Provider, provider: Provider) -> None:
    limit = provider.context_limit
    window = f"Its listed window is {limit:,}" if limit else "Its window is not known"
    warn(
        f"the profile {profile.name!r} describes {profile.model}. Its cache rule and request "
        f"fields may not suit {provider.model}. {window}; --context-limit sets another."
    )


def _parse_flag(flag: str, parse: Callable[[str], T], value: str) -> T:
    """Returns `parse(value)`, and names the flag in any error."""
    try:
        return parse(value)
    except ValueError as error:
        raise InputError(f"{flag}: {error}.") from None


def _updated(provider: Provider, **changes: Any) -> Provider:
    return provider.model_copy(update=changes)
