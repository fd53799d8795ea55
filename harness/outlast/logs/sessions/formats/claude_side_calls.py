"""Bills the calls that Claude Code makes outside the conversation, such as for its summaries.

Current versions log them in a side file. Older ones may not log a summary's call at all, and then
it is estimated from the call before it and from the summary.
"""

from bisect import insort
from collections.abc import Iterator
from math import inf
from pathlib import Path

from outlast.errors import InputError
from outlast.io.read.fields import Record, as_dict, as_str
from outlast.llm.prompt.usage import Usage, cache_lifetime
from outlast.llm.providers.profile import FIVE_MINUTES, HOUR
from outlast.logs.sessions.charges import CHARACTERS_A_TOKEN
from outlast.logs.sessions.fields import as_time
from outlast.logs.sessions.formats.claude_records import ClaudeMessage
from outlast.logs.sessions.formats.claude_usage import apply_usage
from outlast.logs.sessions.records import LogFile
from outlast.logs.sessions.shapes import as_shape
from outlast.logs.sessions.transcript import (
    EstimatedCompaction,
    Log,
    LoggedCompaction,
    ModelCall,
    Transcript,
)

_INSTRUCTION_TOKENS = 1_400  # This is the size of the request for a summary in version 2.1.358.
_SECONDS_TO_SUMMARISE = 120  # The log has the time at which the call ended, up to this much later.


def side_files(subagent_folder: Path) -> list[Path]:
    """Returns the files that hold a session's side calls."""
    return sorted((subagent_folder / "model-calls").glob("*.record*"))


def add_side_file(log: Log, file: Path) -> None:
    """Bills the calls in a side file, or notes why they are left out."""
    try:
        source = LogFile(file)
        calls = list(_side_calls(source.records()))
    except InputError as error:
        log.faults.append(f"left out its side calls: {error}")
        return
    log.faults += source.faults
    for call in calls:
        transcript = _compacted_nearest(log, call) if call.purpose == "summary" else log.main
        call.model = call.model or next((each.model for each in transcript.replies), "")
        insort(transcript.billed, call, key=lambda billed: billed.time or 0)


def _side_calls(lines: Iterator[Record]) -> Iterator[ModelCall]:
    """Yields each answered call. Its first line has what was `sent`, and its last what `came`."""
    openings: dict[str, Record] = {}
    opening: Record = {}
    for line in lines:
        attachment, uuid = as_dict(line, "attachment"), as_str(line.get("uuid"))
        if uuid and uuid in openings:
            continue
        opening = (
            line if "sent" in attachment else openings.get(as_str(line.get("parentUuid")), opening)
        )
        openings[uuid] = opening
        if not as_dict(came := as_dict(attachment, "came"), "usage"):
            continue
        model = as_str(came.get("model") or as_dict(opening, "attachment", "sent").get("model"))
        call = ModelCall(as_time(opening.get("timestamp") or line.get("timestamp")), model, id=uuid)
        call.purpose = "summary" if attachment.get("source") == "compact" else "side"
        yield from apply_usage(call, [as_shape(came, ClaudeMessage)])


def _compacted_nearest(log: Log, call: ModelCall) -> Transcript:
    """Returns the transcript whose compaction is nearest in time, as sub-agents compact too."""

    def distance(transcript: Transcript) -> float:
        times = (event.time for event in transcript.events if isinstance(event, LoggedCompaction))
        return min((abs(time - (call.time or 0)) for time in times if time), default=inf)

    return min(log.transcripts, key=distance)


def estimate_compactions(log: Log) -> None:
    """Adds an estimate to the log for each compaction whose call it does not hold."""
    for transcript in log.transcripts:
        for position, event in enumerate(transcript.events):
            if type(event) is LoggedCompaction and event.time:
                log.estimates += _estimate(log, transcript, event, position)
    estimated = sum(each.usage.prompt_tokens or 0 for each in log.estimates)
    log.unlogged_tokens = max(0, log.unlogged_tokens - estimated)


def _estimate(
    log: Log, transcript: Transcript, compaction: LoggedCompaction, position: int
) -> Iterator[EstimatedCompaction]:
    """Yields the estimate for the compaction at this position of the events, if it needs one."""
    earlier = [each for each in transcript.events[:position] if isinstance(each, ModelCall)]
    last = next((call for call in reversed(earlier) if call.usage.prompt_tokens), None)
    if last is None or last.time is None or compaction.time is None:
        return  # The session that this one continues made the call.
    later = (each.time for each in transcript.events[position:] if isinstance(each, ModelCall))
    next_time = max(compaction.time, next(later, None) or inf)
    summary_times = (call.time or 0 for call in log.billed if call.purpose == "summary")
    if any(last.time <= time <= next_time for time in summary_times):
        return
    sent_before = last.usage.prompt_tokens or 0
    history = max(compaction.tokens_before, sent_before)
    lifetimes = filter(None, (cache_lifetime(call.usage) for call in reversed(earlier)))
    is_one_hour = next(lifetimes, None) == "1h"
    idle = compaction.time - last.time - _SECONDS_TO_SUMMARISE
    is_cached = idle <= (HOUR if is_one_hour else FIVE_MINUTES)
    written = 0 if is_cached else sent_before
    usage = Usage(
        prompt_tokens=history + _INSTRUCTION_TOKENS,
        cached_tokens=sent_before if is_cached else 0,
        cache_write_tokens=written,
        cache_write_1h_tokens=written if is_one_hour else 0,
        output_tokens=round(len(compaction.text) / CHARACTERS_A_TOKEN),
    )
    yield EstimatedCompaction(
        last.model, last.tier, last.region, usage, last.time, compaction.time, sent_before
    )
