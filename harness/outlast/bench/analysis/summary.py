"""Sums up one trial in figures: how long it lasted, what it cost and what it gave up."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from outlast.bench.analysis.arithmetic import mean, share, total
from outlast.bench.analysis.causes import CostByCause, cost_by_cause
from outlast.bench.analysis.growth import growth_per_step, growth_per_turn, projected_exhaustion
from outlast.bench.analysis.spot_check import SpotAnswers, SpotCheck
from outlast.bench.analysis.steps import CompletedStep, charged, completed_steps
from outlast.bench.ledger.folder import StoredTrial
from outlast.bench.ledger.records import APART, CallRecord, TrialFields, TrialStatus

INTERRUPTED = "Interrupted. Go on with `outlast run --resume DIR`."


@dataclass(frozen=True)
class SeparateCalls:
    """Calls of one purpose that are listed beside a trial's totals."""

    calls: int
    prompt_tokens: int | None
    output_tokens: int | None
    cost: float | None


@dataclass
class TrialSummary(TrialFields):
    """One trial's figures. The fields are its keys in JSON, and docs/reports.md defines them."""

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
    summarised: int | None
    missing: float | None
    kept: float | None
    dropped: list[str]
    dropped_replies_early: bool
    summaries: int
    summary_tokens: float | None
    wasted_summary: bool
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
    apart: dict[str, SeparateCalls]
    spot_check: SpotCheck | None = None
    cost_by_cause: CostByCause | None = None

    agent_version: str | None = None
    opening_tokens: int | None = None
    scenario_opening_tokens: int | None = None

    @property
    def cut_short(self) -> bool:
        """Whether the trial stopped for a reason that says nothing of how long the arm lasts."""
        return self.status in ("error", "budget")


@dataclass(frozen=True)
class TrialResult:
    """All that comparisons and verdicts need of a trial."""

    summary: TrialSummary
    steps: list[CompletedStep]
    spot_answers: SpotAnswers | None = None
    itemised_calls: Sequence[CallRecord] = ()
    """The charged calls, if their cost can be split by cause."""

    @classmethod
    def of(cls, trial: StoredTrial) -> "TrialResult":
        steps = completed_steps(trial)
        summary, spot_answers = _summary(trial, steps), SpotAnswers.of(trial)
        summary.spot_check = spot_answers.figures() if spot_answers else None
        calls = charged(trial)
        summary.cost_by_cause = cost_by_cause(calls)
        return cls(summary, steps, spot_answers, calls if summary.cost_by_cause else ())


def summarise(trial: StoredTrial) -> TrialSummary:
    return TrialResult.of(trial).summary


def exhausting_call(trial: StoredTrial) -> CallRecord | None:
    """The call that did not fit the window and so ended the trial, if one did."""
    if trial.end is None or trial.end.status != "exhausted":
        return None
    # A summary or a probe that does not fit does not end the trial.
    needed = (call for call in reversed(trial.calls) if call.purpose in ("step", "reread"))
    return next((call for call in needed if call.status == "exhausted"), None)


def _summary(trial: StoredTrial, steps: Sequence[CompletedStep]) -> TrialSummary:
    start, end = trial.start, trial.end
    agent = end.agent if end else None
    calls = charged(trial)
    scripted = [call for call in calls if call.purpose == "step"]
    status = end.status if end else "error"
    overflow = exhausting_call(trial)
    turns = sum(step.ends_turn for step in steps)
    prompt = total(call.prompt_tokens for call in calls)
    cached = total(call.cached_tokens for call in calls)
    cost = total(call.cost for call in calls)
    breaks = sum(bool(call.break_section) for call in calls)
    forgotten = scripted[-1].forgotten if scripted else 0
    summaries = sum(call.purpose == "summary" or call.server_compacted for call in calls)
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
        exhausted_turn=overflow.turn if overflow else None,
        exhausted_step=overflow.step if overflow else None,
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
        cost_per_turn=_cost_per_turn(steps),
        bound=end.bound if end else None,
        energy_joules=total(call.energy_joules for call in calls) if calls else None,
        breaks=breaks,
        breaks_per_100_calls=share(100 * breaks, len(calls)),
        rereads=sum(call.rereads for call in calls),
        reads=reads,
        repeat_read_share=share(sum(call.repeat_reads for call in scripted), reads),
        lost=sum(bool(call.lost) for call in calls),
        lost_what=_count_losses(calls),
        forgotten=forgotten,
        summarised=_summarised(scripted, summaries),
        missing=mean(call.missing for call in scripted) if scripted else None,
        dropped=list(dict.fromkeys(kind for call in scripted for kind in _dropped_kinds(call))),
        dropped_replies_early=any(call.dropped_replies_early for call in scripted),
        summaries=summaries,
        summary_tokens=mean(call.summary_tokens for call in scripted if call.summary_tokens),
        wasted_summary=any(call.wasted_summary for call in scripted),
        pings=sum(call.purpose == "ping" for call in calls),
        kept=mean(call.kept for call in scripted if call.kept is not None),
        stale_copies=max((call.stale_copies for call in scripted), default=0),
        facts_asked=asked,
        facts_held=held,
        facts_unknown=unknown,
        facts_kept=None if unknown else share(held, asked),
        facts_recalled=mean(call.recalled for call in trial.calls if call.recalled is not None),
        changed=any(call.changed for call in trial.calls),
        # Revision 1 did not record who read the prices, and only `cache-aware` is known to.
        read_prices=bool(end and end.read_prices) or "cache-aware" in start.arm,
        summariser_failed=bool(end and end.summariser_failed),
        warnings=list(end.warnings) if end else [],
        apart=_separate_calls(trial),
        agent_version=agent.version if agent else None,
        opening_tokens=agent.opening_tokens if agent else None,
        scenario_opening_tokens=agent.scenario_opening_tokens if agent else None,
    )


def _summarised(scripted: Sequence[CallRecord], summaries: int) -> int | None:
    """How many of the forgotten messages were summarised. An older ledger may not show that."""
    if not (summaries and scripted and scripted[-1].forgotten):
        return 0
    return scripted[-1].summarised


def _cost_per_turn(steps: Sequence[CompletedStep]) -> float | None:
    """The mean cost of the completed turns. A turn that was only begun is left out."""
    turn_ends = [step for step in steps if step.ends_turn]
    return share(turn_ends[-1].spent.cost, len(turn_ends)) if turn_ends else None


def _count_losses(calls: Sequence[CallRecord]) -> dict[str, int]:
    """How many calls went without each thing, the most often lost first."""
    losses = Counter(thing for call in calls for thing in sorted(set(call.lost)))
    return dict(losses.most_common())


def _dropped_kinds(call: CallRecord) -> tuple[str, ...]:
    """The kinds of text that had been dropped by the time of this call."""
    if call.dropped is None:
        # A ledger of revision 1 shows that something was dropped, but not what kind.
        return ("text",) if call.kept is not None and call.kept < 1 else ()
    return call.dropped


def _separate_calls(trial: StoredTrial) -> dict[str, SeparateCalls]:
    """The calls that the trial's totals leave out, summed by purpose."""
    by_purpose: dict[str, SeparateCalls] = {}
    for purpose in APART:
        if calls := [call for call in trial.calls if call.sent and call.purpose == purpose]:
            by_purpose[purpose] = SeparateCalls(
                calls=len(calls),
                prompt_tokens=total(call.prompt_tokens for call in calls),
                output_tokens=total(call.output_tokens for call in calls),
                cost=total(call.cost for call in calls),
            )
    return by_purpose
