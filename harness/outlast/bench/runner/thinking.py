"""Room to think, for the calls whose answer is used: probes and summaries."""

from outlast.bench.ledger.records import Purpose
from outlast.llm.endpoints.base import Answer

_PROBE_ROOM, _THINKER_ROOM = 1_024, 4_096


class ReasoningAllowance:
    """Learns from one trial's answers whether its model thinks, and for how long."""

    def __init__(self) -> None:
        self._room = 0
        self._cut: list[str] = []

    def room(self, purpose: Purpose) -> int:
        """A summary gets none until the model is seen to think, or it would only run longer."""
        return {"probe": max(self._room, _PROBE_ROOM), "summary": self._room}.get(purpose, 0)

    def see(self, purpose: Purpose, answer: Answer, cut_short: bool) -> None:
        reply, thought = answer.reply, answer.usage.reasoning_tokens or 0
        silent = not (reply and (reply.text or reply.calls))
        if thought or (reply and reply.reasoning) or (answer.cut and silent):
            self._room = max(self._room, _THINKER_ROOM, 2 * thought)
        if cut_short:
            self._cut.append(purpose)

    def warnings(self) -> list[str]:
        effects = {"probe": "their recall is unknown", "summary": "what they lack is unknown"}
        return [
            f"The output limit cut off {count} of the {purpose} calls, so {effect}. If the model "
            "was thinking, lower its effort in the profile's `body`."
            for purpose, effect in effects.items()
            if (count := self._cut.count(purpose))
        ]
