"""From a log to the data of a scenario."""

from collections import deque
from collections.abc import Mapping
from math import inf
from statistics import median
from typing import Any

from outlast.llm.providers.price_book import PriceBook
from outlast.llm.providers.profile import CacheRule
from outlast.logs.importer.fit import TokenFit
from outlast.logs.importer.logged_provider import FULL, ModelKey, cache_events, profiles, served_by
from outlast.logs.importer.quotes import LoggedQuoteSource, quotes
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


def scenario_data(
    log: Log,
    fit: TokenFit | None,
    bill: Mapping[ModelCall, CostByCharge],
    book: PriceBook,
    words: AsWritten,
) -> Data:
    converter = _Converter(log, fit, bill, book, words)
    return _present(
        imported_from=log.format,
        models=converter.described_models(),
        context_limit=log.context_limit and converter.models[log.main.replies[0]].context_limit,
        tokens=fit and fit.tokens.model_dump(exclude_defaults=True),
        send_reasoning=None if fit is None or fit.sending is True else fit.sending,
        refetch_tokens=_usual_call(log),
        **converter.conversation(log.main),
    )


def _usual_call(log: Log) -> int | None:
    sizes = [written_tokens(each) + thought_tokens(each) for each in log.replies if each.calls]
    return round(median(sizes)) if sizes else None


class _Converter:
    def __init__(
        self,
        log: Log,
        fit: TokenFit | None,
        bill: Mapping[ModelCall, CostByCharge],
        book: PriceBook,
        words: AsWritten,
    ) -> None:
        self.words, self.bill, self.scales = words, bill, fit.scales if fit else {}
        self.served = served_by(log)
        self.profiles = profiles(log, self.served, book)
        self.models = {call: self.profiles[how] for call, how in self.served.items()}
        self.found = {
            call: {key: tokens}
            for transcript in log.transcripts
            for call, key, tokens in (cache_events(transcript, self.models, fit) if fit else ())
        }
        sends_reasoning = fit is None or bool(fit.sending)
        self.quotes = {
            reply: used
            for transcript in log.transcripts
            for reply, used in quotes(transcript, sends_reasoning=sends_reasoning).items()
        }
        self.quoted = {each.holder for used in self.quotes.values() for one in used for each in one}
        self.ids: dict[ModelCall | ToolUse, str] = {}
        self.agents = deque(sorted(log.agents, key=_start))
        self.clock: int | None = None
        self.steps = 0

    def described_models(self) -> Data:
        return {
            self.key(how): _present(
                name=self.words.name("model", how.name),
                provider=own.name,
                context_limit=own.context_limit,
                prices=own.prices and own.prices.model_dump(mode="json", exclude_defaults=True),
                cache=_described(own.cache),
            )
            for how, own in self.profiles.items()
        }

    def key(self, how: ModelKey) -> str:
        name = self.words.name("model", how.name)
        lifetime = "1h" if how.lifetime == "1h" else ""
        return " ".join(filter(None, (name, how.tier, lifetime)))

    def serving(self, reply: ModelCall, before: ModelCall | None) -> Data:
        """The events that say how a call was served, where that is not as before."""
        is_same = not self.profiles.keys() - {self.served[reply]} or (
            before and self.served[before] == self.served[reply]
        )
        scale = self.scales.get(reply)
        return _present(
            model=None if is_same else self.key(self.served[reply]),
            scale=scale and round(scale, _SCALE_DIGITS),
            **self.found.get(reply, {}),
        )

    def conversation(self, transcript: Transcript, deadline: float = inf) -> Data:
        return {
            "tools": [self.words.tool(tool) for tool in transcript.tools],
            "system": [
                *_filler(transcript.unseen_tokens),
                *map(self.words.text, transcript.system),
            ],
            "turns": self.turns(transcript, deadline),
        }

    def turns(self, transcript: Transcript, deadline: float) -> list[Data]:
        turns: list[Data] = []
        said: list[Any] = []
        last_reply, before = transcript.replies[-1], None
        numbers: list[int] = []
        summary = self.inheritance(transcript)
        for event in transcript.events[transcript.inherited :]:
            if isinstance(event, UserMessage):
                said.append(self.words.text(event.text))
            elif isinstance(event, LoggedCompaction):
                summary = self.compaction(event, numbers, before)
            else:
                agents = self.agents_before(event, event is last_reply)
                events = _present(idle=self.pause(event, deadline), compact=summary)
                events |= self.serving(event, before)
                if said or not turns or "reply" in turns[-1]:
                    # With a sub-agent first, the pause comes after it.
                    opening, events = ({}, events) if agents else (events, {})
                    turns.append({**opening, **_present(user=_one_or_list(said)), "steps": []})
                turns[-1]["steps"] += agents
                self.add_call(turns[-1], event, events)
                numbers.append(self.steps)
                said, summary, before = [], None, event
        return [_present(**turn, interrupted=None if "reply" in turn else True) for turn in turns]

    def agents_before(self, reply: ModelCall, is_last: bool) -> list[Data]:
        """The sub-agents that started before a call of the main context, as steps."""
        due, agents, self.agents = [], self.agents, deque()
        now = inf if reply.time is None else reply.time
        while agents and (is_last or _start(agents[0]) < now):
            due.append({"agent": self.conversation(agents.popleft(), now)})
        self.agents = agents
        return due

    def pause(self, reply: ModelCall, deadline: float) -> str | None:
        """Sub-agents play one after another, so the clock is kept from passing their parent's."""
        if reply.time is None:
            return None
        now = round(min(reply.time, deadline))
        before = now if self.clock is None else self.clock
        self.clock = max(before, now)
        return f"{now - before}s" if now > before else None

    def inheritance(self, transcript: Transcript) -> Data | None:
        logged = [self.words.text(each.text) for each in transcript.events[: transcript.inherited]]
        texts = [*_filler(transcript.unseen_history), *logged]
        return {"inherited": True, "summary": _one_or_list(texts)} if texts else None

    def compaction(
        self, summary: LoggedCompaction, numbers: list[int], before: ModelCall | None
    ) -> Data:
        kept = numbers[-summary.kept :] if summary.kept > 0 else []
        text = _one_or_list([self.words.text(summary.text), *_filler(summary.unseen_tokens)])
        size = (before and before.usage.prompt_tokens) or 0
        is_full = before and size >= FULL * (self.models[before].context_limit or inf)
        return _present(
            inherited=None if before else True,
            at_tokens=(size or None) if summary.automatic or is_full else None,
            keep_steps=self.steps + 1 - kept[0] if kept else None,
            summary=text,
        )

    def add_call(self, turn: Data, reply: ModelCall, events: Data) -> None:
        self.steps += 1
        text = self.words.text(reply.text)
        reasoning = self.words.text(reply.reasoning) or None
        if reply.reasoning_tokens is not None:
            reasoning = _one_or_list(_filler(reply.reasoning_tokens))
        recorded = _present(**{key: getattr(reply.usage, key) for key in _COUNTS})
        if paid := self.bill.get(reply):
            split = {} if paid.unsplit else {"input_cost": round(paid.input, 10)}
            recorded |= split | {"cost": round(sum(paid), 10)}
        uses = [_one_or_list([*map(self.reference, each)]) for each in self.quotes[reply]]
        self.name(reply)
        call = _present(id=self.ids.get(reply), recorded=recorded, uses=uses, reasoning=reasoning)
        if reply.calls:
            actions = [self.action(each) for each in reply.calls]
            does = {"parallel": actions} if len(actions) > 1 else actions[0]
            turn["steps"].append(events | call | _present(say=text or None) | does)
            return
        if "compact" in events:
            turn["steps"].append({"compact": events.pop("compact")})
        turn |= (
            _present(reply_idle=events.pop("idle", None), before_reply=events)
            | call
            | {"reply": text}
        )

    def name(self, reply: ModelCall) -> None:
        """Only what is quoted gets an id. A step of one action shares it with that action."""
        own = f"s{self.steps}"
        calls = enumerate(reply.calls, 1)
        names = {call: f"{own}-{number}" if reply.calls[1:] else own for number, call in calls}
        self.ids |= {
            each: id_ for each, id_ in [*names.items(), (reply, own)] if each in self.quoted
        }

    def reference(self, quoted: LoggedQuoteSource) -> str:
        return self.ids[quoted.holder] + f".{quoted.part}" * (quoted.part != "result")

    def action(self, call: ToolUse) -> Data:
        words, access = self.words, call.access
        files = _present(
            id=self.ids.get(call),
            read=access.read and words.name("file", access.read),
            lines=access.lines and words.name("part", access.lines),
            edit=_one_or_list([words.name("file", path) for path in access.edits]),
        )
        return files | {
            "tool": words.name("tool", call.name),
            "arguments": words.arguments(call),
            "output": words.text(call.result),
        }


def _described(cache: CacheRule) -> Data:
    times = {key: f"{time:.0f}s" for key in ("ttl", "grace") if (time := getattr(cache, key))}
    return cache.model_dump(exclude_defaults=True) | {"block": cache.block} | times


def _start(transcript: Transcript) -> float:
    time = next(event.time for event in transcript.events if isinstance(event, ModelCall))
    return inf if time is None else time


def _filler(tokens: int) -> list[Data]:
    return [{"tokens": tokens}] if tokens else []


def _one_or_list(values: list[Any]) -> Any:
    return values[0] if len(values) == 1 else values


def _present(**fields: Any) -> Data:
    return {key: value for key, value in fields.items() if value not in (None, [], {})}
