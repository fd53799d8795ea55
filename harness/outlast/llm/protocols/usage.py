"""The one place that reads what a call used, in any provider's shape."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from outlast.io.read.fields import as_str, at, objects
from outlast.llm.prompt.usage import Usage
from outlast.llm.protocols import converse, gemini

_COST_HEADERS = ("x-request-cost-usd", "x-litellm-response-cost")
_CACHED_HEADER = "fireworks-cached-prompt-tokens"
USAGE_HEADERS = (*_COST_HEADERS, _CACHED_HEADER)

# Where a body or a stream event may hold its usage. A later place overrides an earlier one.
_PLACES = ("choices.0.usage", "x_groq.usage", "message.usage", "response.usage", "usage")
_BESIDE_USAGE = ("timings", "energy", "cost")
_CACHED = (
    "prompt_cache_hit_tokens",
    "cache_read_input_tokens",
    "prompt_tokens_details.cached_tokens",
    "input_tokens_details.cached_tokens",
    "cached_tokens",
    "cached_input_tokens",
    "timings.cache_n",
)
_WRITTEN = (
    "prompt_tokens_details.cache_write_tokens",
    "prompt_tokens_details.created_cache_tokens",
    "prompt_tokens_details.cache_creation_tokens",
    "prompt_tokens_details.cache_creation_input_tokens",
    "input_tokens_details.cache_write_tokens",
    "cache_creation_input_tokens",
)
_WRITTEN_1H = "cache_creation.ephemeral_1h_input_tokens"
_REASONING = (
    "completion_tokens_details.reasoning_tokens",
    "output_tokens_details.reasoning_tokens",
    "output_tokens_details.thinking_tokens",
    "reasoning_tokens",
    "reasoning_output_tokens",
)
_ANSWERING = ("message", "fallback_message")
_PRICED_TIERS = ("fast", "ultrafast", "batch", "flex", "priority")
_TICKS_PER_DOLLAR = 1e10
_JOULES_PER_KWH = 3.6e6
_BEYOND_BELIEF = 1e15


class Iteration(NamedTuple):
    """One pass of a model within a call to Anthropic."""

    kind: str
    """message, fallback_message, compaction or advisor_message."""
    usage: Usage


class ServiceDetails(NamedTuple):
    """What a response says of how it was served, as far as that bears on its cost."""

    model: str = ""
    tier: str = ""
    """Such as `fast` or `batch`, if it was not the usual one."""
    edit: Literal["", "compaction", "clearing"] = ""
    """What the server did to the history, as the request allowed it to."""
    service_tier: str | None = None
    """In the endpoint's own word, even for the usual tier."""
    speed: str | None = None


def read_served(events: list[Any]) -> ServiceDetails:
    # The first event and the last two say it all, and a stream may have thousands.
    ends = [*events[:1], *events[-2:]]

    def said(*paths: str) -> Any:
        return next(filter(None, (at(event, path) for event in ends[::-1] for path in paths)), None)

    reported = _last_word(ends)
    speed = as_str(reported.get("speed"))
    service_tier = as_str(
        reported.get("service_tier") or said("service_tier", "response.service_tier")
    )
    compacted = any(each.kind == "compaction" for each in _iterations(reported))
    cleared = said("context_management.applied_edits")
    return ServiceDetails(
        as_str(said("model", "message.model", "response.model", "modelVersion")),
        next((tier for tier in (speed, service_tier) if tier in _PRICED_TIERS), ""),
        "compaction" if compacted else "clearing" if cleared else "",
        service_tier or None,
        speed or None,
    )


def read_usage(body: Any, headers: Mapping[str, str] | None = None) -> Usage:
    """The usage in a parsed response, or in a list of stream events, where the last word wins.

    It includes the server's compactions, but not an advisor, whose model has another price.
    """
    reported = _last_word(body)
    usage = _usage(reported, {name.lower(): value for name, value in (headers or {}).items()})
    if len(passes := _iterations(reported)) < 2:
        return usage
    billed = [usage, *(each.usage for each in passes if each.kind == "compaction")]
    sums: dict[str, Any] = {
        name: sum(getattr(each, name) or 0 for each in billed)
        for name in ("prompt_tokens", "cached_tokens", "cache_write_tokens", "output_tokens")
        if any(getattr(each, name) is not None for each in billed)
    }
    sizes = [each.usage.prompt_tokens for each in passes if each.kind in _ANSWERING]
    return replace(usage, **sums, last_pass_tokens=sizes[-1] if sizes else None)


def _iterations(reported: dict[str, Any]) -> list[Iteration]:
    return [
        Iteration(as_str(each.get("type")), _usage(each, {}))
        for each in objects(reported.get("iterations"))
    ]


def _last_word(body: Any) -> dict[str, Any]:
    reported: dict[str, Any] = {}
    for event in body if isinstance(body, list) else [body]:
        reported |= _reported(event)
    return reported


def _usage(reported: dict[str, Any], named: dict[str, str]) -> Usage:
    cached = _count(reported, *_CACHED)
    cached = _count(named, _CACHED_HEADER) if cached is None else cached
    written = _count(reported, *_WRITTEN)
    prompt = _prompt(reported, cached, written)
    cost = _cost(reported)
    if cost is None:
        # A header leaves before a stream's cost is known, and a proxy with no price sends zero.
        cost = _amount(named, *_COST_HEADERS) or None
    reasoning = _count(reported, *_REASONING)
    output = _output(reported, prompt, reasoning or 0)
    usage = Usage(
        prompt_tokens=prompt or None,
        cached_tokens=cached,
        cache_write_tokens=written,
        cache_write_1h_tokens=_count(reported, _WRITTEN_1H),
        output_tokens=output,
        reasoning_tokens=reasoning,
        billed_cost=cost,
        energy_joules=_joules(reported),
    )
    if not prompt or (excess := max(cached or 0, written or 0) - prompt) <= 0:
        return usage
    cached, written = cached and min(cached, prompt), written and min(written, prompt)
    return replace(
        usage, cached_tokens=cached, cache_write_tokens=written, excess_cached_tokens=excess
    )


def _reported(event: Any) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for place in _PLACES:
        if isinstance(usage := at(event, place), dict):
            fields |= usage
    fields |= gemini.usage(event) | converse.usage(event)
    if fields and _prompt(fields, _count(fields, *_CACHED), _count(fields, *_WRITTEN)) == 0:
        # No prompt is empty. These zeros are padding, and must not wipe out an earlier event's.
        fields = {name: value for name, value in fields.items() if _number(value)}
    beside = {name: at(event, name) for name in _BESIDE_USAGE}
    return {name: value for name, value in (*beside.items(), *fields.items()) if value is not None}


def _prompt(reported: dict[str, Any], cached: int | None, written: int | None) -> int | None:
    cached, written = cached or 0, written or 0
    prompt = _count(reported, "prompt_tokens")
    if prompt is None and (prompt := _count(reported, "input_tokens")) is not None:
        anthropic = _count(reported, "cache_read_input_tokens", "cache_creation_input_tokens")
        if anthropic is not None and "input_tokens_details" not in reported:
            return prompt + cached + written
    if prompt is None:
        computed, held = _count(reported, "timings.prompt_n"), _count(reported, "timings.cache_n")
        return None if computed is None or held is None else computed + held
    if (most := max(cached, written)) <= prompt:
        return prompt
    # Either a server rounded its hit up, or a gateway passes on Anthropic's count under OpenAI's
    # name. The total tells which, unless it is only the gateway's own sum, far below the hit.
    total, summed = _count(reported, "total_tokens"), prompt + cached + written
    return prompt if total and total < summed and most < 2 * prompt else summed


def _output(reported: dict[str, Any], prompt: int | None, reasoning: int) -> int | None:
    output = _count(reported, "completion_tokens", "output_tokens", "timings.predicted_n")
    if output is not None and reasoning > output:
        output += reasoning
    total = _count(reported, "total_tokens")
    if prompt is not None and total is not None and total > prompt:
        # Gemini and xAI bill reasoning that only the total shows.
        return max(output or 0, total - prompt)
    return output


def _cost(reported: dict[str, Any]) -> float | None:
    if (ticks := _amount(reported, "cost_in_usd_ticks")) is not None:
        return ticks / _TICKS_PER_DOLLAR
    cost = _amount(reported, "cost", "cost.request_cost_usd", "cost.total_cost")
    if cost is not None and reported.get("is_byok") is True:
        # With your own upstream key, OpenRouter's `cost` is only its fee.
        upstream = _amount(reported, "cost_details.upstream_inference_cost")
        return None if upstream is None else cost + upstream
    return cost


def _joules(reported: dict[str, Any]) -> float | None:
    joules, kwh = _amount(reported, "energy.energy_joules"), _amount(reported, "energy.energy_kwh")
    return kwh * _JOULES_PER_KWH if joules is None and kwh is not None else joules


def _count(fields: dict[str, Any], *paths: str) -> int | None:
    number = _amount(fields, *paths)
    return int(number) if number is not None and number.is_integer() else None


def _amount(fields: dict[str, Any], *paths: str) -> float | None:
    """The first of these that is above zero, as gateways leave unused names at zero."""
    found = None
    for path in paths:
        if (number := _number(at(fields, path))) is not None:
            if number:
                return number
            found = number
    return found


def _number(value: Any) -> float | None:
    if value is None or isinstance(value, bool):
        return None
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    return number if 0 <= number < _BEYOND_BELIEF else None
