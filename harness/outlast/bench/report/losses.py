"""Describes what an arm drops, loses or forgets, in phrases for the verdict."""

from collections import Counter
from collections.abc import Iterator
from math import ceil

from outlast.bench.analysis.arm_totals import ArmTotals
from outlast.bench.analysis.eligibility import missing_at_most
from outlast.io.write.formatting import listed, percent, plural

_LOWER_BOUND_NOTE = "That is a floor on its need: it also relies on text that it does not quote."
_MAX_LOSSES_NAMED = 3


def disqualification_clause(arm: ArmTotals) -> str:
    """Return ", but ..." with what keeps the arm from winning at any price, or "" if nothing."""
    flaws = []
    if forgotten := arm.total("forgotten"):
        flaws.append(f"forgets {plural(forgotten, 'user message')}")
    if lost := arm.total("lost"):
        lost_items: Counter[str] = sum(
            (Counter(trial.lost_what) for trial in arm.trials), Counter()
        )
        commonest = listed([name for name, _ in lost_items.most_common()], _MAX_LOSSES_NAMED)
        flaws.append(f"makes {plural(lost, 'call')} without {commonest}")
    if not flaws and any(trial.dropped_replies_early for trial in arm.trials):
        flaws.append("drops the model's own replies while the window has room")
    if any(trial.summariser_failed for trial in arm.trials):
        flaws.append("fails to summarise")
    if flaws:
        return f", but {', '.join(flaws)} and keeps {percent(arm.kept)} of the text"
    least_kept = min((trial.kept for trial in arm.trials if trial.kept is not None), default=1)
    if least_kept < (arm.compared.loss_limits.min_kept or 0):
        return f", but keeps as little as {percent(least_kept)} of the text, under --min-kept"
    return ""


def what_the_winner_gives_up(arm: ArmTotals) -> Iterator[str]:
    """Yield sentences on the text and planted facts that the winning arm does not keep."""
    if not arm.dropped:
        if any(trial.changed for trial in arm.trials):
            yield f"It gives up no text{_rereads_clause(arm)}."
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
    if arm.missing is not None and arm.missing > arm.compared.loss_limits.most_missing:
        trials = arm.compared.arms[arm.arm]
        reason = f"which the agent quotes at {percent(arm.missing)} of its steps or more"
        flag = f"--max-missing {ceil(100 * missing_at_most(trials))}%"
    else:
        evidence = "nothing here shows" if arm.missing is None else "only some scenarios show"
        reason = f"and {evidence} whether the agent needs that"
        least_kept = min(trial.kept or 0 for trial in arm.trials)
        flag = f"--min-kept {int(100 * least_kept)}%"
    return f", but drops {listed(arm.dropped)}, {reason}. To accept that, give {flag}"


def _drops_phrase(arm: ArmTotals) -> str:
    kept = f", and keeps {percent(arm.kept)} of the text" if (arm.kept or 0) < 1 else ""
    return f"drops or shortens {listed(arm.dropped)}{kept}"


def _rereads_clause(arm: ArmTotals) -> str:
    rereads = arm.total("rereads")
    return f", and fetches a dropped file again {plural(rereads, 'time')}" if rereads else ""
