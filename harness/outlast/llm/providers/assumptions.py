"""Names what the providers leave undocumented about the edits that their servers make."""

from typing import Annotated, Literal

from pydantic import Field

from outlast.io.read.models import Positive, StrictModel


class EditAssumptions(StrictModel):
    """What is assumed of a server's clearing and compaction, where its maker does not say."""

    clearing: Literal["batched", "sliding"] = "batched"
    """When tool uses are cleared again.

    `batched`: once the prompt that is left passes the trigger again. `sliding`: on every call, for
    as long as the whole history is over the trigger.
    """
    placeholder: str = "[Result cleared.]"
    """The text that replaces a cleared result."""
    summary_tokens: Positive = 3_000
    """The length of a compaction's summary. It is at most a quarter of what it replaces."""
    summary_reads_cache: bool = True
    """Whether the pass that summarises uses the cache as an ordinary call would, or not at all."""
    compact_threshold: Annotated[float, Field(gt=0, le=1)] = 0.8
    """The share of the window at which OpenAI compacts, if a request gives no threshold."""
