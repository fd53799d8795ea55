"""Notices an arm that compacts at every call, because its author forgot to set `carry`."""

from collections.abc import Sequence

from outlast.llm.prompt.messages import SYSTEM_ROLES, Message, shared_length

WARNING_STREAK = 3
"""How many calls in a row must show a wasteful pattern before the arm's author is told."""
_WELL_UNDER = 0.75
"""A history below this share of its last uncut size was cut to leave room for growth."""


class RecompactionDetector:
    """Watches what one conversation's arm is given, and what it sends.

    A function written for an agent that keeps state cuts once, and expects room to grow. Given the
    whole history, it cuts every time. A sliding window also cuts every time, but it stays full and
    writes no summary.
    """

    def __init__(self) -> None:
        self._last: list[Message] = []
        self._last_uncut_size = (0, 0)
        self._streak = 0

    def observe(
        self, given: Sequence[Message], sent: Sequence[Message], called_model: bool
    ) -> bool:
        """Record one call, and return whether enough calls in a row have recompacted."""
        history = [message for message in sent if message.role not in SYSTEM_ROLES]
        last, self._last = self._last, history
        size = (len(history), sum(len(message.json) for message in history))
        if len(sent) >= len(given) and not called_model:
            self._last_uncut_size = size
            self._streak = 0
            return False
        has_room = all(
            now < _WELL_UNDER * uncut
            for now, uncut in zip(size, self._last_uncut_size, strict=True)
        )
        new_at_start = {*history[:2]} - {*given, *last}
        wrote_summary = any(new.role != "tool" and not new.calls for new in new_at_start)
        broke_prefix = shared_length(last, history) < len(last)
        has_recompacted = broke_prefix and (called_model or has_room or wrote_summary)
        self._streak = self._streak + 1 if has_recompacted else 0
        return self._streak >= WARNING_STREAK
