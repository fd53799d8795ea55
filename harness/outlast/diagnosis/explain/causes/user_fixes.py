"""Says what the user of a coding agent can do about a loss in its log, or that nothing can be done.

The catalogue's advice is for whoever writes the requests. A user has only the agent's settings and
their own habits, and these differ from agent to agent.
"""

from typing import NamedTuple

from outlast.diagnosis.explain.causes.catalogue import ADVICE, Cause
from outlast.io.write.formatting import dollars
from outlast.llm.providers.claude import drops_thinking
from outlast.llm.providers.families import maker
from outlast.llm.providers.profile import HOUR

TRACE_FORMATS = ("trace", "langfuse", "openinference", "otel", "openai-messages")
"""These formats come from the reader's own code, so the catalogue's advice applies."""


class UserFix(NamedTuple):
    """The advice for a loss, and whether it holds a way to prevent that loss."""

    advice: str
    has_fix: bool = True


class _AgentControls(NamedTuple):
    """What the user of one agent can set or type. What the agent lacks is empty."""

    title: str
    compact: str = ""
    compaction_setting: str = ""
    one_hour: str = ""
    one_hour_for_sub_agents: str = ""
    """How to ask for Claude's one-hour cache."""


_AGENTS = {
    "claude-code": _AgentControls(
        "Claude Code",
        "/compact",
        "autoCompactWindow",
        '"promptCacheTtl": "1h" in ~/.claude/settings.json',
        '"subagentPromptCacheTtl": "1h" in ~/.claude/settings.json',
    ),
    "codex": _AgentControls("Codex", "/compact", "model_auto_compact_token_limit"),
    "opencode": _AgentControls("OpenCode", "/compact"),
    "pi": _AgentControls(
        "Pi", "/compact", "compaction.reserveTokens", "PI_CACHE_RETENTION=long in Pi's environment"
    ),
    "gemini-cli": _AgentControls("Gemini CLI", "/compress"),
    "qwen-code": _AgentControls("Qwen Code", "/compress"),
    "cline": _AgentControls("Cline"),
    "copilot-cli": _AgentControls("Copilot CLI", "/compact"),
}
_OTHER_AGENT = _AgentControls("this agent")
# The catalogue's advice for these is already a matter of habit.
_HABITS = (Cause.SYSTEM, Cause.TOOLS, Cause.PARAMETERS, Cause.RESUMED)
_MARKER_FAULTS = (Cause.NO_MARKERS, Cause.UNMARKED, Cause.STUCK)


def user_fix(cause: Cause, agent: str, model: str) -> UserFix:
    """Returns the fix for any cause but expiry. `agent` is the name of the log's format."""
    controls = _AGENTS.get(agent, _OTHER_AGENT)
    if cause in _HABITS:
        return UserFix(ADVICE[cause])
    if cause == Cause.UNKNOWN:
        return UserFix(ADVICE[cause], has_fix=False)
    if cause == Cause.MODEL:
        return UserFix("Each model has its own cache. Choose one when the session starts.")
    if cause == Cause.PRUNED and agent == "opencode":
        return UserFix(
            'Set "compaction": {"prune": false} in opencode.json. Prompts then grow more.'
        )
    if cause == Cause.REASONING and drops_thinking(model):
        return UserFix("Choose a model that keeps its thinking: Opus 4.5, Sonnet 4.6 or later.")
    if cause == Cause.COMPACTION:
        setting = controls.compaction_setting
        trial = f" `outlast advise` tries other values of {setting}." if setting else ""
        return UserFix(
            f"None is needed: a compaction always ends the old cache.{trial}", has_fix=False
        )
    if cause == Cause.MINIMUM:
        return UserFix("None is needed: a prompt this short is never cached.", has_fix=False)
    if cause in _MARKER_FAULTS:
        return UserFix(
            f"There is none in the settings: {controls.title} places its own cache markers. If you "
            "use a gateway, check that it passes them on.",
            has_fix=False,
        )
    return UserFix(f"There is none: {controls.title} rewrites its own history here.", has_fix=False)


def one_hour_setting(agent: str, model: str, *, is_subagent: bool) -> str:
    """Returns how this agent's user asks for the one-hour cache, or "" if there is no way."""
    controls = _AGENTS.get(agent, _OTHER_AGENT)
    if not _is_claude(model):
        return ""
    return controls.one_hour_for_sub_agents if is_subagent else controls.one_hour


def one_hour_fix(setting: str, lost: float | None, premium: float) -> UserFix:
    """Returns the fix for pauses of under an hour, if what they `lost` exceeds the `premium`."""
    if lost is None:
        return UserFix(f"Set {setting}. Its writes cost more, so give --prices to see if it pays.")
    added = f"its higher price for writes would add {dollars(premium)}"
    sums = f"These pauses lost {dollars(lost)}, and {added}."
    if lost > premium:
        return UserFix(f"Set {setting}. {sums}")
    return UserFix(f"There is none that pays. The only way is {setting}. {sums}", has_fix=False)


def pause_advice(agent: str, model: str, idle: float) -> UserFix:
    """Returns the advice for a pause that none of the agent's settings would bridge."""
    controls = _AGENTS.get(agent, _OTHER_AGENT)
    if _is_claude(model) and idle > HOUR:
        why = "no setting keeps Claude's cache for over an hour"
    else:
        why = f"we know of no setting of {controls.title} that keeps this cache through the pause"
    compact = f"run {controls.compact} before a long break, or " if controls.compact else ""
    return UserFix(
        f"There is none: {why}. To send less again, {compact}give new work a new session.",
        has_fix=False,
    )


def _is_claude(model: str) -> bool:
    return maker(model) == "anthropic" or "claude" in model.lower()
