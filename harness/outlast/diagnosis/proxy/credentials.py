"""Keeps credentials out of a recording.

`without_credentials` hides a request's secret fields. `find_credentials` lists the request's
secrets, so that `redacted_json` can hide them wherever else they turn up, as in an error's text.
"""

import hmac
import re
import secrets
from collections.abc import Iterable, Iterator

from outlast.io.read.fields import Record, at, objects
from outlast.llm.prompt.messages import json_bytes
from outlast.llm.protocols.parts import without
from outlast.llm.protocols.request import PROMPT_FIELDS
from outlast.llm.providers.secrets import HIDDEN, hide_secrets, is_secret, secrets_in

_SHORTEST_SECRET = 8
_LONGEST_WORD = 15
# These match parts of URLs inside JSON, in which a response's own JSON is escaped once more.
_USER_INFO = re.compile(rb'(?P<lead>:(?:\\*/){2})(?P<value>[^\s"\\/?#<>]+)(?=@)')
# Each choice opens with a literal character, which lets `re` skip through a prompt far faster.
_QUERY_FIELD = re.compile(
    rb"(?P<lead>(?:\?|#|&(?:amp;)?|\\u0026)(?P<name>[\w.%\[\]-]{1,64})=)"
    rb"""(?P<value>[^\s"'`\\&#<>)]+)"""
)
_URL = re.compile(rb'://[^\s"\\/]+(?P<path>[^\s"\\?#]*)(?P<query>[^\s"\\]*)')
_RANDOM_SEGMENT = re.compile(rb"(?<=/)(?=[a-zA-Z_=-]*\d)[\w=-]{24,}")
_SIGNATURE_NAME = re.compile(r"signature|^(jwt|pwd|pass|pat|code)$", re.I)
_DIGEST_KEY = secrets.token_bytes(16)


def without_credentials(body: Record) -> Record:
    """Return a request body with the secrets in its settings and MCP servers hidden."""
    hidden: Record = hide_secrets(_settings_of(body))
    servers = iter(hidden.pop("tools"))
    if isinstance(tools := body.get("tools"), list):
        hidden["tools"] = [next(servers) if at(tool, "type") == "mcp" else tool for tool in tools]
    return body | hidden


def find_credentials(
    headers: Iterable[tuple[str, str]], query: Iterable[tuple[str, str]], body: Record
) -> list[str]:
    """Return the secrets in a request's headers, query and settings, the longest first."""
    settings = _settings_of(body)
    values = [value for name, value in headers if is_secret(name)]
    values += [value for name, value in query if is_secret(name) or len(value) > _LONGEST_WORD]
    values += [*secrets_in(settings), *(value.decode() for value in _secrets_in_urls(settings))]
    pieces = {piece for value in values for piece in (value, *re.split(r"[\s;,=]+", value))}
    return sorted(filter(_is_long_enough, pieces), key=len, reverse=True)


def redacted_json(line: Record, known: Iterable[str]) -> bytes:
    """Return `line` as JSON, without the `known` credentials or any that a URL holds."""
    data = json_bytes(line)
    for secret in known:
        data = data.replace(json_bytes(secret)[1:-1], HIDDEN.encode())
    return _QUERY_FIELD.sub(_redact_field, _USER_INFO.sub(_redact, data))


def _is_long_enough(secret: str) -> bool:
    # A placeholder key such as "anything" is a word, which prompts may hold too.
    if secret.isalpha():
        return len(secret) > _LONGEST_WORD
    return len(secret) >= _SHORTEST_SECRET


def _redact_field(match: re.Match[bytes]) -> bytes:
    return _redact(match) if _is_secret_field(match) else match[0]


def _redact(match: re.Match[bytes]) -> bytes:
    """Return the match with its value replaced by a keyed hash.

    Different values must stay different, since a link that is signed afresh on each call breaks the
    cache.
    """
    if match["value"] == HIDDEN.encode():
        return match[0]
    tag = hmac.new(_DIGEST_KEY, match["value"], "sha256").hexdigest()[:8]
    return match["lead"] + f"[hidden-{tag}]".encode()


def _is_secret_field(match: re.Match[bytes]) -> bool:
    name = match["name"].decode()
    return is_secret(name) or bool(_SIGNATURE_NAME.search(name))


def _secrets_in_urls(settings: Record) -> Iterator[bytes]:
    """Yield the secrets in URLs. An MCP server's key may be in its path or any query field."""
    data = json_bytes(settings)
    yield from (match["value"].rpartition(b":")[2] for match in _USER_INFO.finditer(data))
    for address in _URL.finditer(data):
        yield from _RANDOM_SEGMENT.findall(address["path"])
        for match in _QUERY_FIELD.finditer(address["query"]):
            if _is_secret_field(match) or len(match["value"]) > _LONGEST_WORD:
                yield match["value"]


def _settings_of(body: Record) -> Record:
    """Return the fields that may hold a credential: those outside the prompt, and MCP servers.

    Other tools are left out, since a schema with a `password` parameter holds no password.
    """
    servers = [tool for tool in objects(body.get("tools")) if tool.get("type") == "mcp"]
    return without(body, *PROMPT_FIELDS) | {"tools": servers}
