"""Finds a model's context window in the endpoint's list of models, which is free to read."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import httpx2

from outlast.io.read.fields import at
from outlast.llm.providers.address import is_loopback, url_for

# Each server has its own name for the window.
_FIELDS = ("meta.n_ctx", "max_model_len", "context_length", "context_window", "max_input_tokens")
_TIMEOUT_SECONDS = 20


@dataclass(frozen=True)
class ListedModel:
    """A model's name and context window. Each is None if /models does not give it."""

    model: str | None = None
    window: int | None = None


def listed_model(base_url: str, model: str | None, headers: dict[str, str]) -> ListedModel:
    """What /models says of `model`, or of the only model that it lists."""
    entries = _model_entries(base_url, headers)
    entry = next((entry for entry in entries if at(entry, "id") == model), None)
    # A local server answers to any name. A remote one's only entry may be another model.
    if entry is None and len(entries) == 1 and (model is None or is_loopback(base_url)):
        entry = entries[0]
    name = at(entry, "id")
    sizes = (at(entry, field) for field in _FIELDS)
    window = next((size for size in sizes if type(size) is int and size > 0), None)
    return ListedModel(name if isinstance(name, str) else None, window)


def _model_entries(base_url: str, headers: dict[str, str]) -> list[Any]:
    """The entries under /models. Not every server has that list, so a failure gives none."""
    url = url_for(base_url, "/models")
    entries = None
    with suppress(httpx2.HTTPError, ValueError):
        may_use_proxy = not is_loopback(base_url)
        reply = httpx2.get(url, headers=headers, timeout=_TIMEOUT_SECONDS, trust_env=may_use_proxy)
        entries = at(reply.raise_for_status().json(), "data")
    return entries if isinstance(entries, list) else []
