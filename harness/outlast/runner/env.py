"""The `env` that an arm is given: a narrow view of its conversation."""

from typing import TYPE_CHECKING

from outlast.context.context import Context
from outlast.context.items import Item
from outlast.providers.prices import Prices
from outlast.providers.profile import CacheRule

if TYPE_CHECKING:
    from outlast.runner.conversation import Conversation


class ArmEnv:
    """See `outlast.Env` for what each member means."""

    def __init__(self, conversation: "Conversation") -> None:
        self._conversation = conversation
        self.limit: int = conversation.plan.limit
        self.prices: Prices | None = conversation.plan.provider.prices
        self.cache: CacheRule = conversation.plan.provider.cache

    @property
    def turn(self) -> int:
        return self._conversation.step.turn

    @property
    def step(self) -> int:
        return self._conversation.step.number

    @property
    def reply_tokens(self) -> int:
        return self._conversation.allowance(self._conversation.step.output)

    @property
    def idle(self) -> float:
        last = self._conversation.last_call
        return 0 if last is None else self._conversation.clock - last

    def share(self, amount: float) -> int:
        return int(amount * self.limit if amount <= 1 else amount)

    def is_over(self, item: Item, after: int | None = None) -> bool:
        step = self._conversation.step
        return item.turn != step.turn or (after is not None and step.number - item.step > after)

    def tokens(self, what: str | Item | Context) -> int:
        caller = self._conversation.caller
        if isinstance(what, Context):
            return caller.expected(self._conversation.size(what))
        if isinstance(what, str):
            return caller.simulator.counter.text(what)
        if "tokens" not in what._memo:
            what._memo["tokens"] = caller.simulator.counter.text(what.text)
        return int(what._memo["tokens"])

    def complete(self, context: Context, max_tokens: int) -> str | None:
        if not isinstance(context, Context) or not isinstance(max_tokens, int) or max_tokens < 1:
            raise TypeError("env.complete takes a Context and a positive number of tokens")
        return self._conversation.complete(context, max_tokens)
