"""Cuts a very long session into parts, each of which is imported and replayed by itself.

A replay holds its session's text several times over: as the log, the scenario, its tokens and the
rendered messages. Parts put a bound on that. A cut is made at a compaction where possible, since
the history starts afresh there anyway.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from math import inf

from outlast.logs.importer.importing import ReplayableSession
from outlast.logs.sessions.transcript import (
    LoggedCompaction,
    ModelCall,
    Transcript,
    TranscriptEvent,
)

PART_CHARACTERS = 12_000_000
"""A part ends at the first compaction after this much text, and in any case after twice as much."""


def in_parts(session: ReplayableSession) -> Iterator[ReplayableSession]:
    """Yield the session's parts in order. Any but a very long session is its own only part."""
    log = session.log
    if sum(map(_transcript_characters, log.transcripts)) <= 2 * PART_CHARACTERS:
        yield session
        return
    pending_agents = deque(sorted(log.agents, key=lambda agent: agent.started or inf))
    last_reply = log.main.replies[-1]
    events: list[TranscriptEvent] = []
    agents: list[Transcript] = []
    size, has_reply = 0, False
    for event in log.main.events:
        most = PART_CHARACTERS if isinstance(event, LoggedCompaction) else 2 * PART_CHARACTERS
        if has_reply and size > most:
            yield _part(session, events, agents)
            events, agents, size, has_reply = [], [], 0, False
        events.append(event)
        size += _characters(event)
        if isinstance(event, ModelCall):
            has_reply = True
            # As in an import, a sub-agent plays before the first call that comes after its start.
            while pending_agents and (pending_agents[0].started or inf) < (event.time or 0):
                agents.append(pending_agents.popleft())
                size += _transcript_characters(agents[-1])
        if event is last_reply:
            break
    yield _part(session, events, [*agents, *pending_agents])


def _part(
    session: ReplayableSession, events: list[TranscriptEvent], agents: list[Transcript]
) -> ReplayableSession:
    """Return the session with only these events of its main context, and these sub-agents."""
    whole = session.log.main
    main = Transcript(
        whole.system,
        whole.tools,
        events,
        billed=[event for event in events if isinstance(event, ModelCall)],
        directory=whole.directory,
        inherited=whole.inherited and events[0] is whole.events[0],
    )
    log = replace(session.log, main=main, agents=agents, exchanges=[], estimates=[])
    bill = {call: session.bill[call] for call in log.billed if call in session.bill}
    return ReplayableSession(log, bill, session.book)


def _transcript_characters(transcript: Transcript) -> int:
    return sum(map(_characters, transcript.events))


def _characters(event: TranscriptEvent) -> int:
    if not isinstance(event, ModelCall):
        return len(event.text)
    tools = sum(
        call.argument_length + len(call.output) + len(call.appended) for call in event.calls
    )
    return len(event.text) + len(event.reasoning) + tools
