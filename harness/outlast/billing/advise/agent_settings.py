"""Each agent's settings: the values to try, and what a log shows the present one to be."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from outlast.bench.plugins.agent_parts import BYTES_A_TOKEN, CUT_ALREADY, is_shell
from outlast.bench.scenario.load import Workload
from outlast.llm.prompt.usage import Usage, cache_lifetime
from outlast.llm.providers.families import family
from outlast.logs.sessions.transcript import Log, LoggedCompaction, ModelCall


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
    """Returns the lifetime of what Claude wrote to its cache over all of these calls."""
    usages = [call.usage for call in calls if family(call.model) == "anthropic"]
    total = Usage(
        cache_write_tokens=sum(usage.cache_write_tokens or 0 for usage in usages),
        cache_write_1h_tokens=sum(usage.cache_write_1h_tokens or 0 for usage in usages),
    )
    return cache_lifetime(total)


def _compacts_at(log: Log) -> int | None:
    sizes, last = [], 0
    for event in log.main.events:
        if isinstance(event, ModelCall):
            last = event.usage.prompt_tokens or last
        elif isinstance(event, LoggedCompaction) and event.automatic:
            sizes.append(last)
    return max(sizes, default=None)


Value = Any
Values = Mapping[str, Value]
NO_LIMIT = 10**9


@dataclass(frozen=True)
class Setting:
    setting: str
    values: tuple[Value, ...]
    now: Callable[[ObservedSettings], Value]
    acts: Callable[[ObservedSettings, Value], bool]
    """Whether a replay of this session could show a difference."""
    loses: str = ""
    needs: Values = field(default_factory=dict)
    """The arm's settings that switch its part on."""


@dataclass(frozen=True)
class AgentSettings:
    file: str
    idle: Values
    """The arm's settings that leave a log as it is, since the agent has acted on it already."""
    knobs: tuple[Setting, ...]


def _choice(
    setting: str, names: Mapping[str, Value], seen: Callable[[ObservedSettings], str | None]
) -> Setting:
    def now(each: ObservedSettings) -> Value:
        return names.get(seen(each) or "")

    return Setting(
        setting, (*names.values(),), now, lambda each, value: now(each) not in (None, value)
    )


def _cap(
    setting: str, usual: int, longest: Callable[[ObservedSettings], int], unit: int = 1
) -> Setting:
    """Only a lower one can be tried, as a log lacks what was cut off."""

    def now(each: ObservedSettings) -> int:
        is_raised = longest(each) > 1.5 * usual * unit
        return round(longest(each) // unit, -3) if is_raised else usual

    def acts(each: ObservedSettings, value: int) -> bool:
        return longest(each) > value * unit * CUT_ALREADY

    lower = sorted({max(4_000 // unit, round(usual // part, -2)) for part in (2, 4, 8)})
    return Setting(
        setting, (*reversed(lower),), now, acts, "cuts long output before the model sees it"
    )


def _trigger(
    setting: str,
    values: tuple[Value, ...],
    now: Callable[[ObservedSettings], Value],
    at: Callable[[ObservedSettings, Value], float],
    needs: Values | None = None,
) -> Setting:
    """Only an earlier compaction can be tried, as a log lacks what its own took."""

    def acts(each: ObservedSettings, value: Value) -> bool:
        return 0 < at(each, value) < min(each.longest_prompt, at(each, now(each)))

    return Setting(setting, values, now, acts, "has the history summarised sooner", needs or {})


def _claudes_window(seen: ObservedSettings) -> int:
    """It compacts 33,000 tokens short of that, or a step or two sooner."""
    inferred = seen.compacts_at and round(seen.compacts_at + 33_000, -4)
    return inferred if inferred and inferred < 0.9 * seen.window else seen.window


_TTLS, _WARMING = ({name: name for name in names} for names in (("5m", "1h"), ("idle", "off")))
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
            _choice("promptCacheTtl", _TTLS, lambda seen: seen.lifetime),
            _choice("subagentPromptCacheTtl", _TTLS, lambda seen: seen.sub_agent_lifetime),
            _trigger(
                "autoCompactWindow",
                (600_000, 400_000, 300_000, 200_000, 150_000, 100_000),
                _claudes_window,
                lambda seen, window: window - 33_000,
                {"autoCompactEnabled": True},
            ),
            _cap("bashOutputMaxChars", 30_000, lambda seen: seen.longest_shell_output),
        ),
    ),
    "codex": AgentSettings(
        "~/.codex/config.toml",
        {"model_auto_compact_token_limit": NO_LIMIT, "tool_output_token_limit": NO_LIMIT},
        (
            _trigger(
                "model_auto_compact_token_limit",
                (500_000, 300_000, 200_000, 150_000, 100_000, 70_000),
                lambda seen: round(0.9 * seen.window),
                lambda seen, limit: limit,
            ),
            _cap("tool_output_token_limit", 10_000, lambda s: s.longest_output, BYTES_A_TOKEN),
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
            _cap("tool_output.max_bytes", 51_200, lambda seen: seen.longest_output),
        ),
    ),
    "pi": AgentSettings(
        "~/.pi/agent/settings.json",
        {"compaction.enabled": False, "cacheWarming": "off"},
        (
            _choice("PI_CACHE_RETENTION", {"5m": "short", "1h": "long"}, lambda s: s.lifetime),
            _choice("cacheWarming", _WARMING, lambda seen: "idle" if seen.pings else "off"),
            _trigger(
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
        },
        (
            _trigger(
                "model.compressionThreshold",
                (0.3, 0.2, 0.1),
                lambda _: 0.5,
                lambda seen, share: share * seen.window,
            ),
            _cap("tools.truncateToolOutputThreshold", 40_000, lambda s: s.longest_shell_output),
        ),
    ),
}


def arm_for(agent: str, seen: ObservedSettings, changes: Values) -> str:
    """The arm that replays a session with these settings changed, and all else as it was."""
    known = AGENTS.get(agent)
    acting = {
        key: value
        for knob in (known.knobs if known else ())
        if knob.setting in changes and knob.acts(seen, changes[knob.setting])
        for key, value in {**knob.needs, knob.setting: changes[knob.setting]}.items()
    }
    if seen.pings and agent == "pi":
        acting.setdefault("cacheWarming", "idle")
    if not (known and acting):
        return "prefix"
    settings = {**known.idle, **acting}
    return f"{agent}:{','.join(f'{key}={str(value).lower()}' for key, value in settings.items())}"
