"""A log read back, in a form that is short to compare."""

from outlast.logs.importer.importing import read_log
from outlast.logs.sessions.transcript import LoggedCompaction, ModelCall
from support.logs import save


def story(transcript):
    """Each event as a short text."""

    def told(event):
        if isinstance(event, ModelCall):
            return f"<{event.text}" + "".join(f"[{call.result}]" for call in event.calls)
        return (
            f"~{event.text}+{event.kept}"
            if isinstance(event, LoggedCompaction)
            else f">{event.text}"
        )

    return [told(event) for event in transcript.events]


def read(content):
    return read_log(save("log", content))
