"""How the endpoint counts: a scale on our tokens, and the overheads of its chat template."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import lsq_linear

from outlast.bench.scenario.workspace import EDIT, READ, RUN
from outlast.calibration.prober import (
    CalibrationFindings,
    Prober,
    ProbeRefused,
    ProbeResult,
    Undetermined,
    say,
    tool_list,
    tool_round,
)
from outlast.llm.prompt.counting import HALF_UP, TokenCounter, TokenModel, counter_for
from outlast.llm.prompt.messages import Message, Request

Numbers = NDArray[np.float64]

# The share of the text, and the exchanges that it is cut into. The two vary independently.
_PLAIN_PROBES = ((0.02, 0), (0.25, 0), (0.25, 8), (1, 0), (1, 4))
# The tools defined, the rounds of calls, and the calls in each round.
_TOOL_PROBES = ((1, 0, 0), (4, 0, 0), (2, 0, 0), (3, 1, 6), (3, 6, 1), (3, 2, 3))
_PATHS = ("orders.py", "src/utils.ts", "README.md", "tests/test_api.py")


def measure_counts(prober: Prober, found: CalibrationFindings) -> None:
    """Fit the counts, and have the prober use them from here on."""
    # One text serves every probe, so that what its words cost cancels out of the overheads.
    size = min(1_100, (prober.window or 10**6) // 4)
    lines = prober.text(size).splitlines()
    for share, exchanges in _PLAIN_PROBES:
        with suppress(ProbeRefused):
            prober.send(_plain(prober, lines[: max(1, round(share * len(lines)))], exchanges))
    plain = list(prober.seen)
    # Only two user messages in a row tell a reply's overhead from theirs. Some templates refuse.
    with suppress(ProbeRefused):
        users = (say("user", _passage([line])) for line in lines[:9])
        plain.append(prober.send([prober.system(), *users], may_fail=True))
    model, _ = _fit(prober.counter.model, plain)
    try:
        model = _with_tools(prober, model, plain, lines)
    except Undetermined as reason:
        prober.sends_tools = False
        found.left_out["tokens.per_tool_call"] = str(reason)
    prober.counter, prober.fitted = counter_for(model), True
    evidence = {"scale": "fitted on generated prose"}
    for name, value in model.model_dump(exclude_unset=True).items():
        found.add(f"tokens.{name}", value, evidence.get(name, ""))


def _with_tools(
    prober: Prober, model: TokenModel, plain: list[ProbeResult], lines: list[str]
) -> TokenModel:
    seen = []
    for count, rounds, width in _TOOL_PROBES:
        messages = [*_plain(prober, lines[:1], 0), *_rounds(lines, rounds, width)]
        tools = tool_list(count, prober.salt())
        seen.append(prober.send(messages, tools, may_fail=True))
    one, four = seen[:2]
    counter = counter_for(model)
    # OpenAI writes definitions in about half the tokens of their JSON.
    if four.prompt - one.prompt < (counter.size(four.request) - counter.size(one.request)) / 5:
        raise Undetermined("the endpoint's chat template drops tool definitions")
    styles = (model.model_copy(update={"tools_json": style}) for style in ("compact", "spaced"))
    return min((_fit(style, plain + seen) for style in styles), key=lambda f: f[1])[0]


def _plain(prober: Prober, lines: list[str], exchanges: int) -> list[Message]:
    parts = np.array_split(lines, min(exchanges, (len(lines) - 1) // 2) * 2 + 1)
    said = (say(("user", "assistant")[i % 2], _passage(list(part))) for i, part in enumerate(parts))
    return [prober.system(), *said]


def _passage(lines: list[str]) -> str:
    """These sentences and half of another, since a generated text stops where its size is met."""
    words = lines[0].split()
    return "\n".join([*lines, " ".join(words[: len(words) // 2]) + "."])


def _rounds(lines: list[str], rounds: int, width: int) -> Iterator[Message]:
    """Reads, edits and commands in turn, as a scenario makes them."""

    def call(number: int) -> tuple[str, dict[str, str], str]:
        path, text = _PATHS[number % len(_PATHS)], _passage([lines[number % len(lines)]])
        return (
            (READ, {"path": path}, text),
            (EDIT, {"path": path, "change": lines[0]}, f"Edited {path}."),
            (RUN, {"command": "pytest -q"}, text),
        )[number % 3]

    for number in range(rounds):
        yield from tool_round(number, [call(number * width + index) for index in range(width)])


def _fit(model: TokenModel, seen: Sequence[ProbeResult]) -> tuple[TokenModel, float]:
    """The least-squares scale and overheads, and their squared error."""
    reported = np.array([call.prompt for call in seen], dtype=float)
    names, framing = _independent([_framing(call.request) for call in seen])
    texts = [_text_sizes(counter_for(model), call.request) for call in seen]
    whole = np.column_stack([[sizes.sum() for sizes in texts], framing])
    if len(names) < 2 or np.linalg.matrix_rank(whole) <= len(names):
        raise Undetermined("the window is too small for the probes")
    rough = np.linalg.lstsq(whole, reported, rcond=None)[0][0]
    if not 0.15 <= rough <= 9:
        raise Undetermined("the endpoint's prompt counts do not follow the size of the prompt")

    def overheads(scale: float) -> tuple[float, float, Numbers]:
        # Each message is rounded alone, as the counter does it, so an exact model fits exactly.
        rest = reported - [np.round(sizes * scale + HALF_UP).sum() for sizes in texts]
        least = [0, *[-1_000] * (len(names) - 1)]
        fitted = lsq_linear(framing, rest, bounds=(least, np.inf), method="bvls")
        return round(2 * fitted.cost, 6), scale, fitted.x

    # Among equal fits the first wins, so the scales with the fewest digits come first.
    near = (round(float(rough) + step / 1_000, 3) for step in range(-12, 13))
    fits = map(overheads, sorted(near, key=lambda scale: len(f"{scale:g}")))
    error, scale, values = min(fits, key=lambda fit: fit[0])
    settings = {name: round(float(value), 1) + 0 for name, value in zip(names, values, strict=True)}
    return model.model_copy(update={"scale": scale, **settings}), error


def _independent(rows: list[dict[str, int]]) -> tuple[list[str], Numbers]:
    """The overheads that these calls tell apart from those before them, and their columns."""
    names: list[str] = []
    matrix = np.empty((len(rows), 0))
    for name in rows[0] if rows else ():
        wider = np.column_stack([matrix, [row[name] for row in rows]])
        if np.linalg.matrix_rank(wider) > len(names):
            names, matrix = [*names, name], wider
    return names, matrix


def _framing(request: Request) -> dict[str, int]:
    """Every call has one result, so `per_tool_call` stands for the overheads of both."""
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
