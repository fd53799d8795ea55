"""Reads a trace of whole requests, of the kind that `explain` takes, as a session log.

Each request holds all the history so far, so the transcript is built from what each request adds to
the one before it.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from outlast.errors import InputError
from outlast.io.read.fields import Record, as_str
from outlast.llm.prompt.difference import first_difference
from outlast.llm.prompt.messages import Message
from outlast.llm.traffic.exchange import Exchange
from outlast.logs.requests.read import holds_request, read_conversations
from outlast.logs.sessions.fields import as_time
from outlast.logs.sessions.formats.blocks import tool_definitions
from outlast.logs.sessions.formats.messages import add_message, add_to_reply
from outlast.logs.sessions.records import LogFile
from outlast.logs.sessions.transcript import (
    Log,
    LoggedCompaction,
    ModelCall,
    Transcript,
    paragraphs,
)


def sniff(records: list[Record]) -> bool:
    # A single body that holds `messages` is a whole conversation, and is read as one.
    return any(map(holds_request, records)) and (len(records) > 1 or "messages" not in records[0])


def read(source: LogFile) -> Iterator[Log]:
    numbered = read_conversations(source.path, source.leave_out)
    endings = [exchange.request.messages[-1:] for _, exchange in numbered]
    if len(endings) > 1 and all(last and _is_reply(last[0]) for last in endings):
        raise InputError(
            f"{source.path}: each record here is a whole conversation. Save each to a file of its "
            "own, and run their folder."
        )
    yield log_of(numbered)


def log_of(numbered: list[tuple[int, Exchange]]) -> Log:
    """Builds a log from exchanges, each paired with the number of its conversation.

    The longest conversation is the main one, and the others become sub-agents.
    """
    log, conversations = Log(), defaultdict(list)
    trials = list(
        dict.fromkeys(exchange.call[0] if exchange.call else None for _, exchange in numbered)
    )
    if len(trials) > 1:
        log.faults.append(f"this run holds {len(trials)} trials. Only the first is read.")
    for number, exchange in numbered:
        if not exchange.response.failed and (not exchange.call or exchange.call[0] == trials[0]):
            conversations[number].append(exchange)
    if longest_first := sorted(conversations.values(), key=_rank, reverse=True):
        log.main, *log.agents = [_build_transcript(log, exchanges) for exchanges in longest_first]
    return log


def _rank(exchanges: list[Exchange]) -> tuple[int, bool]:
    """Ranks a conversation by its length, and then by whether it has tools."""
    return len(exchanges), exchanges[0].request.tools is not None


def _build_transcript(log: Log, exchanges: list[Exchange]) -> Transcript:
    """Builds the transcript of one conversation."""
    first = exchanges[0].request
    transcript = Transcript(definitions=tool_definitions(first.tools and first.tools.unmarked))
    _add_history(log, transcript, first.messages)
    next_requests = [*(exchange.request for exchange in exchanges[1:]), None]
    for exchange, next_request in zip(exchanges, next_requests, strict=True):
        request = exchange.request
        appends = next_request is None or first_difference(request, next_request) is None
        before, after = request.messages, (next_request or request).messages
        model, response = as_str(request.params.get("model")), exchange.response
        reply = ModelCall(as_time(exchange.time), model, response.usage, response.id or "")
        reply.tier, reply.region = response.served.tier, response.served.region
        if reply.usage.cache_write_1h_tokens is None and _asks_for_one_hour(before):
            reply.usage = replace(reply.usage, cache_write_1h_tokens=reply.usage.cache_write_tokens)
        if next_request and appends and len(after) == len(before):
            transcript.bill(reply, "abandoned")  # The same request was sent again.
            continue
        transcript.reply(reply)
        compacted = not appends and _is_compacted(before, after)
        if appends:
            added: Sequence[Message] = after[len(before) :]
        else:
            added = () if compacted else _newest_messages(before, after)
        # What the next request holds is what was sent back. The response only fills a gap.
        sent_back = list(takewhile(_is_reply, added))
        for message in sent_back or exchange.response.reply:
            add_to_reply(log, transcript, reply, message.body)
        for message in added[len(sent_back) :]:
            if _is_reply(message):
                transcript.inject(message.text)  # The trace lacks the call that wrote this.
            else:
                add_message(log, transcript, message.body)
        if compacted:
            new_history = Transcript()
            _add_history(log, new_history, after)
            transcript.compact(
                LoggedCompaction(paragraphs(*(event.text for event in new_history.events)))
            )
        elif not appends:
            log.warnings.append(
                "the agent changed what it had sent, as `outlast explain` shows. The scenario has "
                "each message as first sent, so `prefix` is the agent without those changes."
            )
    return transcript


def _is_reply(message: Message) -> bool:
    return message.role == "assistant"


def _add_history(log: Log, transcript: Transcript, messages: Sequence[Message]) -> None:
    """Adds the messages that a request opens with. Replies among them are not billed."""
    for message in messages:
        add_message(log, transcript, message.body)
    if transcript.replies:
        transcript.inherit()


def _last_reply_start(messages: Sequence[Message]) -> int:
    """Returns where the last run of assistant messages starts, or the length if there is none."""
    starts = (
        n
        for n in reversed(range(len(messages)))
        if _is_reply(messages[n]) and not (n and _is_reply(messages[n - 1]))
    )
    return next(starts, len(messages))


def _is_compacted(before: Sequence[Message], after: Sequence[Message]) -> bool:
    """Returns whether the history shrank and gained a message. A window only loses messages."""
    known = {message.key for message in before}
    earlier = after[: _last_reply_start(after)]
    return len(after) < len(before) and any(
        m.role == "user" and m.key not in known for m in earlier
    )


def _newest_messages(before: Sequence[Message], after: Sequence[Message]) -> Sequence[Message]:
    """Returns what a request that changed its history adds: a reply, and what answers it."""
    old, new = (messages[_last_reply_start(messages) :] for messages in (before, after))
    return () if new == old and len(after) == len(before) else new


def _asks_for_one_hour(messages: Sequence[Message]) -> bool:
    """Returns whether a marker at the end of the prompt asks for the one-hour cache."""
    return any(b'"ttl":"1h"' in message.json for message in messages[-2:])
