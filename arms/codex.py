from pydantic import PositiveInt

from outlast import Arm, Context, Env, User
from outlast.bench.plugins.agent_parts import (
    BYTES_A_TOKEN,
    capped,
    compacted,
    newest_within,
    restored,
)

SUMMARY_TOKENS = 1_900  # the median of 4 public compactions
USER_TOKENS = 20_000


class Codex(Arm):
    """Codex 0.177: caps output, and summarises at 90% of the window, keeping the user's words.

    Assumed: compaction is local, which keeps 20,000 tokens of user messages, and reuses the cache.

    Cache: appends for long stretches, then breaks at the very start of the history.
    """

    model_auto_compact_token_limit: PositiveInt | None = None
    """Default, and at most: 90% of the window."""
    model_context_window: PositiveInt | None = None
    """Default: the model's."""
    tool_output_token_limit: PositiveInt = 10_000

    def __call__(self, context: Context, env: Env) -> Context:
        context = capped(context, BYTES_A_TOKEN * self.tool_output_token_limit)
        window = min(self.model_context_window or env.limit, env.limit)
        at = min(self.model_auto_compact_token_limit or window, 0.9 * window)
        after = compacted(context, env, at=at, keep=0, summary_tokens=SUMMARY_TOKENS)
        if after is context:
            return context
        said = newest_within(context.of(User), min(USER_TOKENS, int(at) // 4), env)
        return restored(context, after, said)
