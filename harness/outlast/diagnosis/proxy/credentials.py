"""Keeping credentials out of a recording."""

import hmac
import re
import secrets
from collections.abc import Iterable, Iterator
from typing import Any

from outlast.io.read.fields import Record, at
from outlast.llm.prompt.messages import json_bytes
from outlast.llm.protocols.request import PROMPT_FIELDS
from outlast.llm.providers.secrets import HIDDEN, hide_secrets, is_secret, secrets_in

_SHORTEST_SECRET, _LONGEST_WORD = 8, 15
# These read JSON, in which a response's own JSON is quoted once more.
_USER = re.compile(rb'(?P<lead>:(?:\\*/){2})(?P<value>[^\s"\\/?#<>]+)(?=@)')
_FIELD = re.compile(
    rb"(?P<lead>(?:[?#]|&(?:amp;)?|\\u0026)(?P<name>[\w.%\[\]-]{1,64})=)"
    rb"""(?P<value>[^\s"'`\\&#<>)]+)"""
)
_URL = re.compile(rb'://[^\s"\\/]+(?P<path>[^\s"\\?#]*)(?P<query>[^\s"\\]*)')
_RANDOM_SEGMENT = re.compile(rb"(?<=/)(?=[a-zA-Z_=-]*\d)[\w=-]{24,}")
_SIGNS_A_URL = re.compile(r"signature|^(jwt|pwd|pass|pat|code)$", re.I)
_DIGEST_KEY = secrets.token_bytes(16)


def without_credentials(body: Record) -> Record:
    hidden: Record = hide_secrets(_beside_the_prompt(body))
    servers = iter(hidden.pop("tools"))
    if isinstance(tools := body.get("tools"), list):
        hidden["tools"] = [next(servers) if at(tool, "type") == "mcp" else tool for tool in tools]
    return body | hidden


def credentials(
    headers: Iterable[tuple[str, str]], query: Iterable[tuple[str, str]], body: Record
) -> list[str]:
    """A request's own, to be blanked wherever they turn up, as in an error's text."""
    settings = _beside_the_prompt(body)
    values = [value for name, value in headers if is_secret(name)]
    values += [value for name, value in query if is_secret(name) or len(value) > _LONGEST_WORD]
    values += [*secrets_in(settings), *(value.decode() for value in _in_addresses(settings))]
    pieces = {piece for value in values for piece in (value, *re.split(r"[\s;,=]+", value))}
    # A placeholder key such as "anything" is a word, which prompts may hold too.
    found = [
        piece
        for piece in pieces
        if len(piece) > (_LONGEST_WORD if piece.isalpha() else _SHORTEST_SECRET - 1)
    ]
    return sorted(found, key=len, reverse=True)


def blanked(line: Record, known: Iterable[str]) -> bytes:
    """As JSON, without the `known` credentials, or any that a URL holds."""
    data = json_bytes(line)
    for secret in known:
        data = data.replace(json_bytes(secret)[1:-1], HIDDEN.encode())
    return _FIELD.sub(_blank_field, _USER.sub(_blank, data))


def _blank_field(found: re.Match[bytes]) -> bytes:
    return _blank(found) if _is_secret_field(found) else found[0]


def _blank(found: re.Match[bytes]) -> bytes:
    """Two values stay two, since a link that is signed afresh on each call breaks the cache."""
    if found["value"] == HIDDEN.encode():
        return found[0]
    tag = hmac.new(_DIGEST_KEY, found["value"], "sha256").hexdigest()[:8]
    return found["lead"] + f"[hidden-{tag}]".encode()


def _is_secret_field(found: re.Match[bytes]) -> bool:
    name = found["name"].decode()
    return is_secret(name) or bool(_SIGNS_A_URL.search(name))


def _in_addresses(settings: Record) -> Iterator[bytes]:
    """An MCP server's address may hold its key under any name, or in its path."""
    data = json_bytes(settings)
    yield from (found["value"].rpartition(b":")[2] for found in _USER.finditer(data))
    for address in _URL.finditer(data):
        yield from _RANDOM_SEGMENT.findall(address["path"])
        for found in _FIELD.finditer(address["query"]):
            if _is_secret_field(found) or len(found["value"]) > _LONGEST_WORD:
                yield found["value"]


def _beside_the_prompt(body: Record) -> dict[str, Any]:
    """The fields that may hold a credential. A tool's schema only names its `password`."""
    fields = {name: value for name, value in body.items() if name not in PROMPT_FIELDS}
    tools = body.get("tools")
    servers = [t for t in tools if at(t, "type") == "mcp"] if isinstance(tools, list) else []
    return {**fields, "tools": servers}
