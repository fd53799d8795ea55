"""Conversations with Claude, with markers and usage made to order."""

from datetime import UTC, datetime

from support.traces import save

SONNET = "claude-sonnet-4-6"
MARK = {"type": "ephemeral"}
RULES = "Check each figure against the ledger before you answer. " * 250


def block(text, marker=None):
    return {"type": "text", "text": text} | ({"cache_control": marker} if marker else {})


def request(turns, marked=(-1,), system=(RULES,), calls=1, marker=MARK, **params):
    """After so many turns of tool calls. `marked` counts the user's messages."""
    messages = [{"role": "user", "content": [block("Why are March invoices short?")]}]
    for turn in range(turns):
        ids = [f"t{turn}_{n}" for n in range(calls if turn == turns - 1 else 1)]
        uses = [{"type": "tool_use", "id": i, "name": "read", "input": {"n": i}} for i in ids]
        text = f"Row {turn} is short by a cent. " * (60 // len(ids))
        results = [{"type": "tool_result", "tool_use_id": i, "content": text} for i in ids]
        messages += [{"role": "assistant", "content": uses}, {"role": "user", "content": results}]
    for at in marked:
        messages[::2][at]["content"][-1]["cache_control"] = marker
    blocks = [*map(block, system[:-1]), block(system[-1], marker)]
    return {"model": SONNET, "system": blocks, "messages": messages, **params}


def answered(body, read, written, fresh=3, time=None, **more):
    usage = {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
    usage |= {"input_tokens": fresh, "output_tokens": 10}
    return {"request": body, "response": {"usage": usage, **more}, "time": time}


def well_cached(bodies, start=3000, step=500):
    """With the usage of a cache that reads each whole prompt again."""
    return [
        answered(body, start + step * (n - 1) if n else 0, step if n else start)
        for n, body in enumerate(bodies)
    ]


class ClaudeCode:
    """Writes the log of a session, which opens with two calls that leave 30,000 tokens cached."""

    def __init__(self, name="s"):
        self.name, self.lines, self.now = name, [], 1_790_000_000
        self.user("Go.").reply(0, 20_000).user("Go on.").reply(20_000, 10_000)

    def add(self, kind, **more):
        at, time = len(self.lines), datetime.fromtimestamp(self.now, UTC).isoformat()
        chain = {"uuid": f"{self.name}{at}", "parentUuid": f"{self.name}{at - 1}" if at else None}
        self.lines.append(
            {"type": kind, "sessionId": self.name, "timestamp": time, **chain, **more}
        )
        return self

    def user(self, text="And?", pause=10, **more):
        self.now += pause
        return self.add("user", message={"role": "user", "content": text}, **more)

    def reply(self, read, written, fresh=0, version="2.1.1", request=None, **more):
        usage = {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
        usage |= {"input_tokens": fresh, "output_tokens": 100} | more.pop("usage", {})
        message = {"id": f"m{self.name}{len(self.lines)}", "model": SONNET, "usage": usage}
        message |= {"content": [{"type": "text", "text": "So."}], "stop_reason": "end_turn"}
        return self.add("assistant", message=message | more, version=version, requestRef=request)

    def miss(self, **more):
        return self.reply(5_000, 26_000, **more)

    def described(self, name, system="Be exact.", tools=("Read",), effort="low"):
        listed = [{"name": tool, "input_schema": {}} for tool in tools]
        shape = {"system": [{"type": "text", "text": system}], "tools": listed}
        self.add("api-request-shape", shapeHash=f"h{name}", shape=shape)
        params = {"output_config": {"effort": effort}}
        return self.add("api-request", id=name, shapeHash=f"h{name}", params=params)

    def saved(self, folder="."):
        return save(self.lines, f"{folder}/{self.name}.jsonl")
