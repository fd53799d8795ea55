"""Estimates the size of a script's parts, and how much of each the cache could already hold."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from math import ceil, inf

from outlast.bench.context.context import Context
from outlast.bench.context.items import Item, Reply, ToolCall, User
from outlast.bench.context.render import assistant_message, render_group
from outlast.bench.hindsight.timeline import CallInfo
from outlast.bench.scenario.shared_prompt import SharedOpenings
from outlast.bench.scenario.steps import ScriptStep
from outlast.llm.prompt.counting import TokenCounter
from outlast.llm.prompt.prompt import TokenSequence
from outlast.llm.providers.profile import Provider
from outlast.llm.simulator.tree import PrefixTree


@dataclass(frozen=True)
class TrialConditions:
    """The settings of a trial that bear on what its calls cost."""

    provider_at: Callable[[ScriptStep], Provider]
    counter: TokenCounter
    limit_at: Callable[[ScriptStep], int]
    """Returns the context window at a step."""
    inline: bool
    salt: str
    call_seconds: float
    """How long each call takes on the simulated clock."""
    pauses: bool
    """Whether the script's pauses pass on that clock."""
    replies_are_own: bool
    """Whether the history holds the very replies that the model wrote, so they may be cached."""
    refetch_tokens: int


@dataclass
class _Opening:
    """A conversation's tools and system prompt, as its last call sent them."""

    context: Context
    size: int = 0
    model: str | None = None
    sent_at: float = -inf


class SizeEstimator:
    """Measures the items and calls of all a trial's conversations, since they share a cache."""

    def __init__(self, conditions: TrialConditions) -> None:
        self.conditions = conditions
        self.counter = conditions.counter
        self._sent_tokens = PrefixTree()
        self._clock = 0.0
        self._openings: defaultdict[str, _Opening] = defaultdict(lambda: _Opening(Context()))
        self._last_call: dict[str | None, float] = {}
        """When each model was last called, by any conversation."""
        self._always_cached: defaultdict[str | None, int] = defaultdict(int)
        self._shared = SharedOpenings(conditions.salt, self.counter)

    def next_round(self, idle: float) -> None:
        """Advance the clock by one call and the pause before it."""
        pause = idle if self.conditions.pauses else 0
        self._clock += self.conditions.call_seconds + pause

    def measure_item(
        self, item: Item, history_hash: int, step: ScriptStep, *, written: bool
    ) -> tuple[int, int]:
        """Return the item's size alone, and how many of its tokens the cache may hold already.

        The cache may hold tokens that were sent behind the same history and, if the model has just
        `written` the item, its own output.
        """
        segments = [*map(self.counter.message, render_group([item], self.conditions.inline))]
        tokens = TokenSequence.of(b"".join(segment.tokens for segment in segments))
        seen_tokens = self._match_and_store(history_hash, tokens)
        is_own_output = written and self.conditions.replies_are_own
        if is_own_output and self.conditions.provider_at(step).cache.output:
            seen_tokens = max(seen_tokens, segments[0].size)
        return tokens.size, seen_tokens

    def shared_framing(self, item: Item) -> int:
        """Return the most tokens that an item saves by sharing a message with others."""
        model = self.counter.model
        rounding = 0 if model.scale == 1 else 1  # A scaled count may be rounded by a token.
        if isinstance(item, ToolCall) and not self.conditions.inline:
            shared = model.per_message + model.per_reply + model.per_tool_batch
            return max(0, round(shared)) + rounding
        (empty_message,) = render_group([User("")], inline=True)
        return self.counter.message(empty_message).size + rounding

    def reasoning_size(self, reply: Reply) -> int:
        """Return the tokens that a reply's reasoning adds to its message."""
        whole = assistant_message([reply])
        bare = assistant_message([replace(reply, reasoning="")])
        return self.counter.message(whole).size - self.counter.message(bare).size

    def always_cached(self, step: ScriptStep) -> int:
        """Return how many leading tokens of the prompt other sessions keep cached."""
        found_cached = ceil(step.found_cached / step.scale)
        model = self.conditions.provider_at(step).model
        self._always_cached[model] = max(self._always_cached[model], found_cached)
        return self._always_cached[model]

    def call_info(self, step: ScriptStep) -> CallInfo:
        """Describe the step's call, and record that it was made. Steps must come in order."""
        provider = self.conditions.provider_at(step)
        # A log has an entry of `models` for each of a model's prices, and they share its cache.
        model = provider.model
        opening = self._openings[step.conversation]
        changed = bool(step.new_tools) or step.system != opening.context.sections
        changed |= model != opening.model or not opening.size
        seen = self._update_opening(opening, step, provider) if changed else opening.size
        cache_limit = inf if step.cache_holds is None else ceil(step.cache_holds / step.scale)
        # An answer starts half way through its call, and the cache's clock with it.
        oldest_warm = self._clock - self.conditions.call_seconds / 2 - provider.cache.lifetime
        expired = model not in self._last_call or self._last_call[model] < oldest_warm
        if step.compactions:
            # The call that wrote the summary has just sent the opening.
            cached: float = opening.size
        else:
            cached = 0 if expired else seen
        cached = min(cache_limit, cached)
        shared = self._shared.at(step, provider.cache)
        kept_by_others = max(self.always_cached(step), shared.tokens.size if shared else 0)
        always_cached = min(cache_limit, kept_by_others, opening.size)
        surely_cold = cached < opening.size or cache_limit <= opening.size
        cold = surely_cold or changed or bool(step.compactions) or opening.sent_at < oldest_warm
        self._last_call[model] = opening.sent_at = self._clock
        output = max(1, self.counter.output(step.output))
        return CallInfo(
            step.number,
            provider,
            scale=step.scale,
            room=int((self.conditions.limit_at(step) - output) / step.scale) - opening.size,
            output=output,
            opening=opening.size,
            opening_cached=int(max(cached, always_cached)),
            cold=cold,
            surely_cold=surely_cold,
            drops_reasoning=step.drops_reasoning,
        )

    def _update_opening(self, opening: _Opening, step: ScriptStep, provider: Provider) -> int:
        """Record the step's new opening, and return how many of its tokens the model has seen."""
        tools = (*opening.context.tools, *step.new_tools)
        context = Context(sections=step.system, tools=tools)
        prompt = self._shared.prompt_of(context, provider.cache)
        opening.context = context
        opening.size = prompt.size
        opening.model = provider.model
        return self._match_and_store(provider.model, prompt.tokens)

    def _match_and_store(self, scope: Hashable, tokens: TokenSequence) -> int:
        """Remember the tokens, and return how many leading ones were seen before in this scope."""
        length = self._sent_tokens.match(scope, tokens).length
        self._sent_tokens.store(scope, tokens, 0)
        return length
