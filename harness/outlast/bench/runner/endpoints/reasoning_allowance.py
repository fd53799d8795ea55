"""Gives a reasoning model extra output tokens in the calls whose answer is used.

Those calls are probes, spot checks and summaries. A model that spent their whole output limit on
thinking would give no answer. In other calls that does not matter, as the script has the reply.
"""

from outlast.bench.ledger.records import Purpose
from outlast.llm.endpoints.base import Answer

_LEAST_FOR_A_PROBE = 1_024
_LEAST_FOR_A_REASONING_MODEL = 4_096


class ReasoningAllowance:
    """Learns from one trial's answers whether its model thinks, and for how long."""

    def __init__(self) -> None:
        self._tokens = 0
        self._purposes_cut_short: list[str] = []

    def tokens_for(self, purpose: Purpose) -> int:
        """Return how many tokens to add to the output limit of such a call."""
        if purpose in ("probe", "spot_check"):
            return max(self._tokens, _LEAST_FOR_A_PROBE)
        # A summary gets none until the model is seen to think, or it would only run longer.
        return self._tokens if purpose == "summary" else 0

    def observe(self, purpose: Purpose, answer: Answer, cut_short: bool) -> None:
        """Raise the allowance if the answer shows that the model thinks."""
        reply = answer.reply
        reasoning_tokens = answer.usage.reasoning_tokens or 0
        wrote_nothing = not (reply and (reply.text or reply.calls))
        if reasoning_tokens or (reply and reply.reasoning) or (answer.cut and wrote_nothing):
            self._tokens = max(self._tokens, _LEAST_FOR_A_REASONING_MODEL, 2 * reasoning_tokens)
        if cut_short:
            self._purposes_cut_short.append(purpose)

    def warnings(self) -> list[str]:
        effects = {"probe": "their recall is unknown", "summary": "what they lack is unknown"}
        return [
            f"The output limit cut off {count} of the {purpose} calls, so {effect}. If the model "
            "was thinking, lower its effort in the profile's `body`."
            for purpose, effect in effects.items()
            if (count := self._purposes_cut_short.count(purpose))
        ]
