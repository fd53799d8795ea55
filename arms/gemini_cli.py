from typing import Annotated

from pydantic import Field, PositiveInt

from outlast import Arm, Context, Env
from outlast.bench.plugins.agent_parts import capped, compacted, pruned

SUMMARY_TOKENS = 2_000
KEPT_SHARE = 0.3


class GeminiCli(Arm):
    """Gemini CLI 0.56: caps output, masks old results in batches, summarises at half the window.

    Assumed: a summary of 2,000 tokens, as no public log has one, from a call that is not cached.
    Only the shell's output is capped, and the experimental context management is off.

    Cache: appends for long stretches, then breaks at the oldest result, or at the very start.
    """

    compressionThreshold: Annotated[float, Field(gt=0, le=1)] = 0.5
    truncateToolOutputThreshold: PositiveInt = 40_000
    """In characters."""
    protectionThresholdTokens: PositiveInt = 50_000
    minPrunableThresholdTokens: PositiveInt = 30_000

    def __call__(self, context: Context, env: Env) -> Context:
        context = pruned(
            capped(context, self.truncateToolOutputThreshold, shell_only=True),
            env,
            protect=self.protectionThresholdTokens,
            at_least=self.minPrunableThresholdTokens,
        )
        at = self.compressionThreshold * env.limit
        return compacted(
            context,
            env,
            at=at,
            keep=KEPT_SHARE * at,
            summary_tokens=SUMMARY_TOKENS,
            reuse_prefix=False,
        )
