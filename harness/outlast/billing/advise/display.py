"""Renders the result of `outlast advise` as a table, Markdown, JSON, CSV or HTML."""

from collections.abc import Iterator
from dataclasses import asdict, fields
from typing import Any

from outlast.billing.advise.advise import (
    MIN_BREAK_EVEN,
    MIN_SAVING,
    SHARE_OF_BEST,
    AdviceReport,
    AgentAdvice,
    Objection,
    SettingsPlan,
    TriedSetting,
    TriedValue,
)
from outlast.billing.advise.effects import SettingsEffect
from outlast.billing.advise.sessions import NO_USAGE
from outlast.billing.advise.verdict import (
    format_span,
    format_value,
    next_steps,
    signed_cents,
    verdict,
)
from outlast.io.write.document import BLANK, Block, Column, Heading, Lines, Table, cells
from outlast.io.write.formatting import cents, change, count, listed, percent, plural, whole
from outlast.io.write.result import CommandResult
from outlast.io.write.text import csv_of
from outlast.llm.providers.price_book import UNNAMED
from outlast.llm.providers.public_prices import UPGRADE

FORMAT = 1
_MOST_NAMED = 3
_UNUSABLE = {NO_USAGE: "with no usage", UNNAMED: "whose log names no model"}
_OBJECTIONS: dict[Objection, str] = {
    "does_not_finish": "a session overflows",
    "saves_too_little": f"saves under {percent(MIN_SAVING)}",
    "unsure": "unsure; try --all",
    "missing_too_much": "too much missing",
    "break_even_too_low": f"break-even under {percent(MIN_BREAK_EVEN)}",
}
_SPANS = ("interval", "range")
_CSV_KEYS = ("setting", "now", "value", *(field.name for field in fields(SettingsEffect)))


def advice_result(report: AdviceReport) -> CommandResult:
    """Make the report of the advice, in every format."""
    renderers = {"csv": lambda: csv_of([*_csv_rows(report)]), "html": lambda: _html_report(report)}
    return CommandResult(lambda: _as_json(report), lambda: _blocks(report), renderers)


def _as_json(report: AdviceReport) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "agents": [*map(_agent_data, report.agents)],
        "unpriced": dict(report.unpriced),
        "skipped": [asdict(file) for file in report.skipped],
    }


def _agent_data(agent: AgentAdvice) -> dict[str, Any]:
    others = (tried for tried in agent.tried if not tried.advised)
    return {
        "agent": agent.agent,
        "version": agent.version or None,
        "sessions": agent.sessions,
        "replayed_sessions": agent.replayed_sessions,
        "sampled": agent.is_sampled,
        "recorded_cost": agent.recorded_cost,
        "replayed_cost": agent.replayed_cost,
        "dearest_log": agent.dearest_log,
        "advice": [_advice_data(*advice) for advice in agent.advice],
        "not_advised": [_setting_data(each) | {"already_set": each.already_set} for each in others],
        "together": _plan_data(agent.together),
        "lossless_together": _plan_data(agent.lossless_together),
    }


def _advice_data(tried: TriedSetting, advised: TriedValue) -> dict[str, Any]:
    data = _setting_data(tried) | {"value": advised.value} | asdict(advised.effect)
    return data | {"range": tried.range, "needs_version": tried.needs_version}


def _setting_data(tried: TriedSetting) -> dict[str, Any]:
    return {
        "setting": tried.setting.name,
        "now": tried.now.value,
        "now_from": tried.now.source or "logs",
        "options": [
            {"value": value, **asdict(effect), "objection": objection}
            for value, effect, objection in tried.options
        ],
    }


def _plan_data(plan: SettingsPlan) -> dict[str, Any]:
    return asdict(plan.effect) | {"range": plan.range, "settings": dict(plan.settings)}


def _csv_rows(report: AdviceReport) -> Iterator[dict[str, Any]]:
    """Yield a row for each piece of advice. An agent with no advice still gets one."""
    for agent in report.agents:
        for advice in [_advice_data(*advice) for advice in agent.advice] or [{}]:
            row = {key: advice.get(key) for key in _CSV_KEYS if key not in _SPANS}
            for span in _SPANS:
                row[f"{span}_low"], row[f"{span}_high"] = advice.get(span) or (None, None)
            yield {"agent": agent.agent, **row, "needs_version": advice.get("needs_version")}


def _blocks(report: AdviceReport) -> Iterator[Block]:
    for agent in report.agents:
        yield _heading(agent)
        yield Lines([*verdict(agent), *_sample_note(agent)])
        yield from next_steps(agent, report.prices)
        yield from _choices(agent)
    yield Lines([*_caveats(report)])


def _html_report(report: AdviceReport) -> str:
    """Return a page with every agent's answer first, then the values tried, and then caveats."""
    from outlast.io.write.charts import bar_chart
    from outlast.io.write.page import html_blocks, html_figure, html_page, html_section

    body: list[str] = []
    charts = []
    for agent in report.agents:
        body += html_blocks([_heading(agent)])
        body.append(html_section("verdict", [*verdict(agent), *_sample_note(agent)]))
        body += html_blocks(next_steps(agent, report.prices))
    for agent in report.agents:
        if choices := [*_choices(agent)]:
            body += html_blocks([Heading(f"{agent.agent}: the values tried"), *choices])
        if len(agent.advice) > 1:
            savings = {tried.setting.label: value.effect.saving for tried, value in agent.advice}
            charts.append(bar_chart(savings))
            body.append(html_figure("What each advised change saves, alone"))
    return html_page("advice", [*body, html_section("caveats", _caveats(report))], charts)


def _heading(agent: AgentAdvice) -> Heading:
    error = change(agent.replayed_cost / agent.recorded_cost - 1)
    return Heading(
        f"{agent.agent}: {cents(agent.recorded_cost)} in {plural(agent.sessions, 'session')} "
        f"(our replay: {cents(agent.replayed_cost)}, {error})"
    )


def _sample_note(agent: AgentAdvice) -> Iterator[str]:
    if agent.is_sampled:
        yield (
            f"These figures come from a sample of {whole(agent.replayed_sessions)} sessions, drawn "
            "by cost. --seed draws another, and --all replays every session."
        )


def _has_a_saving(tried: TriedSetting) -> bool:
    return any(option.effect.share >= MIN_SAVING for option in tried.options)


def _choices(agent: AgentAdvice) -> Iterator[Block]:
    """Yield a table for each setting of which some value saves, and a line for the others."""
    advised = [tried for tried, _ in agent.advice]
    rejected = [tried for tried in agent.tried if not tried.advised and _has_a_saving(tried)]
    yield from (_table(tried, agent) for tried in advised + rejected)
    rest = [
        tried.setting.label
        for tried in agent.tried
        if tried.options and not (_has_a_saving(tried) or tried.already_set)
    ]
    if rest:
        yield Lines([f"No other value of {listed(rest)} saves {percent(MIN_SAVING)}."])


def _table(tried: TriedSetting, agent: AgentAdvice) -> Table:
    def interval(option: TriedValue) -> str:
        return format_span(option.effect.interval) if option.effect.interval else BLANK

    def compactions(option: TriedValue) -> str:
        added, sessions = option.effect.added_compactions, option.effect.changed_sessions
        return count(round(max(0, added) / (sessions or 1), 1))

    def break_even(option: TriedValue) -> str:
        return f"+{option.effect.break_even:,.0%}" if option.effect.break_even else BLANK

    sessions = "sampled\nsessions" if agent.is_sampled else "sessions"
    columns: list[Column[TriedValue]] = [
        ("value", lambda option: format_value(option.value)),
        ("", lambda option: _remark(tried, option)),
        ("saves", lambda option: signed_cents(option.effect.saving)),
        ("share", lambda option: f"{option.effect.share:z.1%}"),
        ("95% interval", interval),
        (f"{sessions}\nchanged", lambda option: whole(option.effect.changed_sessions)),
        ("of them\ncost more", lambda option: whole(option.effect.hurts)),
    ]
    setting = tried.setting
    if setting.threshold:
        columns.append(("more\ncompactions\nin each", compactions))
    if setting.loses:
        columns.append(("missing", lambda option: _missing(option.effect.missing)))
        columns.append(("break-\neven", break_even))
    headers, rows = cells(columns, tried.options)
    loss = f"A change {setting.loses}" if setting.loses else "A change loses nothing"
    caption = f"{setting.label} is {format_value(tried.now.value)} now. {loss}."
    return Table(headers, rows, labels=2, caption=caption)


def _missing(share: float | None) -> str:
    return percent(share) if share is None else f"{share:.1%}"


def _remark(tried: TriedSetting, option: TriedValue) -> str:
    """Return why a value is advised or is not."""
    if option.objection:
        return _OBJECTIONS[option.objection]
    if not tried.advised:
        return "adds nothing to the rest"
    if option is tried.advised:
        return "advised"
    is_milder = tried.options.index(option) < tried.options.index(tried.advised)
    return "milder" if is_milder else "harsher"


def _caveats(report: AdviceReport) -> Iterator[str]:
    shown = [tried for agent in report.agents for tried in agent.tried if _has_a_saving(tried)]
    if any(tried.setting.loses for tried in shown):
        yield (
            "missing: the steps of the changed sessions that quote something dropped, which is "
            f"then fetched again. --max-missing allows {100 * report.most_missing:g}%."
        )
        yield (
            "break-even: how many more steps in those sessions would cancel the saving. An agent "
            "that has lost text may well take more."
        )
        yield (
            f"advised: the smallest change that saves at least {percent(SHARE_OF_BEST)} as much as "
            "the best one."
        )
    if shown:
        yield "Savings are at list prices, and assume that the agent would take the same steps."
    if any(not tried.now.source for tried in shown):
        yield "Where no settings file gave the present value, it is inferred from your newest logs."
    if report.agents:
        yield (
            "`spend` may show a larger bill, since it also counts abandoned branches and side "
            "calls such as titles."
        )
    for model, sessions in report.unpriced.items():
        fix = f"Give --prices FILE, or for a new model try `{UPGRADE}`"
        why = _UNUSABLE.get(model, f"as {model} has no price. {fix}")
        yield f"Left out {plural(sessions, 'session')} {why}."
    yield from (f"Skipped {file.path}: {file.reason}" for file in report.skipped[:_MOST_NAMED])
    if rest := report.skipped[_MOST_NAMED:]:
        yield f"Skipped {plural(len(rest), 'more file')}, which --format json names."
