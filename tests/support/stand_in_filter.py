"""A small filter, which behaves as its first argument says. It is also a Python arm, `clear`."""

import json
import os
import sys


def clear(messages):
    """Clear every tool result but the newest."""
    old = [message for message in messages if message["role"] == "tool"][:-1]
    for message in old:
        message["content"] = "[cleared]"
    return messages


def summarise(messages, complete):
    """Once there are over six messages, replace all before the last user message by a summary."""
    if len(messages) <= 6:
        return messages
    cut = max(index for index, message in enumerate(messages) if message["role"] == "user")
    summary = complete([*messages[:cut], {"role": "user", "content": "Summarise that."}], 30)
    return [messages[0], {"role": "user", "content": summary}, *messages[cut:]]


def complete_over_http(messages, max_tokens):
    import urllib.request

    url = f"{os.environ['OUTLAST_BASE_URL']}/chat/completions"
    body = {"model": os.environ["OUTLAST_MODEL"], "messages": messages, "max_tokens": max_tokens}
    with urllib.request.urlopen(url, json.dumps(body).encode()) as response:
        return json.load(response)["choices"][0]["message"]["content"]


def answer(mode, request):
    messages = request["messages"]
    if mode == "clear":
        return {"messages": clear(messages)}
    if mode == "summarise":
        return {"messages": summarise(messages, complete_over_http)}
    if mode == "add-tool":
        tool = {"type": "function", "function": {"name": "recall", "description": "word " * 100}}
        return {"messages": messages, "tools": [*request["tools"], tool]}
    if mode == "chatty":
        print('working\n{"level": "info"}')
    if mode == "surrogate":
        messages[-1]["content"] += "\ud83d"
    return {"messages": messages}


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(answer(sys.argv[1], json.loads(line)), sort_keys=True), flush=True)
