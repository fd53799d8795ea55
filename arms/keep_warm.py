from typing import ClassVar

from pydantic import PositiveFloat

from outlast import Arm, Context, Env


class KeepWarm(Arm):
    """Keeps the cache alive during a pause, by paying to send the prompt again before it expires.

    It cannot know that the user has left for good, so it goes on after the last call too.

    Cache: only appends. A ping is a read of the whole prompt, at nine tenths of the lifetime.
    """

    minutes: PositiveFloat = 30
    """How long it keeps that up. Pi's is 30."""

    search: ClassVar = {"minutes": [15, 30, 60]}

    def __call__(self, context: Context, env: Env) -> Context:
        return context.with_cache(keep_warm=60 * self.minutes) if env.cache.ttl else context
