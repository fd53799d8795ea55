"""Renders the result of `outlast tune` as a table, Markdown or JSON."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from outlast.bench.analysis.break_even import BreakEven
from outlast.bench.analysis.verdict import MIN_PERCENT_OF_LONGEST
from outlast.bench.ledger.records import FORMAT
from outlast.bench.report.columns import noted_once, with_useful_columns
from outlast.bench.report.losses import break_even_phrase, in_words, min_kept_flag
from outlast.bench.report.ratios import format_break_even, format_interval, format_ratio
from outlast.bench.tuning.candidates import BASELINE
from outlast.bench.tuning.run_command import run_command
from outlast.bench.tuning.scores import Score
from outlast.bench.tuning.tune import Confirmation, Tuning
from outlast.errors import CutShort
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
from outlast.io.write.formatting import count, dollars, listed, percent, plural, whole
from outlast.io.write.result import CommandResult


def tuning_result(tuning: Tuning) -> CommandResult:
    """Make the report of a search. Its exit code says whether any arm had an error."""
    exit_code = CutShort.exit_code if tuning.failures else 0
    return CommandResult(
        lambda: _as_json(tuning), lambda: noted_once(_blocks(tuning)), finish=lambda: exit_code
    )


def _as_json(tuning: Tuning) -> dict[str, Any]:
    confirmation = tuning.confirmation
    return {
        "format": FORMAT,
        "arm": tuning.arm,
        "pick": tuning.pick,
        "lossless": tuning.lossless,
        "lossy": tuning.verdict.lossy,
        "passed_over": tuning.verdict.passed_over,
        "measure": tuning.verdict.measure,
        "candidates": tuning.candidates,
        "trials": tuning.trials,
        "never_acted": tuning.never_acted,
        "failures": tuning.failures,
        "trade_offs": [asdict(score) for score in tuning.trade_offs],
        "confirmation": confirmation
        and {
            "holds": confirmation.holds,
            "seeds_matter": confirmation.seeds_matter,
            "command": run_command(confirmation.settings),
            "arms": [asdict(score) for score in confirmation.scores],
        },
    }


def _blocks(tuning: Tuning) -> Iterator[Block]:
    scenarios = listed(list(tuning.manifest.scenarios))
    provider = tuning.manifest.trials[0].provider
    yield Heading(f"Tuning {scenarios} on {provider} (simulated)")
    searched = f"{plural(tuning.candidates, 'candidate')}, {plural(tuning.trials, 'trial')}."
    if tuning.never_acted:
        searched += f" {len(tuning.never_acted):,} would never act here, and needed no trial."
    failures = [f"Left out, after an error: {message}." for message in tuning.failures.values()]
    yield Lines([searched, *failures])
    measure = _measure_name(tuning)
    note = f"* is the pick. vs: {measure} for the same work, the steps that both completed."
    yield _table(tuning, tuning.trade_offs, "The best trade-offs:", [note])
    if not (confirmation := tuning.confirmation):
        yield Lines([_why_no_pick(tuning)])
        return
    caption = f"On {confirmation.settings.repeats} seeds that the search did not see:"
    yield _table(tuning, confirmation.scores, caption, [])
    yield Lines(list(_verdict_lines(tuning, confirmation)))
    yield Preformatted(run_command(confirmation.settings), "To see these figures in full:")
    if tuning.arm:
        yield Preformatted(shlex.join(["--arm", tuning.arm]), "Use:")


def _table(tuning: Tuning, scores: Sequence[Score], caption: str, notes: Sequence[str]) -> Table:
    columns: list[Column[Score]] = [
        ("arm", lambda score: f"* {score.arm}" if score.arm == tuning.pick else score.arm),
        ("turns", lambda score: count(score.turns_completed)),
        ("steps", lambda score: count(score.steps_completed)),
        ("finishes", lambda score: "yes" if score.finished else "no"),
        ("lost", lambda score: count(score.lost)),
        ("forgot", lambda score: count(score.forgotten)),
        ("in\nsummary", lambda score: count(score.summarised)),
        ("kept", lambda score: percent(score.kept)),
        ("missing", lambda score: BLANK if score.missing is None else percent(score.missing)),
        ("cost", lambda score: dollars(score.cost)),
        (f"vs\n{BASELINE}", lambda score: format_ratio(score.to_baseline)),
        ("paired 95%\ninterval", lambda score: format_interval(score.to_baseline) or BLANK),
        ("break-\neven", lambda score: format_break_even(_break_even(score))),
        ("vs\npick", lambda score: format_ratio(score.to_pick) if tuning.pick else BLANK),
        ("paired 95%\ninterval", lambda score: format_interval(score.to_pick) or BLANK),
    ]
    headers, rows = cells(columns, scores)
    splits = [headers.index("cost") + 1]
    return with_useful_columns(Table(headers, rows, caption=caption, notes=notes, splits=splits))


def _why_no_pick(tuning: Tuning) -> str:
    if not any(score.steps_completed for score in tuning.trade_offs):
        return "No pick, as the very first step does not fit. Try a larger --context-limit."
    if outlasted := tuning.verdict.outlasted:
        return (
            "No pick, as only arms that lose, forget or keep too little finish. The choice is "
            f"between stopping early with {outlasted} and accepting the losses of "
            f"{tuning.verdict.forgetful[0]}."
        )
    return "No pick, as every arm that completes a step loses, forgets or keeps too little."


def _verdict_lines(tuning: Tuning, confirmation: Confirmation) -> Iterator[str]:
    scores = {score.arm: score for score in confirmation.scores}
    pick, best = scores.get(tuning.pick or ""), scores.get(confirmation.best or "")
    if pick is None or not confirmation.holds:
        reason = _why_pick_failed(tuning, pick, best)
        yield f"Verdict: {tuning.pick} does not hold up. On unseen seeds {reason}."
        if best:
            yield f"{best.arm} does best there, of these few. Search again with more --repeats."
        return
    if pick.arm == BASELINE:
        yield f"Verdict: {BASELINE} holds up. No arm beats it without giving something up."
    else:
        yield (
            f"Verdict: {pick.arm} holds up, at {format_ratio(pick.to_baseline)} "
            f"the {_measure_name(tuning)} of {BASELINE} for the same work, "
            f"with nothing lost{'' if pick.forgotten else ' or forgotten'}."
        )
        if break_even := _break_even(pick):
            yield f"Break-even: {break_even_phrase(break_even)} would cancel that saving."
        steps = pick.steps_completed
        baseline_steps = scores[BASELINE].steps_completed
        if steps != baseline_steps:
            yield f"It completes {plural(steps, 'step')}, and {BASELINE} {count(baseline_steps)}."
    if not pick.finished:
        yield "It is exhausted before the end."
    yield from _dropped_text_lines(tuning, pick)
    if better := [
        score.arm for score in tuning.trade_offs if score.arm in tuning.verdict.forgetful
    ]:
        price = "forgetting, or by keeping less" if tuning.loss_limits.min_kept else "forgetting"
        yield f"{listed(better, 3)} did better in the search, but only by {price}."
    if not confirmation.seeds_matter:
        yield "Seeds change only the wording here, so new ones test little. Add other scenarios."


def _dropped_text_lines(tuning: Tuning, pick: Score) -> Iterator[str]:
    """Say what the pick drops, and name the best alternatives that drop nothing or drop more."""
    shown = {score.arm: score for score in tuning.trade_offs}
    if pick.dropped:
        yield f"It {_describe_drops(pick)}. To ask for more, give --min-kept."
        if lossless := shown.get(tuning.lossless or ""):
            at = "" if lossless.arm == BASELINE else f", at {format_ratio(lossless.to_baseline)}"
            end = "" if lossless.finished else ", which is exhausted before the end"
            yield f"The best arm that drops nothing is {lossless.arm}{at}{end}."
    for name in (*tuning.verdict.lossy[:1], *tuning.verdict.passed_over[:1]):
        lossy = shown[name]
        goes_by_kept = lossy.missing is None or lossy.summary_tokens
        flag = min_kept_flag(lossy.kept) if goes_by_kept else "--max-missing"
        saving = f"reaches {format_ratio(lossy.to_baseline)}"
        if break_even := _break_even(lossy):
            saving += f", which {break_even_phrase(break_even)} would cancel"
        yield f"{name} {saving}, but {_describe_drops(lossy)}. To accept that, give {flag}."


def _break_even(arm: Score) -> BreakEven | None:
    return BreakEven(arm.break_even, arm.break_even_steps or 0) if arm.break_even else None


def _describe_drops(arm: Score) -> str:
    if arm.summary_tokens:
        return (
            f"summarises older history into {whole(arm.summary_tokens)} tokens, keeping "
            f"{percent(arm.kept)} of the text; nothing here shows how good a summary is"
        )
    need = (
        "nothing here shows whether the agent needs the rest"
        if arm.missing is None
        else f"the agent quotes the rest at {percent(arm.missing)} of steps, and may need more"
    )
    return f"drops {listed(in_words(arm.dropped))}, keeping {percent(arm.kept)} of the text; {need}"


def _why_pick_failed(tuning: Tuning, pick: Score | None, best: Score | None) -> str:
    """Return a clause that says why the pick did not hold up on the unseen seeds."""
    if pick is None:
        return "it has an error"
    if pick.kept is not None and pick.kept < (tuning.loss_limits.min_kept or 0):
        return f"it keeps only {percent(pick.kept)} of the text"
    if pick.barred:
        return "it loses or forgets something"
    if pick.dropped and best and not best.dropped and best.finished:
        return f"{best.arm} does as well, or finishes without dropping text"
    if best and best.to_pick and _lasts_enough(pick, best):
        return f"it only ties with {best.arm}" if best.to_pick.tie else "another arm is cheaper"
    return "it does not last"


def _lasts_enough(arm: Score, other: Score) -> bool:
    return 100 * arm.steps_completed >= MIN_PERCENT_OF_LONGEST * other.steps_completed


def _measure_name(tuning: Tuning) -> str:
    return "cost" if tuning.verdict.measure == "work_cost" else "uncached tokens"
