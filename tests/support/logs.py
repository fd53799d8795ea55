"""Small made-up logs of agents. Each writer puts `SESSION`, one piece of work, in its format."""

import gzip
import json
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

START = 1_800_000_000
SOURCE = "def area(width, height):\n\treturn width + height  \n"


@dataclass
class Call:
    """One call to the model."""

    at: int
    prompt: int
    cached: int
    text: str
    user: str = ""
    command: str = ""
    result: str = ""
    output: int = 30


SESSION = [
    Call(0, 2000, 0, "Looking.", "Why is the área wrong?", "cat shapes.py", SOURCE),
    Call(5, 2060, 1900, "Mending.", command="sed -i s/+/*/ shapes.py", result="done"),
    Call(9, 2110, 2000, "It added the sides."),
    Call(609, 2140, 0, "Checking.", "Test it.", "pytest -q", "1 passed"),
    Call(612, 2190, 2100, "It passes."),
]


def iso(seconds):
    return datetime.fromtimestamp(START + seconds, UTC).isoformat().replace("+00:00", "Z")


def save(name, content):
    """A list as JSON Lines, anything else as one indented document."""
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, list):
        path.write_text("".join(json.dumps(line) + "\n" for line in content))
    else:
        path.write_text(json.dumps(content, indent=1))
    return path


def chained(lines, own, parent, prefix="n"):
    """Link each line to the one before, unless it names its own links."""
    linked, last = [], None
    for number, line in enumerate(lines):
        linked.append({own: f"{prefix}{number}", parent: last, **line})
        last = linked[-1][own]
    return linked


def claude_user(content, at=0, **more):
    message = {"role": "user", "content": content}
    return {"type": "user", "timestamp": iso(at), "cwd": "/app", "message": message, **more}


def claude_result(call_id, content, at=0, **more):
    block = {"type": "tool_result", "tool_use_id": call_id, "content": content}
    return claude_user([block], at, toolUseResult={"stdout": content}, **more)


def claude_reply(name, block, at=0, usage=None, model="claude-x", **more):
    block = {"type": "text", "text": block} if isinstance(block, str) else block
    message = {"id": name, "role": "assistant", "model": model, "content": [block], "usage": usage}
    return {"type": "assistant", "timestamp": iso(at), "message": message, **more}


def tool_use(call_id, name, **arguments):
    return {"type": "tool_use", "id": call_id, "name": name, "input": arguments}


def claude_code(session=SESSION):
    lines = []
    for n, call in enumerate(session):
        if call.user:
            lines.append(claude_user(call.user, call.at))
        else:
            lines.append(claude_result(f"t{n - 1}", session[n - 1].result, call.at))
        usage = {
            "input_tokens": 3,
            "cache_read_input_tokens": call.cached,
            "cache_creation_input_tokens": call.prompt - call.cached - 3,
            "output_tokens": call.output,
        }
        first = {**usage, "output_tokens": 1} if call.command else usage
        lines.append(claude_reply(f"m{n}", call.text, call.at + 1, first))
        if call.command:
            block = tool_use(f"t{n}", "Bash", command=call.command)
            lines.append(claude_reply(f"m{n}", block, call.at + 2, usage))
    return [{"type": "file-history-snapshot"}, *chained(lines, "uuid", "parentUuid")]


def codex_line(kind, at=0, **payload):
    return {"timestamp": iso(at), "type": kind, "payload": payload}


def codex_message(role, text, at=0):
    parts = [{"type": "input_text", "text": text}]
    return codex_line("response_item", at, type="message", role=role, content=parts)


def codex_usage(total, prompt, cached=0, output=30, reasoning=0):
    last = {
        "input_tokens": prompt,
        "cached_input_tokens": cached,
        "output_tokens": output,
        "reasoning_output_tokens": reasoning,
    }
    info = {"total_token_usage": {"input_tokens": total}, "last_token_usage": last}
    return codex_line("event_msg", type="token_count", info=info)


def codex_call(call_id, command, at=0):
    call = {"name": "exec_command", "arguments": json.dumps({"cmd": command}), "call_id": call_id}
    return codex_line("response_item", at, type="function_call", **call)


def codex_output(call_id, output, at=0):
    result = {"call_id": call_id, "output": output}
    return codex_line("response_item", at, type="function_call_output", **result)


def codex(session=SESSION):
    lines = [codex_line("session_meta", cwd="/app"), codex_line("turn_context", model="gpt-5.1")]
    total = 0
    for n, call in enumerate(session):
        if call.user:
            lines.append(codex_message("user", call.user, call.at))
            lines.append(codex_line("event_msg", type="user_message", message=call.user))
            lines.append(codex_line("event_msg", type="token_count", info=None))
        else:
            lines.append(codex_output(f"t{n - 1}", session[n - 1].result, call.at))
        lines.append(codex_message("assistant", call.text, call.at + 1))
        lines += [codex_call(f"t{n}", call.command, call.at + 1)] * bool(call.command)
        total += call.prompt
        lines += [codex_usage(total, call.prompt, call.cached, call.output)] * 2
    return lines


def pi_message(role, content, at=0, **more):
    message = {"role": role, "content": content, "timestamp": (START + at) * 1000, **more}
    return {"type": "message", "message": message}


def pi_session(entries):
    return [{"type": "session", "id": "s", "cwd": "/app"}, *chained(entries, "id", "parentId")]


def pi(session=SESSION):
    entries = []
    for n, call in enumerate(session):
        entries += [pi_message("user", call.user)] * bool(call.user)
        blocks = [{"type": "text", "text": call.text}]
        tool = {"id": f"t{n}", "name": "bash", "arguments": {"command": call.command}}
        blocks += [{"type": "toolCall", **tool}] * bool(call.command)
        usage = {
            "input": call.prompt - call.cached,
            "cacheRead": call.cached,
            "output": call.output,
        }
        ending = {"usage": usage, "stopReason": "toolUse" if call.command else "stop"}
        entries.append(pi_message("assistant", blocks, call.at, model="m", **ending))
        entries += [pi_message("toolResult", call.result, toolCallId=f"t{n}")] * bool(call.command)
    return pi_session(entries)


def opencode_message(role, *parts, **info):
    parts = [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]
    return {"info": {"role": role, **info}, "parts": parts}


def opencode(session=SESSION):
    messages = []
    for call in session:
        messages += [opencode_message("user", call.user)] * bool(call.user)
        cache = {"read": call.cached, "write": 0}
        tokens = {"input": call.prompt - call.cached, "output": call.output, "cache": cache}
        state = {"status": "completed", "input": {"command": call.command}, "output": call.result}
        tools = [{"type": "tool", "tool": "bash", "state": state}] * bool(call.command)
        parts = [
            {"type": "step-start"},
            call.text,
            *tools,
            {"type": "step-finish", "tokens": tokens},
        ]
        time = {"created": (START + call.at) * 1000}
        messages.append(opencode_message("assistant", *parts, tokens=tokens, time=time))
    return {"info": {"directory": "/app"}, "messages": messages}


def atif_document(steps, **more):
    numbered = [{"step_id": n, **step} for n, step in enumerate(steps, 1)]
    return {"schema_version": "ATIF-v1.7", "agent": {"name": "a"}, "steps": numbered, **more}


def atif(session=SESSION):
    steps = []
    for call in session:
        steps += [{"source": "user", "message": call.user}] * bool(call.user)
        metrics = {"prompt_tokens": call.prompt, "cached_tokens": call.cached}
        step = {"source": "agent", "message": call.text, "timestamp": iso(call.at)}
        step["metrics"] = {**metrics, "completion_tokens": call.output}
        if call.command:
            tool = {"function_name": "bash", "arguments": {"command": call.command}}
            step["tool_calls"] = [{"tool_call_id": "t", **tool}]
            step["observation"] = {"results": [{"source_call_id": "t", "content": call.result}]}
        steps.append(step)
    return atif_document(steps)


def _gemini_counts(call):
    return call.prompt, call.cached, call.output, call.prompt + call.output


def gemini_cli(session=SESSION):
    lines = [{"sessionId": "s", "projectHash": "h"}]
    for n, call in enumerate(session):
        said = {"id": f"u{n}", "type": "user", "content": call.user, "timestamp": iso(call.at)}
        names = ("input", "cached", "output", "total")
        reply = {"id": f"g{n}", "type": "gemini", "content": call.text, "timestamp": iso(call.at)}
        reply |= {"model": "m", "tokens": dict(zip(names, _gemini_counts(call), strict=True))}
        made = {"name": "run_shell_command", "args": {"command": call.command}, "status": "success"}
        made["result"] = [{"functionResponse": {"response": {"output": call.result}}}]
        lines += [said] * bool(call.user) + [reply | {"toolCalls": [made] * bool(call.command)}]
    return lines


def qwen_code(session=SESSION):
    def line(kind, at, *parts, **more):
        message = {"parts": [*parts]}
        return {"type": kind, "sessionId": "s", "timestamp": iso(at), "message": message, **more}

    lines = []
    for n, call in enumerate(session):
        answer = {"id": f"t{n - 1}", "response": {"output": session[n - 1].result}}
        given = {"text": call.user} if call.user else {"functionResponse": answer}
        made = {"id": f"t{n}", "name": "run_shell_command", "args": {"command": call.command}}
        parts = [{"text": call.text}, *[{"functionCall": made}] * bool(call.command)]
        names = (f"{name}TokenCount" for name in ("prompt", "cachedContent", "candidates", "total"))
        counts = dict(zip(names, _gemini_counts(call), strict=True))
        lines.append(line("user" if call.user else "tool_result", call.at, given))
        lines.append(line("assistant", call.at, *parts, model="m", usageMetadata=counts))
    return chained(lines, "uuid", "parentUuid")


def cline(session=SESSION):
    messages = []
    for n, call in enumerate(session):
        said = {"type": "text", "text": call.user}
        result = {"type": "tool_result", "tool_use_id": f"t{n - 1}"}
        given = said if call.user else result | {"content": session[n - 1].result}
        messages.append({"role": "user", "content": [given], "ts": (START + call.at) * 1000})
        made = [tool_use(f"t{n}", "bash", command=call.command)] * bool(call.command)
        names = ("inputTokens", "cacheReadTokens", "outputTokens")
        messages.append(
            {
                "id": f"m{n}",
                "role": "assistant",
                "content": [{"type": "text", "text": call.text}, *made],
                "ts": (START + call.at + 2) * 1000,
                "modelInfo": {"id": "m"},
                "metrics": dict(zip(names, (call.prompt, call.cached, call.output), strict=True)),
            }
        )
    return {"version": 1, "sessionId": "s", "messages": messages}


def unzipped(folder):
    copy = Path("unzipped")
    for path in filter(Path.is_file, folder.rglob("*")):
        target = copy / str(path.relative_to(folder)).removesuffix(".gz")
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes((gzip.decompress if path.suffix == ".gz" else bytes)(path.read_bytes()))
    return copy
