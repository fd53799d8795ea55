"""An endpoint for calibration tests: the simulator in process, on a clock that never waits."""

from outlast.calibration.prober import Clock, Prober
from outlast.calibration.survey import Survey
from outlast.llm.endpoints.base import Answer
from outlast.llm.endpoints.budget import Budget
from outlast.llm.prompt.filler import generate
from outlast.llm.prompt.messages import Message
from outlast.llm.prompt.usage import Usage
from outlast.llm.protocols import chat_server as chat
from outlast.llm.protocols.server_protocol import RequestRefused
from outlast.llm.providers.profile import Provider
from outlast.llm.simulator.cache import Simulator


class Hidden:
    """Behaves as the profile `truth` says. Subclasses change `send` to misbehave."""

    def __init__(self, seed=0, **truth):
        self.truth = Provider.model_validate({"context_limit": 128_000, **truth})
        self.simulator = Simulator(self.truth, seed=seed)
        self.time = 0
        self.billed = []

    def wait(self, seconds):
        self.time += seconds

    def send(self, call):
        return self.answer(call.request, call.request.output_limit)

    def answer(self, request, output):
        try:
            chat.allowed_output(
                self.simulator.counter.size(request), output, self.truth.context_limit
            )
        except RequestRefused as refusal:
            too_long = refusal.code == "context_length_exceeded"
            return Answer("exhausted" if too_long else "error", error=str(refusal))
        forecast = self.simulator.read(request, self.time)
        reply = Message.of({"role": "assistant", "content": generate(len(self.billed), output)})
        self.wait(0.01)
        self.simulator.write(forecast, reply, self.time)
        counts = forecast.prompt_tokens, forecast.cached_tokens, forecast.cache_write_tokens
        self.billed.append((*counts, output))
        return Answer(
            usage=Usage(*counts, output), reply=reply, ttft_ms=40 + (forecast.ttft_ms or 0)
        )


def survey(endpoint, *, start=None, listed=True, budget=None, salt="salt", **options):
    start = start or Provider()
    clock = Clock(lambda: endpoint.time, endpoint.wait)
    prober = Prober(start, endpoint, salt, budget or Budget(), clock)
    prober.window = endpoint.truth.context_limit if listed else None
    return Survey(start, prober).run(**options)
