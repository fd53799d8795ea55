"""Reports a spot check: its figures, what they show, and the answers that the model gave."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from outlast.bench.analysis.arithmetic import total
from outlast.bench.analysis.arm_totals import ArmTotals
from outlast.bench.analysis.run_analysis import ArmComparison, RunAnalysis
from outlast.bench.analysis.spot_check import LEAST_PAIRS, SpotAnswers, SpotCheck, SpotPair
from outlast.bench.ledger.folder import Run, StoredTrial
from outlast.bench.ledger.records import FORMAT
from outlast.io.write.document import BLANK, Block, Column, Heading, Lines, Table, cells
from outlast.io.write.formatting import dollars, listed, plural, whole
from outlast.io.write.result import CommandResult
from outlast.io.write.terminal import printable

_MOST_EXAMPLES = 3
_EXAMPLE_CHARACTERS = 90
_RESULTS = {
    "worse": "worse",
    "passed": "passed",
    "unsettled": "not settled",
    "nothing_learnt": "nothing learnt",
}
_NOTES = [
    "agreed: the model's next action, with the arm's prompt, was the script's.",
    "fetched: it asked again for something dropped, which counts as a tie with the control.",
    "control: the same step, asked with the whole history.",
    "difference: the arm's agreement minus the control's, in points, with its 95% interval.",
]


def spot_check_blocks(analysis: RunAnalysis, deciding: Sequence[ArmComparison]) -> Iterator[Block]:
    """Yield the report's section on the spot check of each comparison, if the run had one."""
    if not analysis.run.manifest.spot_check_models:
        return
    for compared in deciding:
        place = f" of {compared.scenario or 'all scenarios'} on {compared.provider}"
        yield Heading(f"Spot check{place if len(deciding) > 1 else ''}")
        answers = _answers_by_arm(compared)
        checks = {arm: answers[arm].figures() for arm in answers}
        if asked := {arm: check for arm, check in checks.items() if check.steps}:
            yield _table(asked)
        yield Lines([*_findings(checks, compared)])
        for arm in asked:
            yield from _examples(arm, answers[arm].pairs)
    scenarios = analysis.run.manifest.scenarios
    if inline := [name for name in scenarios if scenarios[name].tool_style == "inline"]:
        yield Lines([f"With `tool_style: inline`, {listed(inline)} has no tool call to ask about."])
    yield Lines([_cost_line(analysis.run)])


def spot_check_rows(compared: ArmComparison) -> Iterator[dict[str, Any]]:
    """Yield the JSON row of each arm's spot check, over all of its trials in a comparison."""
    for arm, answers in _answers_by_arm(compared).items():
        place = {"scenario": compared.scenario, "arm": arm, "provider": compared.provider}
        yield place | asdict(answers.figures())


def answers_result(trials: Sequence[StoredTrial]) -> CommandResult:
    """Return every pair of answers that these trials' spot checks got, for `outlast show`."""
    pairs = [(trial.start.key, pair) for trial in trials for pair in SpotPair.all_of(trial)]
    rows = [
        key._asdict()
        | {"turn": pair.turn, "step": pair.step, "call": pair.call, "expected": pair.expected}
        | {"outcome": pair.arm.outcome, "answer": pair.arm.text}
        | {"control_outcome": pair.control.outcome, "control_answer": pair.control.text}
        for key, pair in pairs
    ]

    def blocks() -> Iterator[Block]:
        for key in dict.fromkeys(key for key, _ in pairs):
            yield Heading(f"{key}: spot check")
            for pair in (pair for other, pair in pairs if other == key):
                yield Lines([*map(printable, _pair_lines(pair))])
        yield Lines(["--call N prints what a call sent." if pairs else "No step was drawn."])

    return CommandResult(lambda: {"format": FORMAT, "answers": rows}, blocks)


def difference_in_points(check: SpotCheck) -> str:
    """Return the paired difference with its interval, such as `-25 (-41 to -14)`."""
    shares = (check.difference, check.difference_low, check.difference_high)
    if None in shares:
        return BLANK
    value, low, high = (f"{100 * share:+.0f}" if share else "0" for share in shares)
    return f"{value} ({low} to {high})"


def _answers_by_arm(compared: ArmComparison) -> dict[str, SpotAnswers]:
    return {
        arm: SpotAnswers.pooled(trial.spot_answers for trial in trials.values())
        for arm, trials in compared.arms.items()
        if any(trial.spot_answers for trial in trials.values())
    }


def _table(checks: dict[str, SpotCheck]) -> Table:
    columns: list[Column[str]] = [
        ("arm", str),
        ("result", lambda arm: _RESULTS[checks[arm].result]),
        ("steps", lambda arm: whole(checks[arm].steps)),
        ("drawn from\nsteps", lambda arm: f"{checks[arm].first_step}-{checks[arm].last_step}"),
        ("agreed", lambda arm: whole(checks[arm].agreed)),
        ("fetched", lambda arm: whole(checks[arm].fetched)),
        ("control\nagreed", lambda arm: whole(checks[arm].control_agreed)),
        ("difference", lambda arm: difference_in_points(checks[arm])),
    ]
    return Table(*cells(columns, [*checks]), labels=2, notes=_NOTES)


def _findings(checks: dict[str, SpotCheck], compared: ArmComparison) -> Iterator[str]:
    """Yield what each arm's check shows, and which steps it leaves out."""
    for arm, check in checks.items():
        if check.steps:
            yield _finding(arm, check, is_barred=bool(ArmTotals(compared, arm).objections))
        if check.without_control:
            yield (
                f"{arm}: {whole(check.without_control)} of its {plural(check.eligible, 'step')} "
                "could not be drawn, as the whole history does not fit the model's window there."
            )
        if check.cut_off:
            yield (
                f"{arm}: {plural(check.cut_off, 'step')} went uncounted, as the output limit cut "
                "off an answer. If the model thinks, lower its effort in the profile's `body`."
            )
    if undrawn := [arm for arm, check in checks.items() if not check.eligible]:
        yield f"No step was drawn for {listed(undrawn)}: no tool call came after a loss of text."
    if unfinished := [arm for arm in compared.arms if arm not in checks]:
        yield f"The spot check of {listed(unfinished)} did not come to its end."


def _finding(arm: str, check: SpotCheck, *, is_barred: bool) -> str:
    if check.result == "worse":
        return f"{arm} is clearly worse than the control, so it cannot win."
    if check.result == "passed":
        effect = "but other faults keep it from winning" if is_barred else "so it may win on cost"
        return f"{arm} is within ten points of the control, {effect}."
    if check.result == "nothing_learnt":
        return (
            f"Nothing was learnt of {arm}: even with the whole history, the model agreed with the "
            f"script at only {check.control_agreed} of {plural(check.steps, 'step')}. That happens "
            "if the scenario is generated filler, or the model is simulated or too weak."
        )
    stands = f"{arm} is neither clearly worse nor shown to be as good, so the verdict is unchanged."
    if check.more_steps is None:
        return stands
    needed = f"At these rates, about {plural(check.more_steps, 'more step')} would settle it"
    if check.steps + check.more_steps == LEAST_PAIRS:
        needed += f", as a pass takes {LEAST_PAIRS}"
    undrawn = check.eligible - check.without_control - check.steps - check.cut_off
    if undrawn >= check.more_steps:
        return f"{stands} {needed}: raise --spot-check."
    return f"{stands} {needed}. That takes more work than this run has: add turns or logs."


def _examples(arm: str, pairs: Sequence[SpotPair]) -> Iterator[Table]:
    """Yield a table of a few answers that differ, first those at which the control agreed."""
    differing = [pair for pair in pairs if pair.is_judged and pair.arm.outcome == "differed"]
    shown = sorted(differing, key=lambda pair: pair.difference)[:_MOST_EXAMPLES]
    rows = []
    for pair in shown:
        control = "The same." if pair.control.outcome == "agreed" else pair.control.text
        rows += [
            [str(pair.step), "script", _shortened(pair.expected)],
            ["", "control", _shortened(control)],
            ["", "arm", _shortened(pair.arm.text)],
        ]
    if shown:
        caption = f"{arm}: {len(shown)} of {plural(len(differing), 'differing answer')}:"
        yield Table(["step", "by", "next action"], rows, labels=3, caption=caption)


def _pair_lines(pair: SpotPair) -> Iterator[str]:
    yield f"Turn {pair.turn}, step {pair.step} (call {pair.call}). The script: {pair.expected}"
    for who, answer in (("arm", pair.arm), ("control", pair.control)):
        yield f"The {who} {answer.outcome.replace('cut_off', 'was cut off')}: {answer.text}"


def _shortened(text: str) -> str:
    text = printable(text)
    return text if len(text) <= _EXAMPLE_CHARACTERS else f"{text[: _EXAMPLE_CHARACTERS - 3]}..."


def _cost_line(run: Run) -> str:
    calls = [call for trial in run.trials for call in trial.calls if call.spot_check and call.sent]
    if not calls:
        return "The real model was never called."
    models = listed([*dict.fromkeys(call.model or "the real model" for call in calls)])
    cost = total(call.cost for call in calls)
    tokens = total(call.prompt_tokens for call in calls)
    used = f"sent {whole(tokens)} tokens" if cost is None else f"cost {dollars(cost)}"
    line = f"The {plural(len(calls), 'call')} to {models} {used}, which is in no figure above."
    return f"{line} `outlast show {run.path}` has every answer." if run.path else line
