"""Carries out a trial's spot check, as `--spot-check` requests.

While the trial is simulated, each conversation offers its steps to the draw. Once it has ended, the
real model is asked for its next action at the drawn steps: first with the whole history at all of
them, and then with the arm's prompts. In that order, most prompts begin with the one before.
"""

from collections.abc import Callable, Sequence

from outlast.bench.audit.auditor import Auditor
from outlast.bench.audit.next_action import NextAction
from outlast.bench.audit.refetch import missing_files, missing_quotes
from outlast.bench.audit.spot_draw import (
    DrawnStep,
    Priority,
    SpotDraw,
    is_assumed_refetch,
    lacks_anything,
)
from outlast.bench.context.context import Context
from outlast.bench.context.items import Item
from outlast.bench.context.render import Renderer
from outlast.bench.ledger.spot_check import JudgedAnswer, SpotCall, SpotCoverage
from outlast.bench.runner.caller import Caller, Connection
from outlast.bench.runner.channel import Channel
from outlast.bench.runner.conversation_parts.whole_history import WholeHistory
from outlast.bench.runner.spot_model import SpotModel
from outlast.llm.endpoints.base import Answer
from outlast.llm.prompt.messages import digest


class SpotChecker:
    """Draws the steps of one trial, and asks the real model about them."""

    def __init__(self, caller: Caller, connection: Connection) -> None:
        plan = caller.plan
        self.model = SpotModel(caller, connection)
        self.draw = SpotDraw(plan.settings.spot_check or 0, plan.script_seed, connection.plan.limit)
        self._caller = caller

    def ask_all(self) -> SpotCoverage:
        """Ask at each drawn step, and return what the steps were drawn from."""
        for drawn, control in self._ask_controls():
            self._ask_arm(drawn.question, control)
        return self.draw.coverage

    def _ask_controls(self) -> list[tuple[DrawnStep, JudgedAnswer]]:
        """Return the drawn steps, each with its control's answer.

        If the model finds a control too long, the steps are drawn again from the shorter ones.
        """
        answers: dict[int, JudgedAnswer] = {}
        while True:
            steps = self.draw.drawn()
            for drawn in steps:
                number = drawn.question.step.number
                answer = answers.get(number) or self._control(drawn.question)
                if answer is None:
                    self.draw.window = drawn.tokens - 1
                    break
                answers[number] = answer
            else:
                return [(drawn, answers[drawn.question.step.number]) for drawn in steps]

    def _control(self, question: NextAction) -> JudgedAnswer | None:
        """Return the control's answer, which another arm may have got, or None if it cannot fit."""
        step, resources = question.step, self._caller.resources
        name = f"{step.conversation}/control-{step.number}"

        def describe(answer: Answer) -> SpotCall:
            return SpotCall("control", question.expected, question.judge(answer, is_control=True))

        def ask() -> JudgedAnswer | None:
            return describe(self._ask(name, question, question.whole, describe)).answer

        # A call that this trial once made must be taken from its recording, known or not.
        is_recorded = bool(resources.replay_source and resources.replay_source.has_call(name))
        trial = self._caller.plan.start.key
        return resources.controls.answer(trial, step.number, ask, must_ask=is_recorded)

    def _ask_arm(self, question: NextAction, control: JudgedAnswer) -> None:
        step = question.step
        history = digest(b"".join(message.json for message in Renderer().messages(question.whole)))

        def describe(answer: Answer) -> SpotCall:
            judged = question.judge(answer, is_control=False)
            return SpotCall("arm", question.expected, judged, control, history)

        self._ask(f"{step.conversation}/spot-{step.number}", question, question.prompt, describe)

    def _ask(
        self,
        name: str,
        question: NextAction,
        context: Context,
        describe: Callable[[Answer], SpotCall],
    ) -> Answer:
        step = question.step
        return self.model.ask(
            name,
            "spot_check",
            step,
            context,
            scripted_reply=step.output,
            output_limit=max(1, self.model.counter.output(step.output)),
            describe=describe,
        )


class StepWatcher:
    """Offers the steps of one conversation to its trial's draw."""

    def __init__(self, checker: SpotChecker, channel: Channel, auditor: Auditor) -> None:
        self._checker = checker
        self._channel = channel
        self._auditor = auditor
        self._history = WholeHistory()

    def watch(self, prompt: Context) -> None:
        """Take in the arm's prompt for the current step, before anything is fetched again."""
        channel, auditor = self._channel, self._auditor
        step, plan = channel.step, channel.plan
        whole = self._history.prompt_for(step)
        reply_tokens = channel.output_tokens(step.output)
        fits = channel.size(prompt) * step.scale + reply_tokens <= plan.limit_at(step)
        if not (step.output.calls and fits):
            return
        refetched = [*filter(is_assumed_refetch, prompt.items)]
        question = NextAction(step, prompt.remove(refetched), whole)
        has_dropped_text = bool(auditor.losses.dropped)
        if refetched or lacks_anything(question, auditor.audit, has_dropped_text=has_dropped_text):
            tokens = self._checker.model.size(whole) + reply_tokens
            self._checker.draw.offer(question, tokens, self._priority_of(question, refetched))

    def _priority_of(self, question: NextAction, refetched: Sequence[Item]) -> Priority:
        """Return how early the step is drawn. The audit has seen its prompt with `refetched`."""
        step, audit = question.step, self._auditor.audit
        sources = [*(quote.source for quote in step.uses), *(file.fresh for file in step.needs)]
        offered_tools = {tool.name for tool in question.prompt.tools}
        hidden_tools = {tool.name for tool in question.whole.tools} - offered_tools
        if (
            missing_quotes(step, audit)
            or missing_files(step, audit)
            or any(source.text == item.text for source in sources for item in refetched)
            or any(name in hidden_tools for _, name, _ in step.output.calls)
            # Where the scenario does not say what a step quotes, its arguments show it.
            or (not self._channel.plan.workload.has_uses and question.missing_values)
        ):
            return Priority.QUOTES_DROPPED_TEXT
        if all(audit.holds(quote.source) for quote in step.uses):
            return Priority.OTHER
        return Priority.QUOTES_SHORTENED_TEXT
