from bisect import bisect_left
from typing import ClassVar

from pydantic import PositiveFloat

from outlast import Arm, Context, Env, User


class SlidingWindow(Arm):
    """Drops the oldest whole turns to fit a budget. The current turn always stays.

    Cache: each slide breaks at the very start of the history.
    """

    budget: PositiveFloat = 0.8
    """The largest prompt. Cline's is 80% of the window."""
    down_to: PositiveFloat | None = None
    """Once over the budget, shrink to this, so as to slide less often. Default: the budget."""

    search: ClassVar = {"budget": [0.25, 0.5, 0.8], "down_to": [None, 0.125]}

    def __call__(self, context: Context, env: Env) -> Context:
        budget = min(env.share(self.budget), env.limit - env.reply_tokens)
        if env.tokens(context) <= budget:
            return context
        target = min(budget, env.share(self.down_to or budget))
        items = context.items
        openers = {i.turn: at for at, i in reversed([*enumerate(items)]) if isinstance(i, User)}
        starts = sorted(openers.values()) or [0]

        def fits(start: int) -> bool:
            return env.tokens(context.with_items(items[start:])) <= target

        # A slide is mostly by one turn or two, which saves the search.
        near = next(filter(fits, starts[1:3]), None)
        start = near or starts[bisect_left(starts, True, hi=len(starts) - 1, key=fits)]
        return context.with_items(items[start:])
