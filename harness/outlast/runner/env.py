"""The `env` that an arm is given: a narrow view of its conversation."""

from outlast.context.context import Context
from outlast.context.items import Item
from outlast.providers.prices import Prices
from outlast.providers.profile import CacheRule
from outlast.runner.channel import Channel


class ArmEnv:
    """See `outlast.Env` for what each member means."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    @property
    def limit(self) -> int:
        return self._channel.plan.limit_at(self._channel.step)

    @property
    def prices(self) -> Prices | None:
        self._channel.caller.prices_read = True
        return self._channel.line.provider.prices

    @property
    def cache(self) -> CacheRule:
        return self._channel.line.provider.cache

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
        return self._channel.allowance(self._channel.step.output)

    @property
    def idle(self) -> float:
        return self._channel.idle

    def share(self, amount: float) -> int:
        return int(amount * self.limit if amount <= 1 else amount)

    def is_over(self, item: Item, after: int | None = None) -> bool:
        step = self._channel.step
        return item.turn != step.turn or (after is not None and step.number - item.step > after)

    def tokens(self, what: str | Item | Context) -> int:
        channel = self._channel
        if isinstance(what, Context):
            return channel.caller.watch.expected_prompt(
                round(channel.size(what) * channel.step.scale)
            )
        if isinstance(what, str):
            return channel.counter.text(what)
        if (key := id(channel.counter)) not in what._memo:  # an item must stay easy to copy
            what._memo[key] = channel.counter.text(what.text)
        return int(what._memo[key])

    def complete(self, context: Context, max_tokens: int) -> str | None:
        if not isinstance(context, Context) or not isinstance(max_tokens, int) or max_tokens < 1:
            raise TypeError("env.complete takes a Context and a positive number of tokens")
        return self._channel.complete(context, max_tokens)
