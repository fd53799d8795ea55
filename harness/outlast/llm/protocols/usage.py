"""Reads a call's token usage and billed cost from any provider's response.

Providers put the same figure under different names, so each figure has a list of dotted paths to
try. No other module reads usage from a response.
"""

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
_USAGE_PATHS = ("choices.0.usage", "x_groq.usage", "message.usage", "response.usage", "usage")
_BESIDE_USAGE = ("timings", "energy", "cost")
_CACHED_PATHS = (
    "prompt_cache_hit_tokens",
    "cache_read_input_tokens",
    "prompt_tokens_details.cached_tokens",
    "input_tokens_details.cached_tokens",
    "cached_tokens",
    "cached_input_tokens",
    "timings.cache_n",
)
_WRITTEN_PATHS = (
    "prompt_tokens_details.cache_write_tokens",
    "prompt_tokens_details.created_cache_tokens",
    "prompt_tokens_details.cache_creation_tokens",
    "prompt_tokens_details.cache_creation_input_tokens",
    "input_tokens_details.cache_write_tokens",
    "cache_creation_input_tokens",
)
_WRITTEN_1H_PATH = "cache_creation.ephemeral_1h_input_tokens"
_REASONING_PATHS = (
    "completion_tokens_details.reasoning_tokens",
    "output_tokens_details.reasoning_tokens",
    "output_tokens_details.thinking_tokens",
    "reasoning_tokens",
    "reasoning_output_tokens",
)
_ANSWERING_KINDS = ("message", "fallback_message")
_PRICED_TIERS = ("fast", "ultrafast", "batch", "flex", "priority")
_NOT_COUNTS = ("iterations", "inference_geo", "speed", "service_tier")
_PREMIUM_REGIONS = ("us", "eu")
_SUMMED_COUNTS = (
    "prompt_tokens",
    "cached_tokens",
    "cache_write_tokens",
    "cache_write_1h_tokens",
    "output_tokens",
)
_TICKS_PER_DOLLAR = 1e10
_JOULES_PER_KWH = 3.6e6
_IMPLAUSIBLY_LARGE = 1e15


class Iteration(NamedTuple):
    """One pass of a model within a call to Anthropic."""

    kind: str
    """One of `message`, `fallback_message`, `compaction` and `advisor_message`."""
    usage: Usage


class ServiceDetails(NamedTuple):
    """What a response says of how it was served, as far as that bears on its cost."""

    model: str = ""
    tier: str = ""
    """The price tier, such as `fast` or `batch`. It is empty for the usual tier."""
    edit: Literal["", "compaction", "clearing"] = ""
    """What the server did to the history, as the request allowed it to."""
    service_tier: str | None = None
    """The tier as the endpoint named it, even for the usual tier."""
    speed: str | None = None
    region: str = ""
    """The region that the call had to stay in, at a premium. It is usually empty."""
    cleared_tool_uses: int = 0


def read_served(events: list[Any]) -> ServiceDetails:
    """Returns the model, tier and server-side edits that a response's events report."""
    # The first event and the last two say it all, and a stream may have thousands.
    outer_events = [*events[:1], *events[1:][-2:]]

    def latest_value(*paths: str) -> Any:
        values = (at(event, path) for event in reversed(outer_events) for path in paths)
        return next((value for value in values if value), None)

    reported = _merged_usage_fields(outer_events)
    speed = as_str(reported.get("speed"))
    service_tier = as_str(
        reported.get("service_tier") or latest_value("service_tier", "response.service_tier")
    )
    compacted = any(iteration.kind == "compaction" for iteration in _iterations(reported))
    cleared = latest_value("context_management.applied_edits")
    return ServiceDetails(
        model=as_str(latest_value("model", "message.model", "response.model", "modelVersion")),
        tier=next((tier for tier in (speed, service_tier) if tier in _PRICED_TIERS), ""),
        edit="compaction" if compacted else "clearing" if cleared else "",
        service_tier=service_tier or None,
        speed=speed or None,
        region=required_region(reported.get("inference_geo")),
        cleared_tool_uses=sum(_read_count(e, "cleared_tool_uses") or 0 for e in objects(cleared)),
    )


def required_region(inference_geo: Any) -> str:
    """Returns the region that Anthropic's usage says a call had to stay in, or else ""."""
    return inference_geo if inference_geo in _PREMIUM_REGIONS else ""


def read_usage(body: Any, headers: Mapping[str, str] | None = None) -> Usage:
    """Returns the usage in a parsed response, or in a list of stream events.

    A later event overrides an earlier one. The usage includes the server's compactions, but not an
    advisor, whose model has another price.
    """
    reported = _merged_usage_fields(body)
    usage = _parse_usage(reported, {name.lower(): value for name, value in (headers or {}).items()})
    passes = _iterations(reported)
    compactions = [iteration.usage for iteration in passes if iteration.kind == "compaction"]
    if len(passes) < 2 and (usage.prompt_tokens or not compactions):
        return usage
    billed = [usage, *compactions]
    sums: dict[str, Any] = {
        name: sum(getattr(iteration, name) or 0 for iteration in billed)
        for name in _SUMMED_COUNTS
        if any(getattr(iteration, name) is not None for iteration in billed)
    }
    sizes = [
        iteration.usage.prompt_tokens for iteration in passes if iteration.kind in _ANSWERING_KINDS
    ]
    return replace(usage, **sums, last_pass_tokens=sizes[-1] if sizes else None)


def _iterations(reported: dict[str, Any]) -> list[Iteration]:
    return [
        Iteration(as_str(iteration.get("type")), _parse_usage(iteration, {}))
        for iteration in objects(reported.get("iterations"))
    ]


def _merged_usage_fields(body: Any) -> dict[str, Any]:
    reported: dict[str, Any] = {}
    for event in body if isinstance(body, list) else [body]:
        reported |= _usage_fields(event)
    return reported


def _parse_usage(reported: dict[str, Any], headers: dict[str, str]) -> Usage:
    """Returns the usage in these fields and headers, with cache counts capped at the prompt."""
    cached = _read_count(reported, *_CACHED_PATHS)
    cached = _read_count(headers, _CACHED_HEADER) if cached is None else cached
    written = _read_count(reported, *_WRITTEN_PATHS)
    prompt = _prompt_tokens(reported, cached, written)
    cost = _billed_cost(reported)
    if cost is None:
        # A header leaves before a stream's cost is known, and a proxy with no price sends zero.
        cost = _read_amount(headers, *_COST_HEADERS) or None
    reasoning = _read_count(reported, *_REASONING_PATHS)
    output = _output_tokens(reported, prompt, reasoning or 0)
    usage = Usage(
        prompt_tokens=prompt or None,
        cached_tokens=cached,
        cache_write_tokens=written,
        cache_write_1h_tokens=_read_count(reported, _WRITTEN_1H_PATH),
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


def _usage_fields(event: Any) -> dict[str, Any]:
    """Returns the usage fields of one response body or stream event."""
    fields: dict[str, Any] = {}
    for place in _USAGE_PATHS:
        if isinstance(usage := at(event, place), dict):
            fields |= usage
    fields |= gemini.usage(event) | converse.usage(event)
    if fields and _has_empty_prompt(fields):
        # No prompt is empty. These zeros are padding, and must not wipe out an earlier event's.
        fields = {
            name: value
            for name, value in fields.items()
            if _as_number(value) or name in _NOT_COUNTS
        }
    beside = {name: at(event, name) for name in _BESIDE_USAGE}
    return {name: value for name, value in (*beside.items(), *fields.items()) if value is not None}


def _has_empty_prompt(fields: dict[str, Any]) -> bool:
    if _read_count(fields, "prompt_tokens"):
        return False
    cached, written = _read_count(fields, *_CACHED_PATHS), _read_count(fields, *_WRITTEN_PATHS)
    return _prompt_tokens(fields, cached, written) == 0


def _prompt_tokens(reported: dict[str, Any], cached: int | None, written: int | None) -> int | None:
    """Returns the size of the whole prompt, including cached and written tokens."""
    cached, written = cached or 0, written or 0
    prompt = _read_count(reported, "prompt_tokens")
    if prompt is None and (prompt := _read_count(reported, "input_tokens")) is not None:
        anthropic_count = _read_count(
            reported, "cache_read_input_tokens", "cache_creation_input_tokens"
        )
        if anthropic_count is not None and "input_tokens_details" not in reported:
            # Anthropic's `input_tokens` leaves out what was read from or written to the cache.
            return prompt + cached + written
    if prompt is None:
        computed = _read_count(reported, "timings.prompt_n")
        cached_by_server = _read_count(reported, "timings.cache_n")
        return None if computed is None or cached_by_server is None else computed + cached_by_server
    if (largest_part := max(cached, written)) <= prompt:
        return prompt
    # Either a server rounded its hit up, or a gateway passes on Anthropic's count under OpenAI's
    # name. The total tells which, unless it is only the gateway's own sum, far below the hit.
    total, summed = _read_count(reported, "total_tokens"), prompt + cached + written
    return prompt if total and total < summed and largest_part < 2 * prompt else summed


def _output_tokens(reported: dict[str, Any], prompt: int | None, reasoning: int) -> int | None:
    """Returns the output tokens, including reasoning."""
    output = _read_count(reported, "completion_tokens", "output_tokens", "timings.predicted_n")
    if output is not None and reasoning > output:
        output += reasoning
    total = _read_count(reported, "total_tokens")
    if prompt is not None and total is not None and total > prompt:
        # Gemini and xAI bill reasoning that only the total shows.
        return max(output or 0, total - prompt)
    return output


def _billed_cost(reported: dict[str, Any]) -> float | None:
    if (ticks := _read_amount(reported, "cost_in_usd_ticks")) is not None:
        return ticks / _TICKS_PER_DOLLAR
    cost = _read_amount(reported, "cost", "cost.request_cost_usd", "cost.total_cost")
    if cost is not None and reported.get("is_byok") is True:
        # With your own upstream key, OpenRouter's `cost` is only its fee.
        upstream = _read_amount(reported, "cost_details.upstream_inference_cost")
        return None if upstream is None else cost + upstream
    return cost


def _joules(reported: dict[str, Any]) -> float | None:
    joules = _read_amount(reported, "energy.energy_joules")
    kwh = _read_amount(reported, "energy.energy_kwh")
    return kwh * _JOULES_PER_KWH if joules is None and kwh is not None else joules


def _read_count(fields: dict[str, Any], *paths: str) -> int | None:
    number = _read_amount(fields, *paths)
    return int(number) if number is not None and number.is_integer() else None


def _read_amount(fields: dict[str, Any], *paths: str) -> float | None:
    """Returns the first number above zero at these paths, or else zero, or None if there is none.

    A zero does not end the search, because gateways leave the names that they do not use at zero.
    """
    zero = None
    for path in paths:
        value = at(fields, path) if "." in path else fields.get(path)
        if value is not None and (number := _as_number(value)) is not None:
            if number:
                return number
            zero = number
    return zero


def _as_number(value: Any) -> float | None:
    if value is None or isinstance(value, bool):
        return None
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    return number if 0 <= number < _IMPLAUSIBLY_LARGE else None
