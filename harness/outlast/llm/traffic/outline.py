"""Divides a request into the parts by which it is compared with other requests."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from outlast.llm.prompt.messages import Message, Request
from outlast.llm.traffic.similarity import call_ids, content_hash
from outlast.llm.traffic.summaries import TAGGED_SUMMARY, asks_for_summary

_TITLE = re.compile(r"\b(title|headline)s?\b", re.I)
_TITLE_WITHIN_CHARACTERS = 400


@dataclass(frozen=True)
class RequestOutline:
    """A request and its reply, with the views of them that comparisons need, each cached."""

    request: Request
    reply: tuple[Message, ...] = ()

    @cached_property
    def history(self) -> tuple[Message, ...]:
        """The messages after the system prompt."""
        return self.request.messages[self.request.system_length :]

    @cached_property
    def opening(self) -> tuple[Message, ...]:
        """The messages of the system prompt."""
        return self.request.messages[: self.request.system_length]

    @cached_property
    def system(self) -> str:
        """The text of the system prompt."""
        return "\n".join(message.text for message in self.opening)

    @cached_property
    def tools(self) -> str | None:
        """The hash of the tool definitions, or None if there are none."""
        return self.request.tools.key if self.request.tools else None

    @cached_property
    def wants_title(self) -> bool:
        """Whether this looks like an agent's side request for a title of the conversation."""
        texts = (self.system, *(message.text for message in self.history[-1:]))
        return self.tools is None and any(
            _TITLE.search(text[:_TITLE_WITHIN_CHARACTERS]) for text in texts
        )

    @cached_property
    def wants_summary(self) -> bool:
        """Whether this looks like an agent's request for a summary of the conversation in it."""
        has_tags = any(TAGGED_SUMMARY.search(message.text) for message in self.reply)
        return bool(self.turns) and (has_tags or asks_for_summary(self.history[-1]))

    @cached_property
    def first_inputs(self) -> tuple[Message, ...]:
        """The messages of the history that come before the model's first turn."""
        return self.history[: self.turns[0] if self.turns else None]

    @cached_property
    def content_hashes(self) -> Counter[int]:
        """How often each `content_hash` occurs in the history."""
        return Counter(map(content_hash, self.history))

    @cached_property
    def turns(self) -> list[int]:
        """The index in `history` at which each run of assistant messages starts."""
        roles = [message.role for message in self.history]
        return [
            index
            for index, (previous, role) in enumerate(pairwise(["", *roles]))
            if role == "assistant" and previous != "assistant"
        ]


def new_turn(earlier: RequestOutline, later: RequestOutline) -> int:
    """Returns the index in `later.history` at which the model's newest turn starts.

    If `earlier` already had that turn, the result is the length of the history.
    """
    history = later.history
    start = later.turns[-1] if later.turns else len(history)
    replies = [message for message in history[start:] if message.role == "assistant"]
    hashes = map(content_hash, replies)
    if any(later.content_hashes[each] > earlier.content_hashes[each] for each in hashes):
        return start
    # The same call again is new if it has a new id.
    ids = frozenset().union(*map(call_ids, replies))
    known = any(ids & call_ids(message) for message in earlier.history)
    return start if ids and not known else len(history)
