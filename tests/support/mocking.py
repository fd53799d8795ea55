"""Calls and canned responses, for tests of the live endpoint."""

import json
from pathlib import Path

from outlast.llm.endpoints.base import Call
from outlast.llm.endpoints.live import LiveEndpoint
from outlast.llm.prompt.messages import Message
from outlast.llm.providers.dialect import Dialect
from outlast.llm.providers.profile import Provider
from outlast.llm.simulator.cache import Simulator

BASE_URL = "http://models.test/v1"
URL = f"{BASE_URL}/chat/completions"
USAGE = {"prompt_tokens": 100, "completion_tokens": 5, "total_tokens": 105}


def cases(name):
    path = Path(__file__).parent.parent / "fixtures" / "providers" / f"{name}.jsonl"
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def say(role, content, **fields):
    return Message.of({"role": role, "content": content, **fields})


def call_of(*messages, provider=None, tools=None, **more):
    provider = provider or Provider()
    request = Dialect(provider, "salt").request(messages or (say("user", "Hello"),), tools, 5)
    return Call(request, say("assistant", "Hi"), Simulator(provider).read(request, 0), **more)


def endpoint_for(provider=None, **options):
    options = {"key": None, "salt": "salt", "stream": True, "retries": 2, "timeout": 5} | options
    return LiveEndpoint(provider or Provider(base_url=BASE_URL, model="m"), **options)


def completion(**fields):
    choice = {"index": 0, "message": {"role": "assistant", "content": "Hi"}}
    return {"choices": [{**choice, "finish_reason": "stop"}], "usage": USAGE, **fields}


def delta(finish_reason=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish_reason}]}


def events(*bodies, done=True):
    lines = [f"data: {json.dumps(body)}\n\n" for body in bodies]
    return "".join(lines) + ("data: [DONE]\n\n" if done else "")
