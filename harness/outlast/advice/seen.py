"""What a session shows of the settings that it ran under."""

from dataclasses import dataclass

from outlast.logs.transcript import Log, LoggedCompaction, ModelCall
from outlast.plugins.agent_parts import is_shell
from outlast.providers.families import family
from outlast.scenario.load import Workload


@dataclass(frozen=True)
class ObservedSettings:
    lifetime: str | None
    """Of Claude's cache in the main context: 5m, 1h, or None if it wrote to neither."""
    sub_agent_lifetime: str | None
    window: int
    compacts_at: int | None
    """The largest prompt before an automatic compaction."""
    longest_prompt: int
    longest_output: int
    """In characters, of any tool but those that read or edit a file."""
    longest_shell_output: int
    pings: bool

    @classmethod
    def of(cls, log: Log, workload: Workload) -> "ObservedSettings":
        shell = [call for call in log.calls if is_shell(call.name)]
        outputs = shell + [
            call for call in log.calls if not (call.access.read or call.access.edits)
        ]
        return cls(
            _lifetime(log.main.replies),
            _lifetime([reply for agent in log.agents for reply in agent.replies]),
            next(iter(workload.scenario.models.values())).context_limit or 0,
            _compacts_at(log),
            workload.longest_recorded,
            max((len(call.result) for call in outputs), default=0),
            max((len(call.result) for call in shell), default=0),
            any(call.purpose == "ping" for call in log.billed),
        )


def _lifetime(calls: list[ModelCall]) -> str | None:
    claudes = [call for call in calls if family(call.model) == "anthropic"]
    written = sum(call.usage.cache_write_tokens or 0 for call in claudes)
    hourly = sum(call.hourly_tokens for call in claudes)
    return None if not written else "1h" if 2 * hourly > written else "5m"


def _compacts_at(log: Log) -> int | None:
    sizes, last = [], 0
    for event in log.main.events:
        if isinstance(event, ModelCall):
            last = event.usage.prompt_tokens or last
        elif isinstance(event, LoggedCompaction) and event.automatic:
            sizes.append(last)
    return max(sizes, default=None)
