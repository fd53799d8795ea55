"""Conversations with Claude, with markers and usage made to order."""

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
    return {"model": "claude-sonnet-4-6", "system": blocks, "messages": messages, **params}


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
