from bisect import bisect_right
from typing import ClassVar

from pydantic import PositiveFloat

from outlast import Arm, Command, Context, Env

GAP = "\n[…]\n"


class TruncateOutputs(Arm):
    """Cuts the middle out of each long tool output as it arrives.

    An output that the agent fetches again comes whole, as it would be read in pieces.

    Cache: only appends, since an output is cut before it is ever sent.
    """

    max_tokens: PositiveFloat = 0.064
    """The cap. OpenCode's 51,200 bytes are about 12,800 tokens of 200,000."""

    search: ClassVar = {"max_tokens": [500, 1000, 4000, 0.064]}

    def __call__(self, context: Context, env: Env) -> Context:
        cap = env.share(self.max_tokens)
        new = [out for out in context.of(Command) if out.intact and not out.refetched]
        long = [out for out in new if env.tokens(out) > cap]
        return context.swap({out: out.with_text(_cut(out.text, cap, env)) for out in long})


def _cut(text: str, cap: int, env: Env) -> str:
    def ends(characters: int) -> str:
        return text[:characters] + GAP + text[len(text) - characters :]

    too_many = bisect_right(range(len(text) // 2), cap, key=lambda n: env.tokens(ends(n)))
    return ends(max(0, too_many - 1))
