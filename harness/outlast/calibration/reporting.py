"""Whether and where the endpoint reports cached tokens, and how fast it reads the others."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.stats import theilslopes

from outlast.calibration.prober import ProbeResult, Undetermined
from outlast.llm.protocols.response import ResponseReader

# Any server takes a little longer to parse a longer prompt. That is not prefill.
_FASTEST = 300_000
_LEAST_EFFECT_MS = 20


def cached_fields(seen: Sequence[ProbeResult]) -> list[str]:
    """The fields and headers of the reply with the largest hit that hold its cached count."""
    call = max(seen, key=lambda call: call.cached)
    exchange = call.answer.exchange or {}
    reader = ResponseReader()
    reader.feed(exchange.get("body", ""))
    reader.finish()
    documents = [exchange.get("headers"), *reader.events]
    leaves = (leaf for document in documents for leaf in _leaves(document))
    named = (path for path, value in leaves if "cache" in path and str(value) == str(call.cached))
    return [path for path in dict.fromkeys(named) if "miss" not in path and "writ" not in path]


def prefill_speed(seen: Sequence[ProbeResult]) -> tuple[float, str]:
    """Uncached tokens a second. The median slope is not swayed by a few calls that stalled."""
    timed = [(call.prompt - call.cached, call.answer.ttft_ms) for call in seen]
    if len(timed := [pair for pair in timed if pair[1] is not None]) < 5:
        raise Undetermined("it takes streamed replies to time the first token")
    uncached, waits = zip(*timed, strict=True)
    with np.errstate(invalid="ignore"):  # equal times give no interval
        slope, _, low, high = theilslopes(waits, uncached)
    effect = slope * (max(uncached) - min(uncached))
    if not (slope > 1_000 / _FASTEST and effect > _LEAST_EFFECT_MS and low > slope / 2):
        raise Undetermined("time to first token did not clearly grow with the prompt")
    speed = float(f"{1_000 / slope:.3g}")
    return speed, f"tokens a second; {1_000 / high:,.0f} to {1_000 / low:,.0f} with 95% confidence"


def _leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(inner, f"{path}.{key}" if path else str(key))
    else:
        yield path, value
