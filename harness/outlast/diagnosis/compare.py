"""A cold run against a warm one: did the part of the prompt that should stay put stay put?"""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from outlast.diagnosis.artifacts import RunSummary, read_artifact, request_hashes
from outlast.diagnosis.causes.catalogue import ADVICE
from outlast.diagnosis.causes.change import Change, describe_change
from outlast.diagnosis.display import share
from outlast.traces.continuation import RequestOutline
from outlast.traces.exchange import sent_index
from outlast.wire.difference import first_difference

SPINE = ("system_prompt_hash", "tool_manifest_hash", "prefix_hash")
# Each field, the break that a change to it makes, and what to move.
_FIELDS = {
    "system_prompt_hash": (
        "system prompt changed",
        "Move what varies (times, paths, ids, recalled memory) later: out of the system prompt "
        "and into the newest message.",
    ),
    "tool_manifest_hash": (
        "tool manifest changed",
        "Move every tool earlier: declare all of them from the first call, in one fixed order.",
    ),
    "prefix_hash": (
        "prompt prefix changed",
        "Move fixed instructions and examples earlier, and memory and retrieved text later, "
        "behind all that the runs have in common.",
    ),
    "history_hash": (
        "conversation history changed",
        "Only append to the history. Move edits and summaries later, behind what is cached: "
        "a change spoils all of a long prefix that follows it.",
    ),
    "prompt_cache_key": (
        "prompt cache key changed",
        "Send one cache key in both runs, so that they reach the same cache.",
    ),
}


@dataclass(frozen=True)
class RealDifference:
    call: int
    """From 1, in the longest conversation of each run."""
    section: str
    message: int | None
    change: Change


@dataclass(frozen=True)
class ColdAndWarm:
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
    """Each is a JSON summary, a run folder (of which `arm` is read), a recording or a trace."""
    cold, warm = read_artifact(Path(cold_run), arm), read_artifact(Path(warm_run), arm)
    old, new, difference, notes = cold.hashes, warm.hashes, None, []
    if cold.requests and warm.requests:
        old, new, difference = _real(cold, warm)
    elif cold.requests or warm.requests:
        notes.append("The hashes mean the same only if the summary's came from an Outlast ledger.")
    changed = [name for name in _FIELDS if name in old and name in new and old[name] != new[name]]
    one_sided = [name for name in _FIELDS if (name in old) != (name in new)]
    notes += [f"Only the {'cold' if n in old else 'warm'} run gives {n}." for n in one_sided]
    stable: bool | None = not any(name in SPINE for name in changed)
    if stable and (not old.keys() & SPINE or any(name in SPINE for name in one_sided)):
        stable = None
    advice = [_FIELDS[name][1] for name in changed]
    if difference:
        advice.insert(0, ADVICE[difference.change.cause])
    elif stable is None:
        advice.append(f"Record {', '.join(SPINE)} in both runs, or use `outlast record`.")
    elif not changed and warm.cache_share is not None and warm.cache_share < 0.5:
        advice.append(
            "Nothing that was compared changed, yet most of the prompt was read again. Check the "
            "cache's lifetime, its minimum size, its markers and the routing."
        )
    first, second = cold.latency_ms, warm.latency_ms
    return ColdAndWarm(
        cold.label,
        warm.label,
        first,
        second,
        None if first is None or second is None else round(second - first, 6),
        cold.cache_share,
        warm.cache_share,
        [_FIELDS[name][0] for name in changed],
        list(dict.fromkeys([*notes, _reuse(warm), *cold.notes, *warm.notes])),
        stable,
        advice,
        difference,
    )


def _real(
    cold: RunSummary, warm: RunSummary
) -> tuple[dict[str, str], dict[str, str], RealDifference | None]:
    """The hashes of the first pair of calls that differ, and how. The spine matters most."""
    pairs = enumerate(zip(cold.requests, warm.requests, strict=False), 1)
    differing = [
        (found.section == "history", call, old, new, found)
        for call, (old, new) in pairs
        if (found := first_difference(old.request, new.request))
        and first_difference(new.request, old.request)
    ]
    if not differing:
        return cold.hashes, cold.hashes, None
    _, call, old, new, found = min(differing, key=lambda entry: entry[:2])
    hashes = request_hashes(old.request), request_hashes(new.request)
    histories = [[m.key for m in RequestOutline(side.request).history] for side in (old, new)]
    if all(first == second for first, second in zip(*histories, strict=False)):
        hashes[1]["history_hash"] = hashes[0]["history_hash"]  # it only grew
    message = sent_index(found.message, old.places, new.places)
    change = describe_change(old.request, new.request, found)
    return *hashes, RealDifference(call, found.section, message, change)


def _reuse(warm: RunSummary) -> str:
    if warm.cache_share is None:
        return "The warm run gives no token counts, so this is structure only."
    return f"The warm run read {share(warm.cache_share)} of its prompt tokens from the cache."
