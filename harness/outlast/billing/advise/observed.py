"""Reads from one session's log what it shows about the settings that the agent ran with."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

from outlast.bench.plugins.built_in.agent_tool_results import is_shell
from outlast.llm.prompt.usage import Usage, cache_lifetime
from outlast.llm.providers.families import family
from outlast.logs.sessions.file_access import is_read
from outlast.logs.sessions.transcript import Log, LoggedCompaction, ModelCall

SMALLEST_OUTPUT_LIMIT = 4_000
"""No limit on tool output is tried below this many characters."""


@dataclass(frozen=True)
class ObservedSettings:
    """What one session's log shows about the settings that the agent ran with."""

    version: str
    model: str
    """The model of most of the main context's calls, as `provider/model` if the log has both."""
    lifetime: str | None
    """The lifetime of Claude's cache in the main context: 5m, 1h, or None if it wrote nothing."""
    sub_agent_lifetime: str | None
    window: int
    compacts_at: int | None
    """The largest prompt before an automatic compaction."""
    longest_prompt: int
    longest_output: int
    """The longest tool result in characters, apart from tools that read a file."""
    longest_shell_output: int
    pings: bool

    @classmethod
    def of(cls, log: Log, window: int) -> Self:
        """Return what a log shows. `window` is the context window of its first model."""
        long_results = [call for call in log.calls if len(call.result) > SMALLEST_OUTPUT_LIMIT]
        shell = [call for call in long_results if is_shell(call.name)]
        outputs = [call for call in long_results if is_shell(call.name) or not is_read(call)]
        [(model, _)] = Counter(call.model for call in log.main.replies).most_common(1)
        return cls(
            version=log.version,
            model=f"{log.provider}/{model}" if log.provider else model,
            lifetime=_lifetime(log.main.replies),
            sub_agent_lifetime=_lifetime([call for agent in log.agents for call in agent.replies]),
            window=window,
            compacts_at=_compacts_at(log),
            longest_prompt=max(call.usage.prompt_tokens or 0 for call in log.replies),
            longest_output=max((len(call.result) for call in outputs), default=0),
            longest_shell_output=max((len(call.result) for call in shell), default=0),
            pings=any(call.purpose == "ping" for call in log.billed),
        )


def _lifetime(calls: list[ModelCall]) -> str | None:
    """Return the lifetime of what Claude wrote to its cache over all of these calls."""
    usages = [call.usage for call in calls if family(call.model) == "anthropic"]
    total = Usage(
        cache_write_tokens=sum(usage.cache_write_tokens or 0 for usage in usages),
        cache_write_1h_tokens=sum(usage.cache_write_1h_tokens or 0 for usage in usages),
    )
    return cache_lifetime(total)


def _compacts_at(log: Log) -> int | None:
    """Return the size of the largest prompt that preceded an automatic compaction, if any.

    Codex does not log who asked for a compaction, but only the agent does so between two steps.
    """
    sizes, last, is_between_steps = [], 0, False
    for event in log.main.events:
        if isinstance(event, ModelCall):
            last = event.usage.prompt_tokens or last
        elif isinstance(event, LoggedCompaction) and last:
            is_automatic = event.automatic or (log.format == "codex" and is_between_steps)
            sizes += [last] if is_automatic else []
        is_between_steps = isinstance(event, ModelCall) and bool(event.calls)
    return max(sizes, default=None)
