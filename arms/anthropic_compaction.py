from typing import Any, ClassVar

from pydantic import PositiveFloat, PositiveInt

from outlast.bench.plugins.built_in.server_arm import ServerArm, ToTokens


class AnthropicCompaction(ServerArm):
    """Asks Anthropic's server to summarise the history. The simulation follows its documentation.

    Cache: appends for long stretches, then breaks at the very start of the history.
    """

    api = "anthropic"

    trigger: PositiveFloat = 150_000
    """The prompt size at which it acts. The API takes no less than 50,000."""
    instructions: str = ""
    """Replaces the server's prompt for the summary. It matters only in a live run."""
    pause_after_compaction: bool = False
    """Whether the summary takes a call of its own, after which the work goes on from it."""
    summary_tokens: PositiveInt | None = None
    """The summary's assumed size, in place of the profile's assumption."""
    summary_reads_cache: bool | None = None
    """Whether summarising is assumed to use the cache, in place of the profile's assumption."""

    search: ClassVar = {"trigger": [50_000, 100_000, 150_000]}

    def edits(self, tokens: ToTokens) -> list[dict[str, Any]]:
        trigger = {"type": "input_tokens", "value": tokens(self.trigger)}
        edit: dict[str, Any] = {"type": "compact_20260112", "trigger": trigger}
        if self.instructions:
            edit["instructions"] = self.instructions
        if self.pause_after_compaction:
            edit["pause_after_compaction"] = True
        return [edit]
