"""Reads the usage of a Langfuse observation, whose counts each integration names in its own way.

By Langfuse's rule, each token is in one count only, so `input_cache_read` adds to `input`. Counts
that keep a provider's name for a detail, such as `prompt_details.cache_read`, are already part of
the main count. Where an integration breaks the rule, its total shows it.
"""

import re
from collections.abc import Iterator
from itertools import product
from typing import Any

from pydantic.alias_generators import to_snake

from outlast.io.read.fields import Record, as_dict, at
from outlast.llm.prompt.usage import Usage
from outlast.logs.sessions.fields import count, dollars, unquoted

# A count is of the first kind whose pattern matches its name in snake_case.
_KINDS = {
    "input": r"^(input|prompt)(_tokens|_token_count|_usage)?$",
    "output": r"^(output|completion|candidates)(_tokens|_token_count|_usage)?$",
    "total": r"^total(_tokens|_token_count|_usage)?$",
    "ignored": r"cache_miss|uncached|no_cache",
    "written_1h": r"(cache|ephemeral).*1_?h",
    "written_5m": r"(cache|ephemeral).*5_?m",
    "written": r"cache.*(creation|write)",
    "cached": r"cache",
    "reasoning": r"reasoning|thought|thinking",
    "other_input": r"^input_(?!.*details)",
    "other_output": r"^output_(?!.*details)",
}
_DETAIL = re.compile(r"details|cached_content")
_COSTS = ("totalCost", "calculatedTotalCost", "usage.totalCost")


def usage_of(observation: Record) -> Usage:
    """Return an observation's usage, with the whole prompt and the whole output."""
    counts: dict[str, int] = {}
    details: set[str] = set()
    for name, number in _named_counts(_reported(observation)):
        kind = next((kind for kind, pattern in _KINDS.items() if re.search(pattern, name)), "")
        is_sum = kind.startswith("other")  # Any other kind may stand under two names at once.
        counts[kind] = counts.get(kind, 0) + number if is_sum else max(counts.get(kind, 0), number)
        if _DETAIL.search(name):
            details.add(kind)
    written = _written(counts)
    in_cache = counts.get("cached", 0) + (written or 0)
    prompts = _readings(counts, "input", in_cache, is_detail=bool(details & {"cached", "written"}))
    outputs = _readings(
        counts, "output", counts.get("reasoning", 0), is_detail="reasoning" in details
    )
    readings = [*product(prompts, outputs)]
    prompt, output = next((r for r in readings if sum(r) == counts.get("total")), readings[0])
    costs = (
        at(unquoted(observation.get("costDetails")), "total"),
        *(at(observation, p) for p in _COSTS),
    )
    return Usage(
        prompt_tokens=prompt or None,
        cached_tokens=counts.get("cached"),
        cache_write_tokens=written,
        cache_write_1h_tokens=counts.get("written_1h"),
        output_tokens=output if output or "output" in counts else None,
        reasoning_tokens=counts.get("reasoning"),
        billed_cost=next(filter(None, map(dollars, costs)), None),
    )


def _reported(observation: Record) -> Record:
    """Return the counts from the current field, or else from one that older versions filled."""
    if at(observation, "usage.unit") not in (None, "TOKENS"):
        return {}
    for field in ("usageDetails", "providedUsageDetails", "usage"):
        if counts := as_dict(unquoted(observation.get(field))):
            return counts
    names = ("promptTokens", "completionTokens", "inputUsage", "outputUsage")
    return {name: observation.get(name) for name in names}


def _named_counts(counts: Record, prefix: str = "") -> Iterator[tuple[str, int]]:
    """Yield each count with its name in snake_case, which is dotted if the count is nested."""
    for key, value in counts.items():
        name = prefix + to_snake(key)
        if isinstance(value, dict):
            yield from _named_counts(value, f"{name}.")
        elif (number := count(value)) is not None and "cost" not in name:
            yield name, number


def _written(counts: dict[str, Any]) -> int | None:
    """Return the tokens written to the cache, which may be split by lifetime as well or instead."""
    by_lifetime = counts.get("written_5m", 0) + counts.get("written_1h", 0)
    general: int | None = counts.get("written")
    return (general or 0) + by_lifetime if by_lifetime > (general or 0) else general


def _readings(counts: dict[str, int], side: str, part: int, *, is_detail: bool) -> list[int]:
    """Return what all the input or all the output may come to, the likeliest figure first.

    `part` is the count of the cache or of reasoning, which the side's main count may include.
    """
    main, other = counts.get(side, 0), counts.get(f"other_{side}", 0)
    within = [main, main + other] if part <= main else []
    return within if within and is_detail else [main + part + other, main + part, *within]
