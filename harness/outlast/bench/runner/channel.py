"""A conversation's line to the model: from a context to a call, and where in the script it is."""

from outlast.bench.audit.recall import FactTracker, starved
from outlast.bench.context.context import Context
from outlast.bench.context.items import Item, Reply
from outlast.bench.context.render import Renderer, Sizer, assistant_message
from outlast.bench.ledger.records import CallRecord, Purpose
from outlast.bench.plugins.chain import ArmFailed
from outlast.bench.runner.caller import CALL_SECONDS, Caller, CallSpec, ModelRoute, TrialEnded
from outlast.bench.scenario.schema import Fact
from outlast.bench.scenario.steps import ScriptStep
from outlast.llm.endpoints.base import Answer
from outlast.llm.prompt.difference import first_difference
from outlast.llm.prompt.filler import generate
from outlast.llm.prompt.messages import Message, Request
from outlast.llm.prompt.validity import pairing_fault
from outlast.llm.providers.prices import Prices
from outlast.llm.providers.profile import CacheRule
from outlast.llm.simulator.cache import CacheHints


class Channel:
    def __init__(self, name: str, caller: Caller, *, checks_pairs: bool) -> None:
        self.name, self.caller, self.plan = name, caller, caller.plan
        self.counter, self._key = caller.counter, self.plan.start.key
        self._renderer = Renderer(self.plan.start.salt)
        self.size = Sizer(self._renderer, self.counter)
        self.recall = FactTracker()
        self.step = ScriptStep(name)
        self.clock = 0.0
        self.last_call: float | None = None
        self.summariser_failed = self.has_summarised = False
        self._checks_pairs = checks_pairs
        self._previous: Request | None = None
        self._side_calls = self._logged_step = 0
        self.lifetime: float | None = None
        """Of the cache, if the arm has chosen one."""
        self._last_line: ModelRoute | None = None

    @property
    def line(self) -> ModelRoute:
        return self.caller.line(self.step, self.lifetime)

    @property
    def idle(self) -> float:
        return 0 if self.last_call is None else self.clock - self.last_call

    def allowance(self, output: Message) -> int:
        if (key := ("output", self.counter)) not in output.memo:
            output.memo[key] = max(1, self.counter.output(output))
        return int(output.memo[key])

    def draft(self, purpose: Purpose, name: str = "") -> CallRecord:
        """The next call's ledger line, with only its place filled in."""
        return CallRecord(
            *self._key,
            conversation=name or self.name,
            turn=self.step.turn,
            step=self.step.number,
            call=0,
            purpose=purpose,
            status="ok",
            time=self.clock,
        )

    def call(self, context: Context, output: Message, draft: CallRecord) -> Answer:
        request = self._request(context, self.allowance(output))
        if self._previous and (difference := first_difference(self._previous, request)):
            draft.break_section = difference.section
        answer = self._send(
            CallSpec(self.line, request, output, draft, None, self._logged(context))
        )
        self._previous, self._last_line, self.last_call = request, self.line, self.clock
        if answer.status == "exhausted":
            raise TrialEnded("exhausted", answer.error)
        return answer

    def call_aside(
        self,
        purpose: Purpose,
        context: Context,
        text: str,
        limit: int = 0,
        probed: Fact | None = None,
    ) -> Answer:
        """A call that the conversation does not continue from. It goes on if this does not fit."""
        self._side_calls += 1
        name, output = f"{self.name}/{purpose}-{self._side_calls}", assistant_message([Reply(text)])
        request = self._request(context, limit or self.allowance(output))
        draft, logged = self.draft(purpose, name), CacheHints(self.step.scale)
        answer = self._send(CallSpec(self.line, request, output, draft, probed, logged))
        self.caller.encoder.forget(name)
        return answer

    def complete(self, context: Context, max_tokens: int) -> str | None:
        seed = (self.plan.script_seed, self.name, self._side_calls)
        filler = generate(seed, min(max_tokens, self.plan.limit))
        answer = self.call_aside("summary", context, filler, max_tokens)
        text = answer.reply.text if answer.status == "ok" and answer.reply else ""
        if not text.strip():
            self.summariser_failed = True
            return None
        # Room that it did not use to think must not buy a longer summary.
        while answer.room and (size := self.counter.text(text)) > max_tokens:
            text = text[: len(text) * max_tokens // size]
        self.has_summarised = True
        cut = starved(answer, max_tokens, self.counter)
        self.recall.summarised(text, self.step.number, real=self.plan.live, cut=cut)
        return text

    def _logged(self, context: Context) -> CacheHints:
        """For a step's first call. A miss takes the same share of any arm's history."""
        step, holds = self.step, self.step.cache_holds
        if holds is None or self._logged_step == step.number:
            return CacheHints(step.scale)
        self._logged_step = step.number
        whole = (step.recorded and step.recorded.prompt_tokens) or 0
        opening = self.size(context.with_items(())) * step.scale
        if step.misses and opening < holds < whole:
            history = min(whole, self.size(context) * step.scale) - opening
            holds = round(opening + history * (holds - opening) / (whole - opening))
        return CacheHints(step.scale, step.found_cached, holds)

    def _hand_over(self, line: ModelRoute) -> None:
        """A model's cache outlives a change of its lifetime or tier."""
        last, self._last_line = self._last_line, self._last_line and line
        if last is None or last is line or last.provider.model != line.provider.model:
            return
        if self._previous and self.idle <= last.provider.cache.lifetime:
            line.simulator.adopt(self._previous, self.clock)

    def _request(self, context: Context, limit: int) -> Request:
        messages = self._renderer.messages(context)
        dialect = self.line.dialect
        request = dialect.request(messages, self._renderer.tools(context), limit)
        if fault := (self._checks_pairs and pairing_fault(messages)) or dialect.fault(request):
            raise ArmFailed(self.plan.arm, f"produced {fault}", (self.step.turn, self.step.number))
        return request

    def _send(self, spec: CallSpec) -> Answer:
        self._hand_over(spec.line)
        answer = self.caller.call(spec, self.name)
        self.clock += CALL_SECONDS
        if answer.status == "error":
            self.summariser_failed |= spec.draft.purpose == "summary"
            refusal = self.caller.account.refusal
            raise TrialEnded("budget", refusal) if refusal else TrialEnded("error", answer.error)
        return answer


class ArmEnv:
    """See `outlast.Env` for what each member means."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    @property
    def limit(self) -> int:
        return self._channel.plan.limit_at(self._channel.step)

    @property
    def prices(self) -> Prices | None:
        self._channel.caller.prices_read = True
        return self._channel.line.provider.prices

    @property
    def cache(self) -> CacheRule:
        return self._channel.line.provider.cache

    @property
    def turn(self) -> int:
        return self._channel.step.turn

    @property
    def step(self) -> int:
        return self._channel.step.number

    @property
    def is_sub_agent(self) -> bool:
        return self._channel.step.in_sub_agent

    @property
    def reply_tokens(self) -> int:
        return self._channel.allowance(self._channel.step.output)

    @property
    def idle(self) -> float:
        return self._channel.idle

    def share(self, amount: float) -> int:
        return int(amount * self.limit if amount <= 1 else amount)

    def is_over(self, item: Item, after: int | None = None) -> bool:
        step = self._channel.step
        return item.turn != step.turn or (after is not None and step.number - item.step > after)

    def tokens(self, what: str | Item | Context) -> int:
        channel = self._channel
        if isinstance(what, Context):
            return channel.caller.watch.expected_prompt(
                round(channel.size(what) * channel.step.scale)
            )
        if isinstance(what, str):
            return channel.counter.text(what)
        if (key := id(channel.counter)) not in what._memo:  # an item must stay easy to copy
            what._memo[key] = channel.counter.text(what.text)
        return int(what._memo[key])

    def complete(self, context: Context, max_tokens: int) -> str | None:
        if not isinstance(context, Context) or not isinstance(max_tokens, int) or max_tokens < 1:
            raise TypeError("env.complete takes a Context and a positive number of tokens")
        return self._channel.complete(context, max_tokens)
