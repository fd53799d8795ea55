"""Makes a spot check's calls to the real model, while the trial around them is simulated.

These calls are in no ratio, so their prompts have no salt, and may share a cache between arms.
"""

from collections.abc import Callable

from outlast.bench.context.context import Context
from outlast.bench.context.render import Renderer, Sizer
from outlast.bench.ledger.records import Purpose
from outlast.bench.ledger.spot_check import SpotCall
from outlast.bench.runner.call_spec import CallSpec
from outlast.bench.runner.caller import Caller, Connection
from outlast.bench.scenario.steps import ScriptStep
from outlast.llm.endpoints.base import Answer
from outlast.llm.prompt.counting import counter_for
from outlast.llm.prompt.messages import Message


class SpotModel:
    """The model that a trial's spot check asks, which has its own window, prices and budget."""

    def __init__(self, caller: Caller, connection: Connection) -> None:
        self._caller = caller
        self._connection = connection
        self._renderer = Renderer()
        self.counter = counter_for(connection.plan.provider.tokens)
        self.size = Sizer(self._renderer, self.counter)
        """Gives the tokens of a context, by our count."""

    def ask(
        self,
        name: str,
        purpose: Purpose,
        step: ScriptStep,
        context: Context,
        *,
        scripted_reply: Message,
        output_limit: int,
        describe: Callable[[Answer], SpotCall],
        model: str | None = None,
    ) -> Answer:
        """Make a call, named `name` in the ledger. It may fail to fit, but an error ends the trial.

        `describe` gives what the ledger stores of the answer. An arm may name another `model`.
        """
        endpoint = self._connection.endpoint
        route = endpoint.route(step, None)
        if model:
            route = endpoint.route_to(model, route)
        messages, tools = self._renderer.messages(context), self._renderer.tools(context)
        spec = CallSpec(
            route=route,
            request=route.dialect.request(messages, tools, output_limit),
            scripted_reply=scripted_reply,
            purpose=purpose,
            conversation=name,
            made_by=step.conversation,
            step=step,
            # Only the forecast reads this clock, on which the calls follow each other closely.
            clock=self._caller.line_count,
            describe_spot_call=describe,
        )
        answer = self._caller.call(spec)
        self._caller.end_conversation(name)
        if answer.status == "error":
            raise self._connection.ending_for(answer)
        return answer
