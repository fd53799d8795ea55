"""A mock model that makes tool calls, on all three APIs, and a small shop for it to work in."""

import json
import re
from contextlib import contextmanager
from dataclasses import dataclass, field

from aiohttp import web

from outlast.llm.server.listening import in_background

SUMMARY = "The payments so far: "


def shop(orders, **more):
    """A scenario. Each order is looked up, and refunded two steps later by its payment's code."""
    turns = []
    for order in range(orders):
        record = f"Order {order} was paid by card. Payment {payment(order)}. " + "Boxed. " * 30
        refund = {"tool": "refund", "arguments": {"payment": payment(order)}, "uses": "order"}
        steps = [
            {"tool": "get_order", "arguments": {"id": str(order)}, "output": record, "id": "order"},
            {"tool": "get_policy", "output": f"Refunds are allowed for order {order}."},
            refund | {"output": f"Refunded order {order}."},
        ]
        turns.append({"user": f"Refund order {order}.", "steps": steps, "reply": "Done."})
    return {"name": "shop", "system": "You work in a shop.", "turns": turns, **more}


def payment(order):
    return f"PAY-{7001 + 10 * order}"


def by_sight(prompt, lacking=("refund", {"payment": "PAY-1"})):
    """The right action in the shop, or `lacking` if the prompt does not show the payment."""
    if "Summarise" in prompt:
        return SUMMARY + " ".join(re.findall(r"PAY-\d+", prompt))
    order = int(re.findall(r"Refund order (\d+)", prompt)[-1])
    this_turn = prompt.rpartition("Refund order")[2]
    if "get_policy" in this_turn:
        return ("refund", {"payment": payment(order)}) if payment(order) in prompt else lacking
    return ("get_policy", {}) if "get_order" in this_turn else ("get_order", {"id": str(order)})


@dataclass
class ActingModel:
    act: object
    """Takes a request's messages as JSON, and gives a text, a (tool, arguments) or a status."""
    url: str = ""
    prompts: list = field(default_factory=list)
    parameters: set = field(default_factory=set)

    async def answer(self, request):
        body = await request.json()
        prompt = json.dumps(body.get("messages") or body["input"])
        self.prompts.append(prompt)
        self.parameters.update(body)
        action = self.act(prompt)
        if isinstance(action, int):
            words = "the request exceeds the available context size" if action == 400 else "No."
            return web.json_response({"error": {"message": words}}, status=action)
        reply = _REPLIES[request.path.rpartition("/")[2]]
        return web.json_response(reply(action, len(json.dumps(body)) // 3))


@contextmanager
def acting(act=by_sight):
    model = ActingModel(act)
    app = web.Application(client_max_size=10**8)
    app.router.add_post("/{path:.*}", model.answer)
    with in_background(app) as address:
        model.url = f"{address}/v1"
        yield model


def _chat(action, tokens):
    message = {"role": "assistant", "content": action}
    if not isinstance(action, str):
        function = {"name": action[0], "arguments": json.dumps(action[1])}
        calls = [{"id": "c", "type": "function", "function": function}]
        message |= {"content": None, "tool_calls": calls}
    usage = {"prompt_tokens": tokens, "completion_tokens": 9}
    return {"choices": [{"index": 0, "message": message, "finish_reason": "stop"}], "usage": usage}


def _messages(action, tokens):
    block = {"type": "text", "text": action}
    if not isinstance(action, str):
        block = {"type": "tool_use", "id": "c", "name": action[0], "input": action[1]}
    usage = {"input_tokens": tokens, "output_tokens": 9}
    reply = {"type": "message", "role": "assistant", "content": [block]}
    return reply | {"stop_reason": "end_turn", "usage": usage}


def _responses(action, tokens):
    content = [{"type": "output_text", "text": action}]
    item = {"type": "message", "role": "assistant", "content": content}
    if not isinstance(action, str):
        item = {"type": "function_call", "call_id": "c", "name": action[0]}
        item["arguments"] = json.dumps(action[1])
    usage = {"input_tokens": tokens, "output_tokens": 9}
    return {"object": "response", "status": "completed", "output": [item], "usage": usage}


_REPLIES = {"completions": _chat, "messages": _messages, "responses": _responses}
