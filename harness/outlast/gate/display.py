"""Renders the result of `outlast check` as a table, Markdown, JSON or JUnit."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial
from typing import Any
from xml.etree import ElementTree

from outlast.bench.analysis.arithmetic import relative_error
from outlast.bench.ledger.folder import Run
from outlast.bench.ledger.records import FORMAT, TrialKey
from outlast.bench.report.columns import with_useful_columns
from outlast.bench.report.misses_and_stalls import trial_namer
from outlast.errors import CheckFailed
from outlast.gate.check import Check, TrialCheck
from outlast.gate.figures import FigureCheck
from outlast.io.write.document import (
    BLANK,
    Block,
    Column,
    Heading,
    Lines,
    Preformatted,
    Table,
    cells,
)
from outlast.io.write.formatting import change, dollars, fine_percent, listed, plural, whole
from outlast.io.write.result import CommandResult
from outlast.io.write.terminal import printable

_NOTHING_CHECKED = "no trial could be checked"
_RECORD_AGAIN = "Record the baseline again, from the code that it measured, with:"
_TOLERANCE_FLAGS = {
    **dict.fromkeys(("steps", "turns"), "--endurance-tolerance"),
    **dict.fromkeys(("cost", "uncached_tokens", "prompt_tokens"), "--cost-tolerance"),
    "cached_share": "--cached-tolerance",
    "breaks": "--break-tolerance",
    **dict.fromkeys(("lost", "forgotten"), "--loss-tolerance"),
    "kept": "--kept-tolerance",
    "missing": "--missing-tolerance",
}


def check_result(check: Check) -> CommandResult:
    """The result of `outlast check`, in every format and with its exit code."""
    return CommandResult(
        lambda: {"format": FORMAT, **check_data(check)},
        lambda: check_blocks(check),
        {"junit": lambda: _as_junit(check)},
        _conclusion(check),
        lambda: 0 if check.passed else CheckFailed.exit_code,
    )


def check_data(check: Check) -> dict[str, Any]:
    """A check as JSON data."""
    trials = [
        {
            **trial.key._asdict(),
            "result": trial.result,
            "reasons": _reasons(trial),
            "figures": [asdict(checked) for checked in trial.figures],
        }
        for trial in check.trials
    ]
    return {"passed": check.passed, "trials": trials, "notes": _notes_with_command(check)}


def check_blocks(check: Check) -> Iterator[Block]:
    """A check as a heading, a table of trials, and the reasons and notes beneath it."""
    against = f" against {_run_label(check.baseline)}" if check.baseline else ""
    yield Heading(f"Check of {_run_label(check.run)}{against}")
    reasons = []
    if check.trials:
        name_of = trial_namer([trial.key for trial in check.trials])
        yield _table(check, name_of)
        for trial in check.trials:
            reasons += [f"{name_of(trial.key)}: {reason}" for reason in _reasons(trial)]
    sentences = [reason.rstrip(".") + "." for reason in reasons]
    lines = [*sentences, *check.notes, *_next_steps(check)]
    if check.record_again:
        yield Lines(lines)
        # Lines are wrapped, which would break a long command when it is pasted.
        yield Preformatted(check.record_again, _RECORD_AGAIN)
        yield Lines([_conclusion(check)])
    else:
        yield Lines([*lines, _conclusion(check)])


def _notes_with_command(check: Check) -> list[str]:
    """The notes, and any command that records the baseline again, for JSON and JUnit."""
    if check.record_again:
        return [*check.notes, f"{_RECORD_AGAIN} {check.record_again}"]
    return check.notes


def _next_steps(check: Check) -> Iterator[str]:
    figures = [checked for trial in check.trials for checked in trial.figures]
    worse = [checked.figure for checked in figures if checked.fault]
    if check.run.path and {"breaks", "cached_share"} & set(worse):
        command = shlex.join(["outlast", "explain", str(check.run.path)])
        yield f"To see what broke the cache: {command}"
    flags = [_TOLERANCE_FLAGS[figure] for figure in worse if figure in _TOLERANCE_FLAGS]
    if flags:
        choices = listed(list(dict.fromkeys(flags)), 6)
        yield f"If this is intended, make this run the baseline, or give {choices}."


def _reasons(trial: TrialCheck) -> list[str]:
    """Why the trial failed or was skipped. The list is empty if it passed."""
    if trial.faults:
        return trial.faults
    return [f"not compared, as {trial.skipped}"] if trial.skipped else []


def _conclusion(check: Check) -> str:
    results = Counter(trial.result for trial in check.trials)
    if check.passed:
        skipped = f", and {results['skipped']:,} skipped" if results["skipped"] else ""
        return f"Passed: {plural(results['passed'], 'trial')}{skipped}."
    if results["failed"]:
        return f"Failed: {results['failed']:,} of {plural(len(check.trials), 'trial')}."
    return f"Failed: {_NOTHING_CHECKED}."


def _run_label(run: Run) -> str:
    return str(run.path or f"the run of {run.manifest.created}")


def _old_and_new(as_text: Callable[[float | None], str], checked: FigureCheck) -> str:
    old, new = as_text(checked.expected), as_text(checked.value)
    return new if old == new else f"{old} → {new}"


def _drift(checked: FigureCheck) -> str:
    return change(relative_error(checked.expected, checked.value))


# Each figure's column has a header, and a function that writes its cell.
_COLUMNS: dict[str, tuple[str, Callable[[FigureCheck], str]]] = {
    "steps": ("steps", partial(_old_and_new, whole)),
    "cost": ("cost", partial(_old_and_new, dollars)),
    "uncached_tokens": ("uncached\ntokens", partial(_old_and_new, whole)),
    "prompt_tokens": ("prompt\ntokens", partial(_old_and_new, whole)),
    "cached_share": ("cached", partial(_old_and_new, fine_percent)),
    "breaks": ("breaks", partial(_old_and_new, whole)),
    "lost": ("lost", partial(_old_and_new, whole)),
    "forgotten": ("forgot", partial(_old_and_new, whole)),
    "kept": ("kept", partial(_old_and_new, fine_percent)),
    "missing": ("missing", partial(_old_and_new, fine_percent)),
    "misses": ("misses", partial(_old_and_new, whole)),
    "prompt_drift": ("prompt\ndrift", _drift),
    "cached_drift": ("cached\ndrift", _drift),
}


def _table(check: Check, name: Callable[[TrialKey], str]) -> Table:
    def cell(figure: str, trial: TrialCheck) -> str:
        _, as_text = _COLUMNS[figure]
        matching = [checked for checked in trial.figures if checked.figure == figure]
        return as_text(matching[0]) if matching else BLANK

    columns: list[Column[TrialCheck]] = [
        ("trial", lambda trial: name(trial.key)),
        ("result", lambda trial: "FAILED" if trial.faults else trial.result),
        *((header, partial(cell, figure)) for figure, (header, _) in _COLUMNS.items()),
    ]
    headers, rows = cells(columns, check.trials)
    notes = []
    if any("→" in cell for row in rows for cell in row[2:]):
        notes.append(
            "An arrow goes from the baseline to this run. All figures but steps cover only the "
            "steps that both completed."
        )
    return with_useful_columns(
        Table(headers, rows, labels=2, notes=notes, splits=range(2, len(headers)))
    )


def _as_junit(check: Check) -> str:
    suites = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(suites, "testsuite", name="outlast check")

    def add_case(group: str, name: str, result: str, reasons: list[str]) -> None:
        case = ElementTree.SubElement(
            suite, "testcase", classname=_xml_safe(group), name=_xml_safe(name)
        )
        if result != "passed":
            tag = "failure" if result == "failed" else "skipped"
            detail = ElementTree.SubElement(case, tag, message=_xml_safe("; ".join(reasons)))
            detail.text = _xml_safe("\n".join(reasons))

    for trial in check.trials:
        scenario, arm, provider, repeat = trial.key
        add_case(f"{scenario}.{provider}", f"{arm} #{repeat}", trial.result, _reasons(trial))
    # Readers of JUnit take a suite with no failure in it for a pass.
    if not check.passed and suite.find("*/failure") is None:
        add_case("outlast", "check", "failed", [_NOTHING_CHECKED])
    for count, path in (("tests", "testcase"), ("failures", "*/failure"), ("skipped", "*/skipped")):
        suite.set(count, str(len(suite.findall(path))))
    suite.set("errors", "0")
    if notes := _notes_with_command(check):
        ElementTree.SubElement(suite, "system-out").text = _xml_safe("\n".join(notes))
    ElementTree.indent(suites)
    return str(ElementTree.tostring(suites, "us-ascii", xml_declaration=True), "ascii")


def _xml_safe(text: str) -> str:
    """The text without the characters that XML cannot hold, even escaped."""
    return re.sub("[\ufffe\uffff]", "\ufffd", printable(text))
