from typing import ClassVar

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat

from outlast import Arm, Context, Env, ToolCall

STUB = "[Result cleared.]"


class ClearToolResults(Arm):
    """Clears old tool results once the prompt passes a set size, as Anthropic and OpenCode do.

    Cache: appends for long stretches, then breaks at the oldest result.
    """

    trigger: PositiveFloat = 0.5
    """The prompt size at which it acts. Anthropic's is 100,000 of 200,000."""
    keep: NonNegativeInt = 3
    """How many of the newest results stay."""
    at_least: NonNegativeFloat = 0.1
    """Do nothing unless this much would go. OpenCode's is 20,000 of 200,000."""

    search: ClassVar = {"trigger": [0.1, 0.25, 0.5, 0.8], "keep": [3, 10], "at_least": [0.03, 0.1]}

    def __call__(self, context: Context, env: Env) -> Context:
        if env.tokens(context) <= env.share(self.trigger):
            return context
        shown = [call for call in context.of(ToolCall) if call.text != STUB]
        # What the agent has fetched again for this very call must reach it, even beyond `keep`.
        old = [
            call
            for call in shown[: max(0, len(shown) - self.keep)]
            if not (call.refetched and call.step == env.step)
        ]
        enough = sum(map(env.tokens, old)) >= env.share(self.at_least)
        return context.clear(old, STUB) if enough else context
