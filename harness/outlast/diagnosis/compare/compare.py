"""Compares a cold run with a warm one, to see whether the start of the prompt stayed the same.

The *spine* is what should never change between runs: the system prompt, the tools, and the prefix
that they form. Where both runs have their requests, the first real difference is quoted as well.
"""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

from outlast.diagnosis.compare.read import RunSummary, read_summary, request_hashes
from outlast.diagnosis.explain.causes.catalogue import ADVICE
from outlast.diagnosis.explain.causes.change import Change, describe_change
from outlast.io.write.formatting import fine_percent
from outlast.llm.prompt.difference import first_difference
from outlast.llm.traffic.exchange import sent_index
from outlast.llm.traffic.outline import RequestOutline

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
    cold = read_summary(Path(cold_run), arm)
    warm = read_summary(Path(warm_run), arm)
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

    old_hashes, new_hashes = request_hashes(old.request), request_hashes(new.request)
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
    return (
        f"The warm run read {fine_percent(warm.cache_share)} of its prompt tokens from the cache."
    )
