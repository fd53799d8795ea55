"""Decides how much a request reads of an opening that other users keep cached."""

from bisect import bisect_left
from typing import NamedTuple

from outlast.llm.prompt.messages import Request
from outlast.llm.prompt.prompt import Prompt, TokenSequence
from outlast.llm.prompt.tokenizers import TOKEN_BYTES
from outlast.llm.providers.profile import CacheRule
from outlast.llm.simulator.rules import RULES
from outlast.llm.simulator.tree import Match


class SharedPrefix(NamedTuple):
    """The start of a prompt, which other users send so often that it never leaves the cache."""

    tokens: TokenSequence
    ends: tuple[int, ...]
    """Where the tools and the system prompt end, for each of them that is shared whole."""

    def length_in(self, prompt: Prompt) -> int:
        """Returns how many of these tokens the prompt starts with."""
        return prompt.tokens.shared_with(self.tokens) // TOKEN_BYTES

    def hit(self, settings: CacheRule, request: Request, prompt: Prompt) -> int:
        """Returns the tokens that the request reads of this prefix, before rounding."""
        length = self.length_in(prompt)
        entries = [end for end in (*self.ends, self.tokens.size) if end <= length]
        if settings.rule != "breakpoint":
            held = Match(length, [], 0, entries, diverges=False)
            return RULES[settings.rule](settings, request, prompt, held).hit
        # Text that is added to a block changes the whole block, so its entry no longer matches.
        entries = [end for end in entries if end in prompt.ends or end not in self.ends]
        if not prompt.marked:
            # The users of such a cache could share nothing without a marker after the shared part.
            return max(entries, default=0)
        # An entry inside the system prompt is found by any marker that reaches that prompt's end.
        by_block_end = {prompt.ends[bisect_left(prompt.ends, end)]: end for end in entries}
        held = Match(length, [], 0, [*by_block_end], diverges=False)
        return by_block_end.get(RULES[settings.rule](settings, request, prompt, held).hit, 0)
