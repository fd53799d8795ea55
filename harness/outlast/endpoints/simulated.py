"""The endpoint that costs nothing: it reports the simulator's forecast."""

from typing import Any

from outlast.endpoints.base import Answer, Call
from outlast.wire.usage import Usage


class SimulatedEndpoint:
    def send(self, call: Call) -> Answer:
        forecast = call.forecast
        usage = Usage(
            forecast.prompt_tokens,
            forecast.cached_tokens,
            forecast.cache_write_tokens,
            call.request.output_limit,
        )
        return Answer(usage=usage, reply=call.scripted)

    def replay(self, call: Call, exchange: dict[str, Any] | None) -> Answer:
        return self.send(call)

    def close(self) -> None:
        pass
