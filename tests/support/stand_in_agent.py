"""A small agent, which behaves as its first argument says.

With `coding` it has tools of its own, which really read, edit and run. Otherwise it gets the
scenario's results from Outlast.
"""

# Importing pathlib would slow every start.
# ruff: noqa: PTH111, PTH123

import json
import os
import socket
import sys

MODES = sys.argv[1].split(",")
PORT = int(os.environ["OUTLAST_BASE_URL"].split(":")[2].split("/")[0])
OWN_TOOLS = [
    {"type": "function", "function": {"name": name, "description": "word " * 100}}
    for name in ("view", "replace", "shell", "task")
]


def post(path, body):
    """Return the status and the text of an answer. `urllib` would triple the time to start."""
    data = json.dumps(body).encode()
    with socket.create_connection(("127.0.0.1", PORT)) as server:
        headers = f"Anthropic-Version: 2023-06-01\r\nContent-Length: {len(data)}"
        server.sendall(f"POST {path} HTTP/1.0\r\n{headers}\r\n\r\n".encode())
        server.sendall(data)
        head, _, text = server.makefile("rb").read().partition(b"\r\n\r\n")
    return int(head.split()[1]), text.decode()


def complete(messages, **fields):
    body = {"model": os.environ["OUTLAST_MODEL"], "messages": messages, **fields}
    if "claude-api" in MODES:
        marker = {"cache_control": {"type": "ephemeral"}} if "marker" in MODES else {}
        asking = {"messages": messages[-1:], "max_tokens": 4_096, **marker}
        reply = json.loads(post("/v1/messages", {"model": body["model"], **asking})[1])
        return said(reply["content"][0]["text"], "assistant")
    if "server-edits" in MODES:
        tools = [{"type": "function", **tool["function"]} for tool in fields["tools"]]
        edits = [{"type": "compaction", "compact_threshold": 50_000}]
        asking = {"input": messages, "tools": tools, "context_management": edits}
        post("/v1/responses", {"model": body["model"], **asking})
    status, text = post("/v1/chat/completions", body)
    if status != 200:
        raise RuntimeError(json.loads(text)["error"]["code"])
    return json.loads(text)["choices"][0]["message"]


def said(text, role="user"):
    return {"role": role, "content": text}


def run_own_tool(name, arguments):
    if name == "shell":
        return os.popen(arguments["command"]).read()
    if name == "task":
        return "<report>" + play_turn([], arguments["task"], "You help.", OWN_TOOLS) + "</report>"
    with open(arguments["path"]) as file:
        text = file.read()
    if name == "view":
        return "".join(f"{n:>4}\t{line}" for n, line in enumerate(text.splitlines(True), 1))
    assert text.count(arguments["old"]) == 1
    with open(arguments["path"], "w") as file:
        file.write(text.replace(arguments["old"], arguments["new"]))
    return "Replaced."


def run_tool(call):
    if "coding" in MODES:
        return run_own_tool(call["function"]["name"], json.loads(call["function"]["arguments"]))
    result = post("/tool", {"id": call["id"]})[1]
    return json.dumps({"output": result}) if "wrap" in MODES else result


def make_side_calls(system, history, tools):
    """Make one call of each kind that could be mistaken for the next step."""
    complete([said("You write a title.", "system"), history[-1] | {"role": "user"}])
    complete([system, *history, said("Give this chat a title.")], tools=tools)
    complete([system, *history], tools=tools, max_tokens=1)
    schema = {"type": "object", "properties": {"loop": {"type": "boolean"}}, "required": ["loop"]}
    wanted = {"type": "json_schema", "json_schema": {"name": "check", "schema": schema}}
    check = complete([system, *history], tools=tools, response_format=wanted)
    assert json.loads(check["content"]) == {"loop": False}


def compact(system, history, tools):
    if "transcript" in MODES:
        transcript = "\n".join(message["content"] or "" for message in history)
        fields = {"max_tokens": 300} | ({"model": "claude-haiku-4-5"} if "haiku" in MODES else {})
        summary = complete([said("You summarise.", "system"), said(transcript)], **fields)
    else:
        summary = complete([system, *history, said("Summarise all that.")], tools=tools)
    history[:] = [said(f"A summary of the work so far: {summary['content']}")]


def prompt_of(history):
    old = [message for message in history if message["role"] == "tool"][:-1]
    if "clear" in MODES:
        return [
            message | {"content": "[cleared]"} if message in old else message for message in history
        ]
    if "remind" in MODES:
        return [*history, said("Stay on the task.")]
    return [said("Something else.")] if "astray" in MODES else history


def play_turn(history, user, system_text, tools):
    system = said(system_text, "system")
    history.append(said(user.strip()))
    while True:
        if "side" in MODES:
            make_side_calls(system, history, tools)
        if "compact" in MODES and len(history) > 6:
            compact(system, history, tools)
        try:
            reply = complete([system, *prompt_of(history)], tools=tools)
        except RuntimeError:
            if "recover" not in MODES:
                raise
            del history[: max(n for n, message in enumerate(history) if message["role"] == "user")]
            continue
        history.append(reply)
        if not reply.get("tool_calls"):
            return reply["content"]
        for call in reply["tool_calls"]:
            history.append({"role": "tool", "tool_call_id": call["id"], "content": run_tool(call)})


def serve_acp(saved):
    """Speak the Agent Client Protocol, and ask for permission before each turn."""

    def send(**fields):
        print(json.dumps(fields), flush=True)

    history = []
    for request in map(json.loads, sys.stdin):
        if request["method"] == "session/load":
            assert request["params"]["sessionId"] == "one"
            history = load(saved)
        if request["method"] == "session/prompt":
            options = [{"kind": "reject_once"}, {"kind": "allow_once", "optionId": "yes"}]
            send(id=request["id"], method="session/request_permission", params={"options": options})
            assert json.loads(input())["result"]["outcome"]["optionId"] == "yes"
            play_turn(history, request["params"]["prompt"][0]["text"], "You code.", OWN_TOOLS)
            save(history, saved)
        is_new = request["method"] == "session/new"
        send(id=request["id"], result={"sessionId": "one"} if is_new else {})


def load(path):
    with open(path) as file:
        return json.load(file)


def save(history, path):
    with open(path, "w") as file:
        json.dump(history, file)


def main():
    saved = os.path.expanduser("~/history.json")
    if "acp" in MODES:
        serve_acp(saved)
    history = load(saved) if "resume" in MODES else []
    for line in [json.dumps({"user": sys.stdin.read()})] if "once" in MODES else sys.stdin:
        turn = json.loads(line)
        if "coding" in MODES:
            play_turn(history, turn["user"], "You are a stand-in.", OWN_TOOLS)
        else:
            play_turn(history, turn["user"], turn["system"], turn["tools"])
        save(history, saved)
        print(json.dumps({"done": True}), flush=True)


main()
