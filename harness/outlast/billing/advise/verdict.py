"""Says in words what to do about one agent's settings, and gives the lines to paste."""

import json
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from outlast.billing.advise.advise import MIN_SAVING, AgentAdvice, SettingsPlan, TriedSetting
from outlast.billing.advise.agent_settings import AGENTS, Value
from outlast.billing.advise.effects import SettingsEffect, Span
from outlast.billing.advise.present_values import version_numbers
from outlast.billing.advise.replays import LARGER_BY
from outlast.io.write.document import Block, Preformatted
from outlast.io.write.formatting import cents, listed, percent, plural, whole
from outlast.logs.sessions.discovery import with_tilde


def verdict(agent: AgentAdvice) -> Iterator[str]:
    """Yield the sentences that say what to change, what that saves and what it loses."""
    if agent.agent not in AGENTS:
        yield "Verdict: none, as we do not know this agent's settings."
        return
    lossless, together = agent.lossless_together, agent.together
    options = [option for tried in agent.tried for option in tried.options]
    if lossless.settings:
        settings = _settings_in(agent, lossless)
        first = f"{update}, then " if (update := _update(agent, settings)) else ""
        yield (
            f"Verdict: {first}set {_changes(settings, lossless)}. That saves "
            f"{_saving(lossless.effect)}, and loses nothing."
        )
        yield from _assumptions(agent, lossless)
    elif together.settings:
        yield f"Verdict: no change saves {percent(MIN_SAVING)} without losing something."
    elif any(option.objection == "unsure" for option in options):
        yield "Verdict: this sample is not sure of any change. Run it again with --all."
    elif any(option.effect.share >= MIN_SAVING for option in options):
        yield "Verdict: change nothing. Each value that saves has a drawback, given below."
    else:
        yield f"Verdict: the settings are fine. No change would save {percent(MIN_SAVING)}."
    if not together.effect.lossless:
        changes = _changes(_further_settings(agent), together)
        how = "instead saves" if _replaces_lossless(agent) else "as well makes that"
        saves = f"{how if lossless.settings else 'saves'} {_saving(together.effect)}"
        update = _update(agent, _further_settings(agent))
        yield f"Setting {changes} {saves}." + (f" For that, first {update}." if update else "")
        yield from _losses(agent)
        yield from _assumptions(agent, together)
    yield from _already_set(agent)
    yield from (tried.setting.caveat for tried, _ in agent.advice if tried.setting.caveat)


def next_steps(agent: AgentAdvice, prices: Path | None) -> Iterator[Block]:
    """Yield the settings to paste. Lossy ones come separately, so nobody takes them unawares."""
    if agent.agent not in AGENTS:
        flags = ["--prices", str(prices)] if prices else []
        command = shlex.join(["outlast", "tune", agent.dearest_log, *flags])
        yield Preformatted(command, "To find a better strategy for it:")
        return
    lossless = _settings_in(agent, agent.lossless_together)
    yield from _to_paste(agent, lossless, "Add to")
    instead = " instead" if _replaces_lossless(agent) else ""
    yield from _to_paste(
        agent, _further_settings(agent), f"If you accept the loss, add{instead} to"
    )


def format_value(value: Value) -> str:
    """Return a setting's value as it reads in a sentence or a table."""
    return whole(value) if type(value) is int else str(value).lower()


def signed_cents(dollars: float) -> str:
    """Return a saving to the cent. One that is a loss has a minus sign."""
    return f"-{cents(-dollars)}" if dollars < 0 else cents(dollars)


def format_span(span: Span) -> str:
    return " to ".join(map(signed_cents, span))


def _settings_in(agent: AgentAdvice, plan: SettingsPlan) -> list[TriedSetting]:
    return [tried for tried, _ in agent.advice if tried.setting.name in plan.settings]


def _replaces_lossless(agent: AgentAdvice) -> bool:
    """Return whether the lossy settings save more without one of the lossless ones."""
    return not agent.lossless_together.settings.keys() <= agent.together.settings.keys()


def _further_settings(agent: AgentAdvice) -> list[TriedSetting]:
    """Return the settings to paste after the lossless ones, or in their place."""
    pasted = {} if _replaces_lossless(agent) else agent.lossless_together.settings
    return [each for each in _settings_in(agent, agent.together) if each.setting.name not in pasted]


def _changes(settings: Sequence[TriedSetting], plan: SettingsPlan) -> str:
    values = {tried.setting.label: plan.settings[tried.setting.name] for tried in settings}
    return listed([f"{label} to {format_value(value)}" for label, value in values.items()])


def _saving(effect: SettingsEffect) -> str:
    interval = f"; 95% interval {format_span(effect.interval)}" if effect.interval else ""
    return f"{cents(effect.saving)} ({percent(effect.share)}{interval})"


def _assumptions(agent: AgentAdvice, plan: SettingsPlan) -> Iterator[str]:
    """Yield the range of a plan's saving, unless its ends read the same."""
    if not plan.range or len({*map(signed_cents, plan.range)}) == 1:
        return
    settings = [tried.setting for tried in _settings_in(agent, plan)]
    causes = []
    if any(setting.is_lifetime for setting in settings):
        causes.append("how long the cache outlasts its lifetime")
    if any(setting.threshold for setting in settings):
        causes.append(f"whether up to {whole(LARGER_BY)} more tokens follow each compaction")
    cause = " and on ".join(causes) or "how long the cache outlasts its lifetime"
    caution = " So it might cost you money instead." if plan.range[0] < 0 else ""
    yield f"The saving could be {format_span(plan.range)}, depending on {cause}.{caution}"


def _losses(agent: AgentAdvice) -> Iterator[str]:
    """Yield what each lossy setting does to the sessions that it changes."""
    for tried, (_, effect, _) in agent.advice:
        if effect.lossless or tried.setting.name not in agent.together.settings:
            continue
        noun = "sampled session" if agent.is_sampled else "session"
        where = f"in {whole(effect.changed_sessions)} of {plural(agent.replayed_sessions, noun)}"
        if effect.added_compactions > 0:
            added = round(effect.added_compactions / effect.changed_sessions, 1)
            each = " in each" if effect.changed_sessions > 1 else ""
            where += f", with {plural(added, 'more compaction')}{each}"
        steps = whole(max(1, effect.break_even_steps or 0))
        name = tried.setting.label if len(_further_settings(agent)) > 1 else "It"
        yield (
            f"{name} {tried.setting.loses} {where}. The saving is gone if the agent then takes "
            f"{effect.break_even or 0:,.0%} more steps there, which is {steps} a session."
        )


def _already_set(agent: AgentAdvice) -> Iterator[str]:
    for tried in agent.tried:
        if tried.already_set:
            value, source, _ = tried.now
            where = f"in {source}" if source else "by your most recent sessions"
            yield f"{tried.setting.label} is already {format_value(value)} {where}. Keep it."


def _update(agent: AgentAdvice, settings: Sequence[TriedSetting]) -> str:
    """Return the step of updating the agent, or "" if its version has all of these settings."""
    versions = [tried.needs_version for tried in settings if tried.needs_version]
    if not versions:
        return ""
    needed = max(versions, key=version_numbers)
    return (
        f"update {AGENTS[agent.agent].title} to {needed} or later (your logs show {agent.version})"
    )


def _to_paste(
    agent: AgentAdvice, settings: Sequence[TriedSetting], opening: str
) -> Iterator[Preformatted]:
    """Yield the text to add to each place. A value goes where its present one is set."""
    by_file: dict[str, dict[tuple[str, ...], Value]] = {}
    exports = []
    for tried in settings:
        assert tried.advised
        setting, value, source = tried.setting, tried.advised.value, tried.now.source
        if source.startswith("$") or not setting.path:
            exports.append(f"export {setting.variable}={value}")
        else:
            file = source or with_tilde(AGENTS[agent.agent].files()[0])
            path = tried.now.path or setting.path
            by_file.setdefault(file, {})[path] = str(value) if path[0] == "env" else value
    for file, values in by_file.items():
        if file.endswith(".toml"):
            lines = [f"{path[-1]} = {json.dumps(value)}" for path, value in values.items()]
            in_profile = any(len(path) > 1 for path in values)
            place = "your profile in" if in_profile else "the top of"
            yield Preformatted("\n".join(lines), f"{opening} {place} {file}:")
        else:
            yield Preformatted(json.dumps(_nested(values), indent=2), f"{opening} {file}:")
    if exports:
        yield Preformatted("\n".join(exports), f"{opening} your shell's profile:")


def _nested(values: dict[tuple[str, ...], Value]) -> dict[str, Any]:
    """Turn paths such as (compaction, prune) into nested JSON objects."""
    tree: dict[str, Any] = {}
    for (*groups, last), value in values.items():
        branch = tree
        for group in groups:
            branch = branch.setdefault(group, {})
        branch[last] = value
    return tree
