"""Reads API keys from the environment, and keeps them out of everything that is written down."""

import json
import os
import re
from pathlib import PurePath
from urllib.parse import quote

from outlast.errors import InputError
from outlast.llm.protocols.request import APIS
from outlast.llm.providers.edit_settings import betas_for
from outlast.llm.providers.profile import Provider
from outlast.llm.providers.secrets import HIDDEN, hide_secrets, secrets_in

# Shorter keys are placeholders, and blanking every "x" or "1" would ruin a reply.
_SHORTEST_SECRET = 6
# A secret of this length is not in a reply by chance, so it is blanked even inside a word.
_DISTINCTIVE_LENGTH = 16
_BETA_HEADER = "anthropic-beta"


def key_for(provider: Provider, arm: str) -> str | None:
    """Return the arm's own key, or else the provider's. A profile may name no key at all."""
    if provider.api_key_env is None:
        return None
    for_arm = [f"{provider.api_key_env}_{suffix}" for suffix in _suffixes(arm)]
    for name in (*for_arm, provider.api_key_env):
        if key := os.environ.get(name, "").strip():
            if not re.fullmatch(r"[ -~]+", key):
                raise InputError(
                    f"{name} holds a character that cannot be part of an API key. Copy the key "
                    "again."
                )
            return key
    raise InputError(
        f"the provider {provider.name!r} needs a key, and {provider.api_key_env} is not set. "
        "Export it, or name another variable with --api-key-env."
    )


def headers_for(provider: Provider, key: str | None) -> dict[str, str]:
    """Return a request's headers: the API's usual ones, the profile's, the betas and the key."""
    api = APIS[provider.api]
    overridden = {name.lower() for name in provider.headers}
    usual = {name: value for name, value in api.HEADERS.items() if name not in overridden}
    return usual | provider.headers | _beta_header(provider) | api.auth(key)


def _beta_header(provider: Provider) -> dict[str, str]:
    """Return `anthropic-beta` with the profile's betas and those that its edits need, if any."""
    if not (needed := betas_for(provider.body)):
        return {}
    spellings = (name for name in provider.headers if name.lower() == _BETA_HEADER)
    name = next(spellings, _BETA_HEADER)
    given = re.findall(r"[^,\s]+", provider.headers.get(name, ""))
    return {name: ",".join(dict.fromkeys([*given, *needed]))}


def without_secrets(provider: Provider) -> Provider:
    """Return a copy of the profile that may be written to a file."""
    headers = dict.fromkeys(provider.headers, HIDDEN)
    return provider.model_copy(update={"headers": headers, "body": hide_secrets(provider.body)})


class SecretScrubber:
    """Blanks credentials in what an endpoint sends back, since errors often quote them."""

    def __init__(self, provider: Provider, key: str | None) -> None:
        long_headers = (
            value for value in provider.headers.values() if len(value) >= _DISTINCTIVE_LENGTH
        )
        secrets = [key or "", *secrets_in([provider.headers, provider.body]), *long_headers]
        # A reply may quote a token without the "Bearer" before it.
        secrets += [secret.rpartition(" ")[2] for secret in secrets]
        spellings = {
            spelling
            for secret in secrets
            if len(secret) >= _SHORTEST_SECRET
            for spelling in _spellings(secret)
        }
        self._spellings = sorted(spellings, key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for secret in self._spellings:
            if len(secret) >= _DISTINCTIVE_LENGTH:
                text = text.replace(secret, HIDDEN)
            elif secret in text:
                text = re.sub(rf"(?<![\w.]){re.escape(secret)}(?!\w)", HIDDEN, text)
        return text


def _suffixes(arm: str) -> list[str]:
    """Return the variable suffixes for an arm: as typed, and without settings, folder or `.py`."""
    bare = "+".join(PurePath(part.partition(":")[0]).stem for part in arm.split("+"))
    return [re.sub(r"[^A-Z0-9]+", "_", name.upper()).strip("_") for name in (arm, bare)]


def _spellings(secret: str) -> set[str]:
    """Return the secret as it is, and as JSON or a URL would escape it."""
    escaped = json.dumps(secret)[1:-1]
    return {secret, escaped, escaped.replace("/", "\\/"), quote(secret, safe="")}
