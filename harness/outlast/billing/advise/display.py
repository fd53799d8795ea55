"""Renders the result of `outlast advise` as a table, Markdown, JSON, CSV or HTML."""

import json
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from outlast.billing.advise.advise import (
    MIN_SAVING,
    NO_USAGE,
    Advice,
    AdviceReport,
    AgentAdvice,
    SettingsEffect,
)
from outlast.billing.advise.agent_settings import AGENTS, Value
from outlast.io.write.document import Block, Column, Heading, Lines, Preformatted, Table, cells
from outlast.io.write.formatting import cents, change, listed, percent, plural, whole
from outlast.io.write.result import CommandResult
from outlast.io.write.text import csv_of
from outlast.llm.providers.price_book import UNNAMED
from outlast.llm.providers.public_prices import UPGRADE

FORMAT = 1
_MOST_NAMED = 3
_UNUSABLE = {NO_USAGE: "with no usage", UNNAMED: "whose log names no model"}
_MISSING_NOTE = (
    "missing: model calls that quote something dropped, which is then fetched again. An agent "
    "needs more than it quotes."
)
_EMPTY_ROW = dict.fromkeys(("setting", "now", "value", *SettingsEffect.__dataclass_fields__))


def advice_result(report: AdviceReport) -> CommandResult:
    """Make the report of the advice. In CSV, an agent with no advice still gets one row."""
    rows = [
        {"agent": agent.agent, **_EMPTY_ROW, **row}
        for agent in report.agents
        for row in [*map(_row, agent.advice)] or [{}]
    ]
    renderers = {"csv": lambda: csv_of(rows), "html": lambda: _html_report(report)}
    return CommandResult(lambda: _as_json(report), lambda: _blocks(report), renderers)


def _as_json(report: AdviceReport) -> dict[str, Any]:
    agents = [
        {
            **asdict(agent),
            "advice": [*map(_row, agent.advice)],
            "together": asdict(agent.together) | {"settings": _settings(agent.advice)},
        }
        for agent in report.agents
    ]
    skipped = [asdict(file) for file in report.skipped]
    return {
        "format": FORMAT,
        "agents": agents,
        "unpriced": dict(report.unpriced),
        "skipped": skipped,
    }


def _row(advice: Advice) -> dict[str, Any]:
    named = {"setting": advice.setting, "now": advice.now, "value": advice.value}
    return named | asdict(advice.effect)


def _blocks(report: AdviceReport) -> Iterator[Block]:
    for agent in report.agents:
        yield from _figures(agent)
        yield Lines([*_verdict(agent)])
        yield from _next_steps(agent, report.prices)
    yield Lines([*_caveats(report)])


def _html_report(report: AdviceReport) -> str:
    from outlast.io.write.charts import bar_chart
    from outlast.io.write.page import html_blocks, html_figure, html_page, html_section

    body, charts = [], []
    for agent in report.agents:
        heading, *tables = _figures(agent)
        body += [*html_blocks([heading]), html_section("verdict", _verdict(agent))]
        body += html_blocks([*tables, *_next_steps(agent, report.prices)])
        if len(agent.advice) > 1:
            charts.append(
                bar_chart({advice.setting: advice.effect.saving for advice in agent.advice})
            )
            body.append(html_figure("What each change saves, alone"))
    return html_page("advice", [*body, html_section("caveats", _caveats(report))], charts)


def _figures(agent: AgentAdvice) -> Iterator[Block]:
    error = change(agent.replayed_cost / agent.recorded_cost - 1)
    yield Heading(
        f"{agent.agent}: {cents(agent.recorded_cost)} in {plural(agent.sessions, 'session')} "
        f"(our replay: {cents(agent.replayed_cost)}, {error})"
    )
    for lossless, caption in ((True, "Loses nothing:"), (False, "Loses something:")):
        if advice := _advice_by_loss(agent, lossless):
            yield _table(advice, caption, lossless)


def _advice_by_loss(agent: AgentAdvice, lossless: bool) -> list[Advice]:
    return [item for item in agent.advice if item.effect.lossless == lossless]


def _table(advice: Sequence[Advice], caption: str, lossless: bool) -> Table:
    columns: list[Column[Advice]] = [
        ("setting", lambda item: item.setting),
        ("now", lambda item: _format_value(item.now)),
        ("advised", lambda item: _format_value(item.value)),
        ("saves", lambda item: cents(item.effect.saving)),
        ("share", lambda item: percent(item.effect.share)),
        ("sessions\nhelped", lambda item: whole(item.effect.helps)),
        ("hurt", lambda item: whole(item.effect.hurts)),
    ]
    losses: list[Column[Advice]] = [
        ("added\ncompactions", lambda item: whole(item.effect.added_compactions)),
        ("messages\nforgotten", lambda item: whole(item.effect.forgotten)),
        ("missing", lambda item: percent(item.effect.missing)),
    ]
    notes = [f"{item.setting} {item.loses}." for item in advice if item.loses and not lossless]
    if not lossless:
        notes.append(_MISSING_NOTE)
    headers, rows = cells(columns if lossless else columns + losses, advice)
    return Table(headers, rows, caption=caption, notes=notes)


def _verdict(agent: AgentAdvice) -> Iterator[str]:
    if agent.agent not in AGENTS:
        yield "Verdict: none, as we do not know this agent's settings."
        return
    lossless = _advice_by_loss(agent, lossless=True)
    lossy = _advice_by_loss(agent, lossless=False)
    combined = agent.together
    if lossless:
        saved = _format_saving(agent.lossless_together)
        yield f"Verdict: set {_format_changes(lossless)}. That saves {saved}, and loses nothing."
    elif lossy:
        yield f"Verdict: no change saves {percent(MIN_SAVING)} without losing something."
    else:
        yield f"Verdict: the settings are fine. No change would save {percent(MIN_SAVING)}."
    if lossy:
        losses = []
        if combined.added_compactions > 0:
            losses.append(plural(combined.added_compactions, "more compaction"))
        if combined.forgotten:
            losses.append(f"{plural(combined.forgotten, 'message')} of yours forgotten")
        losses.append(f"{percent(combined.missing)} missing")
        saves = "as well makes that" if lossless else "saves"
        saved = _format_saving(combined)
        yield f"Setting {_format_changes(lossy)} {saves} {saved}, with {listed(losses)}."
    advised = _settings(agent.advice)
    if rest := [
        setting.name for setting in AGENTS[agent.agent].settings if setting.name not in advised
    ]:
        yield f"No better value was found for {listed(rest)}."


def _format_changes(advice: Sequence[Advice]) -> str:
    return listed([f"{item.setting} to {_format_value(item.value)}" for item in advice])


def _caveats(report: AdviceReport) -> Iterator[str]:
    if any(agent.advice for agent in report.agents):
        yield (
            "Savings are at today's list prices, had the agent acted just as it did. `now` is "
            "inferred from the logs."
        )
    if report.agents:
        yield "Abandoned branches and side calls are not replayed, so `spend` may show more."
    for model, sessions in report.unpriced.items():
        fix = f"Give --prices FILE, or for a new model try `{UPGRADE}`"
        why = _UNUSABLE.get(model, f"as {model} has no price. {fix}")
        yield f"Left out {plural(sessions, 'session')} {why}."
    yield from (f"Skipped {file.path}: {file.reason}" for file in report.skipped[:_MOST_NAMED])
    if rest := report.skipped[_MOST_NAMED:]:
        yield f"Skipped {plural(len(rest), 'more file')}, which --format json names."


def _next_steps(agent: AgentAdvice, prices: Path | None) -> Iterator[Block]:
    """Yield the settings to paste. Lossy ones come separately, so nobody takes them unawares."""
    if agent.agent not in AGENTS:
        flags = ["--prices", str(prices)] if prices else []
        command = shlex.join(["outlast", "tune", agent.dearest_log, *flags])
        yield Preformatted(command, "To find a better strategy for it:")
    for lossless, opening in ((True, "Add to"), (False, "If you accept the loss, add to")):
        settings = _settings(_advice_by_loss(agent, lossless))
        variables = {name: settings.pop(name) for name in [*settings] if name.isupper()}
        if settings:
            file = AGENTS[agent.agent].file
            is_toml = file.endswith(".toml")
            lines = [f"{name} = {json.dumps(value)}" for name, value in settings.items()]
            text = "\n".join(lines) if is_toml else json.dumps(_nested(settings), indent=2)
            place = f"the top of {file}" if is_toml else file
            yield Preformatted(text, f"{opening} {place}:")
        if variables:
            lines = [f"export {name}={value}" for name, value in variables.items()]
            yield Preformatted("\n".join(lines), f"{opening} your shell's profile:")


def _settings(advice: Sequence[Advice]) -> dict[str, Value]:
    return {item.setting: item.value for item in advice}


def _nested(settings: dict[str, Value]) -> dict[str, Any]:
    """Turn dotted names such as `compaction.prune` into nested JSON objects."""
    tree: dict[str, Any] = {}
    for name, value in settings.items():
        *groups, last = name.split(".")
        branch = tree
        for group in groups:
            branch = branch.setdefault(group, {})
        branch[last] = value
    return tree


def _format_saving(effect: SettingsEffect) -> str:
    return f"{cents(effect.saving)} ({percent(effect.share)})"


def _format_value(value: Value) -> str:
    return whole(value) if type(value) is int else str(value).lower()
