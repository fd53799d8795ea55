from bisect import bisect_left
from typing import ClassVar

from pydantic import NonNegativeInt, PositiveFloat

from outlast import Arm, Command, Context, Env


class OffloadOutputs(Arm):
    """Saves a long tool output to a file as it arrives, and leaves a preview and the file's path.

    The agent reads the file when it needs the rest, which is charged as a re-fetch.

    Cache: only appends, since an output is replaced before it is ever sent.
    """

    max_tokens: PositiveFloat = 2_000
    """The longest output that is sent whole."""
    preview: NonNegativeInt = 500
    """How many tokens of its start stay. With under 500, the output counts as lost."""

    search: ClassVar = {"max_tokens": [1000, 2000, 8000]}

    def __call__(self, context: Context, env: Env) -> Context:
        cap = max(env.share(self.max_tokens), self.preview)
        long = [
            output
            for output in context.of(Command)
            if output.intact and not output.refetched and env.tokens(output) > cap
        ]
        return context.swap({output: self._offloaded(output, env) for output in long})

    def _offloaded(self, output: Command, env: Env) -> Command:
        text = output.text
        end = bisect_left(range(len(text)), self.preview, key=lambda n: env.tokens(text[:n]))
        note = f"[All {env.tokens(output):,} tokens are in .outputs/{output.id}.txt.]"
        return output.with_text(f"{text[:end]}\n{note}")
