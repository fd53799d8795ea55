"""Plays one trial to its end: one scenario, under one arm, on one provider.

The script comes in rounds. A round has one step for each conversation that calls at that moment,
so it has several only where sub-agents or lanes run side by side.
"""

from collections.abc import Callable
from contextlib import closing, nullcontext
from functools import partial
from math import inf
from typing import TYPE_CHECKING

from outlast.bench.audit.auditor import Forgotten
from outlast.bench.ledger.records import TrialEnd, TrialStatus
from outlast.bench.ledger.spot_check import SpotCoverage
from outlast.bench.plugins.chain import ArmFailed
from outlast.bench.runner.call_spec import CALL_SECONDS
from outlast.bench.runner.caller import Caller, RunAborted, RunResources, TrialEnded
from outlast.bench.runner.conversation import Conversation
from outlast.bench.runner.conversation_parts.arm_env import OracleEnv
from outlast.bench.runner.conversation_parts.pings import LONGEST_LAST_PAUSE, Pinger, due_before
from outlast.bench.runner.planning.trial_plan import TrialPlan
from outlast.bench.runner.spot_check import SpotChecker
from outlast.bench.runner.stored_runs.replay_source import Outdated
from outlast.bench.scenario.script import Round
from outlast.bench.scenario.spool import script_of
from outlast.bench.scenario.steps import ScriptStep
from outlast.llm.prompt.counting import counter_for
from outlast.parallel.threads import run_on_threads

if TYPE_CHECKING:
    from outlast.bench.hindsight.foresight import Foresight
    from outlast.bench.runner.agents.player import AgentPlayer

_SKIPPED_PAUSE = (
    "A pause in which the cache would have expired was skipped, so these are the figures without "
    "it. Add --real-time to wait it out."
)
_NOT_SHARED = (
    "`shared_prompt` is left out of a live run, where no other user keeps the prompt cached. These "
    "are the figures without it."
)


def play(plan: TrialPlan, resources: RunResources) -> TrialEnd:
    """Play a trial, pass each of its calls to `resources.emit`, and return how it ended."""
    caller = Caller(plan, resources)
    trial = _Trial(caller)
    with closing(caller), closing(trial):
        status, message = trial.play_script()
    if resources.replay_source and status != "error":
        resources.replay_source.check_used_up()
    if trial.foresight and status == "exhausted":
        from outlast.bench.hindsight.foresight import CANNOT_FIT

        trial.warnings[CANNOT_FIT] = None
    # The proof of the floor does not allow for a server that removes text unasked by the arm.
    has_bound = status == "completed" and not plan.provider.edits_context
    spot_warnings = caller.spot_connection.endpoint.warnings() if caller.spot_connection else []
    return TrialEnd(
        **plan.start.key._asdict(),
        status=status,
        message=message,
        lines=caller.line_count,
        warnings=[*caller.endpoint.warnings(), *spot_warnings, *trial.warnings],
        summariser_failed=trial.summariser_failed,
        bound=trial.foresight.bound() if trial.foresight and has_bound else None,
        read_prices=caller.prices_read,
        spot_coverage=trial.spot_coverage,
        agent=trial.agent.info if trial.agent else None,
    )


class _Trial:
    """Keeps a trial's open conversations, and the virtual clock that they share."""

    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self._plan = caller.plan
        self.foresight = _foresight_for(caller.plan)
        self.summariser_failed = False
        self.warnings: dict[str, None] = {}
        """The keys are the warnings, each once and in order."""
        if self._plan.settings.plays_live and self._plan.workload.scenario.shared_prompt:
            self.warnings[_NOT_SHARED] = None
        self.spot_coverage: SpotCoverage | None = None
        connection = caller.spot_connection
        self._checker = SpotChecker(caller, connection) if connection else None
        self._clock = 0.0
        self._conversations: dict[str, Conversation] = {}
        self._abandoned: list[Pinger] = []
        """The pingers of closed conversations. They cannot know that their user has left."""
        self._forgotten: dict[str, Forgotten] = {}
        self.agent = _agent_player_for(caller, self.warnings)
        """Plays the rounds in place of the conversations here, if the arm is an agent."""

    def play_script(self) -> tuple[TrialStatus, str | None]:
        """Play the trial, and return its status with the reason for an early end."""
        status, message = self._outcome_of(self._play_rounds)
        if status in ("completed", "exhausted"):
            check_status, check_message = self._outcome_of(self._spot_check)
            if check_status != "completed":
                return check_status, check_message
        return status, message

    def _play_rounds(self) -> None:
        plan = self._plan
        play_round = self.agent.play_round if self.agent else self._play_round
        for script_round in script_of(plan.workload, plan.script_seed, plan.settings.turns):
            play_round(script_round)
        self._ping_after_the_end()

    def _spot_check(self) -> None:
        if self._checker:
            self.spot_coverage = self._checker.ask_all()

    def _outcome_of(self, work: Callable[[], None]) -> tuple[TrialStatus, str | None]:
        """Do a part of the trial, and return its status with the reason for an early end."""
        try:
            work()
        except TrialEnded as ended:
            return ended.status, ended.message
        except ArmFailed as failure:
            return "error", str(failure)
        except RunAborted as aborted:
            if not isinstance(aborted.error, Outdated):
                raise aborted.error from None
            return "error", str(aborted.error)
        return "completed", None

    def close(self) -> None:
        if self.agent:
            self.agent.close()
        for conversation in self._conversations.values():
            conversation.close()

    def _play_round(self, script_round: Round) -> None:
        for name in script_round.closed:
            if conversation := self._conversations.pop(name, None):
                conversation.close()
                if conversation.pinger.waits_for_user:
                    self._abandoned.append(conversation.pinger)
            self._caller.end_conversation(name)
        steps = script_round.steps
        self._pause(max(step.idle for step in steps))
        work = [(self._conversation(step.conversation), step) for step in steps]
        try:
            if self._plan.live and len(work) > 1:
                self._caller.budget.start_round(step.conversation for step in steps)
                run_on_threads([partial(self._play_on_thread, *pair) for pair in work], len(work))
            else:
                is_capped_round = len(work) > 1 and self._caller.budget.budget.limited
                with self._caller.all_or_none() if is_capped_round else nullcontext():
                    for conversation, step in work:
                        conversation.play(step, self._clock)
        finally:
            for conversation, _ in work:
                self.summariser_failed |= conversation.channel.summariser_failed
                self.warnings |= dict.fromkeys(conversation.chain.warnings)
        self._clock = max(conversation.channel.clock for conversation, _ in work)

    def _play_on_thread(self, conversation: Conversation, step: ScriptStep) -> None:
        try:
            conversation.play(step, self._clock)
        finally:
            self._caller.budget.leave_round(step.conversation)

    def _conversation(self, name: str) -> Conversation:
        """Return the conversation of this name, which is opened if it is new."""
        if name not in self._conversations:
            conversation = Conversation(name, self._caller, self._forgotten, self._checker)
            if self.foresight:
                conversation.env = OracleEnv(conversation.channel, self.foresight.player(name))
            self._conversations[name] = conversation
        return self._conversations[name]

    def _pause(self, seconds: float) -> None:
        """Let a scripted pause pass, and send the pings that fall due during it."""
        settings = self._plan.settings
        # A live run that does not wait keeps its cache warm, so its arm must see no pause either.
        if settings.plays_live and not settings.real_time:
            if seconds > self._plan.provider.cache.lifetime:
                self.warnings[_SKIPPED_PAUSE] = None
            return
        end = self._clock + seconds
        self._abandoned = [pinger for pinger in self._abandoned if pinger.due < inf]
        pingers = [conversation.pinger for conversation in self._conversations.values()]
        for pinger in due_before(end, [*pingers, *self._abandoned]):
            self._wait_until(pinger.due)
            pinger.ping(self._clock)
        self._wait_until(end)

    def _ping_after_the_end(self) -> None:
        """Send the pings that follow the last call, since an arm cannot know that it was the last.

        A live run does not wait for them, as each reads the cache whether it is early or on time.
        """
        settings = self._plan.settings
        if settings.plays_live and not settings.real_time:
            return  # This run has no pauses, and so no pings.
        pingers = [conversation.pinger for conversation in self._conversations.values()]
        waiting = [pinger for pinger in (*pingers, *self._abandoned) if pinger.waits_for_user]
        for pinger in due_before(self._clock + LONGEST_LAST_PAUSE, waiting):
            self._clock = max(self._clock, pinger.due)
            pinger.ping(self._clock)

    def _wait_until(self, time: float) -> None:
        """Advance the clock. A live trial really waits, unless its recording still answers."""
        seconds = max(0, time - self._clock)
        self._clock = max(time, self._clock)
        resources = self._caller.resources
        source = resources.replay_source
        if self._plan.live and not (source and source.has_more()):
            resources.stopping.wait(seconds)


def _agent_player_for(caller: Caller, warnings: dict[str, None]) -> "AgentPlayer | None":
    """Return the player of a trial whose arm is an agent. Its modules are slow to import."""
    if not (program := caller.plan.arm.agent):
        return None
    from outlast.bench.runner.agents.player import AgentPlayer

    return AgentPlayer(program, caller, warnings)


def _foresight_for(plan: TrialPlan) -> "Foresight | None":
    """Return the planner that reads the whole script, if the arm is the built-in `hindsight`."""
    if plan.arm.name != "hindsight" or not plan.arm.parts[0].installed:
        return None
    from outlast.bench.hindsight.foresight import Foresight
    from outlast.bench.hindsight.size_estimator import TrialConditions

    settings = plan.settings
    conditions = TrialConditions(
        plan.provider_at,
        counter_for(plan.provider.tokens),
        plan.limit_at,
        inline=plan.workload.scenario.tool_style == "inline",
        salt=plan.start.salt,
        call_seconds=CALL_SECONDS,
        pauses=settings.real_time or not settings.plays_live,
        replies_are_own=plan.replies_are_own,
        refetch_tokens=plan.workload.refetch_tokens,
    )
    return Foresight(script_of(plan.workload, plan.script_seed, settings.turns), conditions)
