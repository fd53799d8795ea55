"""The smallest agent: for each turn, it calls the model and runs tools until the model is done.

A turn arrives as one line of JSON. Print all but the line that ends it to stderr.
"""

import json
import os
import sys
from typing import Any
from urllib.request import Request, urlopen

CHAT_URL = os.environ["OUTLAST_BASE_URL"] + "/chat/completions"
MODEL = os.environ["OUTLAST_MODEL"]
TOOL_URL = os.environ["OUTLAST_TOOL_URL"]


def post(url: str, body: object) -> str:
    request = Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    with urlopen(request) as response:
        return str(response.read().decode())


def prepare(history: list[Any]) -> list[Any]:
    """Return the messages to send. Your strategy goes here."""
    return history


history: list[Any] = []
for line in sys.stdin:
    turn = json.loads(line)
    system = [{"role": "system", "content": turn["system"]}] if turn["system"] else []
    tools = {"tools": turn["tools"]} if turn["tools"] else {}
    history.append({"role": "user", "content": turn["user"]})
    while True:
        response = post(CHAT_URL, {"model": MODEL, "messages": system + prepare(history), **tools})
        reply = json.loads(response)["choices"][0]["message"]
        history.append(reply)
        if not reply.get("tool_calls"):
            break
        for call in reply["tool_calls"]:
            result = post(TOOL_URL, {"id": call["id"]})
            history.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    print(json.dumps({"done": True}), flush=True)
