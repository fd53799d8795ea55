from itertools import accumulate
from typing import ClassVar

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from outlast import Arm, Context, Env, Item, Note, Reminder, Summary, ToolCall, User

INSTRUCTION = (
    "Summarise the conversation so far for someone who must carry on the work. "
    "Keep every request, decision, name and figure. Use no tool."
)
RESULT_CHARACTERS = 2_000  # A transcript quotes this much of each result, as in Pi.


class Summarise(Arm):
    """Has the model summarise the older history once the prompt passes a set size.

    Cache: appends for long stretches, then breaks at the very start of the history.
    """

    threshold: PositiveFloat = 0.9
    """The prompt size at which it acts. Codex's is 90% of the window."""
    keep: NonNegativeFloat = 0.1
    """How much recent history stays. Pi's is 20,000 of 200,000."""
    summary_tokens: PositiveInt = 1_000
    """The summary's size when simulated, and its limit when live."""
    reuse_prefix: bool = True
    """Ask at the end of the cached history, as Codex does, not with a transcript, as Pi does."""
    model: str | None = None
    """Another of the provider's models to write the summary. It has no share in the cache."""

    search: ClassVar = {"threshold": [0.25, 0.5, 0.9], "reuse_prefix": [True, False]}

    def __call__(self, context: Context, env: Env) -> Context:
        room = env.limit - max(env.reply_tokens, self.summary_tokens + env.tokens(INSTRUCTION))
        if env.tokens(context) <= min(env.share(self.threshold), room):
            return context
        cut = self._cut(context.items, env)
        old, recent = context.items[:cut], context.items[cut:]
        # A turn can be hundreds of steps long, and its instructions must outlive the summary.
        standing = [i for i in old if isinstance(i, User | Reminder) and i.turn == env.turn]
        replaced = context.with_items(old).remove(standing)
        if env.tokens(replaced) - env.tokens(context.with_items(())) <= 2 * self.summary_tokens:
            return context
        request = self._request(context.with_items(old))
        text = env.complete(request, self.summary_tokens, self.model)
        if text is None:
            return context
        summary = Summary(text, turn=old[-1].turn, step=old[-1].step)
        return context.with_items([summary, *standing, *recent])

    def _cut(self, items: tuple[Item, ...], env: Env) -> int:
        """Return where the recent history starts: not within a step, nor after the last result."""
        sizes = accumulate(map(env.tokens, reversed(items)))
        cut = len(items) - sum(size <= env.share(self.keep) for size in sizes)
        results = [
            at for at, i in enumerate(items) if isinstance(i, ToolCall) and i.turn == env.turn
        ]
        cut = min([cut, len(items) - 1, *results[-1:]])
        while cut > 0 and items[cut - 1].step == items[cut].step:
            cut -= 1
        return cut

    def _request(self, old: Context) -> Context:
        if self.reuse_prefix:
            return old.append(Note(INSTRUCTION))
        lines = (
            f"{i.label}: {i.text[:RESULT_CHARACTERS]}"
            if isinstance(i, ToolCall)
            else f"{type(i).__name__}: {i.text}"
            for i in old.items
        )
        return Context((Note("\n\n".join([*lines, INSTRUCTION])),))
