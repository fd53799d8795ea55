"""How large a script's parts are, and how much of each the cache could already hold."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from math import ceil, inf

from outlast.bench.context.context import Context
from outlast.bench.context.items import Item, Reply, ToolCall, User
from outlast.bench.context.render import Renderer, assistant_message, render_group
from outlast.bench.hindsight.timeline import CallInfo
from outlast.bench.scenario.steps import ScriptStep
from outlast.llm.prompt.counting import TokenCounter
from outlast.llm.prompt.messages import Request
from outlast.llm.prompt.prompt import Prompt, TokenSequence
from outlast.llm.providers.profile import Provider
from outlast.llm.simulator.tree import PrefixTree


@dataclass(frozen=True)
class TrialConditions:
    """What a trial is played under."""

    provider_at: Callable[[ScriptStep], Provider]
    counter: TokenCounter
    limit_at: Callable[[ScriptStep], int]
    inline: bool
    salt: str
    call_seconds: float
    pauses: bool
    replies_are_own: bool
    refetch_tokens: int


@dataclass
class _Opening:
    """A conversation's tools and system prompt, as its last call sent them."""

    context: Context
    size: int = 0
    model: str | None = None
    sent_at: float = -inf


class SizeEstimator:
    """Follows all of a trial's conversations, since they share a cache."""

    def __init__(self, terms: TrialConditions) -> None:
        self.terms, self.counter = terms, terms.counter
        self._seen = PrefixTree()
        self._clock = 0.0
        self._openings: defaultdict[str, _Opening] = defaultdict(lambda: _Opening(Context()))
        self._last_call: dict[str, float] = {}
        self._lasting: defaultdict[str, int] = defaultdict(int)

    def next_round(self, idle: float) -> None:
        self._clock += self.terms.call_seconds + idle * self.terms.pauses

    def item(self, item: Item, after: int, step: ScriptStep, *, written: bool) -> tuple[int, int]:
        """Its size alone, and how much of it has been seen behind the same messages."""
        segments = [*map(self.counter.message, render_group([item], self.terms.inline))]
        tokens = TokenSequence.of(b"".join(segment.tokens for segment in segments))
        echo = self._echo(after, tokens)
        if written and self.terms.replies_are_own and self.terms.provider_at(step).cache.output:
            echo = max(echo, segments[0].size)
        return tokens.size, echo

    def framing(self, item: Item) -> int:
        """The most that an item saves by sharing a message."""
        model = self.counter.model
        rounding = model.scale != 1
        if isinstance(item, ToolCall) and not self.terms.inline:
            shared = model.per_message + model.per_reply + model.per_tool_batch
            return max(0, round(shared)) + rounding
        return self.counter.message(render_group([User("")], inline=True)[0]).size + rounding

    def reasoning(self, reply: Reply) -> int:
        whole, bare = (assistant_message([r]) for r in (reply, replace(reply, reasoning="")))
        return self.counter.message(whole).size - self.counter.message(bare).size

    def lasting(self, step: ScriptStep) -> int:
        """The opening tokens that other sessions keep cached."""
        found = ceil(step.found_cached / step.scale)
        self._lasting[step.model] = max(self._lasting[step.model], found)
        return self._lasting[step.model]

    def moment(self, step: ScriptStep) -> CallInfo:
        provider, opening = self.terms.provider_at(step), self._openings[step.conversation]
        changed = bool(step.new_tools) or step.system != opening.context.sections
        changed |= step.model != opening.model
        seen = self._open(opening, step, provider) if changed else opening.size
        holds = inf if step.cache_holds is None else ceil(step.cache_holds / step.scale)
        # An answer starts half way through its call, and the cache's clock with it.
        since = self._clock - self.terms.call_seconds / 2 - provider.cache.lifetime
        expired = step.model not in self._last_call or self._last_call[step.model] < since
        cached = min(holds, opening.size if step.compactions else 0 if expired else seen)
        lasting = min(holds, self.lasting(step), opening.size)
        surely_cold = cached < opening.size or holds <= opening.size
        cold = surely_cold or changed or bool(step.compactions) or opening.sent_at < since
        self._last_call[step.model] = opening.sent_at = self._clock
        output = max(1, self.counter.output(step.output))
        return CallInfo(
            step.number,
            provider,
            scale=step.scale,
            room=int((self.terms.limit_at(step) - output) / step.scale) - opening.size,
            output=output,
            opening=opening.size,
            opening_cached=int(max(cached, lasting)),
            cold=cold,
            surely_cold=surely_cold,
            drops_reasoning=step.drops_reasoning,
        )

    def _open(self, opening: _Opening, step: ScriptStep, provider: Provider) -> int:
        """Take in a new opening. Gives how much of it this model has seen."""
        tools = (*opening.context.tools, *step.new_tools)
        context, renderer = Context(sections=step.system, tools=tools), Renderer(self.terms.salt)
        request = Request(renderer.messages(context), renderer.tools(context))
        prompt = Prompt(self.counter, tools_first=provider.cache.first == "tools").show(request)
        opening.context, opening.size, opening.model = context, prompt.size, step.model
        return self._echo(step.model, prompt.tokens)

    def _echo(self, scope: Hashable, tokens: TokenSequence) -> int:
        length = self._seen.match(scope, tokens).length
        self._seen.store(scope, tokens, 0)
        return length
