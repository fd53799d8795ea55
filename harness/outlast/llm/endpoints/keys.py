"""API keys: where they come from, and keeping them out of everything that is written down."""

import json
import os
import re
from pathlib import PurePath
from urllib.parse import quote

from outlast.errors import InputError
from outlast.llm.protocols.request import APIS
from outlast.llm.providers.profile import Provider
from outlast.llm.providers.secrets import HIDDEN, hide_secrets, secrets_in

# Shorter keys are placeholders, and blanking every "x" or "1" would ruin a reply.
_SHORTEST_SECRET = 6
# From this length on, a text is not in a reply by chance.
_DISTINCTIVE = 16


def key_for(provider: Provider, arm: str) -> str | None:
    """The arm's own key, else the provider's. None if the profile names no variable."""
    if provider.api_key_env is None:
        return None
    own = [f"{provider.api_key_env}_{suffix}" for suffix in _suffixes(arm)]
    for name in (*own, provider.api_key_env):
        if key := os.environ.get(name, "").strip():
            if not re.fullmatch(r"[ -~]+", key):
                raise InputError(f"{name} holds a character that no key has. Copy the key again.")
            return key
    raise InputError(
        f"the provider {provider.name!r} needs a key, and {provider.api_key_env} is not set. "
        "Export it, or name another variable with --api-key-env."
    )


def headers_for(provider: Provider, key: str | None) -> dict[str, str]:
    api, own = APIS[provider.api], {name.lower() for name in provider.headers}
    usual = {name: value for name, value in api.HEADERS.items() if name not in own}
    return usual | provider.headers | api.auth(key)


def without_secrets(provider: Provider) -> Provider:
    """The copy of a profile that may be written to a file."""
    headers = dict.fromkeys(provider.headers, HIDDEN)
    return provider.model_copy(update={"headers": headers, "body": hide_secrets(provider.body)})


class SecretScrubber:
    """Blanks credentials in what an endpoint sends back: errors often quote them."""

    def __init__(self, provider: Provider, key: str | None) -> None:
        long_headers = (value for value in provider.headers.values() if len(value) >= _DISTINCTIVE)
        secrets = [key or "", *secrets_in([provider.headers, provider.body]), *long_headers]
        secrets += [secret.rpartition(" ")[2] for secret in secrets]  # without "Bearer"
        spellings = {
            spelling
            for secret in secrets
            if len(secret) >= _SHORTEST_SECRET
            for spelling in _spellings(secret)
        }
        self._spellings = sorted(spellings, key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for secret in self._spellings:
            if len(secret) >= _DISTINCTIVE:
                text = text.replace(secret, HIDDEN)
            elif secret in text:
                text = re.sub(rf"(?<![\w.]){re.escape(secret)}(?!\w)", HIDDEN, text)
        return text


def _suffixes(arm: str) -> list[str]:
    """The arm as typed, then without its settings and its file's folder and extension."""
    bare = "+".join(PurePath(part.partition(":")[0]).stem for part in arm.split("+"))
    return [re.sub(r"[^A-Z0-9]+", "_", name.upper()).strip("_") for name in (arm, bare)]


def _spellings(secret: str) -> set[str]:
    escaped = json.dumps(secret)[1:-1]
    return {secret, escaped, escaped.replace("/", "\\/"), quote(secret, safe="")}
