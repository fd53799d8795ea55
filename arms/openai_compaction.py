from typing import Any, ClassVar

from pydantic import PositiveFloat, PositiveInt

from outlast.bench.plugins.built_in.server_arm import ServerArm, ToTokens


class OpenaiCompaction(ServerArm):
    """Asks OpenAI's server to compact the history. The simulation follows its documentation.

    Cache: appends for long stretches, then breaks at the very start of the history.
    """

    api = "responses"

    compact_threshold: PositiveFloat = 0.8
    """The prompt size at which it acts. The API takes no less than 1,000."""
    summary_tokens: PositiveInt | None = None
    """The summary's assumed size, in place of the profile's assumption."""
    summary_reads_cache: bool | None = None
    """Whether summarising is assumed to use the cache, in place of the profile's assumption."""

    search: ClassVar = {"compact_threshold": [0.25, 0.5, 0.8]}

    def edits(self, tokens: ToTokens) -> list[dict[str, Any]]:
        return [{"type": "compaction", "compact_threshold": tokens(self.compact_threshold)}]
