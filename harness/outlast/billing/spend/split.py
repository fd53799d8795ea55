"""Compares the sessions that began before a date with those that began after it, for --split.

A session stays whole, since its later calls are dearer than its first, and since an agent reads
most settings when it starts.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from outlast.billing.spend.bill import Bill, Session, SessionActivity, UsageTally
from outlast.io.write.formatting import count, percent, plural

FEWEST_SESSIONS = 5
"""With fewer on each side, even sessions that do not overlap at all may be chance."""
# Beyond these limits, a change in cost may have another cause than the user's own change.
_MOST_CALLS_ON_OTHER_MODELS = 0.2
_MOST_CALLS_ON_OTHER_WORK = 0.5
_MOST_PRICE_CHANGE = 0.03
_MOST_TIMES_MORE_WORK = 2
_MOST_CALLS_AFTER_THE_DATE = 0.25

SplitVerdict = Literal["cheaper", "dearer", "no clear change", "cannot tell"]


class SideSession(NamedTuple):
    """One session's totals, and what happened in it."""

    session: Session
    tally: UsageTally
    activity: SessionActivity


class SplitMeasure(NamedTuple):
    """A ratio of sums over sessions. `terms` gives one session's numerator and denominator."""

    terms: Callable[[SideSession], tuple[float, float]]
    is_relative: bool = True


MEASURES = {
    "cost_per_call": SplitMeasure(lambda s: (s.tally.cost, s.tally.calls - s.tally.unpriced_calls)),
    "cost_per_message": SplitMeasure(
        lambda s: (0, 0) if s.tally.unpriced_calls else _per_message(s.tally.cost, s)
    ),
    "steps_per_message": SplitMeasure(lambda s: _per_message(s.activity.steps, s)),
    "prompt_tokens_per_call": SplitMeasure(lambda s: (s.tally.prompt_tokens, s.tally.calls)),
    "cached_share": SplitMeasure(lambda s: (s.tally.cached_tokens, s.tally.prompt_tokens), False),
    "compactions_per_session": SplitMeasure(lambda s: (s.activity.compactions, 1), False),
}
# A context setting has little hold on these, so a large change in one is a change in the work.
_SIGNS_OF_WORK = {
    "user messages in a session": SplitMeasure(lambda s: (s.activity.user_messages, 1)),
    "steps in a session": SplitMeasure(lambda s: (s.activity.steps, 1)),
    "output tokens in a call": SplitMeasure(lambda s: (s.tally.output_tokens, s.tally.calls)),
}


@dataclass(frozen=True)
class MeasuredChange:
    """One measure on both sides. The field names are keys in the JSON and CSV output."""

    before: float | None
    after: float | None
    change: float | None
    """A share of `before`, or for a measure that is not relative, a difference."""
    low: float | None
    high: float | None
    clear: bool
    """Whether the interval from `low` to `high` excludes zero."""


@dataclass(frozen=True)
class SplitComparison:
    """The two sides of a date, and what can be said of their difference."""

    time: float
    before: list[SideSession]
    after: list[SideSession]
    undated: int
    measures: dict[str, MeasuredChange]
    doubts: list[str]
    """The sentences that say why the logs cannot tell, if they cannot."""

    @property
    def spanning(self) -> int:
        """The number of sessions that began before the date, and went on after it."""
        return sum(bool(each.activity.calls_after_split) for each in self.before)

    @property
    def deciding_measure(self) -> str:
        """The cost of a user message, which counts extra steps too, if the logs can give it."""
        has_messages = self.measures["cost_per_message"].low is not None
        return "cost_per_message" if has_messages else "cost_per_call"

    @property
    def verdict(self) -> SplitVerdict:
        cost = self.measures[self.deciding_measure]
        if self.doubts or cost.change is None:
            return "cannot tell"
        if not cost.clear:
            return "no clear change"
        return "cheaper" if cost.change < 0 else "dearer"


def compare_sides(bill: Bill, time: float) -> SplitComparison:
    """Returns the comparison of the bill's sessions before `time` with those from then on."""
    before, after, undated = [], [], 0
    for key, session in sorted(bill.sessions.items()):
        entry = SideSession(session, session.tally, bill.activity[key])
        if session.started is None:
            undated += 1
        elif session.started < time:
            before.append(entry)
        else:
            after.append(entry)
    measures = _measure(MEASURES, before, after)
    if min(len(before), len(after)) < FEWEST_SESSIONS:
        doubts = [
            f"There are too few sessions: {len(before):,} before and {len(after):,} after. "
            f"It takes {FEWEST_SESSIONS} on each side."
        ]
    elif measures["cost_per_call"].low is None:
        doubts = ["Too few of the sessions have a price. Give --prices FILE."]
    else:
        doubts = [*_changed_work(before, after)]
    if before and after:
        doubts += [*_changed_models(before, after), *_changed_prices(before, after)]
        doubts += _spanning_doubt(before)
    return SplitComparison(time, before, after, undated, measures, doubts)


def total_of(side: Iterable[SideSession]) -> UsageTally:
    """Returns the totals of one side's sessions."""
    total = UsageTally()
    for each in side:
        total.add(each.tally)
    return total


def _per_message(amount: float, session: SideSession) -> tuple[float, float]:
    """Leaves out a session with no user message, such as a sub-agent's without its parent."""
    messages = session.activity.user_messages
    return (amount, messages) if messages else (0, 0)


def _measure(
    measures: dict[str, SplitMeasure], before: list[SideSession], after: list[SideSession]
) -> dict[str, MeasuredChange]:
    from outlast.billing.spend.intervals import Interval, SessionRatio, change_intervals

    ratios = []
    for measure in measures.values():
        terms = [*map(measure.terms, before + after)]
        tops, bottoms = [top for top, _ in terms], [bottom for _, bottom in terms]
        ratios.append(SessionRatio(tops, bottoms, measure.is_relative))
    intervals: list[Interval | None] = [None] * len(ratios)
    if min(len(before), len(after)) >= FEWEST_SESSIONS:
        intervals = change_intervals(ratios, len(before))
    changes = {}
    for name, ratio, interval in zip(measures, ratios, intervals, strict=True):
        sides = slice(len(before)), slice(len(before), None)
        old, new = (_ratio(ratio.tops[side], ratio.bottoms[side]) for side in sides)
        change = None
        if old is not None and new is not None:
            change = _ratio([new - old], [old]) if ratio.is_relative else new - old
        sessions = min(sum(map(bool, ratio.bottoms[side])) for side in sides)
        if interval is None or sessions < FEWEST_SESSIONS:
            changes[name] = MeasuredChange(old, new, change, None, None, clear=False)
        else:
            low, high = interval
            changes[name] = MeasuredChange(old, new, change, low, high, low > 0 or high < 0)
    return changes


def _ratio(tops: Sequence[float], bottoms: Sequence[float]) -> float | None:
    return sum(tops) / sum(bottoms) if sum(bottoms) else None


def _changed_models(before: list[SideSession], after: list[SideSession]) -> Iterator[str]:
    old, new = (_calls_by(side, lambda s: s.activity.calls_by_model) for side in (before, after))
    moved, shift = _moved_share(old, new)
    if moved > _MOST_CALLS_ON_OTHER_MODELS:
        yield f"The models changed: {shift}."


def _changed_prices(before: list[SideSession], after: list[SideSession]) -> Iterator[str]:
    """Compares what each side paid with what it would have paid at the prices of the date."""
    old, new = (
        _ratio([s.tally.cost for s in side], [s.activity.cost_at_split for s in side])
        for side in (before, after)
    )
    if old and new and abs(new / old - 1) > _MOST_PRICE_CHANGE:
        yield (
            f"The prices changed, which alone moves the cost by {new / old - 1:+.0%}. "
            "To hold them still, give --prices FILE."
        )


def _changed_work(before: list[SideSession], after: list[SideSession]) -> Iterator[str]:
    agents = (
        _calls_by(side, lambda s: {s.session.agent: s.tally.calls}) for side in (before, after)
    )
    moved, shift = _moved_share(*agents)
    if moved > _MOST_CALLS_ON_OTHER_MODELS:
        yield f"The agents changed: {shift}. Name the logs of one agent."
    # The intervals already allow for work that differs from one session to the next.
    sessions = Counter(each.session.project for each in before + after)

    def project(each: SideSession) -> dict[str, int]:
        name = each.session.project
        return {name if sessions[name] > 1 else "projects with one session": each.tally.calls}

    moved, shift = _moved_share(_calls_by(before, project), _calls_by(after, project))
    if moved > _MOST_CALLS_ON_OTHER_WORK:
        yield f"The work changed: {shift}. Name the logs of one project."
    for name, sign in _measure(_SIGNS_OF_WORK, before, after).items():
        factor = 1 + (sign.change or 0)
        if sign.clear and not 1 / _MOST_TIMES_MORE_WORK < factor < _MOST_TIMES_MORE_WORK:
            yield f"The work changed: {name} went from {count(sign.before)} to {count(sign.after)}."


def _spanning_doubt(before: list[SideSession]) -> Iterator[str]:
    late = [each.activity.calls_after_split for each in before]
    share = _ratio(late, [each.tally.calls for each in before]) or 0
    if share > _MOST_CALLS_AFTER_THE_DATE:
        yield (
            f"The sides overlap: {plural(sum(map(bool, late)), 'session')} ran on past the date, "
            f'so {percent(share)} of the calls "before" were made after it.'
        )


def _calls_by(
    side: list[SideSession], calls_of: Callable[[SideSession], dict[str, int]]
) -> dict[str, float]:
    """Returns the share of a side's calls that each name has."""
    calls: Counter[str] = Counter()
    for each in side:
        calls.update(calls_of(each))
    total = calls.total() or 1
    return {name: number / total for name, number in calls.items()}


def _moved_share(old: dict[str, float], new: dict[str, float]) -> tuple[float, str]:
    """Returns the share of calls that went to other names, and a clause on the largest move."""
    gains = {name: new.get(name, 0) - old.get(name, 0) for name in old | new}
    name = max(gains, key=gains.__getitem__, default="")
    shares = percent(old.get(name, 0)), percent(new.get(name, 0))
    moved = sum(gain for gain in gains.values() if gain > 0)
    return moved, f"{name} had {shares[0]} of the calls before, and {shares[1]} after"
