"""Gives a scenario an opening of a chosen size, such as a real agent's.

The opening is the system prompt and the tool definitions, which every call sends first.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from outlast.bench.context.context import Context
from outlast.bench.context.render import Renderer, Sizer
from outlast.bench.scenario.load import Workload, with_params
from outlast.bench.scenario.schema import TextSource
from outlast.bench.scenario.script import unfold
from outlast.errors import InputError
from outlast.io.read import limits
from outlast.io.read.numbers import parse_count
from outlast.llm.prompt.counting import TokenModel, counter_for
from outlast.llm.prompt.salt import SALT_DIGITS

OPENING = "opening_tokens"


def with_set_values(workloads: Sequence[Workload], values: Mapping[str, str]) -> list[Workload]:
    """Return the workloads with the values of --set: their parameters, and the opening's size."""
    return [
        _with_opening(workload, values[OPENING])
        if OPENING in values and OPENING not in workload.scenario.params
        else workload
        for workload in with_params(workloads, values)
    ]


def _with_opening(workload: Workload, size: str) -> Workload:
    """Return the workload with a generated system prompt that brings its opening to this size."""
    if workload.scenario.imported_from:
        problem = f"{workload.name} is from a log, and has its agent's own opening"
        raise InputError(f"{OPENING}: {problem}. Leave the setting out.")
    try:
        tokens = parse_count(size)
    except ValueError as error:
        raise InputError(f"{OPENING}: {error}.") from None
    if tokens > limits.TEXT_TOKENS:
        raise InputError(f"{OPENING}: {size} is too large. Use at most {limits.TEXT_TOKENS:,}.")
    least = _opening_size(_with_system(workload, 1))
    if tokens < least:
        problem = f"the tools of {workload.name} leave no room for a system prompt in {tokens:,}"
        raise InputError(f"{OPENING}: {problem}. Use at least {least:,}.")
    return _with_system(workload, 1 + tokens - least)


def _with_system(workload: Workload, tokens: int) -> Workload:
    system = (TextSource.model_validate({"tokens": tokens}),)
    return replace(workload, scenario=workload.scenario.model_copy(update={"system": system}))


def _opening_size(workload: Workload) -> int:
    first = next(unfold(workload, seed="")).steps[0]
    size = Sizer(Renderer("0" * SALT_DIGITS), counter_for(TokenModel()))
    return size(Context(sections=first.system, tools=tuple(first.new_tools)))
