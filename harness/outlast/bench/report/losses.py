"""What an arm gives up, in plain words."""

from collections import Counter
from collections.abc import Iterator
from math import ceil

from outlast.bench.analysis.arm_totals import ArmTotals
from outlast.bench.analysis.eligibility import missing_at_most
from outlast.io.write.figures import listed, percent, plural

_A_FLOOR = "That is a floor on its need: it also relies on text that it does not quote."


def flaws(arm: ArmTotals) -> str:
    """What keeps it from winning at any price, as the end of a sentence."""
    found = []
    if forgotten := arm.total("forgotten"):
        found.append(f"forgets {plural(forgotten, 'user message')}")
    if lost := arm.total("lost"):
        missing: Counter[str] = sum((Counter(trial.lost_what) for trial in arm.trials), Counter())
        what = listed([name for name, _ in missing.most_common()], 3)
        found.append(f"makes {plural(lost, 'call')} without {what}")
    if not found and any(trial.dropped_replies_early for trial in arm.trials):
        found.append("drops the model's own replies while the window has room")
    if any(trial.summariser_failed for trial in arm.trials):
        found.append("fails to summarise")
    least = min((trial.kept for trial in arm.trials if trial.kept is not None), default=1)
    if not found and least < (arm.compared.bar.min_kept or 0):
        return f", but keeps as little as {percent(least)} of the text, under --min-kept"
    return f", but {', '.join(found)} and keeps {percent(arm.kept)} of the text" if found else ""


def what_the_winner_gives_up(arm: ArmTotals) -> Iterator[str]:
    if not arm.dropped:
        if any(trial.changed for trial in arm.trials):
            yield f"It gives up no text{_fetched_again(arm)}."
    elif arm.missing is None:
        yield f"It {_drops(arm)}. Nothing here shows whether the agent would need that."
    else:
        yield (
            f"It {_drops(arm)}. The agent quotes something dropped at {percent(arm.missing)} of "
            f"its steps, and fetching that again is in the cost. {_A_FLOOR}"
        )
    if (facts := arm.mean("facts_kept")) is not None and facts < 1:
        yield f"It holds {percent(facts)} of the planted facts."


def why_it_may_not_drop(arm: ArmTotals) -> str:
    """The end of a sentence, and the flag that would let it win."""
    trials, allowed = arm.compared.arms[arm.arm], arm.compared.bar.most_missing
    if arm.missing is not None and arm.missing > allowed:
        why = f"which the agent quotes at {percent(arm.missing)} of its steps or more"
        flag = f"--max-missing {ceil(100 * missing_at_most(trials))}%"
    else:
        why = f"and {'nothing here shows' if arm.missing is None else 'only some scenarios show'} "
        why += "whether the agent needs that"
        flag = f"--min-kept {int(100 * min(trial.kept or 0 for trial in arm.trials))}%"
    return f", but drops {listed(arm.dropped)}, {why}. To accept that, give {flag}"


def _drops(arm: ArmTotals) -> str:
    kept = f", and keeps {percent(arm.kept)} of the text" if (arm.kept or 0) < 1 else ""
    return f"drops or shortens {listed(arm.dropped)}{kept}"


def _fetched_again(arm: ArmTotals) -> str:
    rereads = arm.total("rereads")
    return f", and fetches a dropped file again {plural(rereads, 'time')}" if rereads else ""
