"""Noticing a plain function that was written for an agent which keeps its output."""

from collections.abc import Sequence

from outlast.wire.messages import SYSTEM_ROLES, Message, shared_length

IN_A_ROW = 3
_WELL_UNDER = 0.75


class RecompactionDetector:
    """Such a function cuts once and expects room to grow. Given everything, it cuts every time.

    A sliding window also cuts every time, but it stays full, and writes nothing.
    """

    ADVICE = (
        "compacts the whole history again at every call, since what it returns is not kept. If "
        "your agent keeps it, add @outlast.messages_arm(carry=True); if not, carry=False."
    )

    def __init__(self) -> None:
        self._last: list[Message] = []
        self._most_uncut = (0, 0)
        self._streak = 0

    def shows(self, given: Sequence[Message], sent: Sequence[Message], called_model: bool) -> bool:
        history = [message for message in sent if message.role not in SYSTEM_ROLES]
        last, self._last = self._last, history
        size = (len(history), sum(len(message.json) for message in history))
        if len(sent) >= len(given) and not called_model:
            self._most_uncut, self._streak = size, 0
            return False
        has_room = all(
            now < _WELL_UNDER * most for now, most in zip(size, self._most_uncut, strict=True)
        )
        wrote = any(m.role != "tool" and not m.calls for m in {*history[:2]} - {*given, *last})
        broke = shared_length(last, history) < len(last)
        self._streak = self._streak + 1 if broke and (called_model or has_room or wrote) else 0
        return self._streak >= IN_A_ROW
