"""Each rule against a slow, obvious cache that keeps every prefix as a tuple of its own."""

import random
from array import array

import pytest

from outlast.llm.prompt.counting import counter_for
from outlast.llm.prompt.messages import Message, Request, Tools
from outlast.llm.prompt.prompt import Prompt
from outlast.llm.providers.profile import CacheRule, Provider
from outlast.llm.simulator.cache import Simulator

WORDS = ["red", "green", "blue"]
MARKER = {"cache_control": {"type": "ephemeral"}}
PRIMING = 3


class Reference:
    def __init__(self, provider):
        self.settings = provider.cache
        self.counter = counter_for(provider.tokens)
        self.used = {}  # scope and tokens of every held prefix: when it was last used
        self.entries = set()
        self.sent = set()
        self.waiting = []

    def call(self, request, reply, now, answered):
        """Prompt, cached, written and reusable tokens."""
        self.waiting.sort(key=lambda write: write[0])
        while self.waiting and self.waiting[0][0] <= now:
            self.store(*self.waiting.pop(0))
        self.expire(now)
        field = self.settings.isolation_field
        scope = (request.params["model"], request.params.get(field))
        blocks = self.blocks(request)
        body = tuple(token for tokens, _, _ in blocks for token in tokens)
        tokens = body + self.ids(Prompt(self.counter).show(request).tokens.buffer)[-PRIMING:]
        prefixes = [(scope, tokens[:n]) for n in range(1, len(tokens) + 1)]
        shared = sum(prefix in self.used for prefix in prefixes)
        whole = [len(prefix[1]) for prefix in prefixes if prefix in self.entries]

        hit, keep, entries = 0, (), []
        if self.settings.rule == "block":
            hit, keep = min(shared, len(tokens) - 1), tokens
        elif self.settings.rule == "unit":
            hit, keep, entries = max(whole, default=0), body, [len(body)]
            goes_on = any(
                (place, held[:-1]) == (scope, tokens[:shared]) for place, held in self.used
            )
            if goes_on and shared < len(body):
                entries.append(shared)
        elif self.settings.rule == "breakpoint":
            hit, entries = self.breakpoints(request, blocks, whole)
            keep = body[: max(entries, default=0)]
        cached = self.rounded(hit)
        billed = self.settings.rule == "breakpoint"
        written = max(0, self.rounded(len(keep)) - cached) if billed else 0

        if self.settings.output and len(keep) >= len(body):
            keep = body + self.ids(self.counter.message(reply).tokens)
            entries = [*entries, len(keep)] if entries else []
        self.waiting.append((answered, scope, keep, entries))
        reusable = sum(prefix in self.sent for prefix in prefixes)
        self.sent.update(prefixes)
        return len(tokens), cached, written, reusable

    def blocks(self, request):
        """Tokens, role and whether it is marked, for the tool list and each message."""
        blocks = [
            (self.ids(self.counter.message(message).tokens), message.role, "ephemeral" in str(body))
            for message in request.messages
            for body in [message.body]
        ]
        if request.tools:
            tools = self.ids(self.counter.tool_list(request.tools).tokens), "tools", False
            blocks.insert(0 if self.settings.first == "tools" else 1, tools)
        return blocks

    def breakpoints(self, request, blocks, whole):
        ends, marks, at = [], [], 0
        for (tokens, role, marked), following in zip(blocks, [*blocks[1:], None], strict=True):
            at += len(tokens)
            if marked or not (role == "tool" and following and following[1] == "tool"):
                ends.append(at)
            if marked:
                marks.append(at)
        if not marks or "cache_control" in request.params:
            marks = sorted({*marks, at})
        marks = marks[-4:]
        found = [
            end
            for end in ends
            for mark in marks
            if end in whole and 0 <= ends.index(mark) - ends.index(end) < self.settings.lookback
        ]
        return max(found, default=0), [mark for mark in marks if mark >= self.settings.minimum]

    def store(self, now, scope, tokens, entries):
        self.expire(now)
        if self.settings.last_prompt_only:
            self.forget(list(self.used))
        for length in range(len(tokens), 0, -1):  # so that the longest is the first to go
            self.used.pop((scope, tokens[:length]), None)
            self.used[scope, tokens[:length]] = now
        self.entries.update((scope, tokens[:length]) for length in entries)
        if self.settings.capacity:
            self.forget(list(self.used)[: -self.settings.capacity])

    def expire(self, now):
        if self.settings.ttl is not None:
            self.forget([key for key, then in self.used.items() if now - then > self.settings.ttl])

    def forget(self, prefixes):
        for prefix in prefixes:
            del self.used[prefix]
            self.entries.discard(prefix)

    def rounded(self, tokens):
        tokens = tokens // self.settings.block * self.settings.block
        return tokens if tokens >= self.settings.minimum else 0

    @staticmethod
    def ids(data):
        return tuple(array("I", data))


def random_settings(rule, chance):
    return CacheRule(
        rule=rule,
        block=chance.choice([1, 1, 3, 8]),
        minimum=chance.choice([0, 0, 13, 30]),
        ttl=chance.choice([None, 3, 10]),
        capacity=chance.choice([None, 25, 70, 150]),
        last_prompt_only=chance.random() < 0.15,
        lookback=chance.choice([2, 3, 5, 20]),
        first=chance.choice(["tools", "system"]),
        output=chance.random() < 0.5,
        isolation_field=chance.choice([None, "cache_salt"]),
    )


def random_calls(chance, count=20):
    """Conversations that grow, fork, shrink and are edited, in few words so that texts collide."""

    def say(role):
        return {"role": role, "content": " ".join(chance.choices(WORDS, k=chance.randint(1, 6)))}

    def marked(message):
        return {**message, "content": [{"type": "text", "text": message["content"], **MARKER}]}

    histories, now = [([say("system"), say("user")], say("assistant"))], 0
    tools, params = None, {"model": "a"}
    for _ in range(count):
        messages, reply = chance.choice([histories[-1], histories[-1], chance.choice(histories)])
        messages, at = list(messages), chance.randrange(len(messages))
        move = chance.choice(["answer", "answer", "script", "tools", "edit", "cut", "resend"])
        if move in ("answer", "script"):
            messages += [reply if move == "answer" else say("assistant"), say("user")]
        elif move == "tools":
            messages += [reply, *(say("tool") for _ in range(chance.randint(1, 3)))]
        elif move == "edit":
            messages[at] = say(messages[at]["role"])
        elif move == "cut":
            del messages[at + 1 :]
        if chance.random() < 0.15:
            tools = chance.choice([None, Tools.of([{"name": chance.choice(WORDS)}])])
        if chance.random() < 0.15:
            params = {"model": chance.choice("aab"), "cache_salt": chance.choice("xy")}
        histories.append((messages, reply := say("assistant")))
        share = chance.choice([0, 0, 0.3, 0.9])
        sent = [marked(message) if chance.random() < share else message for message in messages]
        automatic = MARKER if chance.random() < 0.2 else {}
        request = Request(tuple(map(Message.of, sent)), tools, {**params, **automatic})
        now += chance.choice([0, 1, 1, 1, 2, 4])
        yield request, Message.of(reply), now, now + chance.choice([0, 0.5, 0.5, 2.5])


@pytest.mark.slow
@pytest.mark.parametrize("rule", ["block", "breakpoint", "unit", "none"])
def test_the_simulator_agrees_with_the_reference(rule):
    hits = 0
    for seed in range(5 if rule == "none" else 60):
        chance = random.Random(f"{rule} {seed}")
        provider = Provider(cache=random_settings(rule, chance))
        simulator, reference = Simulator(provider), Reference(provider)
        for number, (request, reply, now, answered) in enumerate(random_calls(chance)):
            forecast = simulator.read(request, now)
            simulator.write(forecast, reply, answered)
            assert (
                forecast.prompt_tokens,
                forecast.cached_tokens,
                forecast.cache_write_tokens,
                forecast.reusable_tokens,
            ) == reference.call(request, reply, now, answered), (seed, number, provider.cache)
            hits += forecast.cached_tokens > 0
    assert hits == 0 if rule == "none" else hits > 100
