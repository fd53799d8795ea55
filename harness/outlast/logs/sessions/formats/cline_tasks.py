"""Reads the task folders that older versions of Cline wrote.

`ui_messages.json` lists what the user saw, with an entry for each call's usage. The messages that
the model saw are beside it, in `api_conversation_history.json`.
"""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from outlast.errors import InputError
from outlast.io.read.fields import Record, as_dict, as_str, at, objects, parsed
from outlast.io.read.folders import member
from outlast.llm.prompt.usage import Usage
from outlast.logs.sessions.fields import as_time, count, dollars, text, usage_excluding_cache
from outlast.logs.sessions.formats.blocks import add_reply_blocks, answer_blocks
from outlast.logs.sessions.records import LogFile
from outlast.logs.sessions.transcript import Log, ModelCall

_CALL = "api_req_started"
_TOTALS = ("deleted_api_reqs", "subagent_usage")
"""These entries add up the calls that the user went back on, and those of sub-agents."""
_FROM_USER = re.compile(r"<(task|feedback|answer|user_message)>")
_DIRECTORY = re.compile(r"Working Directory(?:: (.+)| \((.+)\) Files)")


def sniff(records: list[Record]) -> bool:
    return any("ts" in entry and entry.get("type") == "say" and "say" in entry for entry in records)


def working_directory(prompt: str) -> str:
    """Return the working directory that one of Cline's prompts names, or ""."""
    match = _DIRECTORY.search(prompt)
    return (match[1] or match[2]).strip() if match else ""


def read_task(entries: list[Record], path: Path) -> Log:
    """Return the log of the task whose `ui_messages.json` is at `path` and holds `entries`."""
    log = Log(session=as_str(entries[0].get("ts")))
    history = _read_beside(log, path, "api_conversation_history.json")
    metadata = _read_beside(log, path, "task_metadata.json")
    switches = [switch for record in metadata for switch in objects(record.get("model_usage"))]
    calls = [_call(entry, switches) for entry in entries if entry.get("say") == _CALL]
    replies = sum(message.get("role") == "assistant" for message in history)
    if replies != len(calls):  # A request that failed has an entry, but no usage and no reply.
        calls = [call for call in calls if call.usage.prompt_tokens]
    if replies == len(calls):
        _add_history(log, history, calls)
    else:
        log.main.billed = calls
    for entry in entries:
        if entry.get("say") in _TOTALS:
            log.main.bill(_call(entry, switches), "side")
    return log


def _read_beside(log: Log, path: Path, name: str) -> list[Record]:
    """Return the records of another file of the task, or none if it cannot be read."""
    file = member(path.parent, name)
    with suppress(InputError):
        records = list(LogFile(file).records())
        log.other_files.append(file)
        return records
    return []


def _call(entry: Record, switches: list[Record]) -> ModelCall:
    """Return the call of one entry. `switches` say from when on each model was used."""
    time = as_time(entry.get("ts"))
    earlier = [switch for switch in switches if (as_time(switch.get("ts")) or 0) <= (time or 0)]
    in_use = (earlier[-1:] or switches or [{}])[0]
    model = as_str(at(entry, "modelInfo.modelId") or in_use.get("model_id"))
    return ModelCall(time, model, _usage(as_dict(parsed(text(entry.get("text"))))))


def _usage(counts: Record) -> Usage:
    names = ("tokensIn", "cacheReads", "cacheWrites", "tokensOut")
    usage = usage_excluding_cache(*map(counts.get, names))
    # Roo Code and Kilo Code, which descend from Cline, name the API and count the cache as input.
    tokens_in = count(counts.get("tokensIn")) or 0
    if "apiProtocol" in counts and 2 * tokens_in >= (usage.prompt_tokens or 0):
        usage = replace(usage, prompt_tokens=tokens_in)
    return replace(usage, billed_cost=dollars(counts.get("cost")))


def _add_history(log: Log, history: list[Record], calls: list[ModelCall]) -> None:
    """Add the messages to the log, with one of `calls` for each reply."""
    transcript, unused = log.main, iter(calls)
    reply = None
    for message in history:
        content = message.get("content")
        if message.get("role") == "assistant":
            reply = transcript.reply(next(unused))
            add_reply_blocks(transcript, reply, content, log)
            continue
        said = answer_blocks(transcript, content)
        transcript.directory = transcript.directory or working_directory(said)
        if reply is None or _FROM_USER.search(said):
            transcript.user(said)
        elif reply.calls:
            transcript.inject(said)
        else:
            # The model wrote its tool call as XML in its text, and the result comes back as text.
            transcript.call(reply, "", "tool", {}).output = said
