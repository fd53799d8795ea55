"""One trial in figures."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from outlast.bench.analysis.arithmetic import mean, minus, share, total
from outlast.bench.analysis.steps import CompletedStep, charged, completed_steps
from outlast.bench.ledger.folder import StoredTrial
from outlast.bench.ledger.records import APART, CallRecord, TrialFields, TrialStatus

INTERRUPTED = "Interrupted. Go on with `outlast run --resume DIR`."


@dataclass(frozen=True)
class SideCalls:
    """Calls of one purpose that are listed beside a trial's totals."""

    calls: int
    prompt_tokens: int | None
    output_tokens: int | None
    cost: float | None


@dataclass
class TrialSummary(TrialFields):
    """The fields are the keys of a trial in JSON; docs/reports.md defines them."""

    status: TrialStatus
    message: str | None
    turns_completed: int
    steps_completed: int
    exhausted_turn: int | None
    exhausted_step: int | None
    projected_exhausted_turn: int | None
    projected_exhausted_step: int | None

    calls: int
    prompt_tokens: int | None
    cached_tokens: int | None
    cache_write_tokens: int | None
    output_tokens: int | None
    cached_share: float | None
    final_prompt_tokens: int | None
    growth_per_turn: float | None
    growth_per_step: float | None
    dropped_tokens: int
    cost: float | None
    cost_per_turn: float | None
    bound: float | None
    energy_joules: float | None

    breaks: int
    breaks_per_100_calls: float | None
    rereads: int
    reads: int
    repeat_read_share: float | None
    lost: int
    lost_what: dict[str, int]
    forgotten: int
    missing: float | None
    kept: float | None
    dropped: list[str]
    dropped_replies_early: bool
    summaries: int
    pings: int
    stale_copies: int
    facts_asked: int
    facts_held: int
    facts_unknown: int
    facts_kept: float | None
    facts_recalled: float | None

    changed: bool
    read_prices: bool
    summariser_failed: bool
    warnings: list[str]
    apart: dict[str, SideCalls]

    @property
    def cut_short(self) -> bool:
        """Whether it stopped for a reason that says nothing of how long the arm lasts."""
        return self.status in ("error", "budget")


@dataclass(frozen=True)
class TrialResult:
    """All that comparisons and verdicts need of a trial."""

    summary: TrialSummary
    steps: list[CompletedStep]

    @classmethod
    def of(cls, trial: StoredTrial) -> "TrialResult":
        steps = completed_steps(trial)
        return cls(_summary(trial, steps), steps)


def summarise(trial: StoredTrial) -> TrialSummary:
    return TrialResult.of(trial).summary


def exhausting_call(trial: StoredTrial) -> CallRecord | None:
    if trial.end is None or trial.end.status != "exhausted":
        return None
    # A summary or a probe that does not fit does not end the trial.
    needed = (call for call in reversed(trial.calls) if call.purpose in ("step", "reread"))
    return next((call for call in needed if call.status == "exhausted"), None)


def _summary(trial: StoredTrial, steps: Sequence[CompletedStep]) -> TrialSummary:
    start, end, calls = trial.start, trial.end, charged(trial)
    scripted = [call for call in calls if call.purpose == "step"]
    status = end.status if end else "error"
    last = exhausting_call(trial)
    turns = sum(step.ends_turn for step in steps)
    prompt = total(call.prompt_tokens for call in calls)
    cached = total(call.cached_tokens for call in calls)
    cost = total(call.cost for call in calls)
    breaks = sum(bool(call.break_section) for call in calls)
    forgotten = scripted[-1].forgotten if scripted else 0
    reads = sum(call.reads for call in scripted)
    asked = sum(call.facts_asked for call in scripted)
    held = sum(call.facts_held for call in scripted)
    unknown = sum(call.facts_unknown for call in scripted)
    # An arm that has begun to forget is holding its size, so there is nothing to project.
    growing = steps if status == "completed" and not forgotten else ()
    return TrialSummary(
        *start.key,
        status=status,
        message=end.message if end else INTERRUPTED,
        turns_completed=turns,
        steps_completed=len(steps),
        exhausted_turn=last.turn if last else None,
        exhausted_step=last.step if last else None,
        projected_exhausted_turn=projected_exhaustion(growing, start.context_limit, by_step=False),
        projected_exhausted_step=projected_exhaustion(growing, start.context_limit, by_step=True),
        calls=len(calls),
        prompt_tokens=prompt,
        cached_tokens=cached,
        cache_write_tokens=total(call.cache_write_tokens for call in calls),
        output_tokens=total(call.output_tokens for call in calls),
        cached_share=share(cached, prompt),
        final_prompt_tokens=next((step.context for step in reversed(steps) if step.main), None),
        growth_per_turn=growth_per_turn(steps),
        growth_per_step=growth_per_step(steps),
        dropped_tokens=sum(call.dropped_tokens for call in calls),
        cost=cost,
        cost_per_turn=next((share(s.spent.cost, turns) for s in steps[::-1] if s.ends_turn), None),
        bound=end.bound if end else None,
        energy_joules=total(call.energy_joules for call in calls) if calls else None,
        breaks=breaks,
        breaks_per_100_calls=share(100 * breaks, len(calls)),
        rereads=sum(call.rereads for call in calls),
        reads=reads,
        repeat_read_share=share(sum(call.repeat_reads for call in scripted), reads),
        lost=sum(bool(call.lost) for call in calls),
        lost_what=dict(Counter(what for c in calls for what in sorted(set(c.lost))).most_common()),
        forgotten=forgotten,
        missing=mean(call.missing for call in scripted) if scripted else None,
        dropped=list(dict.fromkeys(kind for call in scripted for kind in _dropped(call))),
        dropped_replies_early=any(call.dropped_replies_early for call in scripted),
        summaries=sum(call.purpose == "summary" for call in calls),
        pings=sum(call.purpose == "ping" for call in calls),
        kept=mean(call.kept for call in scripted if call.kept is not None),
        stale_copies=max((call.stale_copies for call in scripted), default=0),
        facts_asked=asked,
        facts_held=held,
        facts_unknown=unknown,
        facts_kept=None if unknown else share(held, asked),
        facts_recalled=mean(call.recalled for call in trial.calls if call.recalled is not None),
        changed=any(call.changed for call in trial.calls),
        # Revision 1 did not record it.
        read_prices=bool(end and end.read_prices) or "cache-aware" in start.arm,
        summariser_failed=bool(end and end.summariser_failed),
        warnings=list(end.warnings) if end else [],
        apart=_apart(trial),
    )


def _dropped(call: CallRecord) -> tuple[str, ...]:
    """A ledger of revision 1 does not say what kind."""
    if call.dropped is None:
        return ("text",) if call.kept is not None and call.kept < 1 else ()
    return call.dropped


def _apart(trial: StoredTrial) -> dict[str, SideCalls]:
    return {
        purpose: SideCalls(
            len(calls),
            total(call.prompt_tokens for call in calls),
            total(call.output_tokens for call in calls),
            total(call.cost for call in calls),
        )
        for purpose in APART
        if (calls := [call for call in trial.calls if call.sent and call.purpose == purpose])
    }


def growth_per_turn(steps: Sequence[CompletedStep]) -> float | None:
    ends = [step for step in steps if step.ends_turn]
    if not ends:
        return None
    return share(minus(ends[-1].context, ends[0].context), ends[-1].turn - ends[0].turn)


def growth_per_step(steps: Sequence[CompletedStep]) -> float | None:
    own = [step for step in steps if step.main]
    if not own:
        return None
    return share(minus(own[-1].context, own[0].context), own[-1].step - own[0].step)


def projected_exhaustion(
    steps: Sequence[CompletedStep], limit: int, *, by_step: bool
) -> int | None:
    """The turn, or step, that would pass `limit` if the work went on as it has.

    None unless the peak rose steadily to the end: a context that has levelled off, or that is
    cut back now and then, may never fill the window.
    """
    needs: dict[int, int] = {}
    for step in steps:
        if step.main and step.context is not None:
            at = step.step if by_step else step.turn
            needs[at] = max(needs.get(at, 0), step.context + step.allowance)
    if len(needs) < 4:
        return None
    peaks = list(zip(needs, accumulate(needs.values(), max), strict=True))
    quarters = [peaks[len(peaks) * quarter // 4 - 1] for quarter in (1, 2, 3, 4)]
    rates = [(high - low) / (end - start) for (start, low), (end, high) in pairwise(quarters)]
    (start, low), (end, high) = quarters[0], quarters[-1]
    rate = (high - low) / (end - start)
    cut_back = needs[end] < high / 2
    if rate <= 0 or min(rates) < rate / 2 or cut_back:
        return None
    return end + int(max(0, limit - high) // rate) + 1
