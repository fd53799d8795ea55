"""Converts a parsed log into the data of a scenario file.

A log is a flat list of user messages, model calls and compactions. A scenario groups them into
turns. Each model call that uses tools becomes a step, and one that uses none becomes the turn's
reply. A sub-agent becomes a step that holds a conversation of its own.
"""

from collections import deque
from collections.abc import Mapping
from math import inf
from statistics import median
from typing import Any

from outlast.llm.providers.price_book import PriceBook
from outlast.llm.providers.profile import CacheRule
from outlast.logs.importer.fit import TokenFit
from outlast.logs.importer.logged_provider import ModelKey, cache_events, infer_profiles, served_by
from outlast.logs.importer.quotes import LoggedQuoteSource, QuoteSources, find_quotes
from outlast.logs.importer.redaction import AsWritten
from outlast.logs.importer.sizes import thought_tokens, written_tokens
from outlast.logs.sessions.charges import CostByCharge
from outlast.logs.sessions.transcript import (
    Log,
    LoggedCompaction,
    ModelCall,
    ToolUse,
    Transcript,
    UserMessage,
)

Data = dict[str, Any]

_COUNTS = ("prompt_tokens", "cached_tokens", "cache_write_tokens", "output_tokens")
_SCALE_DIGITS = 5
_COST_DIGITS = 10
# A compaction at this share of the window or more counts as automatic, even if the log is silent.
_AUTO_COMPACTION_SHARE = 0.75


def scenario_data(
    log: Log,
    fit: TokenFit | None,
    bill: Mapping[ModelCall, CostByCharge],
    book: PriceBook,
    text_mode: AsWritten,
) -> Data:
    """Return the scenario's fields, apart from its format, name and description."""
    converter = _Converter(log, fit, bill, book, text_mode)
    first_model = converter.models[log.main.replies[0]]
    return _without_empty(
        imported_from=log.format,
        models=converter.models_data(),
        context_limit=log.context_limit and first_model.context_limit,
        tokens=fit.tokens.model_dump(exclude_defaults=True) if fit else None,
        send_reasoning=None if fit is None or fit.sending is True else fit.sending,
        refetch_tokens=_median_tool_step_output(log),
        **converter.conversation(log.main),
    )


def _median_tool_step_output(log: Log) -> int | None:
    """Return the median output tokens of the model calls that use a tool."""
    sizes = [written_tokens(reply) + thought_tokens(reply) for reply in log.replies if reply.calls]
    return round(median(sizes)) if sizes else None


class _Converter:
    """Walks one log in order, keeping the clock and step count that its sub-agents share."""

    def __init__(
        self,
        log: Log,
        fit: TokenFit | None,
        bill: Mapping[ModelCall, CostByCharge],
        book: PriceBook,
        text_mode: AsWritten,
    ) -> None:
        self.text_mode = text_mode
        self.bill = bill
        self.scales = fit.scales if fit else {}
        self.model_keys = served_by(log, book)
        self.profiles = infer_profiles(log, self.model_keys, book)
        self.models = {call: self.profiles[key] for call, key in self.model_keys.items()}
        self.cache_fields: dict[ModelCall, Data] = {}
        self.quotes: dict[ModelCall, list[QuoteSources]] = {}
        sends_reasoning = fit is None or bool(fit.sending)
        for transcript in log.transcripts:
            self.quotes |= find_quotes(transcript, sends_reasoning=sends_reasoning)
            if fit:
                for call, field, tokens in cache_events(transcript, self.models, fit):
                    self.cache_fields[call] = {field: tokens}
        all_sources = (sources for quotes in self.quotes.values() for sources in quotes)
        self.quoted = {source.holder for sources in all_sources for source in sources}
        self.ids: dict[ModelCall | ToolUse, str] = {}
        self.pending_agents = deque(sorted(log.agents, key=_start_time))
        self.clock: int | None = None
        self.step_count = 0

    def models_data(self) -> Data:
        """Return the scenario's `models` field."""
        models = {}
        for key, profile in self.profiles.items():
            prices = profile.prices
            models[self.model_label(key)] = _without_empty(
                name=self.text_mode.name("model", key.name),
                provider=profile.name,
                context_limit=profile.context_limit,
                prices=prices.model_dump(mode="json", exclude_defaults=True) if prices else None,
                cache=_cache_data(profile.cache),
            )
        return models

    def model_label(self, key: ModelKey) -> str:
        """Return the model's key in the scenario: its name, then any unusual tier or lifetime.

        If the model's prices changed within the log, each later set of prices has a number.
        """
        name = self.text_mode.name("model", key.name)
        lifetime = "1h" if key.lifetime == "1h" else ""
        alike = [other for other in self.profiles if other.without_prices == key.without_prices]
        prices = f"at price {alike.index(key) + 1}" if key != alike[0] else ""
        return " ".join(part for part in (name, key.tier, lifetime, prices) if part)

    def serving_fields(self, reply: ModelCall, previous: ModelCall | None) -> Data:
        """Return the fields for a call's change of model, its token scale and its cache events."""
        key = self.model_keys[reply]
        is_switch = previous is None or self.model_keys[previous] != key
        scale = self.scales.get(reply)
        return _without_empty(
            model=self.model_label(key) if is_switch and len(self.profiles) > 1 else None,
            scale=None if scale is None else round(scale, _SCALE_DIGITS),
            **self.cache_fields.get(reply, {}),
        )

    def conversation(self, transcript: Transcript, deadline: float = inf) -> Data:
        """Return the tools, system prompt and turns of the main agent or of a sub-agent."""
        return {
            "tools": [self.text_mode.tool(tool) for tool in transcript.tools],
            "system": [
                *_filler(transcript.unseen_tokens),
                *map(self.text_mode.text, transcript.system),
            ],
            "turns": self.turns(transcript, deadline),
        }

    def turns(self, transcript: Transcript, deadline: float) -> list[Data]:
        """Group a transcript's events into turns. A turn without a reply is marked interrupted."""
        turns: list[Data] = []
        messages: list[UserMessage] = []
        step_numbers: list[int] = []
        last_reply = transcript.replies[-1]
        previous = None
        compaction = self.inherited_history(transcript)
        for event in transcript.events[transcript.inherited :]:
            if isinstance(event, UserMessage):
                messages.append(event)
            elif isinstance(event, LoggedCompaction):
                compaction = self.compaction(event, step_numbers, previous)
            else:
                agents = self.agents_before(event, is_last=event is last_reply)
                events = _without_empty(idle=self.idle_before(event, deadline), compact=compaction)
                events |= self.serving_fields(event, previous)
                if messages or not turns or "reply" in turns[-1]:
                    turn: Data = {}
                    # The events open the turn, unless a sub-agent runs first: then they follow it.
                    if not agents:
                        turn |= events
                        events = {}
                    turns.append(turn | self.opening(messages))
                    turns[-1]["steps"] = []
                turns[-1]["steps"] += agents
                self.add_call(turns[-1], event, events)
                step_numbers.append(self.step_count)
                messages = []
                compaction = None
                previous = event
        return [
            _without_empty(**turn, interrupted=None if "reply" in turn else True) for turn in turns
        ]

    def opening(self, messages: list[UserMessage]) -> Data:
        """Return the fields for the messages that open a turn: the agent's own, and the user's."""
        texts: dict[str, list[Any]] = {"injected": [], "user": []}
        for message in messages:
            key = "injected" if message.injected else "user"
            texts[key].append(self.text_mode.text(message.text))
        return _without_empty(**{key: _one_or_list(each) for key, each in texts.items()})

    def agents_before(self, reply: ModelCall, *, is_last: bool) -> list[Data]:
        """Return, as steps, the sub-agents that started before a call of the main agent."""
        steps = []
        # The queue is set aside so that a sub-agent's own calls do not take the others from it.
        pending = self.pending_agents
        self.pending_agents = deque()
        now = inf if reply.time is None else reply.time
        while pending and (is_last or _start_time(pending[0]) < now):
            steps.append({"agent": self.conversation(pending.popleft(), deadline=now)})
        self.pending_agents = pending
        return steps

    def idle_before(self, reply: ModelCall, deadline: float) -> str | None:
        """Advance the clock to a call, and return the time that passed, if any did.

        Sub-agents are replayed one after another, so the clock must not pass `deadline`, the time
        of their parent's next call.
        """
        if reply.time is None:
            return None
        now = round(min(reply.time, deadline))
        before = now if self.clock is None else self.clock
        self.clock = max(before, now)
        return f"{now - before}s" if now > before else None

    def inherited_history(self, transcript: Transcript) -> Data | None:
        """Return any history from before the first call, in the form of a compaction."""
        inherited = transcript.events[: transcript.inherited]
        logged = [self.text_mode.text(event.text) for event in inherited]
        texts = [*_filler(transcript.unseen_history), *logged]
        return {"inherited": True, "summary": _one_or_list(texts)} if texts else None

    def compaction(
        self, logged: LoggedCompaction, step_numbers: list[int], previous: ModelCall | None
    ) -> Data:
        """Return a `compact` field. Only an automatic compaction gets a threshold, `at_tokens`."""
        kept = step_numbers[-logged.kept :] if logged.kept > 0 else []
        summary = _one_or_list([self.text_mode.text(logged.text), *_filler(logged.unseen_tokens)])
        at_tokens = None
        if previous and (size := previous.usage.prompt_tokens):
            window = self.models[previous].context_limit or inf
            if logged.automatic or size >= _AUTO_COMPACTION_SHARE * window:
                at_tokens = size
        return _without_empty(
            inherited=None if previous else True,
            at_tokens=at_tokens,
            keep_steps=self.step_count + 1 - kept[0] if kept else None,
            summary=summary,
        )

    def add_call(self, turn: Data, reply: ModelCall, events: Data) -> None:
        """Add a model call to the turn: as a step if it uses tools, and otherwise as the reply."""
        self.step_count += 1
        text = self.text_mode.text(reply.text)
        reasoning = self.text_mode.text(reply.reasoning) or None
        if reply.reasoning_tokens is not None:
            reasoning = _one_or_list(_filler(reply.reasoning_tokens))
        uses = [_one_or_list([*map(self.reference, sources)]) for sources in self.quotes[reply]]
        self.assign_ids(reply)
        call = _without_empty(
            id=self.ids.get(reply), recorded=self.recorded(reply), uses=uses, reasoning=reasoning
        )
        if reply.calls:
            actions = [self.action(tool_call) for tool_call in reply.calls]
            action = {"parallel": actions} if len(actions) > 1 else actions[0]
            turn["steps"].append(events | call | _without_empty(say=text or None) | action)
            return
        if "compact" in events:
            turn["steps"].append({"compact": events.pop("compact")})
        idle = events.pop("idle", None)
        turn |= _without_empty(reply_idle=idle, before_reply=events) | call | {"reply": text}

    def recorded(self, reply: ModelCall) -> Data:
        """Return a call's `recorded` field: its logged token counts and its cost."""
        recorded = _without_empty(**{key: getattr(reply.usage, key) for key in _COUNTS})
        if paid := self.bill.get(reply):
            if not paid.unsplit:
                recorded["input_cost"] = round(paid.input, _COST_DIGITS)
            recorded["cost"] = round(sum(paid), _COST_DIGITS)
        return recorded

    def assign_ids(self, reply: ModelCall) -> None:
        """Give ids to a step and its tool calls, if quoted. A lone tool call shares the step's."""
        step_id = f"s{self.step_count}"
        if reply in self.quoted:
            self.ids[reply] = step_id
        for number, call in enumerate(reply.calls, 1):
            if call in self.quoted:
                self.ids[call] = f"{step_id}-{number}" if len(reply.calls) > 1 else step_id

    def reference(self, source: LoggedQuoteSource) -> str:
        """Return how `uses` refers to a source: `s3` for a result, or such as `s3.arguments`."""
        holder_id = self.ids[source.holder]
        return holder_id if source.part == "result" else f"{holder_id}.{source.part}"

    def action(self, call: ToolUse) -> Data:
        """Return the fields of one tool call, with the files that it reads or edits."""
        mode = self.text_mode
        access = call.access
        files = _without_empty(
            id=self.ids.get(call),
            read=access.read and mode.name("file", access.read),
            lines=access.lines and mode.name("part", access.lines),
            edit=_one_or_list([mode.name("file", path) for path in access.edits]),
        )
        return files | {
            "tool": mode.name("tool", call.name),
            "arguments": mode.arguments(call),
            "output": mode.text(call.result),
        }


def _cache_data(cache: CacheRule) -> Data:
    times = {key: f"{time:.0f}s" for key in ("ttl", "grace") if (time := getattr(cache, key))}
    return cache.model_dump(exclude_defaults=True) | {"block": cache.block} | times


def _start_time(transcript: Transcript) -> float:
    time = next(event.time for event in transcript.events if isinstance(event, ModelCall))
    return inf if time is None else time


def _filler(tokens: int) -> list[Data]:
    """Return generated text that stands in for tokens which the log does not hold."""
    return [{"tokens": tokens}] if tokens else []


def _one_or_list(values: list[Any]) -> Any:
    return values[0] if len(values) == 1 else values


def _without_empty(**fields: Any) -> Data:
    return {key: value for key, value in fields.items() if value not in (None, [], {})}
