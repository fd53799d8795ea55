"""A tuning as a table, Markdown or JSON."""

import json
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace

from outlast.ledger.records import FORMAT
from outlast.reports.document import BLANK, Block, Column, Heading, Lines, Table, Verbatim, cells
from outlast.reports.figures import count, dollars, listed, percent, plural, times
from outlast.reports.text import as_markdown, as_terminal
from outlast.runner.settings import Settings
from outlast.tuning.candidates import BASELINE
from outlast.tuning.scores import Score
from outlast.tuning.tune import Confirmation, Tuning


def render_tuning(found: Tuning, format: str) -> str:
    if format == "json":
        return _as_json(found)
    return (as_markdown if format == "markdown" else as_terminal)(_blocks(found))


def run_command(settings: Settings) -> str:
    """The `outlast run` that has these settings, ready for a shell."""
    words = ["outlast", "run", *settings.scenarios]
    words += [word for arm in settings.arms for word in ("--arm", arm)]
    words += [word for name in settings.providers for word in ("--provider", name)]
    for name in ("price", "turns", "context_limit", "seed", "repeats"):
        if (value := getattr(settings, name)) is not None:
            words += [f"--{name.replace('_', '-')}", str(value)]
    return shlex.join(words)


def _as_json(found: Tuning) -> str:
    confirmed = found.confirmation
    data = {
        "format": FORMAT,
        "arm": found.arm,
        "pick": found.pick,
        "measure": found.measure,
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
    return json.dumps(data, indent=2)


def _blocks(found: Tuning) -> Iterator[Block]:
    scenarios, provider = listed(list(found.manifest.scenarios)), found.manifest.trials[0].provider
    yield Heading(f"Tuning {scenarios} on {provider} (simulated)")
    searched = f"{plural(found.candidates, 'candidate')}, {plural(found.trials, 'trial')}."
    if found.never_acted:
        searched += f" {len(found.never_acted):,} would never act here, and needed no trial."
    failures = [f"Left out, after an error: {message}." for message in found.failures.values()]
    yield Lines([searched, *failures])
    measure = "cost" if found.measure == "work_cost" else "uncached tokens (no prices)"
    note = f"* is the pick. Ratios are of {measure}, over the steps that both completed."
    yield _table(found, found.trade_offs, "The best trade-offs:", [note])
    if not (confirmed := found.confirmation):
        yield Lines([_why_no_pick(found)])
        return
    caption = f"On {confirmed.settings.repeats} seeds that the search did not see:"
    table = _table(found, confirmed.scores, caption, [])
    varies = any("±" in cell for row in table.rows for cell in row[1:])
    yield replace(table, notes=["± is a paired 95% interval over the seeds."] * varies)
    yield Lines(list(_verdict(found, confirmed)))
    yield Verbatim(run_command(confirmed.settings), "To see these figures in full:")
    if found.arm:
        yield Verbatim(shlex.join(["--arm", found.arm]), "Use:")


def _table(found: Tuning, scores: Sequence[Score], caption: str, notes: Sequence[str]) -> Table:
    columns: list[Column[Score]] = [
        ("arm", lambda each: each.arm + " *" * (each.arm == found.pick)),
        ("turns", lambda each: count(each.turns_completed)),
        ("steps", lambda each: count(each.steps_completed)),
        ("finishes", lambda each: "yes" if each.finished else "no"),
        ("lost", lambda each: count(each.lost)),
        ("forgot", lambda each: count(each.forgotten)),
        ("kept", lambda each: percent(each.kept)),
        ("cost", lambda each: dollars(each.cost)),
        (f"vs\n{BASELINE}", lambda each: times(each.to_baseline)),
        ("vs\npick", lambda each: times(each.to_pick) if found.pick else BLANK),
    ]
    return Table(*cells(columns, scores), caption=caption, notes=notes)


def _why_no_pick(found: Tuning) -> str:
    if not any(each.steps_completed for each in found.trade_offs):
        return "No pick, as the very first step does not fit. Try a larger --context-limit."
    return "No pick, as every arm that completes a step loses, forgets or keeps too little."


def _verdict(found: Tuning, confirmed: Confirmation) -> Iterator[str]:
    pick = next((each for each in confirmed.scores if each.arm == found.pick), None)
    if not confirmed.holds or pick is None:
        yield f"Verdict: {found.pick} does not hold up. On unseen seeds {_why(found, pick)}."
        if confirmed.best:
            yield f"{confirmed.best} does best there, of these few. Search with more --repeats."
        return
    kept = f" and keep {percent(found.min_kept)} of the text" if found.min_kept else ""
    yield (
        f"Verdict: {pick.arm} holds up. No arm is cheaper, of those that last, "
        f"lose and forget nothing{kept}."
    )
    if not pick.finished:
        yield f"It does not finish: it completes {plural(pick.steps_completed, 'step')}."
    if pick.kept is not None and pick.kept < 0.9 and not found.min_kept:
        yield f"It keeps {percent(pick.kept)} of the text. To ask for more, give --min-kept."
    if not confirmed.seeds_matter:
        yield "Seeds change only the wording here, so new ones test little. Add other scenarios."


def _why(found: Tuning, pick: Score | None) -> str:
    if pick is None:
        return "it has an error"
    if pick.forgets:
        return "it loses or forgets something"
    assert found.confirmation
    best = next((each for each in found.confirmation.scores if each.arm == found.arm), None)
    if best and best.steps_completed * 0.9 > pick.steps_completed:
        return "it does not last"
    if best and best.to_pick and best.to_pick.value < 1 and not best.to_pick.tie:
        return "another arm is cheaper"
    if best and best.arm == BASELINE and best.to_pick and best.to_pick.tie:
        return f"it only ties with {BASELINE}"
    return f"it keeps less than {percent(found.min_kept)} of the text in some trial"
