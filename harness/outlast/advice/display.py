"""Advice in each format."""

import json
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from outlast.advice.advise import NO_USAGE, WORTH, Advice, Advised, AgentAdvice, Effect
from outlast.advice.knobs import AGENTS, Value
from outlast.display.document import Block, Column, Heading, Lines, Preformatted, Table, cells
from outlast.display.figures import cents, change, percent, plural, whole
from outlast.display.result import Result
from outlast.display.text import csv_of
from outlast.importer.serving import UNNAMED

FORMAT = 1
_MOST_NAMED = 3
_UNUSABLE = {NO_USAGE: "with no usage", UNNAMED: "whose log names no model"}
_EMPTY_ROW = dict.fromkeys(("setting", "now", "value", *Effect.__dataclass_fields__))


def advice_result(found: Advised) -> Result:
    def html() -> str:
        from outlast.display.page import bar_chart, html_blocks, html_figure, html_page

        savings = {
            f"{a.agent}: {b.setting}": b.effect.saving for a in found.agents for b in a.advice
        }
        figure = [html_figure("What each change saves, alone", wide=True)] * bool(savings)
        body = [*html_blocks(_blocks(found)), *figure]
        return html_page("advice", body, [bar_chart(savings)] * bool(savings))

    rows = [
        {"agent": each.agent, **_EMPTY_ROW, **row}
        for each in found.agents
        for row in [*map(_row, each.advice)] or [{}]
    ]
    own = {"csv": lambda: csv_of(rows), "html": html}
    return Result(lambda: _data(found), lambda: _blocks(found), own)


def _data(found: Advised) -> dict[str, Any]:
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


def _blocks(found: Advised) -> Iterator[Block]:
    for agent in found.agents:
        yield from _agent(agent)
    yield Lines([*_caveats(found)])
    for agent in found.agents:
        yield from _to_paste(agent)


def _agent(found: AgentAdvice) -> Iterator[Block]:
    error = change(found.replayed_cost / found.recorded_cost - 1)
    yield Heading(
        f"{found.agent}: {cents(found.recorded_cost)} in {plural(found.sessions, 'session')} "
        f"(replayed: {cents(found.replayed_cost)}, {error})"
    )
    if found.agent not in AGENTS:
        command = shlex.join(["outlast", "tune", found.dearest_log])
        yield Preformatted(command, "It has no settings that we know. To find a better strategy:")
        return
    if not found.advice:
        yield Lines([f"The settings are fine: no change would save {percent(WORTH)}."])
    for lossless, caption in ((True, "Loses nothing:"), (False, "Loses something:")):
        if advice := [each for each in found.advice if each.effect.lossless == lossless]:
            yield _table(advice, caption, lossless)
    if len(found.advice) > 1:
        yield Lines([*_together(found)])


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
    headers, rows = cells(columns if lossless else columns + losses, advice)
    return Table(headers, rows, caption=caption, notes=notes)


def _together(found: AgentAdvice) -> Iterator[str]:
    every, lossless = found.together, found.lossless_together
    loss = (
        f"with {plural(every.added_compactions, 'more compaction')}, "
        f"{plural(every.forgotten, 'message')} forgotten and {percent(every.missing)} missing"
    )
    yield f"Together they save {_saved(every)}, {'and lose nothing' if every.lossless else loss}."
    if not every.lossless and sum(each.effect.lossless for each in found.advice) > 1:
        yield f"Those that lose nothing save {_saved(lossless)} together."


def _caveats(found: Advised) -> Iterator[str]:
    if any(not each.effect.lossless for agent in found.agents for each in agent.advice):
        yield (
            "missing: the steps that quote something which the change would have dropped. Fetching "
            "it again is in the cost. It is a floor: an agent relies on more than it quotes."
        )
    if any(agent.advice for agent in found.agents):
        yield (
            "Savings are at today's list prices, had the agent acted just as it did. `now` is "
            "inferred from the logs."
        )
    for model, sessions in found.unpriced.items():
        why = _UNUSABLE.get(model, f"as {model} has no price. Give --prices FILE")
        yield f"Left out {plural(sessions, 'session')} {why}."
    yield from (f"Skipped {each.path}: {each.reason}" for each in found.skipped[:_MOST_NAMED])
    if rest := found.skipped[_MOST_NAMED:]:
        yield f"Skipped {plural(len(rest), 'more file')}, which --format json names."


def _to_paste(found: AgentAdvice) -> Iterator[Block]:
    settings = _settings(found.advice)
    variables = {name: settings.pop(name) for name in [*settings] if name.isupper()}
    if settings:
        file = AGENTS[found.agent].file
        lines = [f"{name} = {json.dumps(value)}" for name, value in settings.items()]
        text = (
            "\n".join(lines) if file.endswith(".toml") else json.dumps(_nested(settings), indent=2)
        )
        yield Preformatted(text, f"Add to {'the top of ' * file.endswith('.toml')}{file}:")
    if variables:
        lines = [f"export {name}={value}" for name, value in variables.items()]
        yield Preformatted("\n".join(lines), f"Set for {found.agent}, in your shell's profile:")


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


def _saved(effect: Effect) -> str:
    return f"{cents(effect.saving)} ({percent(effect.share)})"


def _shown(value: Value) -> str:
    return whole(value) if type(value) is int else str(value).lower()
