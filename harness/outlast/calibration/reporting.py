"""Finds where the endpoint reports cached tokens, and how fast it reads uncached ones."""

from collections.abc import Iterator, Sequence
from typing import Any

from outlast.bench.analysis.confidence import Slope, median_slope
from outlast.calibration.prober import ProbeResult, Undetermined
from outlast.llm.protocols.response import ResponseReader

# Any server takes a little longer to parse a longer prompt. A speed above this, in tokens a
# second, or a wait that grows by less than this, is put down to parsing and not to prefill.
_FASTEST_PREFILL = 300_000
_LEAST_EFFECT_MS = 20
_FEWEST_TIMED_CALLS = 5
_MS_PER_SECOND = 1_000


def cached_fields(results: Sequence[ProbeResult]) -> list[str]:
    """The fields and headers that hold the cached count, in the reply with the largest hit."""
    call = max(results, key=lambda call: call.cached)
    exchange = call.answer.exchange or {}
    reader = ResponseReader()
    reader.feed(exchange.get("body", ""))
    reader.finish()
    documents = [exchange.get("headers"), *reader.events]
    leaves = (leaf for document in documents for leaf in _leaves(document))
    paths = (path for path, value in leaves if "cache" in path and str(value) == str(call.cached))
    return [path for path in dict.fromkeys(paths) if "miss" not in path and "writ" not in path]


def prefill_speed(results: Sequence[ProbeResult]) -> tuple[float, str]:
    """The uncached tokens that the endpoint reads in a second, and the evidence in words.

    The speed comes from the median slope, which a few calls that stalled do not sway.
    """
    points = [
        (call.prompt - call.cached, call.answer.ttft_ms)
        for call in results
        if call.answer.ttft_ms is not None
    ]
    if len(points) < _FEWEST_TIMED_CALLS:
        raise Undetermined("it takes streamed replies to time the first token")
    sizes = [uncached for uncached, _ in points]
    ms_per_token = median_slope(points)
    if ms_per_token is None or not _is_clear_growth(ms_per_token, max(sizes) - min(sizes)):
        raise Undetermined("time to first token did not clearly grow with the prompt")
    speed = float(f"{_MS_PER_SECOND / ms_per_token.value:.3g}")
    slowest, fastest = _MS_PER_SECOND / ms_per_token.high, _MS_PER_SECOND / ms_per_token.low
    return speed, f"tokens a second; {slowest:,.0f} to {fastest:,.0f} with 95% confidence"


def _is_clear_growth(ms_per_token: Slope, size_range: int) -> bool:
    """Whether the slope is too steep to be parsing, and is known to within a factor of two."""
    return (
        ms_per_token.value > _MS_PER_SECOND / _FASTEST_PREFILL
        and ms_per_token.value * size_range > _LEAST_EFFECT_MS
        and ms_per_token.low > ms_per_token.value / 2
    )


def _leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each scalar of a JSON value, with its dotted path."""
    if isinstance(value, dict | list):
        children = value.items() if isinstance(value, dict) else enumerate(value)
        for key, child in children:
            yield from _leaves(child, f"{path}.{key}" if path else str(key))
    else:
        yield path, value
