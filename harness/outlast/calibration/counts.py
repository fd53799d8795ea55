"""Measures how the endpoint counts tokens: a scale on ours, and its chat template's overheads.

Prompts of different shapes are sent, and the counts that come back are fitted by least squares.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import cycle
from typing import NamedTuple

import numpy as np

from outlast.bench.analysis.least_squares import Numbers, bounded_least_squares
from outlast.bench.scenario.tools import EDIT, READ, RUN
from outlast.calibration.findings import CalibrationFindings
from outlast.calibration.prober import (
    Prober,
    ProbeRefused,
    ProbeResult,
    Undetermined,
    text_message,
    tool_list,
    tool_round,
)
from outlast.llm.prompt.counting import HALF_UP, TokenCounter, TokenModel, counter_for
from outlast.llm.prompt.messages import Message, Request

# Each probe sends a share of the text, cut into some exchanges. The two vary independently.
_PLAIN_PROBES = ((0.02, 0), (0.25, 0), (0.25, 8), (1, 0), (1, 4))
# Each probe has a number of tools defined, of rounds of calls, and of calls in each round.
_TOOL_PROBES = ((1, 0, 0), (4, 0, 0), (2, 0, 0), (3, 1, 6), (3, 6, 1), (3, 2, 3))
_PATHS = ("orders.py", "src/utils.ts", "README.md", "tests/test_api.py")
_LONGEST_TEXT = 1_100
_LOWEST_SCALE, _HIGHEST_SCALE = 0.15, 9
_LOWEST_OVERHEAD = -1_000
# The scales that are tried lie this far from a first, rough estimate.
_SCALE_OFFSETS = [step / 1_000 for step in range(-12, 13)]


class _CountFit(NamedTuple):
    model: TokenModel
    squared_error: float


def measure_counts(prober: Prober, findings: CalibrationFindings) -> None:
    """Fit the endpoint's counts, add them to `findings`, and have the prober use them."""
    # One text serves every probe, so that what its words cost cancels out of the overheads.
    size = min(_LONGEST_TEXT, prober.window // 4) if prober.window else _LONGEST_TEXT
    lines = prober.text(size).splitlines()
    for share, exchanges in _PLAIN_PROBES:
        line_count = max(1, round(share * len(lines)))
        with suppress(ProbeRefused):
            prober.send(_plain_messages(prober, lines[:line_count], exchanges))
    plain = list(prober.results)
    # Only two user messages in a row tell a reply's overhead from theirs. Some templates refuse.
    with suppress(ProbeRefused):
        users = (text_message("user", _passage([line])) for line in lines[:9])
        plain.append(prober.send([prober.system(), *users], may_fail=True))
    model = _fit(prober.counter.model, plain).model
    try:
        model = _fit_with_tools(prober, model, plain, lines)
    except Undetermined as reason:
        prober.sends_tools = False
        findings.left_out["tokens.per_tool_call"] = str(reason)
    prober.counter = counter_for(model)
    prober.fitted = True
    evidence = {"scale": "fitted on generated prose"}
    for name, value in model.model_dump(exclude_unset=True).items():
        findings.add(f"tokens.{name}", value, evidence.get(name, ""))


def _fit_with_tools(
    prober: Prober, model: TokenModel, plain: list[ProbeResult], lines: list[str]
) -> TokenModel:
    """Send probes with tools, and fit those and the `plain` ones together."""
    results = []
    for count, rounds, width in _TOOL_PROBES:
        messages = [*_plain_messages(prober, lines[:1], 0), *_tool_rounds(lines, rounds, width)]
        tools = tool_list(count, prober.salt())
        results.append(prober.send(messages, tools, may_fail=True))
    one_tool, four_tools = results[:2]
    counter = counter_for(model)
    reported_growth = four_tools.prompt - one_tool.prompt
    expected_growth = counter.size(four_tools.request) - counter.size(one_tool.request)
    # The margin is wide because OpenAI writes definitions in about half the tokens of their JSON.
    if reported_growth < expected_growth / 5:
        raise Undetermined("the endpoint's chat template drops tool definitions")
    styles = (model.model_copy(update={"tools_json": style}) for style in ("compact", "spaced"))
    fits = [_fit(style, plain + results) for style in styles]
    return min(fits, key=lambda fit: fit.squared_error).model


def _plain_messages(prober: Prober, lines: list[str], exchanges: int) -> list[Message]:
    """A system prompt, then the lines dealt into messages from the user and assistant in turn."""
    exchanges = min(exchanges, (len(lines) - 1) // 2)
    parts = np.array_split(lines, 2 * exchanges + 1)
    messages = [prober.system()]
    for role, part in zip(cycle(("user", "assistant")), parts):
        messages.append(text_message(role, _passage(list(part))))
    return messages


def _passage(lines: list[str]) -> str:
    """These sentences and half of another, since a generated text stops where its size is met."""
    words = lines[0].split()
    return "\n".join([*lines, " ".join(words[: len(words) // 2]) + "."])


def _tool_rounds(lines: list[str], rounds: int, width: int) -> Iterator[Message]:
    """Rounds of `width` tool calls: reads, edits and commands in turn, as in a scenario."""

    def call(number: int) -> tuple[str, dict[str, str], str]:
        path = _PATHS[number % len(_PATHS)]
        text = _passage([lines[number % len(lines)]])
        kinds = (
            (READ, {"path": path}, text),
            (EDIT, {"path": path, "change": lines[0]}, f"Edited {path}."),
            (RUN, {"command": "pytest -q"}, text),
        )
        return kinds[number % len(kinds)]

    for number in range(rounds):
        yield from tool_round(number, [call(number * width + index) for index in range(width)])


def _fit(model: TokenModel, results: Sequence[ProbeResult]) -> _CountFit:
    """Fit the model's scale and overheads to the counts that the endpoint reported."""
    reported = np.array([call.prompt for call in results], dtype=float)
    names, framing = _independent_overheads([_overhead_counts(call.request) for call in results])
    texts = [_text_sizes(counter_for(model), call.request) for call in results]
    terms = np.column_stack([[sizes.sum() for sizes in texts], framing])
    if len(names) < 2 or np.linalg.matrix_rank(terms) <= len(names):
        raise Undetermined("the window is too small for the probes")
    rough_scale = np.linalg.lstsq(terms, reported, rcond=None)[0][0]
    if not _LOWEST_SCALE <= rough_scale <= _HIGHEST_SCALE:
        raise Undetermined("the endpoint's prompt counts do not follow the size of the prompt")

    # A template may leave out something that we count, so only `per_request` must be positive.
    lowest = [0] + [_LOWEST_OVERHEAD] * (len(names) - 1)
    highest = [np.inf] * len(names)

    def fit_at(scale: float) -> _CountFit:
        # Each message is rounded alone, as the counter does it, so an exact model fits exactly.
        text_tokens = [np.round(sizes * scale + HALF_UP).sum() for sizes in texts]
        solution = bounded_least_squares(framing, reported - text_tokens, lowest, highest)
        # Adding zero turns -0.0 into 0.0.
        overheads = [round(float(weight), 1) + 0 for weight in solution.weights]
        settings = {"scale": scale, **dict(zip(names, overheads, strict=True))}
        return _CountFit(model.model_copy(update=settings), round(solution.squared_error, 6))

    scales = [round(float(rough_scale) + offset, 3) for offset in _SCALE_OFFSETS]
    # Among equal fits the first wins, so the scales with the fewest digits come first.
    scales.sort(key=lambda scale: len(f"{scale:g}"))
    return min(map(fit_at, scales), key=lambda fit: fit.squared_error)


def _independent_overheads(rows: list[dict[str, int]]) -> tuple[list[str], Numbers]:
    """The names and columns of the overheads that these calls can tell apart.

    An overhead is left out if its column follows from those before it.
    """
    names: list[str] = []
    matrix = np.empty((len(rows), 0))
    for name in rows[0] if rows else ():
        wider = np.column_stack([matrix, [row[name] for row in rows]])
        if np.linalg.matrix_rank(wider) > len(names):
            names, matrix = [*names, name], wider
    return names, matrix


def _overhead_counts(request: Request) -> dict[str, int]:
    """How many times the request incurs each overhead.

    Every call has one result, so `per_tool_call` stands for the overheads of both.
    """
    return {
        "per_request": 1,
        "per_message": len(request.messages),
        "per_reply": sum(message.role == "assistant" for message in request.messages),
        "per_tool_batch": sum(bool(message.calls) for message in request.messages),
        "per_tool_call": sum(len(message.calls) for message in request.messages),
        "per_tool_list": int(request.tools is not None),
        "per_tool": len(request.tools.body) if request.tools else 0,
    }


def _text_sizes(counter: TokenCounter, request: Request) -> Numbers:
    """The unscaled tokens of each message, and of the tool list."""
    texts = [counter.texts(message) for message in request.messages]
    texts += [[counter.definitions(request.tools)]] if request.tools else []
    return np.array([sum(map(counter.tokenizer.count, parts)) for parts in texts], dtype=float)
