"""A tuning as a table, Markdown or JSON."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from outlast.bench.ledger.records import FORMAT
from outlast.bench.report.columns import bounds, noted_once, readable, times
from outlast.bench.runner.settings import Settings
from outlast.bench.tuning.candidates import BASELINE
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
from outlast.io.write.figures import count, dollars, listed, percent, plural
from outlast.io.write.result import CommandResult

_FLAGS = (
    "price", "prices", "turns", "context_limit", "min_kept", "max_missing", "seed", "repeats",
)  # fmt: skip


def tuning_result(found: Tuning) -> CommandResult:
    code = CutShort.exit_code if found.failures else 0
    return CommandResult(
        lambda: _data(found), lambda: noted_once(_blocks(found)), finish=lambda: code
    )


def run_command(settings: Settings) -> str:
    """The `outlast run` that has these settings, ready for a shell."""
    words = ["outlast", "run", *settings.scenarios]
    words += [word for arm in settings.arms for word in ("--arm", arm)]
    words += [word for name in settings.providers for word in ("--provider", name)]
    for name in _FLAGS:
        if (value := getattr(settings, name)) is not None:
            words += [f"--{name.replace('_', '-')}", str(value)]
    return shlex.join(words + ["--ideal-cache"] * settings.ideal_cache)


def _data(found: Tuning) -> dict[str, Any]:
    confirmed = found.confirmation
    return {
        "format": FORMAT,
        "arm": found.arm,
        "pick": found.pick,
        "lossless": found.lossless,
        "lossy": found.verdict.lossy,
        "measure": found.verdict.measure,
        "candidates": found.candidates,
        "trials": found.trials,
        "never_acted": found.never_acted,
        "failures": found.failures,
        "trade_offs": [asdict(each) for each in found.trade_offs],
        "confirmation": confirmed
        and {
            "holds": confirmed.holds,
            "seeds_matter": confirmed.seeds_matter,
            "command": run_command(confirmed.settings),
            "arms": [asdict(each) for each in confirmed.scores],
        },
    }


def _blocks(found: Tuning) -> Iterator[Block]:
    scenarios, provider = listed(list(found.manifest.scenarios)), found.manifest.trials[0].provider
    yield Heading(f"Tuning {scenarios} on {provider} (simulated)")
    searched = f"{plural(found.candidates, 'candidate')}, {plural(found.trials, 'trial')}."
    if found.never_acted:
        searched += f" {len(found.never_acted):,} would never act here, and needed no trial."
    failures = [f"Left out, after an error: {message}." for message in found.failures.values()]
    yield Lines([searched, *failures])
    note = f"* is the pick. vs: {_measure(found)} for the same work, the steps that both completed."
    yield _table(found, found.trade_offs, "The best trade-offs:", [note])
    if not (confirmed := found.confirmation):
        yield Lines([_why_no_pick(found)])
        return
    caption = f"On {confirmed.settings.repeats} seeds that the search did not see:"
    yield _table(found, confirmed.scores, caption, [])
    yield Lines(list(_verdict(found, confirmed)))
    yield Preformatted(run_command(confirmed.settings), "To see these figures in full:")
    if found.arm:
        yield Preformatted(shlex.join(["--arm", found.arm]), "Use:")


def _table(found: Tuning, scores: Sequence[Score], caption: str, notes: Sequence[str]) -> Table:
    columns: list[Column[Score]] = [
        ("arm", lambda each: "* " * (each.arm == found.pick) + each.arm),
        ("turns", lambda each: count(each.turns_completed)),
        ("steps", lambda each: count(each.steps_completed)),
        ("finishes", lambda each: "yes" if each.finished else "no"),
        ("lost", lambda each: count(each.lost)),
        ("forgot", lambda each: count(each.forgotten)),
        ("kept", lambda each: percent(each.kept)),
        ("missing", lambda each: BLANK if each.missing is None else percent(each.missing)),
        ("cost", lambda each: dollars(each.cost)),
        (f"vs\n{BASELINE}", lambda each: times(each.to_baseline)),
        ("paired 95%\ninterval", lambda each: bounds(each.to_baseline) or BLANK),
        ("vs\npick", lambda each: times(each.to_pick) if found.pick else BLANK),
        ("paired 95%\ninterval", lambda each: bounds(each.to_pick) or BLANK),
    ]
    headers, rows = cells(columns, scores)
    splits = [headers.index("cost") + 1]
    return readable(Table(headers, rows, caption=caption, notes=notes, splits=splits))


def _why_no_pick(found: Tuning) -> str:
    if not any(each.steps_completed for each in found.trade_offs):
        return "No pick, as the very first step does not fit. Try a larger --context-limit."
    return "No pick, as every arm that completes a step loses, forgets or keeps too little."


def _verdict(found: Tuning, confirmed: Confirmation) -> Iterator[str]:
    scores = {each.arm: each for each in confirmed.scores}
    pick, best = scores.get(found.pick or ""), scores.get(confirmed.best or "")
    if pick is None or not confirmed.holds:
        yield f"Verdict: {found.pick} does not hold up. On unseen seeds {_why(found, pick, best)}."
        if best:
            yield f"{best.arm} does best there, of these few. Search again with more --repeats."
        return
    if pick.arm == BASELINE:
        yield f"Verdict: {BASELINE} holds up. No arm beats it without giving something up."
    else:
        yield (
            f"Verdict: {pick.arm} holds up, at {times(pick.to_baseline)} the {_measure(found)} "
            f"of {BASELINE} for the same work, with nothing lost or forgotten."
        )
        steps, base = pick.steps_completed, scores[BASELINE].steps_completed
        if steps != base:
            yield f"It completes {plural(steps, 'step')}, and {BASELINE} {count(base)}."
    if not pick.finished:
        yield "It is exhausted before the end."
    yield from _dropping(found, pick)
    if better := [each.arm for each in found.trade_offs if each.arm in found.verdict.forgetful]:
        price = "forgetting, or by keeping less" if found.bar.min_kept else "forgetting"
        yield f"{listed(better, 3)} did better in the search, but only by {price}."
    if not confirmed.seeds_matter:
        yield "Seeds change only the wording here, so new ones test little. Add other scenarios."


def _dropping(found: Tuning, pick: Score) -> Iterator[str]:
    shown = {each.arm: each for each in found.trade_offs}
    if pick.dropped:
        yield f"It {_drops(pick)}. To ask for more, give --min-kept."
        if whole := shown.get(found.lossless or ""):
            at = f", at {times(whole.to_baseline)}" * (whole.arm != BASELINE)
            end = "" if whole.finished else ", which is exhausted before the end"
            yield f"The best arm that drops nothing is {whole.arm}{at}{end}."
    if lossy := shown.get(next(iter(found.verdict.lossy), "")):
        flag = "--max-missing"
        if lossy.missing is None:
            flag = f"--min-kept {int(100 * (lossy.least_kept or 0))}%"
        yield (
            f"{lossy.arm} reaches {times(lossy.to_baseline)}, but {_drops(lossy)}. "
            f"To accept that, give {flag}."
        )


def _drops(arm: Score) -> str:
    need = (
        "nothing here shows whether the agent needs the rest"
        if arm.missing is None
        else f"the agent quotes the rest at {percent(arm.missing)} of steps, a floor on its need"
    )
    return f"drops {listed(arm.dropped)}, keeping {percent(arm.kept)} of the text; {need}"


def _why(found: Tuning, pick: Score | None, best: Score | None) -> str:
    if pick is None:
        return "it has an error"
    if pick.least_kept is not None and pick.least_kept < (found.bar.min_kept or 0):
        return f"it keeps as little as {percent(pick.least_kept)} of the text"
    if pick.barred:
        return "it loses or forgets something"
    if pick.dropped and best and not best.dropped and best.finished:
        return f"{best.arm} does as well, or finishes without dropping text"
    if best and best.to_pick and best.steps_completed * 0.9 <= pick.steps_completed:
        return f"it only ties with {best.arm}" if best.to_pick.tie else "another arm is cheaper"
    return "it does not last"


def _measure(found: Tuning) -> str:
    return "cost" if found.verdict.measure == "work_cost" else "uncached tokens"
