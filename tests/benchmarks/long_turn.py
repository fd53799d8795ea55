"""Writes a Claude Code log of one long turn, whose steps quote earlier results at random."""

import json
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

from outlast.llm.prompt.filler import generate

OUTPUT_TOKENS = 150
START = datetime(2026, 1, 5, tzinfo=UTC)


def _name_in(result):
    """The distinctive name that only this result holds, and by which a later step quotes it."""
    return f"parse_header_{result}_v2"


def _messages(calls):
    choose = random.Random(0).randrange
    yield {"role": "user", "content": "Find out why the build fails."}
    for call in range(calls):
        quoted = _name_in(choose(call)) if call else "main"
        use = {"type": "tool_use", "id": f"toolu_{call}", "name": "Bash"}
        use["input"] = {"command": f"grep -rn {quoted} src"}
        reply = {"role": "assistant", "id": f"msg_{call}", "model": "claude-sonnet-4-5"}
        yield {**reply, "content": [{"type": "text", "text": f"Next is {quoted}."}, use]}
        output = f"{_name_in(call)}: {generate(call, OUTPUT_TOKENS)}"
        result = {"type": "tool_result", "tool_use_id": use["id"], "content": output}
        yield {"role": "user", "content": [result]}


def write_long_turn(calls):
    """Write the log with this many calls to the current folder, and return its path."""
    lines = [
        {
            "type": message["role"],
            "sessionId": "long-turn",
            "uuid": f"line-{number}",
            "parentUuid": f"line-{number - 1}" if number else None,
            "timestamp": (START + timedelta(seconds=number)).isoformat(),
            "message": message,
        }
        for number, message in enumerate(_messages(calls))
    ]
    path = Path(f"turn-of-{calls}.jsonl")
    path.write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    return path
