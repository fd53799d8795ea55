"""Reads what is known of one run from a JSON summary, a run folder, a recording or a trace."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any, TypeVar

from outlast.errors import InputError
from outlast.io.read import limits
from outlast.io.read.folders import is_run
from outlast.io.read.json_files import read_json
from outlast.io.read.numbers import parse_amount, parse_count, parse_seconds
from outlast.io.write.terminal import warn
from outlast.llm.prompt.hashes import Hashes, hashes_of
from outlast.llm.prompt.messages import Request
from outlast.llm.traffic.conversations import sort_into_conversations
from outlast.llm.traffic.exchange import Exchange
from outlast.logs.requests.read import has_request_line, read_exchanges
from outlast.logs.requests.runs import read_trial

T = TypeVar("T")

_CACHE_KEY = "prompt_cache_key"
_HASHED = (*Hashes._fields, _CACHE_KEY)
_FIGURES = ("latency_ms", "prompt_tokens", "cached_tokens", "output_tokens")


@dataclass(frozen=True)
class RunSummary:
    """What is known of one run, whichever form it was given in."""

    label: str
    latency_ms: float | None
    cache_share: float | None
    hashes: dict[str, str]
    """The hashes that are known, and the cache key."""
    notes: list[str]
    requests: list[Exchange] = field(default_factory=list)
    """The requests of the run's longest conversation. A JSON summary has none."""


def read_summary(path: Path, arm: str | None) -> RunSummary:
    """Read a run in any of its forms. `arm` chooses the trial to read from a run folder."""
    if is_run(path):
        return _from_exchanges(path, read_trial(path, arm))
    if path.is_dir() or has_request_line(path):
        return _from_exchanges(path, read_exchanges(path))
    return _from_json_summary(path, read_json(path, limits.DOCUMENT_BYTES))


def request_hashes(request: Request) -> dict[str, str]:
    """Return the hashes of a request's parts, and its cache key, by their names in a summary."""
    key = request.params.get(_CACHE_KEY) or request.params.get("promptCacheKey") or ""
    return {**hashes_of(request)._asdict(), _CACHE_KEY: str(key)}


def _from_json_summary(path: Path, data: Any) -> RunSummary:
    if not isinstance(data, dict):
        raise InputError(f'{path}: this is not a JSON object. Write one like {{"label": "cold"}}.')
    given = {name: value for name, value in data.items() if value is not None and value != ""}
    if not given.keys() & {"label", "notes", *_HASHED, *_FIGURES}:
        warn(f"{path}: it holds none of the fields that are compared, such as prefix_hash.")

    def number(name: str, parse: Callable[[Any], T]) -> T | None:
        try:
            return parse(given[name]) if name in given else None
        except ValueError as error:
            raise InputError(f"{path}: {name}: {error}.") from None

    prompt, cached = number("prompt_tokens", _parse_tokens), number("cached_tokens", _parse_tokens)
    notes = given.get("notes", [])
    notes = [str(note) for note in (notes if isinstance(notes, list) else [notes])]
    share = cached / prompt if prompt and cached is not None else None
    if share is not None and share > 1:
        share = None
        notes.append(
            f"{path.name}: cached_tokens exceeds prompt_tokens, so its share is unknown. "
            "Count cached tokens in prompt_tokens too; Anthropic's input_tokens leaves them out."
        )
    hashes = {name: str(given[name]).strip() for name in _HASHED if name in given}
    label = str(given.get("label", path.stem))
    return RunSummary(label, number("latency_ms", _parse_milliseconds), share, hashes, notes)


def _parse_tokens(value: Any) -> int:
    return parse_count(int(value) if isinstance(value, float) and value.is_integer() else value)


def _parse_milliseconds(value: Any) -> float:
    text = str(value).strip()
    if text.lower().endswith("s"):
        return parse_seconds(text) * 1000
    with suppress(ValueError):
        return parse_count(text)
    return parse_amount(text)


def _from_exchanges(path: Path, exchanges: Iterable[Exchange]) -> RunSummary:
    numbered = sort_into_conversations(exchanges)
    if not numbered:
        raise InputError(f"{path}: no request was sent here. Name another run.")
    # Length is in bytes, since a conversation that only makes a title may have as many calls.
    bytes_sent: Counter[int] = Counter()
    for number, exchange in numbered:
        request = exchange.request
        bytes_sent[number] += sum(
            len(part.json) for part in (*request.messages, request.tools) if part
        )
    longest = bytes_sent.most_common(1)[0][0]
    requests = [
        exchange
        for number, exchange in numbered
        if number == longest and not (exchange.link and exchange.link.repeats)
    ]
    responses = [exchange.response for _, exchange in numbered if not exchange.response.failed]
    counts = [
        (usage.prompt_tokens, usage.cached_tokens)
        for usage in (response.usage for response in responses)
        if usage.prompt_tokens and usage.cached_tokens is not None
    ]
    share = (
        sum(cached for _, cached in counts) / sum(prompt for prompt, _ in counts)
        if counts
        else None
    )
    latencies = [response.latency_ms for response in responses if response.latency_ms is not None]
    notes = ["For recorded requests, latency is the mean of the calls."] if latencies else []
    latency = fmean(latencies) if latencies else None
    hashes = request_hashes(requests[0].request)
    return RunSummary(path.resolve().name, latency, share, hashes, notes, requests)
