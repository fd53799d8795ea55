"""Lists each agent's settings, the values to try, and how to infer the present one from a log."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from outlast.bench.plugins.agent_parts import BYTES_A_TOKEN, CUT_ALREADY, is_shell
from outlast.bench.scenario.load import Workload
from outlast.llm.prompt.usage import Usage, cache_lifetime
from outlast.llm.providers.families import family
from outlast.logs.sessions.transcript import Log, LoggedCompaction, ModelCall

Value = Any
Values = Mapping[str, Value]
NO_LIMIT = 10**9
# Claude Code compacts this many tokens short of its window, or a step or two sooner.
_CLAUDE_CODE_RESERVE = 33_000


@dataclass(frozen=True)
class ObservedSettings:
    """What one session's log shows about the settings that the agent ran with."""

    lifetime: str | None
    """The lifetime of Claude's cache in the main context: 5m, 1h, or None if it wrote nothing."""
    sub_agent_lifetime: str | None
    window: int
    compacts_at: int | None
    """The largest prompt before an automatic compaction."""
    longest_prompt: int
    longest_output: int
    """The longest tool result in characters, apart from tools that read or edit a file."""
    longest_shell_output: int
    pings: bool

    @classmethod
    def of(cls, log: Log, workload: Workload) -> "ObservedSettings":
        shell = [call for call in log.calls if is_shell(call.name)]
        outputs = shell + [
            call for call in log.calls if not (call.access.read or call.access.edits)
        ]
        return cls(
            lifetime=_lifetime(log.main.replies),
            sub_agent_lifetime=_lifetime(
                [reply for agent in log.agents for reply in agent.replies]
            ),
            window=next(iter(workload.scenario.models.values())).context_limit or 0,
            compacts_at=_compacts_at(log),
            longest_prompt=workload.longest_recorded,
            longest_output=max((len(call.result) for call in outputs), default=0),
            longest_shell_output=max((len(call.result) for call in shell), default=0),
            pings=any(call.purpose == "ping" for call in log.billed),
        )


def _lifetime(calls: list[ModelCall]) -> str | None:
    """Returns the lifetime of what Claude wrote to its cache over all of these calls."""
    usages = [call.usage for call in calls if family(call.model) == "anthropic"]
    total = Usage(
        cache_write_tokens=sum(usage.cache_write_tokens or 0 for usage in usages),
        cache_write_1h_tokens=sum(usage.cache_write_1h_tokens or 0 for usage in usages),
    )
    return cache_lifetime(total)


def _compacts_at(log: Log) -> int | None:
    """Return the size of the largest prompt that preceded an automatic compaction, if any."""
    sizes, last = [], 0
    for event in log.main.events:
        if isinstance(event, ModelCall):
            last = event.usage.prompt_tokens or last
        elif isinstance(event, LoggedCompaction) and event.automatic:
            sizes.append(last)
    return max(sizes, default=None)


@dataclass(frozen=True)
class Setting:
    """One of an agent's settings, with the values to try and a way to infer the present one."""

    name: str
    values: tuple[Value, ...]
    now: Callable[[ObservedSettings], Value]
    acts: Callable[[ObservedSettings, Value], bool]
    """Whether a replay of this session could show a difference."""
    loses: str = ""
    needs: Values = field(default_factory=dict)
    """The arm's settings that must be set too for this setting to take effect."""


@dataclass(frozen=True)
class AgentSettings:
    """An agent's settings file, and the settings in it that `advise` can try."""

    file: str
    idle: Values
    """The arm's settings that leave a log as it is, since the agent has acted on it already."""
    settings: tuple[Setting, ...]


def _choice_setting(
    name: str, values: Mapping[str, Value], seen: Callable[[ObservedSettings], str | None]
) -> Setting:
    """Describe a setting of fixed choices. `values` maps what a log shows to the agent's value."""

    def now(observed: ObservedSettings) -> Value:
        return values.get(seen(observed) or "")

    return Setting(
        name, (*values.values(),), now, lambda observed, value: now(observed) not in (None, value)
    )


def _output_limit_setting(
    name: str, default: int, longest: Callable[[ObservedSettings], int], unit: int = 1
) -> Setting:
    """Describe a limit on tool output, which the agent counts in units of `unit` characters.

    Only lower limits can be tried, because a log lacks the output that was cut off.
    """

    def now(observed: ObservedSettings) -> int:
        # Output far longer than the default allows shows that the user has raised the limit.
        is_raised = longest(observed) > 1.5 * default * unit
        return round(longest(observed) // unit, -3) if is_raised else default

    def acts(observed: ObservedSettings, value: int) -> bool:
        return longest(observed) > value * unit * CUT_ALREADY

    # Try a half, a quarter and an eighth of the default, but never under 4,000 characters.
    lower = sorted({max(4_000 // unit, round(default // divisor, -2)) for divisor in (2, 4, 8)})
    return Setting(
        name, (*reversed(lower),), now, acts, "cuts long output before the model sees it"
    )


def _compaction_setting(
    name: str,
    values: tuple[Value, ...],
    now: Callable[[ObservedSettings], Value],
    threshold: Callable[[ObservedSettings, Value], float],
    needs: Values | None = None,
) -> Setting:
    """Describe a setting that decides when the agent compacts its history.

    `threshold` gives the prompt size at which a value compacts. Only earlier compaction can be
    tried, because a log does not show how the session would have gone without its own compactions.
    """

    def acts(observed: ObservedSettings, value: Value) -> bool:
        return (
            0
            < threshold(observed, value)
            < min(observed.longest_prompt, threshold(observed, now(observed)))
        )

    return Setting(name, values, now, acts, "has the history summarised sooner", needs or {})


def _claude_code_window(seen: ObservedSettings) -> int:
    """Infer Claude Code's autoCompactWindow from where it compacted, or else use the model's."""
    inferred = seen.compacts_at and round(seen.compacts_at + _CLAUDE_CODE_RESERVE, -4)
    # A figure close to the model's window is taken to mean that the setting was left alone.
    return inferred if inferred and inferred < 0.9 * seen.window else seen.window


_TTLS = {"5m": "5m", "1h": "1h"}
_WARMING = {"idle": "idle", "off": "off"}
_MASKING = "contextManagement.tools.outputMasking.protectionThresholdTokens"
AGENTS = {
    "claude-code": AgentSettings(
        "~/.claude/settings.json",
        {
            "autoCompactEnabled": False,
            "subagentPromptCacheTtl": None,
            "bashOutputMaxChars": 128_000,
        },
        (
            _choice_setting("promptCacheTtl", _TTLS, lambda seen: seen.lifetime),
            _choice_setting("subagentPromptCacheTtl", _TTLS, lambda seen: seen.sub_agent_lifetime),
            _compaction_setting(
                "autoCompactWindow",
                (600_000, 400_000, 300_000, 200_000, 150_000, 100_000),
                _claude_code_window,
                lambda seen, window: window - _CLAUDE_CODE_RESERVE,
                {"autoCompactEnabled": True},
            ),
            _output_limit_setting(
                "bashOutputMaxChars", 30_000, lambda seen: seen.longest_shell_output
            ),
        ),
    ),
    "codex": AgentSettings(
        "~/.codex/config.toml",
        {"model_auto_compact_token_limit": NO_LIMIT, "tool_output_token_limit": NO_LIMIT},
        (
            _compaction_setting(
                "model_auto_compact_token_limit",
                (500_000, 300_000, 200_000, 150_000, 100_000, 70_000),
                lambda seen: round(0.9 * seen.window),
                lambda seen, limit: limit,
            ),
            _output_limit_setting(
                "tool_output_token_limit", 10_000, lambda seen: seen.longest_output, BYTES_A_TOKEN
            ),
        ),
    ),
    "opencode": AgentSettings(
        "opencode.json",
        {
            "compaction.auto": False,
            "tool_output.max_bytes": NO_LIMIT,
            "tool_output.max_lines": NO_LIMIT,
        },
        (
            Setting(
                "compaction.prune",
                (True,),
                lambda _: False,
                lambda seen, _: seen.longest_prompt > 60_000,
                "clears old tool results",
            ),
            _output_limit_setting(
                "tool_output.max_bytes", 51_200, lambda seen: seen.longest_output
            ),
        ),
    ),
    "pi": AgentSettings(
        "~/.pi/agent/settings.json",
        {"compaction.enabled": False, "cacheWarming": "off"},
        (
            _choice_setting(
                "PI_CACHE_RETENTION", {"5m": "short", "1h": "long"}, lambda seen: seen.lifetime
            ),
            _choice_setting("cacheWarming", _WARMING, lambda seen: "idle" if seen.pings else "off"),
            _compaction_setting(
                "compaction.reserveTokens",
                (50_000, 100_000),
                lambda _: 16_384,
                lambda seen, reserve: seen.window - reserve,
                {"compaction.enabled": True},
            ),
        ),
    ),
    "gemini-cli": AgentSettings(
        "~/.gemini/settings.json",
        {
            "model.compressionThreshold": 1,
            "tools.truncateToolOutputThreshold": NO_LIMIT,
            _MASKING: NO_LIMIT,
            "collapse": False,
        },
        (
            _compaction_setting(
                "model.compressionThreshold",
                (0.3, 0.2, 0.1),
                lambda _: 0.5,
                lambda seen, share: share * seen.window,
            ),
            _output_limit_setting(
                "tools.truncateToolOutputThreshold", 40_000, lambda seen: seen.longest_shell_output
            ),
        ),
    ),
}
