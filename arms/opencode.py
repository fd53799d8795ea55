from pydantic import NonNegativeInt, PositiveInt

from outlast import Arm, Context, Env
from outlast.bench.plugins.agent_parts import capped, compacted, pruned

SUMMARY_TOKENS = 1_100  # from one public compaction
PROTECTED, LEAST_PRUNED = 40_000, 20_000


class OpenCode(Arm):
    """OpenCode 1.19: caps output, may prune old results, and summarises near the window's end.

    Assumed: it prunes as a turn starts, `max_lines` is 2,000, the window is the model's limit on
    input, and the summary call sends a transcript, which is not cached.

    Cache: appends for long stretches, then breaks at the oldest result, or at the very start.
    """

    auto: bool = True
    """This and the next three stand under `compaction`, and the last two under `tool_output`."""
    reserved: NonNegativeInt = 20_000
    prune: bool = False
    preserve_recent_tokens: NonNegativeInt | None = None
    """Default: a quarter of the usable window, within 2,000 and 15,000."""
    max_bytes: PositiveInt = 51_200
    max_lines: PositiveInt = 2_000

    def __post_init__(self) -> None:
        self.turn = 0

    def __call__(self, context: Context, env: Env) -> Context:
        context = capped(context, self.max_bytes, lines=self.max_lines)
        if self.prune and env.turn != self.turn:
            context = pruned(context, env, protect=PROTECTED, at_least=LEAST_PRUNED)
        self.turn = env.turn
        if not self.auto:
            return context
        usable, keep = env.limit - self.reserved, self.preserve_recent_tokens
        keep = min(15_000, max(2_000, usable // 4)) if keep is None else keep
        return compacted(
            context, env, at=usable, keep=keep, summary_tokens=SUMMARY_TOKENS, reuse_prefix=False
        )
