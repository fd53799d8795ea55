"""Defines `ServerArm`, the base class of arms that leave the history to the provider's server."""

from collections.abc import Callable
from typing import ClassVar, Literal

from outlast.bench.context.arm import Arm, Env
from outlast.bench.context.context import Context
from outlast.io.read.fields import Record

ToTokens = Callable[[float], int]
"""Converts a size setting to tokens: up to 1 is a share of the window, and more is a count."""
_ASSUMPTIONS = ("clearing", "summary_tokens", "summary_reads_cache")


class ServerArm(Arm):
    """An arm that changes nothing itself, and adds `context_management` to each request."""

    api: ClassVar[Literal["anthropic", "responses"]]

    def __call__(self, context: Context, env: Env) -> Context:
        return context

    def edits(self, tokens: ToTokens) -> list[Record]:
        """Return the arm's entries of `context_management`, as its API takes them."""
        raise NotImplementedError

    def assumptions(self) -> Record:
        """Return the settings that were given in place of the profile's `assumptions`."""
        given = {name: getattr(self, name, None) for name in _ASSUMPTIONS}
        return {name: value for name, value in given.items() if value is not None}
