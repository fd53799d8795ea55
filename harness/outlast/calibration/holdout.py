"""Checks the finished profile against new calls, which it was not fitted to."""

from collections.abc import Iterator
from dataclasses import dataclass

from outlast.bench.scenario.tools import READ
from outlast.calibration.prober import Prober, ProbeResult, text_message, tool_list, tool_round
from outlast.llm.prompt.messages import Message, Tools
from outlast.llm.providers.profile import Provider
from outlast.llm.simulator.cache import Simulator

_TEXT_TOKENS = 130


@dataclass(frozen=True)
class PredictedAndMeasured:
    """A count of tokens, as the profile predicted it and as the endpoint reported it."""

    predicted: int
    measured: int

    @property
    def error(self) -> float:
        """How far the prediction is above the measurement, as a share of the measurement."""
        return (self.predicted - self.measured) / max(1, self.measured)


@dataclass(frozen=True)
class HoldoutCheck:
    """How well the profile predicted the new calls, in total and in the worst of them."""

    calls: int
    prompt: PredictedAndMeasured
    worst_prompt: PredictedAndMeasured
    cached: PredictedAndMeasured | None
    """The total of cached tokens. None if the endpoint reports no cached tokens."""


def check(prober: Prober, profile: Provider) -> HoldoutCheck:
    """Send a short conversation, and compare its counts with the simulator's under `profile`."""
    start = len(prober.results)
    for messages, tools in _conversation(prober, profile):
        prober.follow(messages, tools)
    simulator = Simulator(profile)
    prompts, hits = [], []
    # What the probes left in the cache may be read too, so they are replayed but not counted.
    for call in prober.results:
        forecast = simulator.read(call.request, call.sent)
        simulator.write(forecast, call.answer.reply, call.ended)
        prompts.append(PredictedAndMeasured(forecast.prompt_tokens, call.prompt))
        hits.append(PredictedAndMeasured(forecast.cached_tokens, call.cached))
    return HoldoutCheck(
        calls=len(prompts) - start,
        prompt=_total(prompts[start:]),
        worst_prompt=max(prompts[start:], key=lambda pair: abs(pair.error)),
        cached=_total(hits[start:]) if any(map(reports_cached, prober.results)) else None,
    )


def reports_cached(call: ProbeResult) -> bool:
    """Whether the reply has a count of cached tokens, even one of zero."""
    return call.answer.usage.cached_tokens is not None


def _conversation(
    prober: Prober, profile: Provider
) -> Iterator[tuple[list[Message], Tools | None]]:
    """The requests of a made-up agent, with the kinds of edit that arms make.

    The agent appends, replaces an old read with a stub, rewrites its newest message, and appends
    again.
    """
    tools = tool_list(3, prober.salt()) if prober.sends_tools else None
    # The whole conversation must fit even a small window.
    size = min(_TEXT_TOKENS, prober.window // 12) if prober.window else _TEXT_TOKENS
    least_hit = max(profile.cache.minimum, profile.cache.block)

    def read(number: int, path: str, text: str) -> list[Message]:
        if tools:
            return tool_round(number, [(READ, {"path": path}, text)])
        return [text_message("assistant", f"Show me {path}."), text_message("user", text)]

    opening = [prober.system(least_hit + size), text_message("user", prober.text(30))]
    first = read(1, "queue.py", prober.text(2 * size))
    stub = read(1, "queue.py", "[dropped]")
    reply = text_message("assistant", prober.text(40))
    question_text = prober.text(size)
    question = text_message("user", question_text)
    reminded = text_message("user", f"{question_text}\n\n{prober.text(20)}")
    second = read(2, "worker.py", prober.text(size))
    for history in (
        [],
        first,
        [*first, reply, reminded],
        [*stub, reply, reminded],
        [*stub, reply, question],
        [*stub, reply, question, *second],
    ):
        yield [*opening, *history], tools


def _total(pairs: list[PredictedAndMeasured]) -> PredictedAndMeasured:
    return PredictedAndMeasured(
        sum(pair.predicted for pair in pairs), sum(pair.measured for pair in pairs)
    )
