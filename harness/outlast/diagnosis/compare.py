"""Compares a cold run with a warm one, to see whether the start of the prompt stayed the same.

Either run may be a JSON summary, a run folder, a recording or a trace. The *spine* is what should
never change between runs: the system prompt, the tools, and the prefix that they form. Where both
runs have their requests, the first real difference is quoted as well.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple, TypeVar

from outlast.diagnosis.explain.causes.catalogue import ADVICE
from outlast.diagnosis.explain.causes.change import Change, describe_change
from outlast.diagnosis.explain.display import both_sides, share, where
from outlast.errors import InputError
from outlast.io.read import limits
from outlast.io.read.folders import is_run
from outlast.io.read.json_files import read_json
from outlast.io.read.numbers import parse_amount, parse_count, parse_seconds
from outlast.io.write.document import Block, Heading, Lines, Table
from outlast.io.write.formatting import UNKNOWN
from outlast.io.write.terminal import warn
from outlast.llm.prompt.difference import first_difference
from outlast.llm.prompt.hashes import Hashes, hashes_of
from outlast.llm.prompt.messages import Request
from outlast.llm.traffic.continuation import RequestOutline
from outlast.llm.traffic.conversations import sort_into_conversations
from outlast.llm.traffic.exchange import Exchange, sent_index
from outlast.logs.requests.read import has_request_line, read_exchanges
from outlast.logs.requests.runs import read_trial

T = TypeVar("T")

_CACHE_KEY = "prompt_cache_key"
_HASHED = (*Hashes._fields, _CACHE_KEY)
_FIGURES = ("latency_ms", "prompt_tokens", "cached_tokens", "output_tokens")
_SPINE = ("system_prompt_hash", "tool_manifest_hash", "prefix_hash")


class _HashedField(NamedTuple):
    """What to report, and what to advise, when a field differs between the runs."""

    cache_break: str
    advice: str


_FIELDS = {
    "system_prompt_hash": _HashedField(
        "system prompt changed",
        "Move what varies (times, paths, ids, recalled memory) later: out of the system prompt "
        "and into the newest message.",
    ),
    "tool_manifest_hash": _HashedField(
        "tool manifest changed",
        "Move every tool earlier: declare all of them from the first call, in one fixed order.",
    ),
    "prefix_hash": _HashedField(
        "prompt prefix changed",
        "Move fixed instructions and examples earlier, and memory and retrieved text later, "
        "behind all that the runs have in common.",
    ),
    "history_hash": _HashedField(
        "conversation history changed",
        "Only append to the history. Move edits and summaries later, behind what is cached: "
        "a change spoils all of a long prefix that follows it.",
    ),
    "prompt_cache_key": _HashedField(
        "prompt cache key changed",
        "Send one cache key in both runs, so that they reach the same cache.",
    ),
}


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


@dataclass(frozen=True)
class RealDifference:
    """The first place at which the requests of the two runs differ."""

    call: int
    """The call's number, from 1, in the longest conversation of each run."""
    section: str
    message: int | None
    change: Change


@dataclass(frozen=True)
class ColdAndWarm:
    """The result of `outlast compare`. Its fields are the keys of the JSON output."""

    cold_label: str
    warm_label: str
    cold_latency_ms: float | None
    warm_latency_ms: float | None
    latency_delta_ms: float | None
    cold_cache_share: float | None
    warm_cache_share: float | None
    likely_cache_breaks: list[str]
    notes: list[str]
    spine_stable: bool | None
    """Whether the system prompt, the tools and the prefix are the same. None if unknown."""
    advice: list[str]
    difference: RealDifference | None

    def as_json(self) -> dict[str, Any]:
        data = asdict(self)
        if data["difference"]:
            data["difference"] |= data["difference"].pop("change")
        return data


def compare(cold_run: Path | str, warm_run: Path | str, arm: str | None = None) -> ColdAndWarm:
    """Compare two runs. `arm` chooses the trial to read from a run folder."""
    cold = _read_run(Path(cold_run), arm)
    warm = _read_run(Path(warm_run), arm)
    old, new = cold.hashes, warm.hashes
    difference = None
    notes = []
    if cold.requests and warm.requests:
        old, new, difference = _compare_requests(cold, warm)
    elif cold.requests or warm.requests:
        notes.append("The hashes mean the same only if the summary's came from an Outlast ledger.")

    changed = [name for name in _FIELDS if name in old and name in new and old[name] != new[name]]
    one_sided = [name for name in _FIELDS if (name in old) != (name in new)]
    for name in one_sided:
        notes.append(f"Only the {'cold' if name in old else 'warm'} run gives {name}.")
    stable: bool | None = not any(name in _SPINE for name in changed)
    is_spine_known = old.keys() & _SPINE and not any(name in _SPINE for name in one_sided)
    if stable and not is_spine_known:
        stable = None

    latency_delta = None
    if cold.latency_ms is not None and warm.latency_ms is not None:
        latency_delta = round(warm.latency_ms - cold.latency_ms, 6)
    return ColdAndWarm(
        cold_label=cold.label,
        warm_label=warm.label,
        cold_latency_ms=cold.latency_ms,
        warm_latency_ms=warm.latency_ms,
        latency_delta_ms=latency_delta,
        cold_cache_share=cold.cache_share,
        warm_cache_share=warm.cache_share,
        likely_cache_breaks=[_FIELDS[name].cache_break for name in changed],
        notes=list(dict.fromkeys([*notes, _note_on_reuse(warm), *cold.notes, *warm.notes])),
        spine_stable=stable,
        advice=_advice(changed, difference, stable, warm.cache_share),
        difference=difference,
    )


def comparison_blocks(comparison: ColdAndWarm) -> Iterator[Block]:
    """Yield the comparison as the blocks of a report."""

    def milliseconds(value: float | None, sign: str = "") -> str:
        return UNKNOWN if value is None else f"{value:{sign},.0f} ms"

    yield Heading("Cold against warm")
    cold = ["cold", comparison.cold_label, milliseconds(comparison.cold_latency_ms)]
    warm = ["warm", comparison.warm_label, milliseconds(comparison.warm_latency_ms)]
    rows = [
        [*cold, share(comparison.cold_cache_share)],
        [*warm, share(comparison.warm_cache_share)],
    ]
    yield Table(["run", "label", "latency", "cached share"], rows, labels=2)
    spine = {True: "stable", False: "changed", None: "unknown"}[comparison.spine_stable]
    yield Lines(
        [
            f"Latency, warm less cold: {milliseconds(comparison.latency_delta_ms, '+')}",
            f"The spine (system prompt, tools and prefix): {spine}",
        ]
    )
    yield Heading("Likely cache breaks")
    yield Lines(comparison.likely_cache_breaks or ["None in the fields that both runs give."])
    if real := comparison.difference:
        change = real.change
        yield Heading("The first difference")
        place = f"Call {real.call}: {change.cause}, in {where(real.section, real.message)}"
        yield Lines([place, *both_sides(change.cause, change.before, change.after)])
    for title, lines in (("Advice", comparison.advice), ("Notes", comparison.notes)):
        if lines:
            yield from (Heading(title), Lines(lines))


def _advice(
    changed: list[str],
    difference: RealDifference | None,
    spine_stable: bool | None,
    warm_cache_share: float | None,
) -> list[str]:
    advice = [_FIELDS[name].advice for name in changed]
    if difference:
        advice.insert(0, ADVICE[difference.change.cause])
    elif spine_stable is None:
        advice.append(f"Record {', '.join(_SPINE)} in both runs, or use `outlast record`.")
    elif not changed and warm_cache_share is not None and warm_cache_share < 0.5:
        advice.append(
            "Nothing that was compared changed, yet most of the prompt was read again. Check the "
            "cache's lifetime, its minimum size, its markers and the routing."
        )
    return advice


def _compare_requests(
    cold: RunSummary, warm: RunSummary
) -> tuple[dict[str, str], dict[str, str], RealDifference | None]:
    """Return the hashes of the first pair of calls that differ, and their difference.

    A difference in the spine is preferred to an earlier one in the history.
    """
    differing = []
    for call, (old, new) in enumerate(zip(cold.requests, warm.requests, strict=False), 1):
        difference = first_difference(old.request, new.request)
        # If either request only extends the other, they do not differ.
        if difference and first_difference(new.request, old.request):
            differing.append((call, old, new, difference))
    if not differing:
        return cold.hashes, cold.hashes, None
    in_spine = [pair for pair in differing if pair[-1].section != "history"]
    call, old, new, difference = (in_spine or differing)[0]

    old_hashes, new_hashes = _request_hashes(old.request), _request_hashes(new.request)
    histories = (RequestOutline(side.request).history for side in (old, new))
    only_grew = all(first.key == second.key for first, second in zip(*histories, strict=False))
    if only_grew:
        new_hashes["history_hash"] = old_hashes["history_hash"]
    message = sent_index(difference.message, old.places, new.places)
    change = describe_change(old.request, new.request, difference)
    return old_hashes, new_hashes, RealDifference(call, difference.section, message, change)


def _note_on_reuse(warm: RunSummary) -> str:
    if warm.cache_share is None:
        return "The warm run gives no token counts, so this is structure only."
    return f"The warm run read {share(warm.cache_share)} of its prompt tokens from the cache."


def _read_run(path: Path, arm: str | None = None) -> RunSummary:
    if is_run(path):
        return _from_exchanges(path, read_trial(path, arm))
    if path.is_dir() or has_request_line(path):
        return _from_exchanges(path, read_exchanges(path))
    return _from_json_summary(path, read_json(path, limits.DOCUMENT_BYTES))


def _request_hashes(request: Request) -> dict[str, str]:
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
    share = sum(cached for _, cached in counts) / sum(n for n, _ in counts) if counts else None
    latencies = [response.latency_ms for response in responses if response.latency_ms is not None]
    notes = ["For recorded requests, latency is the mean of the calls."] if latencies else []
    latency = fmean(latencies) if latencies else None
    hashes = _request_hashes(requests[0].request)
    return RunSummary(path.resolve().name, latency, share, hashes, notes, requests)
