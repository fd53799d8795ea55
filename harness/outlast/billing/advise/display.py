"""Advice in each format."""

import json
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from outlast.billing.advise.advise import (
    NO_USAGE,
    WORTH,
    Advice,
    AdviceReport,
    AgentAdvice,
    SettingsEffect,
)
from outlast.billing.advise.agent_settings import AGENTS, Value
from outlast.io.write.document import Block, Column, Heading, Lines, Preformatted, Table, cells
from outlast.io.write.figures import cents, change, listed, percent, plural, whole
from outlast.io.write.result import CommandResult
from outlast.io.write.text import csv_of
from outlast.logs.importer.logged_provider import UNNAMED

FORMAT = 1
_MOST_NAMED = 3
_UNUSABLE = {NO_USAGE: "with no usage", UNNAMED: "whose log names no model"}
_MISSING = (
    "missing: model calls that quote something dropped, which is then fetched again. An agent "
    "needs more than it quotes."
)
_EMPTY_ROW = dict.fromkeys(("setting", "now", "value", *SettingsEffect.__dataclass_fields__))


def advice_result(found: AdviceReport) -> CommandResult:
    rows = [
        {"agent": each.agent, **_EMPTY_ROW, **row}
        for each in found.agents
        for row in [*map(_row, each.advice)] or [{}]
    ]
    own = {"csv": lambda: csv_of(rows), "html": lambda: _page(found)}
    return CommandResult(lambda: _data(found), lambda: _blocks(found), own)


def _data(found: AdviceReport) -> dict[str, Any]:
    agents = [
        {
            **asdict(each),
            "advice": [*map(_row, each.advice)],
            "together": asdict(each.together) | {"settings": _settings(each.advice)},
        }
        for each in found.agents
    ]
    skipped = [asdict(each) for each in found.skipped]
    return {
        "format": FORMAT,
        "agents": agents,
        "unpriced": dict(found.unpriced),
        "skipped": skipped,
    }


def _row(advice: Advice) -> dict[str, Any]:
    named = {"setting": advice.setting, "now": advice.now, "value": advice.value}
    return named | asdict(advice.effect)


def _blocks(found: AdviceReport) -> Iterator[Block]:
    for agent in found.agents:
        yield from _figures(agent)
        yield Lines([*_verdict(agent)])
        yield from _next_steps(agent, found.prices)
    yield Lines([*_caveats(found)])


def _page(found: AdviceReport) -> str:
    from outlast.io.write.charts import bar_chart
    from outlast.io.write.page import html_blocks, html_figure, html_page, html_section

    body, charts = [], []
    for agent in found.agents:
        heading, *tables = _figures(agent)
        body += [*html_blocks([heading]), html_section("verdict", _verdict(agent))]
        body += html_blocks([*tables, *_next_steps(agent, found.prices)])
        if len(agent.advice) > 1:
            charts.append(bar_chart({each.setting: each.effect.saving for each in agent.advice}))
            body.append(html_figure("What each change saves, alone"))
    return html_page("advice", [*body, html_section("caveats", _caveats(found))], charts)


def _figures(found: AgentAdvice) -> Iterator[Block]:
    error = change(found.replayed_cost / found.recorded_cost - 1)
    yield Heading(
        f"{found.agent}: {cents(found.recorded_cost)} in {plural(found.sessions, 'session')} "
        f"(our replay: {cents(found.replayed_cost)}, {error})"
    )
    for lossless, caption in ((True, "Loses nothing:"), (False, "Loses something:")):
        if advice := _those(found, lossless):
            yield _table(advice, caption, lossless)


def _those(found: AgentAdvice, lossless: bool) -> list[Advice]:
    return [each for each in found.advice if each.effect.lossless == lossless]


def _table(advice: Sequence[Advice], caption: str, lossless: bool) -> Table:
    columns: list[Column[Advice]] = [
        ("setting", lambda each: each.setting),
        ("now", lambda each: _shown(each.now)),
        ("advised", lambda each: _shown(each.value)),
        ("saves", lambda each: cents(each.effect.saving)),
        ("share", lambda each: percent(each.effect.share)),
        ("sessions\nhelped", lambda each: whole(each.effect.helps)),
        ("hurt", lambda each: whole(each.effect.hurts)),
    ]
    losses: list[Column[Advice]] = [
        ("added\ncompactions", lambda each: whole(each.effect.added_compactions)),
        ("messages\nforgotten", lambda each: whole(each.effect.forgotten)),
        ("missing", lambda each: percent(each.effect.missing)),
    ]
    notes = [f"{each.setting} {each.loses}." for each in advice if each.loses and not lossless]
    notes += [_MISSING] * (not lossless)
    headers, rows = cells(columns if lossless else columns + losses, advice)
    return Table(headers, rows, caption=caption, notes=notes)


def _verdict(found: AgentAdvice) -> Iterator[str]:
    if found.agent not in AGENTS:
        yield "Verdict: none, as we do not know this agent's settings."
        return
    free, lossy, every = _those(found, True), _those(found, False), found.together
    if free:
        saved = _saved(found.lossless_together)
        yield f"Verdict: set {_changes(free)}. That saves {saved}, and loses nothing."
    elif lossy:
        yield f"Verdict: no change saves {percent(WORTH)} without losing something."
    else:
        yield f"Verdict: the settings are fine. No change would save {percent(WORTH)}."
    if lossy:
        losses = [
            *[plural(every.added_compactions, "more compaction")] * (every.added_compactions > 0),
            *[f"{plural(every.forgotten, 'message')} of yours forgotten"] * bool(every.forgotten),
            f"{percent(every.missing)} missing",
        ]
        saves = "as well makes that" if free else "saves"
        yield f"Setting {_changes(lossy)} {saves} {_saved(every)}, with {listed(losses)}."
    advised = _settings(found.advice)
    if rest := [knob.setting for knob in AGENTS[found.agent].knobs if knob.setting not in advised]:
        yield f"No better value was found for {listed(rest)}."


def _changes(advice: Sequence[Advice]) -> str:
    return listed([f"{each.setting} to {_shown(each.value)}" for each in advice])


def _caveats(found: AdviceReport) -> Iterator[str]:
    if any(agent.advice for agent in found.agents):
        yield (
            "Savings are at today's list prices, had the agent acted just as it did. `now` is "
            "inferred from the logs."
        )
    if found.agents:
        yield "Abandoned branches and side calls are not replayed, so `spend` may show more."
    for model, sessions in found.unpriced.items():
        why = _UNUSABLE.get(model, f"as {model} has no price. Give --prices FILE")
        yield f"Left out {plural(sessions, 'session')} {why}."
    yield from (f"Skipped {each.path}: {each.reason}" for each in found.skipped[:_MOST_NAMED])
    if rest := found.skipped[_MOST_NAMED:]:
        yield f"Skipped {plural(len(rest), 'more file')}, which --format json names."


def _next_steps(found: AgentAdvice, prices: Path | None) -> Iterator[Block]:
    """What loses something is pasted apart, so that nobody takes it unawares."""
    if found.agent not in AGENTS:
        flags = ["--prices", str(prices)] if prices else []
        command = shlex.join(["outlast", "tune", found.dearest_log, *flags])
        yield Preformatted(command, "To find a better strategy for it:")
    for lossless, opening in ((True, "Add to"), (False, "If you accept the loss, add to")):
        settings = _settings(_those(found, lossless))
        variables = {name: settings.pop(name) for name in [*settings] if name.isupper()}
        if settings:
            file = AGENTS[found.agent].file
            is_toml = file.endswith(".toml")
            lines = [f"{name} = {json.dumps(value)}" for name, value in settings.items()]
            text = "\n".join(lines) if is_toml else json.dumps(_nested(settings), indent=2)
            yield Preformatted(text, f"{opening} {'the top of ' * is_toml}{file}:")
        if variables:
            lines = [f"export {name}={value}" for name, value in variables.items()]
            yield Preformatted("\n".join(lines), f"{opening} your shell's profile:")


def _settings(advice: Sequence[Advice]) -> dict[str, Value]:
    return {each.setting: each.value for each in advice}


def _nested(settings: dict[str, Value]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for name, value in settings.items():
        *groups, last = name.split(".")
        branch = tree
        for group in groups:
            branch = branch.setdefault(group, {})
        branch[last] = value
    return tree


def _saved(effect: SettingsEffect) -> str:
    return f"{cents(effect.saving)} ({percent(effect.share)})"


def _shown(value: Value) -> str:
    return whole(value) if type(value) is int else str(value).lower()
