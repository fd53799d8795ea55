"""Traces made to order: chat messages, the same in the other APIs, and agents with faults."""

import json
import random
from pathlib import Path

SYSTEM = "You look after a small billing service.\n" + "".join(
    f"* Rule {number}: check the {thing} before you change it, and say what you found.\n"
    for number, thing in enumerate(("ledger", "invoice", "tariff", "schedule", "report") * 2)
)
WORDS = ["amber", "basket", "cedar", "drift", "ember", "fjord", "gravel", "heron", "inlet", "kiln"]
REMINDER = "\n\n<system-reminder>Plan only. Change no file until told to.</system-reminder>"


def system(text=SYSTEM):
    return {"role": "system", "content": text}


def user(text):
    return {"role": "user", "content": text}


def said(text, **more):
    return {"role": "assistant", "content": text, **more}


def call(call_id, arguments='{"path": "a.py", "limit": 80}', text="", **more):
    function = {"name": "read", "arguments": arguments}
    return said(
        text, tool_calls=[{"id": call_id, "type": "function", "function": function}], **more
    )


def result(call_id, text):
    return {"role": "tool", "tool_call_id": call_id, "content": text}


def tool(name, description="Does one thing.", properties=("path", "limit")):
    schema = {"type": "object", "properties": {key: {"type": "string"} for key in properties}}
    function = {"name": name, "description": description, "parameters": schema}
    return {"type": "function", "function": function}


TOOLS = [tool("read"), tool("run")]


def chat(*messages, **params):
    return {"model": "m", "tools": TOOLS, "messages": list(messages), **params}


def as_anthropic(body):
    messages, top = [], {}
    for message in body["messages"]:
        role, text = message["role"], message["content"]
        if role == "system" and not messages:
            top["system"] = [{"type": "text", "text": text}]
            continue
        blocks = [{"type": "text", "text": text}] if text else []
        if role == "tool":
            call_id = message["tool_call_id"]
            blocks = [{"type": "tool_result", "tool_use_id": call_id, "content": text}]
        if thought := message.get("reasoning_content"):
            blocks.insert(0, {"type": "thinking", "thinking": thought, "signature": "sealed"})
        for made in message.get("tool_calls", ()):
            name, given = made["function"]["name"], json.loads(made["function"]["arguments"])
            blocks.append({"type": "tool_use", "id": made["id"], "name": name, "input": given})
        if role != "assistant" and messages and _ends_in_result(messages[-1]):
            messages[-1]["content"] += blocks
        else:
            messages.append({"role": "user" if role == "tool" else role, "content": blocks})
    messages[-1]["content"][-1]["cache_control"] = {"type": "ephemeral"}
    tools = [
        {"name": f["name"], "description": f["description"], "input_schema": f["parameters"]}
        for f in (entry["function"] for entry in body["tools"])
    ]
    return {**body, **top, "max_tokens": 99, "tools": tools, "messages": messages}


def _ends_in_result(message):
    return message["content"][-1]["type"] == "tool_result"


def as_responses(body):
    items, top = [], {}
    for message in body["messages"]:
        role, text = message["role"], message["content"]
        if role == "system" and not items:
            top["instructions"] = text
            continue
        if thought := message.get("reasoning_content"):
            summary = [{"type": "summary_text", "text": thought}]
            items.append({"type": "reasoning", "summary": summary})
        if role == "tool":
            call_id = message["tool_call_id"]
            items.append({"type": "function_call_output", "call_id": call_id, "output": text})
        elif text:
            kind = "output_text" if role == "assistant" else "input_text"
            items.append({"role": role, "content": [{"type": kind, "text": text}]})
        for made in message.get("tool_calls", ()):
            items.append({"type": "function_call", "call_id": made["id"], **made["function"]})
    tools = [{"type": "function", **entry["function"]} for entry in body["tools"]]
    rest = {key: value for key, value in body.items() if key != "messages"}
    return {**rest, **top, "tools": tools, "input": items}


def as_converse(body):
    def blocks(listed):
        for block in listed:
            match block:
                case {"type": "tool_use", "id": call_id, "name": name, "input": given}:
                    yield {"toolUse": {"toolUseId": call_id, "name": name, "input": given}}
                case {"type": "tool_result", "tool_use_id": call_id, "content": text}:
                    yield {"toolResult": {"toolUseId": call_id, "content": [{"text": text}]}}
                case {"type": "thinking", "thinking": text}:
                    yield {"reasoningContent": {"reasoningText": {"text": text}}}
                case {"input_schema": schema, "name": name, "description": text}:
                    named = {"name": name, "description": text}
                    yield {"toolSpec": named | {"inputSchema": {"json": schema}}}
                case _:
                    yield {"text": block["text"]}
            if "cache_control" in block:
                yield {"cachePoint": {"type": "default"}}

    body = as_anthropic(body)
    return {
        "modelId": body["model"],
        "system": list(blocks(body.get("system", ()))),
        "toolConfig": {"tools": list(blocks(body["tools"]))},
        "messages": [m | {"content": list(blocks(m["content"]))} for m in body["messages"]],
    }


def as_gemini(body):
    def part(block):
        match block:
            case {"type": "tool_use", "id": call_id, "name": name, "input": given}:
                return {"functionCall": {"id": call_id, "name": name, "args": given}}
            case {"type": "tool_result", "tool_use_id": call_id, "content": text}:
                return {"functionResponse": {"id": call_id, "response": {"output": text}}}
            case {"type": "thinking", "thinking": text}:
                return {"text": text, "thought": True}
        return {"text": block["text"]}

    functions, body = [entry["function"] for entry in body["tools"]], as_anthropic(body)
    roles = {"assistant": "model"}
    return {
        "model": body["model"],
        "systemInstruction": {"parts": list(map(part, body.get("system", ())))},
        "tools": [{"functionDeclarations": functions}],
        "contents": [
            {"role": roles.get(m["role"], "user"), "parts": list(map(part, m["content"]))}
            for m in body["messages"]
        ],
    }


APIS = {"chat": dict, "anthropic": as_anthropic, "responses": as_responses}


def save(records, name="trace.jsonl"):
    Path(name).write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return Path(name)


def used(request, prompt, cached, time=None):
    usage = {"prompt_tokens": prompt, "prompt_tokens_details": {"cached_tokens": cached}}
    return {"request": request, "response": {"usage": usage}, "time": time}


FAULTS = (
    *("clock", "memory", "tools", "model", "ids", "arguments", "reminder", "trailing"),
    *("pruned", "reasoning", "window", "compaction", "first"),
)


def session(seed, faults=(), calls=8, *, dull=False):
    """The requests of one agent. A dull one types "continue", and runs the same call each time."""
    chance = random.Random(str(seed))

    def words(count):
        return " ".join(chance.choices(WORDS, k=count))

    history = [user(f"Task {seed}: {words(12)}.")]
    for step in range(calls):
        yield _request(history, step, set(faults), seed)
        thought = {"reasoning_content": words(6)} if "reasoning" in faults else {}
        if chance.random() < 0.6:
            call_id = f"call_{chance.getrandbits(40):010x}"
            path = "a.py" if dull else f"{words(1)}{step}.py"
            arguments = json.dumps({"path": path, "limit": 80})
            output = "All 12 tests passed, in a second or so." if dull else words(40)
            history += [call(call_id, arguments, **thought), result(call_id, output)]
        else:
            history += [said(words(9), **thought), user("continue" if dull else words(7))]


def _request(history, step, faults, seed):
    messages = [dict(message) for message in history]
    users = [at for at, message in enumerate(messages) if message["role"] == "user"]
    for at, message in enumerate(messages):
        old = at < len(messages) - 2
        if "reasoning" in faults and at < users[-1]:
            message.pop("reasoning_content", None)
        if "pruned" in faults and old and message["role"] == "tool":
            message["content"] = "[cleared]"
        if message["role"] == "tool" and "ids" in faults:
            message["tool_call_id"] += f"_{step}"
        if "tool_calls" in message:
            [made] = message["tool_calls"]
            arguments = json.loads(made["function"]["arguments"])
            arguments = json.dumps(arguments, sort_keys=old and "arguments" in faults)
            call_id = made["id"] + f"_{step}" * ("ids" in faults)
            message["tool_calls"] = call(call_id, arguments)["tool_calls"]
    if "first" in faults:
        messages[0]["content"] = f"[10:{step:02}] {messages[0]['content']}"
    if "reminder" in faults:
        messages[users[-1]]["content"] += REMINDER
    if "window" in faults:
        messages = messages[-6:] if step > 2 else messages
    elif "compaction" in faults and step > 2:
        cut = (step - step % 3) * 2 - 3
        messages = [user(f"Summary of the work so far on {seed}, part {cut}."), *messages[cut:]]
    if "trailing" in faults:
        messages.append(user(REMINDER.strip()))
    text = f"Now: 2026-03-04 10:{step:02}\n" * ("clock" in faults) + SYSTEM
    text += f"<memory>\n{WORDS[len(users) % len(WORDS)]}\n</memory>" * ("memory" in faults)
    tools = TOOLS + [tool(f"more{n}") for n in range(step // 3 * ("tools" in faults))]
    model = f"m{step // 2 % 2}" if "model" in faults else "m"
    return chat(system(text), *messages, tools=tools, model=model)


def listed_break(before, after):
    """The section and message of a break between two bodies that are known to follow."""
    marker = ', "cache_control": {"type": "ephemeral"}'
    before, after = (json.loads(json.dumps(body).replace(marker, "")) for body in (before, after))
    fields = {"model": "params", "tools": "tools", "system": "system", "instructions": "system"}
    for field, section in fields.items():
        if before.get(field) != after.get(field):
            return section, None
    old, new = (body.get("messages") or body["input"] for body in (before, after))
    for at, message in enumerate(old):
        if json.dumps(new[at : at + 1]) != json.dumps([message]):
            return "system" if message.get("role") == "system" else "history", at
    return None


def interleave(sessions, seed, api=None, retries=0.0):
    """One trace of them all, and its breaks as (request, section, message)."""
    chance = random.Random(seed)
    running = [[map(APIS[api or chance.choice(list(APIS))], calls), None] for calls in sessions]
    bodies, breaks = [], []
    while running:
        agent = running[at := chance.randrange(len(running))]
        calls, before = agent
        if before is None or chance.random() >= retries:
            agent[1] = next(calls, None)
        if agent[1] is None:
            del running[at]
            continue
        if before and (found := listed_break(before, agent[1])):
            breaks.append((len(bodies), *found))
        bodies.append(agent[1])
    return bodies, breaks
