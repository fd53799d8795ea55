"""The finished profile against calls that it was not fitted to."""

from collections.abc import Iterator
from dataclasses import dataclass

from outlast.bench.scenario.workspace import READ
from outlast.calibration.prober import Prober, ProbeResult, say, tool_list, tool_round
from outlast.llm.prompt.messages import Message, Tools
from outlast.llm.providers.profile import Provider
from outlast.llm.simulator.cache import Simulator


@dataclass(frozen=True)
class PredictedAndMeasured:
    predicted: int
    measured: int

    @property
    def error(self) -> float:
        return (self.predicted - self.measured) / max(1, self.measured)


@dataclass(frozen=True)
class HoldoutCheck:
    calls: int
    prompt: PredictedAndMeasured
    worst_prompt: PredictedAndMeasured
    cached: PredictedAndMeasured | None
    """None if the endpoint reports no cached tokens."""


def check(prober: Prober, profile: Provider) -> HoldoutCheck:
    start = len(prober.seen)
    for messages, tools in _conversation(prober, profile):
        prober.follow(messages, tools)
    simulator = Simulator(profile)
    prompts, hits = [], []
    # What the probes left in the cache may be read too, so they are replayed but not counted.
    for call in prober.seen:
        forecast = simulator.read(call.request, call.sent)
        simulator.write(forecast, call.answer.reply, call.ended)
        prompts.append(PredictedAndMeasured(forecast.prompt_tokens, call.prompt))
        hits.append(PredictedAndMeasured(forecast.cached_tokens, call.cached))
    return HoldoutCheck(
        len(prompts) - start,
        _total(prompts[start:]),
        max(prompts[start:], key=lambda pair: abs(pair.error)),
        _total(hits[start:]) if any(map(reports_cached, prober.seen)) else None,
    )


def reports_cached(call: ProbeResult) -> bool:
    return call.answer.usage.cached_tokens is not None


def _conversation(
    prober: Prober, profile: Provider
) -> Iterator[tuple[list[Message], Tools | None]]:
    """An agent's: it appends, stubs an old read, rewrites its newest message and appends again."""
    tools = tool_list(3, prober.salt()) if prober.sends_tools else None
    size = min(130, (prober.window or 10**6) // 12)
    least_hit = max(profile.cache.minimum, profile.cache.block)

    def read(number: int, path: str, text: str) -> list[Message]:
        if tools:
            return tool_round(number, [(READ, {"path": path}, text)])
        return [say("assistant", f"Show me {path}."), say("user", text)]

    opening = [prober.system(least_hit + size), say("user", prober.text(30))]
    first, stub = read(1, "queue.py", prober.text(2 * size)), read(1, "queue.py", "[dropped]")
    reply, asked = say("assistant", prober.text(40)), prober.text(size)
    question, reminded = say("user", asked), say("user", f"{asked}\n\n{prober.text(20)}")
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
