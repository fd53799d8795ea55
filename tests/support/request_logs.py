"""`SESSION` in the formats that hold whole requests: lists of messages, traces and spans."""

import json

from support.logs import SESSION, START, iso


def _exchanges(session):
    """For each call: the messages before it, its own message, and its response."""
    history = []
    for n, call in enumerate(session):
        history += [{"role": "user", "content": call.user}] * bool(call.user)
        reply = {"role": "assistant", "content": call.text}
        if call.command:
            function = {"name": "bash", "arguments": json.dumps({"command": call.command})}
            reply["tool_calls"] = [{"id": f"t{n}", "type": "function", "function": function}]
        usage = {"prompt_tokens": call.prompt, "completion_tokens": call.output}
        usage["prompt_tokens_details"] = {"cached_tokens": call.cached}
        response = {"created": START + call.at, "choices": [{"message": reply}], "usage": usage}
        yield list(history), reply, response
        history.append(reply)
        if call.command:
            history.append({"role": "tool", "tool_call_id": f"t{n}", "content": call.result})


def openai_messages(session=SESSION):
    *_, (history, reply, _) = _exchanges(session)
    return {"messages": [*history, reply]}


def mini_swe_agent(session=SESSION):
    responses = iter([response for *_, response in _exchanges(session)])
    messages = [
        {**m, "extra": {"response": next(responses)}} if m["role"] == "assistant" else m
        for m in openai_messages(session)["messages"]
    ]
    ending = {"role": "exit", "content": "Submitted"}
    return {"info": {}, "messages": [*messages, ending], "trajectory_format": "mini-swe-agent-1.1"}


def trace(session=SESSION):
    return [
        {"request": {"model": "m", "messages": history}, "response": sent, "time": sent["created"]}
        for history, _, sent in _exchanges(session)
    ]


def otel(session=SESSION):
    def with_parts(message):
        if message["role"] == "tool":
            answer = {"id": message["tool_call_id"], "response": message["content"]}
            return {"role": "tool", "parts": [{"type": "tool_call_response", **answer}]}
        made = message.get("tool_calls", ())
        calls = [{"type": "tool_call", "id": each["id"], **each["function"]} for each in made]
        said = {"type": "text", "content": message["content"]}
        return {"role": message["role"], "parts": [said, *calls]}

    return [
        {
            "context": {"trace_id": "t", "span_id": f"s{call.at}"},
            "start_time": iso(call.at),
            "attributes": {
                "gen_ai.request.model": "m",
                "gen_ai.usage.input_tokens": call.prompt,
                "gen_ai.usage.cache_read.input_tokens": call.cached,
                "gen_ai.usage.output_tokens": call.output,
                "gen_ai.input.messages": [*map(with_parts, history)],
                "gen_ai.output.messages": [with_parts(reply)],
            },
        }
        for call, (history, reply, _) in zip(session, _exchanges(session), strict=True)
    ]


def flattened(value, prefix):
    """Attributes with dotted names, as OpenInference writes them."""
    if not isinstance(value, dict | list):
        return {prefix: value}
    entries = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for key, inner in entries for k, v in flattened(inner, f"{prefix}.{key}").items()}


def openinference_calls(session=SESSION):
    """The nested `llm` attributes of each call."""

    def wrapped(message):
        calls = [{"tool_call": made} for made in message.get("tool_calls", ())]
        return {"message": message | {"tool_calls": calls}}

    for call, (history, reply, _) in zip(session, _exchanges(session), strict=True):
        counts = {"prompt": call.prompt, "completion": call.output}
        yield {
            "model_name": "m",
            "token_count": counts | {"prompt_details": {"cache_read": call.cached}},
            "input_messages": [*map(wrapped, history)],
            "output_messages": [wrapped(reply)],
        }


def openinference(session=SESSION):
    return [
        {
            "context": {"trace_id": "t", "span_id": f"s{call.at}"},
            "start_time": iso(call.at),
            "attributes": {"openinference.span.kind": "LLM", **flattened(llm, "llm")},
        }
        for call, llm in zip(session, openinference_calls(session), strict=True)
    ]


def langfuse(session=SESSION):
    observations = [
        {
            "id": f"g{call.at}",
            "traceId": "t",
            "type": "GENERATION",
            "startTime": iso(call.at),
            "model": "m",
            "usageDetails": {
                "input": call.prompt - call.cached,
                "input_cache_read": call.cached,
                "output": call.output,
            },
            "input": json.dumps(history),
            "output": json.dumps(reply),
        }
        for call, (history, reply, _) in zip(session, _exchanges(session), strict=True)
    ]
    return {"trace": {"id": "t", "sessionId": None}, "observations": observations}
