"""Simulates a cache in which one request may mark prefixes for an hour and for five minutes."""

from dataclasses import replace

from outlast.io.read.fields import at, objects
from outlast.llm.prompt.counting import TokenCounter
from outlast.llm.prompt.messages import Message, Request
from outlast.llm.prompt.usage import Usage
from outlast.llm.providers.profile import HOUR, Provider
from outlast.llm.simulator.cache import NO_HINTS, CacheHints, Forecast, Simulator


class TwoLifetimeSimulator(Simulator):
    """A cache that also keeps, for an hour, each prefix that ends at a one-hour marker.

    A run gives all of a request's markers one lifetime, so only `serve` needs this.
    """

    def __init__(self, provider: Provider, limit: int, seed: object) -> None:
        super().__init__(provider, limit, seed)
        rule = provider.cache.model_copy(update={"ttl": HOUR})
        self._for_an_hour = Simulator(provider.model_copy(update={"cache": rule}), limit, seed)
        self._hour_forecast: Forecast | None = None
        self._hour_end = 0

    def read(self, request: Request, now: float, hints: CacheHints = NO_HINTS) -> Forecast:
        """Returns the forecast with the longer hit of the two. Call `write` before the next."""
        forecast = super().read(request, now, hints)
        self._hour_end = hour_end = _last_one_hour_marker(request, self.counter)
        if self.provider.cache.rule != "breakpoint" or not (hour_end or self._hour_forecast):
            return forecast
        hourly = self._for_an_hour.read(request, now, hints)
        entries = tuple(entry for entry in hourly.decision.entries if entry <= hour_end)
        kept = hourly.decision._replace(entries=entries, stored=max(entries, default=0))
        self._hour_forecast = hourly._replace(decision=kept)
        gained = max(0, hourly.cached_tokens - forecast.cached_tokens)
        return forecast._replace(
            cached_tokens=forecast.cached_tokens + gained,
            cache_write_tokens=max(0, forecast.cache_write_tokens - gained),
        )

    def write(self, forecast: Forecast, reply: Message | None, answered: float) -> None:
        super().write(forecast, reply, answered)
        if self._hour_forecast:
            self._for_an_hour.write(self._hour_forecast, None, answered)

    def split_by_lifetime(self, usage: Usage) -> Usage:
        """Returns the usage of the request just read, with its share of one-hour writes.

        Those run from the end of the hit to the last one-hour marker.
        """
        if self._hour_end < self.provider.cache.minimum:
            return usage
        to_marker = max(0, self._hour_end - (usage.cached_tokens or 0))
        return replace(usage, cache_write_1h_tokens=min(to_marker, usage.cache_write_tokens or 0))


def _last_one_hour_marker(request: Request, counter: TokenCounter) -> int:
    """Returns the position in tokens of the request's last one-hour marker, or 0 if it has none."""
    end = counter.framing(request.tools) - counter.priming
    position = end if request.tools and any(map(_asks_for_an_hour, request.tools.body)) else 0
    for message in request.messages:
        segment = counter.message(message)
        if message.has_marker:
            parts = objects(message.body.get("content"))
            for part, (part_end, _) in zip(parts, segment.inner_ends, strict=False):
                if _asks_for_an_hour(part):
                    position = end + part_end
            at_its_end = (*parts[-1:], *objects(message.body.get("tool_calls")), message.body)
            if any(map(_asks_for_an_hour, at_its_end)):
                position = end + segment.size
        end += segment.size
    return end if _asks_for_an_hour(request.params) else position


def _asks_for_an_hour(holder: object) -> bool:
    return bool(at(holder, "cache_control.ttl") == "1h")
