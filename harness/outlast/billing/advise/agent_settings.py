"""Lists each agent's settings: where they are kept, the values to try, and when they act."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from outlast.bench.plugins.built_in.agent_tool_results import BYTES_A_TOKEN, CUT_ALREADY
from outlast.billing.advise.observed import SMALLEST_OUTPUT_LIMIT, ObservedSettings
from outlast.io.read.paths import env_path

Value = Any
Values = Mapping[str, Value]
NO_LIMIT = 10**9
# Claude Code compacts this many tokens short of its window, or a step or two sooner.
_CLAUDE_CODE_RESERVE = 33_000
# Codex compacts at 90% of the model's window, and logs 95% of that window.
_CODEX_TRIGGER_SHARE = 0.9 / 0.95
_PI_RESERVE = 16_384
# A compaction that comes at this share of a trigger or more is put down to that trigger.
_NEAR_TRIGGER = 0.85


@dataclass(frozen=True, kw_only=True)
class Setting:
    """One of an agent's settings, with the values to try and a way to infer the present one."""

    path: tuple[str, ...]
    """The keys that lead to it in the agent's file. An environment variable has none."""
    values: tuple[Value, ...]
    """The values to try, mildest first."""
    now: Callable[[ObservedSettings], Value]
    """The value that a session ran with, or None if its log cannot tell."""
    acts: Callable[[ObservedSettings, Value], bool]
    """Whether a replay of this session could show a difference."""
    variable: str = ""
    """The environment variable that sets it."""
    short_name: str = ""
    """What a report calls it, if its path is too long to read."""
    loses: str = ""
    is_lifetime: bool = False
    caveat: str = ""
    since: str = ""
    """The first version of the agent that is known to have it."""
    least: int = 1
    """The smallest number that the agent accepts."""
    arm_setting: str = ""
    """Its name in the agent's arm, if that is another."""
    needs: Values = field(default_factory=dict)
    """The arm's settings that must be set too for this setting to take effect."""
    threshold: Callable[[ObservedSettings, Value], float] | None = None
    """The prompt size at which a value compacts, if the setting decides that."""
    repriced: Callable[[ObservedSettings, Value], Values] = lambda _seen, _value: {}
    """The fields of a `Repricing` that stand for a value."""

    @property
    def name(self) -> str:
        return ".".join(self.path) or self.variable

    @property
    def label(self) -> str:
        return self.short_name or self.name


@dataclass(frozen=True)
class AgentSettings:
    """An agent's settings files, and the settings in them that `advise` can try."""

    title: str
    files: Callable[[], list[Path]]
    """The user's own files. A later one overrides an earlier one, and the first is the usual."""
    idle: Values
    """The arm's settings that leave a log as it is, since the agent has acted on it already."""
    settings: tuple[Setting, ...]
    for_model: Callable[[str], Setting] | None = None
    """Describes a setting that each model has its own value of."""

    def settings_for(self, models: Iterable[str]) -> list[Setting]:
        """Return the settings to try for a user of these models."""
        return [*self.settings, *(map(self.for_model, models) if self.for_model else ())]


def _lifetime_setting(name: str, whose: str, values: Mapping[str, str], **more: Any) -> Setting:
    """Describe a cache lifetime. `whose` is its field, and `values` the agent's word for each."""
    lifetimes = {value: lifetime for lifetime, value in values.items()}

    def now(seen: ObservedSettings) -> Value:
        return values.get(getattr(seen, whose))

    return Setting(
        path=(name,) if name else (),
        values=(*lifetimes,),
        now=now,
        acts=lambda seen, value: now(seen) not in (None, value),
        is_lifetime=True,
        repriced=lambda _, value: {whose: lifetimes[value]},
        **more,
    )


def _output_limit_setting(
    name: str, default: int, longest: Callable[[ObservedSettings], int], unit: int = 1, **more: Any
) -> Setting:
    """Describe a limit on tool output, which the agent counts in units of `unit` characters.

    Only lower limits can be tried, because a log lacks the output that was cut off.
    """

    def now(seen: ObservedSettings) -> int:
        # Output far longer than the default allows shows that the user has raised the limit.
        is_raised = longest(seen) > 1.5 * default * unit
        return round(longest(seen) // unit, -3) if is_raised else default

    fractions = (round(default // divisor, -2) for divisor in (2, 4, 8))
    lower = {max(SMALLEST_OUTPUT_LIMIT // unit, value) for value in fractions}
    return Setting(
        path=tuple(name.split(".")),
        values=tuple(sorted(lower, reverse=True)),
        now=now,
        acts=lambda seen, value: longest(seen) > value * unit * CUT_ALREADY,
        loses="cuts long tool output before the model sees it",
        **more,
    )


def _compaction_setting(
    path: tuple[str, ...],
    values: tuple[int, ...],
    default: Callable[[ObservedSettings], int],
    threshold: Callable[[ObservedSettings, Value], float],
    **more: Any,
) -> Setting:
    """Describe a setting that decides when the agent compacts its history.

    Only earlier compaction can be tried, because a log does not show how the session would have
    gone without its own compactions.
    """

    def now(seen: ObservedSettings) -> int:
        """Return the default or the tried value that explains where the session compacted."""
        usual, size = default(seen), seen.compacts_at
        if not size or size >= _NEAR_TRIGGER * threshold(seen, usual):
            return usual
        for value in reversed(values):
            if _NEAR_TRIGGER <= size / max(1, threshold(seen, value)) <= 1 / _NEAR_TRIGGER:
                return value
        # A threshold moves one for one with its setting, in one direction or the other.
        direction = threshold(seen, usual + 1) - threshold(seen, usual)
        return int(round(usual + direction * (size - threshold(seen, usual)), -4))

    def acts(seen: ObservedSettings, value: Value) -> bool:
        latest = min(seen.longest_prompt, threshold(seen, now(seen)))
        return 0 < threshold(seen, value) < latest

    return Setting(
        path=path,
        values=values,
        now=now,
        acts=acts,
        loses="makes the agent summarise sooner",
        threshold=threshold,
        repriced=lambda seen, value: {"compacts_at": threshold(seen, value)},
        **more,
    )


def _pi_reserve(model: str) -> Setting:
    """Describe Pi's reserve for one model. A common reserve could fill a smaller model's window."""
    setting = _compaction_setting(
        ("compaction", "modelOverrides", model, "reserveTokens"),
        (50_000, 100_000),
        lambda _: _PI_RESERVE,
        lambda seen, reserve: seen.window - reserve,
        short_name=f"reserveTokens for {model}",
        arm_setting="compaction.reserveTokens",
        needs={"compaction.enabled": True},
    )

    def acts(seen: ObservedSettings, reserve: int) -> bool:
        return seen.model == model and 2 * reserve <= seen.window and setting.acts(seen, reserve)

    return replace(
        setting, acts=acts, now=lambda seen: setting.now(seen) if seen.model == model else None
    )


def _folder(variable: str, usual: str) -> Path:
    return env_path(variable) or Path.home() / usual


def _opencode_files() -> list[Path]:
    names = ("opencode.json", "opencode.jsonc")
    files = [_folder("XDG_CONFIG_HOME", ".config") / "opencode" / name for name in names]
    if file := env_path("OPENCODE_CONFIG"):
        files.append(file)
    if folder := env_path("OPENCODE_CONFIG_DIR"):
        files += [folder / name for name in names]
    return files


_TTLS = {"5m": "5m", "1h": "1h"}
_MASKING = "contextManagement.tools.outputMasking.protectionThresholdTokens"
AGENTS = {
    "claude-code": AgentSettings(
        "Claude Code",
        lambda: [_folder("CLAUDE_CONFIG_DIR", ".claude") / "settings.json"],
        {
            "autoCompactEnabled": False,
            "subagentPromptCacheTtl": None,
            "bashOutputMaxChars": 128_000,
        },
        (
            _lifetime_setting(
                "promptCacheTtl",
                "lifetime",
                _TTLS,
                variable="CLAUDE_CODE_PROMPT_CACHE_TTL",
                since="2.1.243",
            ),
            _lifetime_setting(
                "subagentPromptCacheTtl", "sub_agent_lifetime", _TTLS, since="2.1.243"
            ),
            _compaction_setting(
                ("autoCompactWindow",),
                (600_000, 400_000, 300_000, 200_000, 150_000, 100_000),
                lambda seen: seen.window,
                lambda _, window: window - _CLAUDE_CODE_RESERVE,
                variable="CLAUDE_CODE_AUTO_COMPACT_WINDOW",
                since="2.1.89",
                least=100_000,
                needs={"autoCompactEnabled": True},
            ),
            _output_limit_setting(
                "bashOutputMaxChars",
                30_000,
                lambda seen: seen.longest_shell_output,
                since="2.1.261",
                least=4_000,
            ),
        ),
    ),
    "codex": AgentSettings(
        "Codex",
        lambda: [_folder("CODEX_HOME", ".codex") / "config.toml"],
        {"model_auto_compact_token_limit": NO_LIMIT, "tool_output_token_limit": NO_LIMIT},
        (
            _compaction_setting(
                ("model_auto_compact_token_limit",),
                (500_000, 300_000, 200_000, 150_000, 100_000, 70_000),
                lambda seen: round(_CODEX_TRIGGER_SHARE * seen.window),
                lambda _, limit: limit,
            ),
            _output_limit_setting(
                "tool_output_token_limit", 10_000, lambda seen: seen.longest_output, BYTES_A_TOKEN
            ),
        ),
    ),
    "opencode": AgentSettings(
        "OpenCode",
        _opencode_files,
        {
            "compaction.auto": False,
            "tool_output.max_bytes": NO_LIMIT,
            "tool_output.max_lines": NO_LIMIT,
        },
        (
            Setting(
                path=("compaction", "prune"),
                values=(False, True),
                now=lambda _: False,
                acts=lambda seen, prunes: prunes and seen.longest_prompt > 60_000,
                loses="clears old tool results",
            ),
            _output_limit_setting(
                "tool_output.max_bytes", 51_200, lambda seen: seen.longest_output, since="1.14.25"
            ),
        ),
    ),
    "pi": AgentSettings(
        "Pi",
        lambda: [_folder("PI_CODING_AGENT_DIR", ".pi/agent") / "settings.json"],
        {"compaction.enabled": False, "cacheWarming": "off"},
        (
            _lifetime_setting(
                "", "lifetime", {"5m": "short", "1h": "long"}, variable="PI_CACHE_RETENTION"
            ),
            # Warming is the default, and Pi pings only a very long prompt. So a log without pings
            # does not show that it is off.
            Setting(
                path=("cacheWarming",),
                values=("idle", "off"),
                now=lambda _: "idle",
                acts=lambda seen, value: seen.pings == (value == "off"),
            ),
        ),
        _pi_reserve,
    ),
    # Gemini CLI shortens old tool results long before `model.compressionThreshold` is reached, so
    # that setting is not tried.
    "gemini-cli": AgentSettings(
        "Gemini CLI",
        lambda: [_folder("GEMINI_CLI_HOME", "") / ".gemini/settings.json"],
        {
            "model.compressionThreshold": 1,
            "tools.truncateToolOutputThreshold": NO_LIMIT,
            _MASKING: NO_LIMIT,
            "collapse": False,
        },
        (
            _output_limit_setting(
                "tools.truncateToolOutputThreshold",
                40_000,
                lambda seen: seen.longest_shell_output,
                caveat="It does nothing when an editor runs Gemini CLI with --acp.",
            ),
        ),
    ),
}
