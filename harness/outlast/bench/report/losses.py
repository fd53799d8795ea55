"""Describes what an arm drops, loses or forgets, in phrases for the verdict."""

from collections import Counter
from collections.abc import Iterable, Iterator
from math import ceil, floor

from outlast.bench.analysis.arm_totals import ArmTotals
from outlast.bench.analysis.break_even import BreakEven
from outlast.bench.analysis.eligibility import missing_at_most, spot_check_of, summary_size
from outlast.bench.audit.summaries import LEAST_SIMULATED_TOKENS
from outlast.io.write.formatting import listed, percent, plural, whole

_LOWER_BOUND_NOTE = (
    "It may need more than that, as an agent also relies on text without quoting it."
)
_MAX_LOSSES_NAMED = 3
_NAMES_IN_REPORTS = {
    "command output": "tool output",
    "quoted result": "a result that the step quotes",
    "system prompt": "the system prompt",
    "user message": "the user's message",
    "reminder": "the reminder",
    "tool definition": "a tool's definition",
}
_WASTED_SUMMARY = (
    "pays for a summary that does not count (it must be shown what it replaces, stay in the "
    f"prompt, and offline have {LEAST_SIMULATED_TOKENS} tokens)"
)


def in_words(kinds: Iterable[str]) -> list[str]:
    """Return kinds of text as a report names them. Ledgers and JSON say "command output"."""
    return [_NAMES_IN_REPORTS.get(kind, kind) for kind in kinds]


def disqualification_clause(arm: ArmTotals) -> str:
    """Return ", but ..." with what keeps the arm from winning at any price, or "" if nothing."""
    objections = arm.objections
    flaws = []
    if "drops_user_messages" in objections:
        unsummarised = (arm.total("forgotten") or 0) - (arm.total("summarised") or 0)
        flaws.append(f"forgets {plural(unsummarised, 'user message')}")
    if "loses" in objections:
        losses: Counter[str] = Counter()
        for trial in arm.played:
            losses.update(trial.lost_what)
        commonest = listed(in_words(name for name, _ in losses.most_common()), _MAX_LOSSES_NAMED)
        flaws.append(f"makes {plural(arm.total('lost') or 0, 'call')} without {commonest}")
    if "wastes_summary" in objections:
        flaws.append(_WASTED_SUMMARY)
    if not flaws and "drops_replies_early" in objections:
        flaws.append("drops the model's own replies while the window has room")
    if "summariser_failed" in objections:
        flaws.append("fails to summarise")
    if "summarises_over_and_over" in objections:
        flaws.append("summarises over and over")
    if "fails_spot_check" in objections:
        flaws.append("does clearly worse in the spot check")
    if flaws:
        return f", but {', '.join(flaws)} and keeps {percent(arm.kept)} of the text"
    if "keeps_too_little" in objections:
        return f", but keeps only {percent(arm.kept)} of the text, under --min-kept"
    return ""


def break_even_phrase(break_even: BreakEven) -> str:
    """Return the further steps that would cancel a saving, such as "25% more steps (12)"."""
    return f"{break_even.share:,.0%} more steps ({whole(max(1, break_even.steps))})"


def min_kept_flag(kept: float | None) -> str:
    """Return the strictest --min-kept, in whole percent, that lets an arm with this share win."""
    return f"--min-kept {floor(100 * (kept or 0))}%"


def what_the_winner_gives_up(arm: ArmTotals) -> Iterator[str]:
    """Yield sentences on the text and planted facts that the winning arm does not keep."""
    if not arm.dropped:
        if any(trial.changed for trial in arm.trials):
            yield f"It gives up no text{_rereads_clause(arm)}."
    elif (check := spot_check_of(arm.by_case)) and check.result == "passed":
        yield f"It {_summarises_phrase(arm) if arm.is_summariser else _drops_phrase(arm)}."
        yield (
            f"It passed the spot check: at {plural(check.steps, 'step')}, the model acted about as "
            "well as with the whole history."
        )
    elif arm.is_summariser:
        yield f"It {_summarises_phrase(arm)}. Nothing here shows how good a summary is."
        if arm.missing:
            yield (
                f"The agent quotes something that has gone at {percent(arm.missing)} of its "
                "steps, and fetching that again is in the cost."
            )
    elif arm.missing is None:
        yield f"It {_drops_phrase(arm)}. Nothing here shows whether the agent would need that."
    else:
        yield (
            f"It {_drops_phrase(arm)}. The agent quotes something dropped at "
            f"{percent(arm.missing)} of its steps, and fetching that again is in the cost. "
            f"{_LOWER_BOUND_NOTE}"
        )
    if (facts := arm.mean("facts_kept")) is not None and facts < 1:
        yield f"It holds {percent(facts)} of the planted facts."


def dropped_text_clause(arm: ArmTotals) -> str:
    """Return ", but drops ..." with why that bars the arm, and the flag that would let it win."""
    if arm.is_summariser:
        return f", but {_summarises_phrase(arm)}. To accept that, give {min_kept_flag(arm.kept)}"
    if arm.missing is not None and arm.missing > arm.compared.loss_limits.most_missing:
        reason = f"which the agent quotes at {percent(arm.missing)} of its steps or more"
        flag = f"--max-missing {ceil(100 * missing_at_most(arm.by_case))}%"
    else:
        evidence = "nothing here shows" if arm.missing is None else "only some scenarios show"
        reason = f"and {evidence} whether the agent needs that"
        flag = min_kept_flag(arm.kept)
    return f", but drops {listed(in_words(arm.dropped))}, {reason}. To accept that, give {flag}"


def passed_over_clause(arm: ArmTotals) -> str:
    """Return ", but ..." with what a cheaper summariser gives up beside the winner."""
    winner = ArmTotals(arm.compared, str(arm.compared.verdict.winner))
    kept = f"keeps {percent(arm.kept)} of the text against {percent(winner.kept)}"
    size, winner_size = (whole(summary_size(each.by_case)) for each in (arm, winner))
    if size == winner_size:
        return f", but {kept}"
    return f", but {kept}, with a summary of {size} tokens against {winner_size}"


def _summarises_phrase(arm: ArmTotals) -> str:
    what = "older history"
    if messages := arm.total("summarised"):
        what += f", including {plural(messages, 'user message')},"
    return (
        f"summarises {what} into {whole(summary_size(arm.by_case))} tokens, and keeps "
        f"{percent(arm.kept)} of the text word for word"
    )


def _drops_phrase(arm: ArmTotals) -> str:
    kept = f", and keeps {percent(arm.kept)} of the text" if (arm.kept or 0) < 1 else ""
    return f"drops or shortens {listed(in_words(arm.dropped))}{kept}"


def _rereads_clause(arm: ArmTotals) -> str:
    rereads = arm.total("rereads")
    return f", and fetches a dropped file again {plural(rereads, 'time')}" if rereads else ""
