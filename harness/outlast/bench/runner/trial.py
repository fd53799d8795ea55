"""Plays one trial to its end."""

from contextlib import closing, nullcontext
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING

from outlast.bench.ledger.records import TrialEnd, TrialStatus
from outlast.bench.plugins.chain import ArmFailed
from outlast.bench.runner.caller import CALL_SECONDS, Caller, RunAborted, RunResources, TrialEnded
from outlast.bench.runner.channel import ArmEnv, Channel
from outlast.bench.runner.conversation import Conversation
from outlast.bench.runner.plan import TrialPlan
from outlast.bench.runner.replay_source import Outdated
from outlast.bench.scenario.script import Round
from outlast.bench.scenario.spool import script_of
from outlast.bench.scenario.steps import ScriptStep
from outlast.llm.prompt.counting import counter_for
from outlast.parallel import together

if TYPE_CHECKING:
    from outlast.bench.hindsight.foresight import Foresight
    from outlast.bench.hindsight.player import SchedulePlayer

_SKIPPED_PAUSE = (
    "A pause in which the cache would have expired was skipped, so these are the figures without "
    "it. Add --real-time to wait it out."
)
_next_ping = attrgetter("next_ping")


def play(plan: TrialPlan, resources: RunResources) -> TrialEnd:
    trial = _Trial(Caller(plan, resources))
    status: TrialStatus = "completed"
    message = None
    with closing(trial.caller):
        try:
            for launched in script_of(plan.workload, plan.script_seed, plan.settings.turns):
                trial.play(launched)
        except TrialEnded as over:
            status, message = over.status, over.message
        except ArmFailed as failure:
            status, message = "error", str(failure)
        except RunAborted as halt:
            if not isinstance(halt.error, Outdated):
                raise halt.error from None
            status, message = "error", str(halt.error)
    if resources.replay_source and status != "error":
        resources.replay_source.check_used_up()
    if trial.foresight and status == "exhausted":
        from outlast.bench.hindsight.foresight import CANNOT_FIT

        trial.warnings[CANNOT_FIT] = None
    return TrialEnd(
        **plan.start.key._asdict(),
        status=status,
        message=message,
        lines=trial.caller.lines,
        warnings=[*trial.caller.warnings(), *trial.warnings],
        summariser_failed=trial.summariser_failed,
        bound=trial.foresight.bound() if trial.foresight and status == "completed" else None,
        read_prices=trial.caller.prices_read,
    )


class _Trial:
    def __init__(self, caller: Caller) -> None:
        self.caller = caller
        self.foresight = foresight_for(caller.plan)
        self.clock = 0.0
        self.summariser_failed = False
        self.warnings: dict[str, None] = {}
        self._open: dict[str, Conversation] = {}
        self._forgotten: dict[str, int] = {}

    def play(self, launched: Round) -> None:
        for name in launched.closed:
            self._open.pop(name, None)
            self.caller.encoder.forget(name)
        self._pause(max(step.idle for step in launched.steps))
        work = [(self._conversation(step.conversation), step) for step in launched.steps]
        try:
            if self.caller.plan.live and len(work) > 1:
                self.caller.account.launch(step.conversation for step in launched.steps)
                together([partial(self._play_beside_others, *each) for each in work], len(work))
            else:
                is_capped_round = len(work) > 1 and self.caller.resources.budget.limited
                with self.caller.all_or_none() if is_capped_round else nullcontext():
                    for conversation, step in work:
                        conversation.play(step, self.clock)
        finally:
            self.summariser_failed |= any(each.channel.summariser_failed for each, _ in work)
            self.warnings |= dict.fromkeys(w for each, _ in work for w in each.chain.warnings)
        self.clock = max(each.channel.clock for each, _ in work)

    def _play_beside_others(self, conversation: Conversation, step: ScriptStep) -> None:
        try:
            conversation.play(step, self.clock)
        finally:
            self.caller.account.leave(step.conversation)

    def _conversation(self, name: str) -> Conversation:
        if name not in self._open:
            self._open[name] = opened = Conversation(name, self.caller, self._forgotten)
            if self.foresight:
                opened.env = OracleEnv(opened.channel, self.foresight.player(name))
        return self._open[name]

    def _pause(self, seconds: float) -> None:
        plan = self.caller.plan
        # A live run that does not wait keeps its cache warm, and its arm must be told so.
        if plan.settings.is_live and not plan.settings.real_time:
            if seconds > plan.provider.cache.lifetime:
                self.warnings[_SKIPPED_PAUSE] = None
            return
        end = self.clock + seconds
        while (first := min(self._open.values(), key=_next_ping, default=None)) and (
            (due := first.next_ping) < end
        ):
            self._wait_until(due)
            first.ping(self.clock)
        self._wait_until(end)

    def _wait_until(self, time: float) -> None:
        plan, resources = self.caller.plan, self.caller.resources
        seconds, self.clock = max(0, time - self.clock), max(time, self.clock)
        if plan.live and not (resources.replay_source and resources.replay_source.has_more()):
            resources.stopping.wait(seconds)


class OracleEnv(ArmEnv):
    def __init__(self, channel: Channel, player: "SchedulePlayer") -> None:
        super().__init__(channel)
        self.play_schedule = player


def foresight_for(plan: TrialPlan) -> "Foresight | None":
    if plan.arm.name != "hindsight" or not plan.arm.parts[0].installed:
        return None
    from outlast.bench.hindsight.foresight import Foresight
    from outlast.bench.hindsight.size_estimator import TrialConditions

    settings = plan.settings
    terms = TrialConditions(
        plan.provider_at,
        counter_for(plan.provider.tokens),
        plan.limit_at,
        inline=plan.workload.scenario.tool_style == "inline",
        salt=plan.start.salt,
        call_seconds=CALL_SECONDS,
        pauses=settings.real_time or not settings.is_live,
        replies_are_own=plan.replies_are_own,
        refetch_tokens=plan.workload.refetch_tokens,
    )
    return Foresight(script_of(plan.workload, plan.script_seed, settings.turns), terms)
