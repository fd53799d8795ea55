"""Real logs in any quantity, and the least that any reader of them must do."""

import gzip
import itertools
import json
import random
import re
from datetime import UTC, datetime
from pathlib import Path

EVERY_LINE = """
import json, pathlib, sys
for path in pathlib.Path(sys.argv[1]).rglob("*.jsonl"):
    for line in path.open(encoding="utf-8"):
        try:
            json.loads(line)
        except ValueError:
            pass
"""


def copies_of_logs(cases, megabytes=None):
    """A folder of the corpus's Claude Code logs, unzipped: once, or up to a size, with new ids."""
    source, folder, size = cases / "corpus/claude-code", Path(f"logs-{megabytes}"), 0
    if folder.exists():
        return folder
    for copy in itertools.count() if megabytes else [0]:
        for path in sorted(source.rglob("*.jsonl.gz")):
            if megabytes and size >= megabytes * 1e6:
                return folder
            target = folder / str(copy) / path.relative_to(source).with_suffix("")
            target.parent.mkdir(parents=True, exist_ok=True)
            size += target.write_bytes(_with_new_ids(gzip.decompress(path.read_bytes()), copy))
    return folder


def shortened_copies(cases, copies):
    """A folder of the corpus's Claude Code logs, each cut short at random in each copy.

    Every cache write is made an hour-long one, so that there is a setting to advise.
    """
    source, folder, rng = cases / "corpus/claude-code", Path("shortened"), random.Random(0)
    for copy, path in itertools.product(range(copies), sorted(source.rglob("*.jsonl.gz"))):
        lines = _with_new_ids(gzip.decompress(path.read_bytes()), copy).splitlines(keepends=True)
        data = b"".join(lines[: max(10, round(len(lines) * rng.random()))])
        data = re.sub(rb'"ephemeral_1h_input_tokens":0\b', b'"unused":0', data)
        target = folder / str(copy) / path.relative_to(source).with_suffix("")
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(re.sub(rb"ephemeral_5m(?=_input_tokens\":[1-9])", b"ephemeral_1h", data))
    return folder


def one_long_session(cases, megabytes):
    """A Claude Code log that is nearly all tool output, cut from the corpus, with compactions."""
    logs = sorted((cases / "corpus/claude-code").rglob("*.jsonl.gz"))
    text = "".join(gzip.decompress(path.read_bytes()).decode() for path in logs)
    text = " ".join(re.findall(r"[A-Za-z][a-z]{1,12}", text))
    rng, path = random.Random(0), Path(f"session-{megabytes}.jsonl")
    opening, output_characters, compacts_at = 20_000, 30_000, 160_000
    with path.open("w", encoding="utf-8") as file:

        def write(kind, content, reply=None, **more):
            message = {"role": kind, "content": content, **(reply or {})}
            time = datetime.fromtimestamp(1_790_000_000 + 20 * step, UTC).isoformat()
            print(
                json.dumps({"type": kind, "timestamp": time, "message": message, **more}), file=file
            )

        step, prompt, cached = 0, opening, 0
        write("user", "Search the whole project.")
        while file.tell() < megabytes * 1e6:
            step += 1
            usage = {
                "input_tokens": 0,
                "cache_read_input_tokens": cached,
                "cache_creation_input_tokens": prompt - cached,
                "output_tokens": 50,
            }
            call = {"type": "tool_use", "id": f"t{step}", "name": "Grep", "input": {"n": step}}
            write(
                "assistant", [call], {"id": f"m{step}", "model": "claude-opus-4-5", "usage": usage}
            )
            start = rng.randrange(len(text) - output_characters)
            output = text[start : start + output_characters]
            write("user", [{"type": "tool_result", "tool_use_id": f"t{step}", "content": output}])
            cached, prompt = prompt, prompt + output_characters // 5
            if prompt > compacts_at:
                write("system", "", subtype="compact_boundary", compactMetadata={"trigger": "auto"})
                write("user", output[:10_000], isCompactSummary=True)
                cached, prompt = opening, opening + 2_000
    return path


def _with_new_ids(data, copy):
    data = data.replace(b'"msg_', b'"msg%d_' % copy)
    return data.replace(b'"sessionId":"', b'"sessionId":"%d' % copy)
