"""A check as a table, Markdown, JSON or JUnit."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial
from typing import Any
from xml.etree import ElementTree

from outlast.bench.analysis.arithmetic import error, total
from outlast.bench.ledger.folder import Run
from outlast.bench.ledger.records import FORMAT, TrialKey
from outlast.bench.report.columns import noted_once, readable
from outlast.bench.report.live import namer
from outlast.bench.report.render import report_of
from outlast.errors import CheckFailed
from outlast.gate.check import Check, TrialCheck
from outlast.gate.figures import FigureCheck, fine_percent
from outlast.gate.nightly import Night, ProviderNight
from outlast.io.write.document import BLANK, Block, Column, Heading, Lines, Table, cells
from outlast.io.write.figures import change, dollars, listed, plural, whole
from outlast.io.write.result import CommandResult
from outlast.io.write.terminal import printable
from outlast.io.write.text import as_terminal
from outlast.llm.endpoints.default_cap import DEFAULT_TOKENS

_NOTHING_CHECKED = "no trial could be checked"
_TOLERANCES = {
    **dict.fromkeys(("steps", "turns"), "--endurance-tolerance"),
    **dict.fromkeys(("cost", "uncached_tokens", "prompt_tokens"), "--cost-tolerance"),
    "cached_share": "--cached-tolerance",
    "breaks": "--break-tolerance",
    **dict.fromkeys(("lost", "forgotten"), "--loss-tolerance"),
    "kept": "--kept-tolerance",
    "missing": "--missing-tolerance",
}


def check_result(found: Check) -> CommandResult:
    return CommandResult(
        lambda: {"format": FORMAT, **check_data(found)},
        lambda: check_blocks(found),
        {"junit": lambda: _as_junit(found)},
        _conclusion(found),
        lambda: 0 if found.passed else CheckFailed.exit_code,
    )


def check_data(found: Check) -> dict[str, Any]:
    trials = [
        {
            **trial.key._asdict(),
            "result": trial.result,
            "reasons": _reasons(trial),
            "figures": [asdict(finding) for finding in trial.findings],
        }
        for trial in found.trials
    ]
    return {"passed": found.passed, "trials": trials, "notes": found.notes}


def check_blocks(found: Check) -> Iterator[Block]:
    against = f" against {_place(found.baseline)}" if found.baseline else ""
    yield Heading(f"Check of {_place(found.run)}{against}")
    said = []
    if found.trials:
        name = namer([trial.key for trial in found.trials])
        yield _table(found, name)
        said = [f"{name(t.key)}: {reason}" for t in found.trials for reason in _reasons(t)]
    faults = (line.rstrip(".") + "." for line in said)
    yield Lines([*faults, *found.notes, *_what_to_do(found), _conclusion(found)])


def _what_to_do(found: Check) -> Iterator[str]:
    worse = [each.figure for trial in found.trials for each in trial.findings if each.fault]
    if found.run.path and {"breaks", "cached_share"} & set(worse):
        command = shlex.join(["outlast", "explain", str(found.run.path)])
        yield f"To see what broke the cache: {command}"
    if flags := [*dict.fromkeys(_TOLERANCES[figure] for figure in worse if figure in _TOLERANCES)]:
        yield f"If this is intended, make this run the baseline, or give {listed(flags, 6)}."


def _reasons(trial: TrialCheck) -> list[str]:
    return trial.faults or ([f"not compared, as {trial.skipped}"] if trial.skipped else [])


def _conclusion(found: Check) -> str:
    results = Counter(trial.result for trial in found.trials)
    if found.passed:
        skipped = f", and {results['skipped']:,} skipped" if results["skipped"] else ""
        return f"Passed: {plural(results['passed'], 'trial')}{skipped}."
    if results["failed"]:
        return f"Failed: {results['failed']:,} of {plural(len(found.trials), 'trial')}."
    return f"Failed: {_NOTHING_CHECKED}."


def _place(run: Run) -> str:
    return str(run.path or f"the run of {run.manifest.created}")


def _moved(write: Callable[[float | None], str], finding: FigureCheck) -> str:
    was, now = write(finding.expected), write(finding.value)
    return now if was == now else f"{was} → {now}"


def _drift(finding: FigureCheck) -> str:
    return change(error(finding.expected, finding.value))


_COLUMNS: dict[str, tuple[str, Callable[[FigureCheck], str]]] = {
    "steps": ("steps", partial(_moved, whole)),
    "cost": ("cost", partial(_moved, dollars)),
    "uncached_tokens": ("uncached\ntokens", partial(_moved, whole)),
    "prompt_tokens": ("prompt\ntokens", partial(_moved, whole)),
    "cached_share": ("cached", partial(_moved, fine_percent)),
    "breaks": ("breaks", partial(_moved, whole)),
    "lost": ("lost", partial(_moved, whole)),
    "forgotten": ("forgot", partial(_moved, whole)),
    "kept": ("kept", partial(_moved, fine_percent)),
    "missing": ("missing", partial(_moved, fine_percent)),
    "misses": ("misses", partial(_moved, whole)),
    "prompt_drift": ("prompt\ndrift", _drift),
    "cached_drift": ("cached\ndrift", _drift),
}


def _table(found: Check, name: Callable[[TrialKey], str]) -> Table:
    def cell(figure: str, trial: TrialCheck) -> str:
        write = _COLUMNS[figure][1]
        return next((write(each) for each in trial.findings if each.figure == figure), BLANK)

    columns: list[Column[TrialCheck]] = [
        ("trial", lambda trial: name(trial.key)),
        ("result", lambda trial: "FAILED" if trial.faults else trial.result),
        *((header, partial(cell, figure)) for figure, (header, _) in _COLUMNS.items()),
    ]
    headers, rows = cells(columns, found.trials)
    notes = []
    if any("→" in cell for row in rows for cell in row[2:]):
        notes.append("Baseline → this run. From cost on, over the steps that both completed.")
    return readable(Table(headers, rows, 2, notes=notes, splits=range(2, len(headers))))


def _as_junit(found: Check) -> str:
    suites = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(suites, "testsuite", name="outlast check")

    def add(group: str, name: str, result: str, reasons: list[str]) -> None:
        case = ElementTree.SubElement(suite, "testcase", classname=_xml(group), name=_xml(name))
        if result != "passed":
            tag = "failure" if result == "failed" else "skipped"
            detail = ElementTree.SubElement(case, tag, message=_xml("; ".join(reasons)))
            detail.text = _xml("\n".join(reasons))

    for trial in found.trials:
        scenario, arm, provider, repeat = trial.key
        add(f"{scenario}.{provider}", f"{arm} #{repeat}", trial.result, _reasons(trial))
    # Readers of JUnit take a suite with no failure in it for a pass.
    if not found.passed and suite.find("*/failure") is None:
        add("outlast", "check", "failed", [_NOTHING_CHECKED])
    for count, path in (("tests", "testcase"), ("failures", "*/failure"), ("skipped", "*/skipped")):
        suite.set(count, str(len(suite.findall(path))))
    suite.set("errors", "0")
    if found.notes:
        ElementTree.SubElement(suite, "system-out").text = _xml("\n".join(found.notes))
    ElementTree.indent(suites)
    return str(ElementTree.tostring(suites, "us-ascii", xml_declaration=True), "ascii")


def _xml(text: str) -> str:
    """Without the characters that XML cannot hold, even escaped."""
    return re.sub("[\ufffe\uffff]", "\ufffd", printable(text))


def night_result(night: Night) -> CommandResult:
    trend = report_of(night.trend) if night.trend else None

    def data() -> dict[str, Any]:
        providers = [
            {
                "provider": ran.provider,
                "result": ran.result,
                "message": ran.message,
                "run": str(ran.check.run.path) if ran.check else None,
                "cost": _cost(ran),
                "check": check_data(ran.check) if ran.check else None,
            }
            for ran in night.providers
        ]
        head = {"format": FORMAT, "passed": night.exit_code == 0}
        return {**head, "providers": providers, "trend": trend and trend.data()}

    checks = [block for ran in night.providers if ran.check for block in check_blocks(ran.check)]
    blocks = [*noted_once(checks), *_summary(night)]
    return CommandResult(
        data,
        lambda: [*(trend.blocks() if trend else ()), *blocks],
        {"table": lambda: f"{trend.render('table')}\n\n{as_terminal(blocks)}"} if trend else {},
        _night_conclusion(night),
        lambda: night.exit_code,
    )


def _night_conclusion(night: Night) -> str:
    results = Counter(ran.result for ran in night.providers)
    if bad := [ran.provider for ran in night.providers if ran.result in ("failed", "error")]:
        return f"The night failed, on {listed(bad, len(bad))}."
    if night.budget.overrun:
        return f"The night {night.budget.overrun}."
    if not results["passed"]:
        return "The night failed, as no provider ran. Set a key, or name a local server."
    return f"The night passed, on {plural(results['passed'], 'provider')}."


def _cost(ran: ProviderNight) -> float | None:
    if ran.check is None:
        return None
    return total(c.cost for trial in ran.check.run.trials for c in trial.calls if c.sent)


def _summary(night: Night) -> Iterator[Block]:
    yield Heading("Tonight")
    rows = [
        [ran.provider, ran.result, ran.message, dollars(_cost(ran)) if ran.check else BLANK]
        for ran in night.providers
    ]
    yield Table(["provider", "result", "", "cost"], rows, labels=3)
    budget, lines = night.budget, []
    unpriced = budget.default.used.tokens if budget.default else 0
    if budget.max_cost is not None and (budget.used.cost or not unpriced):
        spent = dollars(max(0, round(budget.used.cost, 9)))
        lines.append(f"{spent} was counted against the cap of {dollars(budget.max_cost)}.")
    if budget.max_tokens is not None:
        lines.append(f"{whole(budget.used.tokens)} of {whole(budget.max_tokens)} tokens were used.")
    if unpriced:
        lines.append(
            f"Servers with no known price used {whole(unpriced)} tokens. "
            f"Their cap is {whole(DEFAULT_TOKENS)}."
        )
    yield Lines([*lines, _night_conclusion(night)])
