"""Implements `outlast.Env`, through which an arm learns about its conversation."""

from typing import TYPE_CHECKING

from outlast.bench.context.context import Context
from outlast.bench.context.items import Item
from outlast.bench.plugins.arm_settings import size_in_tokens
from outlast.bench.runner.channel import Channel
from outlast.llm.providers.prices import Prices
from outlast.llm.providers.profile import CacheRule

if TYPE_CHECKING:
    from outlast.bench.hindsight.player import SchedulePlayer


class ArmEnv:
    """The `env` that an arm is given. `outlast.Env` documents each member."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    @property
    def limit(self) -> int:
        return self._channel.plan.limit_at(self._channel.step)

    @property
    def prices(self) -> Prices | None:
        self._channel.caller.prices_read = True
        return self._channel.route.provider.prices

    @property
    def cache(self) -> CacheRule:
        return self._channel.route.provider.cache

    @property
    def turn(self) -> int:
        return self._channel.step.turn

    @property
    def step(self) -> int:
        return self._channel.step.number

    @property
    def is_sub_agent(self) -> bool:
        return self._channel.step.in_sub_agent

    @property
    def reply_tokens(self) -> int:
        return self._channel.output_tokens(self._channel.step.output)

    @property
    def idle(self) -> float:
        return self._channel.idle

    def share(self, amount: float) -> int:
        return size_in_tokens(amount, self.limit)

    def is_over(self, item: Item, after: int | None = None) -> bool:
        step = self._channel.step
        return item.turn != step.turn or (after is not None and step.number - item.step > after)

    def tokens(self, what: str | Item | Context) -> int:
        channel = self._channel
        if isinstance(what, Context):
            local_tokens = round(channel.size(what) * channel.step.scale)
            return channel.caller.endpoint.expected_prompt(local_tokens)
        if isinstance(what, str):
            return channel.counter.text(what)
        # The key is the counter's id and not the counter, so that the item stays easy to copy.
        key = id(channel.counter)
        if key not in what._memo:
            what._memo[key] = channel.counter.text(what.text)
        return int(what._memo[key])

    def complete(self, context: Context, max_tokens: int, model: str | None = None) -> str | None:
        if not isinstance(context, Context) or not isinstance(max_tokens, int) or max_tokens < 1:
            raise TypeError("env.complete takes a Context and a positive number of tokens")
        if not isinstance(model, str | None):
            raise TypeError("env.complete takes a model's name as text")
        return self._channel.summarise(context, max_tokens, model)


class OracleEnv(ArmEnv):
    """The `env` of the `hindsight` arm, which adds a schedule planned from the whole script."""

    def __init__(self, channel: Channel, player: "SchedulePlayer") -> None:
        super().__init__(channel)
        self.play_schedule = player
