from pydantic import NonNegativeInt, PositiveInt

from outlast import Arm, CacheMarker, Context, Env, FileRead, ToolCall
from outlast.bench.plugins.built_in.agent_compaction import (
    compacted,
    cut_within,
    is_due,
    transcript,
)
from outlast.bench.plugins.built_in.agent_tool_results import (
    BYTES_A_TOKEN,
    capped,
    numbered,
    pruned,
    tool_outputs,
)

SUMMARY_TOKENS = 1_100  # This is the size of one public compaction.
PROTECTED_TOKENS, LEAST_PRUNED_TOKENS = 40_000, 20_000
TURNS_SPARED = 2
MOST_READ_BYTES = 55_000  # This is 50 KB of a file, with its line numbers.
STUB = "[Result cleared.]"


class OpenCode(Arm):
    """Models OpenCode 1.19, which caps tool output and summarises when the window is nearly full.

    It goes by the usage of its last call, so a prompt passes the threshold before it acts. Its call
    for a title, and the one that follows a summary at a turn's end, are not modelled.

    Cache: appends for long stretches, then breaks at the oldest result, or at the very start.
    """

    auto: bool = True
    """This and the next three stand under `compaction`, and the last two under `tool_output`."""
    reserved: NonNegativeInt = 32_000
    """The default is for a model with no `limit.input`, as Claude's. With one, it is 20,000."""
    prune: bool = False
    preserve_recent_tokens: NonNegativeInt | None = None
    """Default: a quarter of the usable window, within 2,000 and 15,000."""
    max_bytes: PositiveInt = 51_200
    max_lines: PositiveInt = 2_000

    def __post_init__(self) -> None:
        self.turn = 0

    def __call__(self, context: Context, env: Env) -> Context:
        outputs = tool_outputs(context)
        context = capped(context, outputs, self.max_bytes, head=0, lines=self.max_lines)
        context = numbered(context, ": ")
        reads = [read for read in context.of(FileRead) if not read.recorded]
        context = capped(context, reads, MOST_READ_BYTES, head=1)
        if self.prune and env.turn != self.turn:
            context = _pruned(context, env)
        self.turn = env.turn
        usable, keep = env.limit - self.reserved, self.preserve_recent_tokens
        if not (self.auto and is_due(context, env, usable, bytes_a_token=None)):
            return context
        keep = min(15_000, max(2_000, usable // 4)) if keep is None else keep
        return compacted(context, env, cut_within(context, keep), SUMMARY_TOKENS, _request)


def _request(old: Context) -> Context:
    """Return a summary's prompt, which OpenCode pays to cache although no call will read it."""
    return transcript(old).append(CacheMarker())


def _pruned(context: Context, env: Env) -> Context:
    """Return the context with old results cleared, as OpenCode does between turns."""
    first_spared = env.turn - TURNS_SPARED
    calls = [
        call for call in context.of(ToolCall) if call.turn < first_spared and call.text != STUB
    ]
    return pruned(
        context,
        calls,
        protect=PROTECTED_TOKENS * BYTES_A_TOKEN,
        at_least=LEAST_PRUNED_TOKENS * BYTES_A_TOKEN,
        shorten=lambda _: STUB,
    )
