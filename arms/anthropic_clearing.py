import re
from typing import Any, ClassVar, Literal

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from outlast.bench.plugins.built_in.server_arm import ServerArm, ToTokens

TOOL_NAME = re.compile(r"[\w.-]+")


class AnthropicClearing(ServerArm):
    """Asks Anthropic's server to clear old tool results. The simulation follows its documentation.

    Cache: appends for long stretches, then breaks at the oldest result.
    """

    api = "anthropic"

    trigger: PositiveFloat = 100_000
    """The prompt size at which it acts, or the number of tool uses."""
    trigger_type: Literal["input_tokens", "tool_uses"] = "input_tokens"
    """What `trigger` counts."""
    keep: NonNegativeInt = 3
    """How many of the newest tool uses stay."""
    clear_at_least: NonNegativeFloat = 0
    """Do nothing unless this much would go."""
    exclude_tools: str = ""
    """Tools whose results always stay, as in "read grep"."""
    clear_tool_inputs: bool | str = False
    """Whether the calls' arguments go too, or the tools for which they do."""
    thinking_turns: PositiveInt | None = None
    """If given, thinking is cleared too, in all but this many turns."""
    clearing: Literal["batched", "sliding"] | None = None
    """When it is assumed to fire again, in place of the profile's assumption."""

    search: ClassVar = {"trigger": [0.1, 0.25, 0.5, 0.8], "keep": [3, 10]}

    def edits(self, tokens: ToTokens) -> list[dict[str, Any]]:
        trigger = int(self.trigger) if self.trigger_type == "tool_uses" else tokens(self.trigger)
        edit: dict[str, Any] = {
            "type": "clear_tool_uses_20250919",
            "trigger": {"type": self.trigger_type, "value": trigger},
            "keep": {"type": "tool_uses", "value": self.keep},
        }
        if self.clear_at_least:
            edit["clear_at_least"] = {"type": "input_tokens", "value": tokens(self.clear_at_least)}
        if self.exclude_tools:
            edit["exclude_tools"] = TOOL_NAME.findall(self.exclude_tools)
        if inputs := self.clear_tool_inputs:
            edit["clear_tool_inputs"] = inputs is True or TOOL_NAME.findall(str(inputs))
        if self.thinking_turns is None:
            return [edit]
        keep = {"type": "thinking_turns", "value": self.thinking_turns}
        return [{"type": "clear_thinking_20251015", "keep": keep}, edit]
