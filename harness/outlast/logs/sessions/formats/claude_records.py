"""Defines the fields that are read from Claude Code's log lines.

The decoder skips all others, and they are most of a file: `toolUseResult` and `progress` records
hold second copies of tool output. Fields are listed roughly as they are logged, which is quickest.
"""

from typing import Annotated, Any

from msgspec import UNSET, Meta, Struct, field

from outlast.io.read import limits
from outlast.logs.sessions.formats.blocks import CommonBlock

_Tokens = Annotated[int, Meta(ge=0, le=limits.STEP_TOKENS)]


class CacheWrites(Struct, gc=False):
    """The tokens that a call wrote to the cache, by lifetime."""

    ephemeral_1h_input_tokens: _Tokens | None = None


class ClaudeUsage(Struct, gc=False):
    """Anthropic's usage of one response, or of one of the calls that the server made for it."""

    input_tokens: _Tokens | None = None
    cache_creation_input_tokens: _Tokens | None = None
    cache_read_input_tokens: _Tokens | None = None
    cache_creation: CacheWrites | None = None
    output_tokens: _Tokens | None = None
    output_tokens_details: Any = None
    service_tier: str | None = None
    inference_geo: str | None = None
    iterations: "list[ClaudeUsage] | None" = None
    speed: str | None = None
    type: str | None = None
    model: str | None = None
    """Only an iteration has a type and a model."""


class ClaudeMessage(Struct, gc=False):
    """A user's message, or the part of a response that one line holds."""

    model: str | None = None
    id: str | None = None
    content: str | list[CommonBlock] | None = None
    """The content is plain JSON instead if it holds a rarer block, such as an image."""
    stop_reason: Any = None
    usage: ClaudeUsage | None = None
    diagnostics: Any = None


class ClaudeProgress(Struct, gc=False, rename="camel"):
    """What a `progress` line reports: that a hook ran, or a copy of a sub-agent's line."""

    hook_name: str | None = None
    line: "ClaudeLine | None" = field(default=None, name="message")
    agent_id: str | None = None


class ClaudeLine(Struct, gc=False, rename="camel"):
    """One line of a log. Most fields belong to only a few types of line."""

    parent_uuid: str | None = ""
    """None on a line that starts the conversation afresh."""
    logical_parent_uuid: str | None = None
    is_sidechain: Any = False
    cwd: str | None = None
    session_id: str | None = None
    version: str | None = None
    agent_id: str | None = None
    type: str = ""
    subtype: str | None = None
    message: ClaudeMessage | None = None
    progress: ClaudeProgress | None = field(default=None, name="data")
    parent_tool_use_id: str | None = field(default=None, name="parentToolUseID")
    request_id: str | None = None
    uuid: str = ""
    timestamp: Any = None
    is_meta: Any = False
    is_compact_summary: Any = False
    compact_metadata: Any = None
    attachment: Any = None
    rendered: Any = UNSET
    custom_title: str | None = None
    ai_title: str | None = None

    # The output of `claude --output-format stream-json` has other names for these two.
    stream_session_id: str | None = field(default=None, name="session_id")
    stream_agent_id: str | None = field(default=None, name="parent_tool_use_id")

    # A response refers to its logged request, and that to its shape: the system prompt and tools.
    request_ref: str | None = None
    id: str | None = None
    params: Any = None
    shape_hash: str | None = None
    shape: Any = None

    # These are Claude Code's own running bill.
    model_usage: Any = None
    start_time: Any = None
    has_unknown_model_cost: Any = False
