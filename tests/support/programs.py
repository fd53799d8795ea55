"""Writes program files for the stand-in filter and proxy, and compares what arms were charged."""

import json
import sys
from pathlib import Path

FILTER = Path(__file__).with_name("stand_in_filter.py")
PROXY = Path(__file__).with_name("stand_in_proxy.py")
PYTHON_CLEAR = f"{FILTER}:clear"
PYTHON_SUMMARISE = f"""
    import runpy
    import outlast

    @outlast.messages_arm(carry=CARRY)
    def arm(messages, llm):
        return runpy.run_path({str(FILTER)!r})["summarise"](messages, llm.complete)
"""
SCENARIO = """
    system: You maintain a service.
    files: {a.py: {tokens: 300}, b.py: {tokens: 200}}
    turns:
      - user: Read both.
        steps: [{read: a.py}, {read: b.py}]
        reply: {tokens: 10}
      - user: Change the first.
        steps: [{edit: a.py, change: {tokens: 10}}, {run: pytest, output: {tokens: 400}}]
        reply: {tokens: 30}
"""


def program(kind, command, name=None, **keys):
    path = Path(f"{name or kind}.yaml")
    path.write_text(json.dumps({"kind": kind, "command": [*map(str, command)], **keys}))
    return str(path)


def filter_file(mode="same", **keys):
    return program("filter", [sys.executable, "-S", FILTER, mode], f"filter-{mode}", **keys)


def proxy_file(mode="same", **keys):
    command = [sys.executable, "-S", PROXY, mode, "{{port}}", "{{upstream}}"]
    return program("proxy", command, f"proxy-{mode}", **keys)


def figures(played):
    """Return all that the ledger says of each call, other than what names the trial."""
    assert played.end.status == "completed", played.end.message
    fields = (
        "purpose step prompt_tokens cached_tokens cache_write_tokens output_tokens cost "
        "break_section rereads lost forgotten kept"
    )
    return [{name: getattr(call, name) for name in fields.split()} for call in played.calls]
