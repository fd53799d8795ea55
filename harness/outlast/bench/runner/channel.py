"""Turns one conversation's contexts into requests, and hands them to the trial's `Caller`.

There are two kinds of call. The conversation continues from a main call, which is a step of the
script or a re-read. It does not continue from a side call: a summary, a ping, a probe or a
scripted compaction.
"""

from functools import lru_cache

from outlast.bench.audit.auditor import AuditResult
from outlast.bench.audit.recall import FactTracker, is_cut_short
from outlast.bench.audit.summaries import LEAST_REAL_LIMIT, SummaryTracker
from outlast.bench.context.context import Context
from outlast.bench.context.items import Note, Reply
from outlast.bench.context.render import Renderer, Sizer, assistant_message
from outlast.bench.ledger.records import Purpose
from outlast.bench.ledger.spot_check import SpotCall
from outlast.bench.plugins.chain import ArmFailed
from outlast.bench.runner.call_spec import CALL_SECONDS, CallSpec, ModelRoute
from outlast.bench.runner.caller import Caller, TrialEnded
from outlast.bench.runner.one_off import CachedPrefixes, may_decline_writes, reading_only
from outlast.bench.runner.prompt_recorder import NOT_DESCRIBED, PromptRecorder
from outlast.bench.runner.spot_model import SpotModel
from outlast.bench.scenario.schema import Fact
from outlast.bench.scenario.shared_prompt import SharedOpenings
from outlast.bench.scenario.steps import ScriptStep
from outlast.llm.endpoints.base import Answer
from outlast.llm.prompt.difference import first_difference
from outlast.llm.prompt.filler import generate
from outlast.llm.prompt.messages import Message, Request, Tools
from outlast.llm.prompt.validity import pairing_fault
from outlast.llm.simulator.attachments import with_attachments_as_text
from outlast.llm.simulator.cache import CacheHints
from outlast.llm.simulator.edits.editor import EditedRequest


class Channel:
    """Makes one conversation's calls, and keeps its clock and its place in the script.

    `writes_messages` says that the arm writes messages of its own, and does not only arrange items.
    Those may hold an image, or a tool call without its result.
    """

    def __init__(self, name: str, caller: Caller, *, writes_messages: bool) -> None:
        self.name = name
        self.caller = caller
        self.plan = caller.plan
        self.counter = caller.counter
        self._renderer = Renderer(self.plan.start.salt)
        self.size = Sizer(self._renderer, self.counter, self.plan.provider.model or "")
        """Gives the tokens of a context, by our count."""
        self.facts = FactTracker()
        self.summaries = SummaryTracker()
        inline = self.plan.workload.scenario.tool_style == "inline"
        self.recorder = (
            PromptRecorder(self.counter, self.summaries, inline=inline)
            if caller.resources.describes_prompts
            else None
        )
        self.step = ScriptStep(name)
        """The step that is being played."""
        self.clock = 0.0
        self.last_call_ended: float | None = None
        """When the last main call or ping ended, by `clock`."""
        self.cache_lifetime: float | None = None
        """The lifetime in seconds that the arm has chosen, if it has chosen one."""
        self.has_summarised = False
        self.summariser_failed = False
        self._writes_messages = writes_messages
        self._shared = SharedOpenings(self.plan.start.salt, self.counter)
        self._last_request: Request | None = None
        """The last main call's request, as the model saw it after any edits of the server."""
        self._last_route: ModelRoute | None = None
        self._cached_prefixes = CachedPrefixes()
        self._side_calls = 0
        self._last_hinted_step = 0

    @property
    def route(self) -> ModelRoute:
        """The route that the next call will take."""
        return self.caller.endpoint.route(self.step, self.cache_lifetime)

    @property
    def idle(self) -> float:
        """The seconds since the conversation last used its cache."""
        return 0 if self.last_call_ended is None else self.clock - self.last_call_ended

    def output_tokens(self, reply: Message) -> int:
        """Return the output limit that just fits a scripted reply."""
        key = ("output", self.counter)
        if key not in reply.memo:
            reply.memo[key] = max(1, self.counter.output(reply))
        return int(reply.memo[key])

    def call(
        self, purpose: Purpose, context: Context, reply: Message, audit: AuditResult
    ) -> Answer:
        """Make a main call, whose scripted reply is `reply`. The trial ends if it cannot fit."""
        route = self.route
        request = self._render(context, route, self.output_tokens(reply))
        edited = self._as_received(request, route)
        seen = edited.request if edited else request
        difference = first_difference(self._last_request, seen) if self._last_request else None
        description = NOT_DESCRIBED
        if self.recorder:
            description = self.recorder.describe(seen, context, self.step.scale)
        spec = CallSpec(
            route=route,
            request=request,
            scripted_reply=reply,
            purpose=purpose,
            conversation=self.name,
            made_by=self.name,
            step=self.step,
            clock=self.clock,
            cache_hints=self._cache_hints(context, route, edited),
            break_section=difference.section if difference else None,
            audit=audit,
            edited=edited,
            description=description,
        )
        self._cached_prefixes.note_call(seen, difference, warm=self._is_warm(route))
        answer = self._send(spec)
        if answer.compaction:
            seen = route.editor.after_compaction(request, answer.compaction)
        self._last_request = seen
        self._last_route = route
        self.last_call_ended = self.clock
        if answer.status == "exhausted":
            raise TrialEnded("exhausted", answer.error)
        return answer

    def side_call(
        self,
        purpose: Purpose,
        context: Context,
        reply_text: str,
        *,
        output_limit: int | None = None,
        probed_fact: Fact | None = None,
        route: ModelRoute | None = None,
        one_off: bool = False,
    ) -> Answer:
        """Make a side call, for which the script has `reply_text`. It may fail to fit.

        It takes the conversation's route unless it is given one. A `one_off` call asks for no cache
        write.
        """
        self._side_calls += 1
        name = f"{self.name}/{purpose}-{self._side_calls}"
        reply = assistant_message([Reply(reply_text)])
        route = route or self.route
        request = self._render(context, route, output_limit or self.output_tokens(reply))
        # Other users keep only the trial's model warm.
        hints = self._standing_hints(route) if route is self.route else CacheHints(self.step.scale)
        if one_off:
            request, hints = self._without_write(context, request, route, hints)
        spec = CallSpec(
            route=route,
            request=request,
            scripted_reply=reply,
            purpose=purpose,
            conversation=name,
            made_by=self.name,
            step=self.step,
            clock=self.clock,
            cache_hints=hints,
            probed_fact=probed_fact,
            edited=self._as_received(request, route),
        )
        answer = self._send(spec)
        self.caller.end_conversation(name)
        return answer

    def summarise(self, context: Context, max_tokens: int, model: str | None = None) -> str | None:
        """Make the call behind `env.complete`, and return its text, or None if it gave none."""
        seed = (self.plan.script_seed, self.name, self._side_calls)
        filler = generate(seed, min(max_tokens, self.plan.limit))
        route = self.caller.endpoint.route_to(model, self.route) if model else self.route
        answer = self.side_call(
            "summary", context, filler, output_limit=max_tokens, route=route, one_off=True
        )
        if answer.status == "ok" and self.caller.spot_connection:
            # The simulated call is what the arm is charged, and the real model supplies its text.
            answer = SpotModel(self.caller, self.caller.spot_connection).ask(
                f"{self.name}/written-summary-{self._side_calls}",
                "summary",
                self.step,
                context,
                scripted_reply=assistant_message([Reply(filler)]),
                output_limit=max_tokens,
                describe=lambda _: SpotCall("summary"),
                model=model,
            )
        text = answer.reply.text if answer.status == "ok" and answer.reply else ""
        if not text.strip():
            self.summariser_failed = True
            return None
        # Extra output that the model did not use for thinking must not buy a longer summary.
        while answer.room and (tokens := self.counter.text(text)) > max_tokens:
            text = text[: len(text) * max_tokens // tokens]
        self.has_summarised = True
        cut_short = is_cut_short(answer, max_tokens, self.counter)
        self.facts.add_summary(
            text, self.step.number, real=self.plan.has_real_model, cut_short=cut_short
        )
        is_real = self.plan.has_real_model and max_tokens >= LEAST_REAL_LIMIT
        self.summaries.add([_as_note(context.system), *context.items], text, real=is_real)
        return text

    def predict_edits(self, context: Context) -> tuple[Request, EditedRequest]:
        """Return the request for this step's call, and what the server would make of it."""
        route = self.route
        request = self._render(context, route, self.output_tokens(self.step.output))
        return request, self._edit(request, route)

    def _as_received(self, request: Request, route: ModelRoute) -> EditedRequest | None:
        """Return what the server makes of a request, or None if it takes it as it is."""
        if route.edits:
            return self._edit(request, route)
        as_text = self._as_text(request)
        return None if as_text is request else EditedRequest(as_text)

    def _as_text(self, request: Request) -> Request:
        """Return the request with each image or document as text of its size. A script has none."""
        if not self._writes_messages:
            return request
        return with_attachments_as_text(request, self.counter.model.scale)

    def _edit(self, request: Request, route: ModelRoute) -> EditedRequest:
        """Predict the server's edits. Its triggers go by its own count of tokens, not by ours."""
        size = max(1, self.counter.size(self._last_request or request))
        scale = self.step.scale * (self.caller.endpoint.expected_prompt(size) / size)
        return route.editor.edit(self._as_text(request), route.edits, scale)

    def _render(self, context: Context, route: ModelRoute, output_limit: int) -> Request:
        """Return the context as a request. It is the arm's fault if a provider would refuse it."""
        messages = self._renderer.messages(context)
        request = route.dialect.request(messages, self._renderer.tools(context), output_limit)
        unpaired = pairing_fault(messages) if self._writes_messages else None
        if fault := unpaired or route.dialect.fault(request):
            raise ArmFailed(self.plan.arm, f"produced {fault}", (self.step.turn, self.step.number))
        return request

    def _without_write(
        self, context: Context, request: Request, route: ModelRoute, hints: CacheHints
    ) -> tuple[Request, CacheHints]:
        """Return a context's request and hints, changed so that no cache write is billed."""
        messages, tools = self._content(context)
        if not may_decline_writes(route.provider, messages):
            return request, hints
        cached = 0
        if self._is_warm(route):
            cached = self._cached_prefixes.longest_in(self._as_text(request))
        request = reading_only(route.dialect, messages, tools, request.output_limit or 1, cached)
        return request, hints if cached else CacheHints(hints.scale, unmarked=True)

    def _content(self, context: Context) -> tuple[tuple[Message, ...], Tools | None]:
        """Return the messages and tools to send, with no markers but the arm's own."""
        return self._renderer.messages(context), self._renderer.tools(context)

    def _is_warm(self, route: ModelRoute) -> bool:
        return self.idle <= route.provider.cache.lifetime

    def _standing_hints(self, route: ModelRoute) -> CacheHints:
        """Return what the script says of the cache for every call of this step."""
        return CacheHints(self.step.scale, shared=self._shared.at(self.step, route.provider.cache))

    def _cache_hints(
        self, context: Context, route: ModelRoute, edited: EditedRequest | None
    ) -> CacheHints:
        """Return the hints of a main call. What a log says holds for a step's first call.

        A miss that the log recorded takes the same share of any arm's history.
        """
        step = self.step
        most_cached = step.cache_holds
        if most_cached is None or self._last_hinted_step == step.number:
            return self._standing_hints(route)
        self._last_hinted_step = step.number
        logged_prompt = (step.recorded.prompt_tokens or 0) if step.recorded else 0
        opening = self.size(context.with_items(())) * step.scale
        if step.misses and opening < most_cached < logged_prompt:
            size = self.counter.size(edited.before_compaction) if edited else self.size(context)
            history = min(logged_prompt, size * step.scale) - opening
            cached_history = history * (most_cached - opening) / (logged_prompt - opening)
            most_cached = round(opening + cached_history)
        return self._standing_hints(route)._replace(found=step.found_cached, holds=most_cached)

    def _send(self, spec: CallSpec) -> Answer:
        """Make the call and advance the clock. An error of the endpoint ends the trial."""
        if spec.route is self.route:
            self._carry_cache_over(spec.route)
        answer = self.caller.call(spec)
        self.clock += CALL_SECONDS
        if answer.status != "error":
            return answer
        if spec.purpose == "summary":
            self.summariser_failed = True
        raise self.caller.connection.ending_for(answer)

    def _carry_cache_over(self, route: ModelRoute) -> None:
        """Keep the last prompt cached if the route changes only in its lifetime or its tier."""
        last_route = self._last_route
        if last_route is None or last_route is route:
            return
        self._last_route = route
        is_same_model = last_route.provider.model == route.provider.model
        is_warm = self.idle <= last_route.provider.cache.lifetime
        if self._last_request and is_same_model and is_warm:
            route.simulator.adopt(self._last_request, self.clock)


@lru_cache(maxsize=4)
def _as_note(system: str) -> Note:
    """Return a system prompt as an item. Using the same one again spares reading its text again."""
    return Note(system)
