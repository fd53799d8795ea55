"""Imports session logs: reads each, fits its token counts, and converts it into a scenario."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from outlast.bench.scenario.load import Workload
from outlast.bench.scenario.schema import FORMAT, Scenario
from outlast.bench.scenario.spool import SpooledWorkload
from outlast.errors import InputError
from outlast.io.read.models import validate
from outlast.io.read.text import read_text
from outlast.io.read.yaml_files import YamlDocument
from outlast.io.write.formatting import plural
from outlast.io.write.terminal import note, warn
from outlast.llm.prompt.messages import digest, json_bytes
from outlast.llm.providers.price_book import PriceBook
from outlast.logs.importer import import_notes
from outlast.logs.importer.convert import scenario_data
from outlast.logs.importer.fit import fit
from outlast.logs.importer.redaction import AsSent, AsWritten, Redacted
from outlast.logs.importer.sizes import take_counted
from outlast.logs.importer.writer import to_yaml
from outlast.logs.sessions.charges import Biller, CostByCharge
from outlast.logs.sessions.detect import read_logs
from outlast.logs.sessions.discovery import LogFinder
from outlast.logs.sessions.file_access import detect_file_access
from outlast.logs.sessions.period import local_day
from outlast.logs.sessions.transcript import Log, ModelCall

_LOG_SUFFIXES = re.compile(r"(\.(jsonl?|ndjson|traj|gz|zst))+$", re.IGNORECASE)
_LIKE_AN_ID = re.compile(
    r"[0-9a-f]{8}-[0-9a-f]{4}-|^ses_|^session-\d{4}|\.db$|^events$|^ui_messages$", re.IGNORECASE
)
_HEADING = """\
# Made by `outlast import`. `recorded` is what the provider reported for a call. `tokens`, `scale`
# and each {tokens: N} were fitted to that. No command here is ever run.
"""
_CHECKSUM = "# Once you edit this file, `outlast import` will not replace it. Checksum: "
_DESCRIPTION_WIDTH = 96
_MOST_FILES_NAMED = 3
_NO_MESSAGES = "it holds usage, but no messages. `outlast spend` reads it."


@dataclass(frozen=True)
class ReplayableSession:
    """A session and the cost of each call, without the calls that an earlier log also holds."""

    log: Log
    bill: dict[ModelCall, CostByCharge]
    book: PriceBook


@dataclass(frozen=True)
class ImportedLog:
    """A log converted to scenario data, with the notes and warnings to show the user."""

    path: Path
    data: dict[str, Any]
    findings: list[str]
    doubts: list[str]
    tokens: dict[str, bytes]
    """The tokens of each text that the import counted, so that a run need not count it again."""

    def scenario(self) -> Scenario:
        """Validate the data, and return it as a scenario."""
        return validate(Scenario, YamlDocument(self.path, self.data))

    def shelved(self) -> SpooledWorkload:
        """Return the scenario as a workload that can be kept on disk until it is run."""
        # The digest leaves out the name, which may hold a local date and which a run may change.
        content = {key: self.data[key] for key in self.data if key not in ("name", "description")}
        workload = Workload(self.scenario(), str(self.path))
        return SpooledWorkload.of(workload, digest(json_bytes(content)), self.tokens)


def print_findings(path: Path | str, findings: list[str], doubts: list[str]) -> None:
    """Print an import's findings and warnings to stderr."""
    note("\n  ".join([f"{path}: {findings[0]}", *findings[1:]]))
    for doubt in doubts:
        warn(f"{path}: {doubt}")


def import_log(path: Path, prices: str | None = None) -> Scenario:
    """Import a log as a scenario. What was found and fitted goes to stderr."""
    return _import_file(path, AsWritten(), PriceBook(prices)).scenario()


def import_as_yaml(path: Path, *, redact: bool = False, prices: Path | None = None) -> str:
    """Import a log, and return the text of a scenario file with a heading and a checksum."""
    result = _import_file(path, Redacted() if redact else AsWritten(), PriceBook(prices))
    return as_yaml(result, redact=redact)


def as_yaml(result: ImportedLog, *, redact: bool) -> str:
    """Return the text of an import's scenario file."""
    result.scenario()  # This validates the data before any of it is written.
    if redact:
        del result.data["name"]
    body = to_yaml(result.data)
    return _HEADING + _checksum_line(body) + body


def is_unedited_import(path: Path, new: str) -> bool:
    """Whether the file is as an import wrote it, so that replacing it by `new` loses no edit."""
    try:
        old = read_text(path).replace("\r\n", "\n")
    except InputError:
        return False
    if not old.startswith(_HEADING):
        return False
    line, _, body = old.removeprefix(_HEADING).partition("\n")
    if line.startswith(_CHECKSUM):
        return f"{line}\n" == _checksum_line(body)
    # Without a checksum, only the same scenario is known to be unedited.
    return new.rstrip("\n").endswith(f"\n{line}\n{body}".rstrip("\n"))


def _checksum_line(body: str) -> str:
    return _CHECKSUM + digest(body.rstrip("\n").encode()) + "\n"


def read_log(path: Path) -> Log:
    """Read a file's session, or its last if it holds several, keeping what can be replayed."""
    logs = [log for log in read_logs(path) if any(log.replies)]
    if not logs:
        raise InputError(f"{path}: {_NO_MESSAGES}")
    if len(logs) > 1:
        warn(
            f"{path}: it holds {len(logs):,} sessions. Only the last, {logs[-1].session}, is "
            "imported. To import them all, give --output FOLDER/."
        )
    return _drop_empty_transcripts(logs[-1])


def replayable(finder: LogFinder, book: PriceBook) -> Iterator[ReplayableSession]:
    """Yield each session that has calls of its own. Logs without messages are marked skipped."""
    biller = Biller(book)
    for log in finder.logs():
        if not any(log.replies):
            finder.skip(log.path, _NO_MESSAGES)
        elif session := _without_copied_calls(log, biller, book):
            yield session


def warn_of_skipped(finder: LogFinder) -> None:
    """Name the largest few of the files that a search skipped, which come last."""
    for file in finder.skipped[-_MOST_FILES_NAMED:]:
        warn(f"{file.path}: {file.reason} It is skipped.")
    if more := finder.skipped[:-_MOST_FILES_NAMED]:
        warn(f"skipped {plural(len(more), 'more file')}, which `outlast spend` names.")


def imported(session: ReplayableSession, text_mode: AsWritten | None = None) -> ImportedLog:
    """Convert a session into scenario data, without printing anything."""
    log = session.log
    detect_file_access(log)
    token_fit = fit(log)
    findings = [import_notes.describe_contents(log), import_notes.describe_fit(log, token_fit)]
    head = {
        "format": FORMAT,
        "name": _scenario_name(log),
        "description": textwrap.fill(" ".join(findings), _DESCRIPTION_WIDTH),
    }
    scenario = scenario_data(log, token_fit, session.bill, session.book, text_mode or AsSent())
    doubts = [
        *import_notes.log_warnings(log, token_fit),
        *import_notes.price_warnings(scenario["models"]),
    ]
    return ImportedLog(log.path, head | scenario, findings, doubts, take_counted())


def _import_file(path: Path, text_mode: AsWritten, book: PriceBook) -> ImportedLog:
    biller = Biller(book)
    session = _without_copied_calls(read_log(path), biller, book)
    assert session, "no call of the first log is a copy"
    result = imported(session, text_mode)
    print_findings(result.path, result.findings, result.doubts)
    book.warn_of_unused_entries()
    return result


def _without_copied_calls(log: Log, biller: Biller, book: PriceBook) -> ReplayableSession | None:
    """Price a log's calls, and return the session, or None if all of its calls are copies.

    What a resumed or forked session copied from an earlier log becomes its opening history.
    """
    bill: dict[ModelCall, CostByCharge] = {}
    for transcript, charges in biller.charges(log):
        billed_here = {charge.call for charge in charges}
        bill |= {charge.call: charge.dollars for charge in charges if charge.dollars}
        copies = [
            call
            for call in transcript.replies
            if call.usage.prompt_tokens and call not in billed_here
        ]
        if copies:
            transcript.inherit(copies[-1])
    return ReplayableSession(_drop_empty_transcripts(log), bill, book) if any(log.replies) else None


def _drop_empty_transcripts(log: Log) -> Log:
    log.main, *log.agents = [transcript for transcript in log.transcripts if transcript.replies]
    return log


def _scenario_name(log: Log) -> str:
    """Name a scenario after its file, or after its project and date if the file name is an id."""
    stem = _LOG_SUFFIXES.sub("", log.path.resolve().name)
    if not _LIKE_AN_ID.search(stem):
        return stem
    started = log.main.replies[0].time
    return f"{log.project}-{local_day(started)}" if started else log.project
