"""The context window, from what an endpoint says for free."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import httpx2

from outlast.io.read.fields import at
from outlast.llm.protocols.overflow import named_limit
from outlast.llm.providers.address import is_loopback, url_for

_FIELDS = ("meta.n_ctx", "max_model_len", "context_length", "context_window", "max_input_tokens")
_TIMEOUT = 20


@dataclass(frozen=True)
class ListedModel:
    model: str | None = None
    window: int | None = None


def listed_model(base_url: str, model: str | None, headers: dict[str, str]) -> ListedModel:
    """What /models says of `model`, or of the only model that it lists."""
    url = url_for(base_url, "/models")
    entries: Any = None
    with suppress(httpx2.HTTPError, ValueError):
        direct = is_loopback(base_url)
        reply = httpx2.get(url, headers=headers, timeout=_TIMEOUT, trust_env=not direct)
        entries = at(reply.raise_for_status().json(), "data")
    entries = entries if isinstance(entries, list) else []
    named = [entry for entry in entries if at(entry, "id") == model]
    # A local server answers to any name. A remote one's only entry may be another model.
    alone = entries if len(entries) == 1 and (model is None or is_loopback(base_url)) else []
    entry = next(iter(named or alone), None)
    name, windows = at(entry, "id"), (at(entry, field) for field in _FIELDS)
    window = next((size for size in windows if type(size) is int and size > 0), None)
    return ListedModel(name if isinstance(name, str) else None, window)


def stated_window(words: str) -> int | None:
    """The limit that an overflow error names."""
    return named_limit(words)
