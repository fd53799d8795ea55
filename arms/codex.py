from itertools import accumulate

from pydantic import PositiveInt

from outlast import Arm, Context, Env, FileRead, User
from outlast.bench.plugins.built_in.agent_compaction import (
    after_history,
    compacted,
    estimated_tokens,
    is_due,
)
from outlast.bench.plugins.built_in.agent_tool_results import BYTES_A_TOKEN, capped, tool_outputs

SUMMARY_TOKENS = 1_900  # This is the median of 4 public compactions.
USER_TOKENS = 20_000  # This much of the user's newest messages survives a summary.
COMPACTS_AT = 0.9
# With GPT-6, an output may pass its limit by a fifth, but the shell's own default is firm.
LEEWAY, SHELL_TOKENS = 1.2, 10_000
# Codex uses, and logs, only this share of a model's window.
USABLE_SHARE = 0.95
USUAL_WINDOW = 272_000


class Codex(Arm):
    """Models Codex 0.177, which caps tool output and summarises when the window is 90% full.

    Files are read through the shell, so they are capped too. The user's messages survive a summary,
    but the newest results do not. Compaction is assumed to be local, not left to OpenAI's server.

    Cache: appends for long stretches, then breaks at the very start of the history.
    """

    model_auto_compact_token_limit: PositiveInt | None = None
    """Default, and at most: 90% of the window, which is 244,800 of the usual 272,000."""
    model_context_window: PositiveInt | None = None
    """Default: the model's. The 258,400 of a log stands for 272,000."""
    tool_output_token_limit: PositiveInt = 10_000

    def __call__(self, context: Context, env: Env) -> Context:
        results = [*tool_outputs(context), *context.of(FileRead)]
        limit = self.tool_output_token_limit
        most_tokens = min(round(LEEWAY * limit), max(limit, SHELL_TOKENS))
        context = capped(context, results, BYTES_A_TOKEN * most_tokens, head=0.5)
        highest = COMPACTS_AT * self._window(env.limit)
        threshold = min(self.model_auto_compact_token_limit or highest, highest)
        if not is_due(context, env, threshold, bytes_a_token=BYTES_A_TOKEN):
            return context
        after = compacted(context, env, len(context.items), SUMMARY_TOKENS, after_history)
        if after is context:
            return context
        summarised = [message for message in context.of(User) if message not in after.items]
        kept = _newest(summarised, min(USER_TOKENS, threshold / 4))
        return after.with_items([*kept, *after.items])

    def _window(self, limit: int) -> float:
        largest = limit / USABLE_SHARE
        if self.model_context_window:
            return min(self.model_context_window, largest)
        return USUAL_WINDOW if round(largest) == USUAL_WINDOW else limit


def _newest(messages: list[User], tokens: float) -> list[User]:
    """Return the last of the messages that together fit in this many estimated tokens."""
    totals = accumulate(estimated_tokens([message]) for message in reversed(messages))
    return messages[len(messages) - sum(total <= tokens for total in totals) :]
