"""Importing logs, from start to end."""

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
from outlast.logs.sessions.file_access import recognise
from outlast.logs.sessions.period import local_day
from outlast.logs.sessions.transcript import Log, ModelCall

_ENDINGS = re.compile(r"(\.(jsonl?|ndjson|traj|gz|zst))+$", re.IGNORECASE)
_LIKE_AN_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-|^ses_|^session-\d{4}|\.db$", re.IGNORECASE)
_HEADING = """\
# Made by `outlast import`. `recorded` is what the provider reported for a call. `tokens`, `scale`
# and each {tokens: N} were fitted to that. No command here is ever run.
"""
_CHECKSUM = "# Once you edit this file, `outlast import` will not replace it. Checksum: "
_NO_MESSAGES = "it holds usage, but no messages. `outlast spend` reads it."


@dataclass(frozen=True)
class ReplayableSession:
    """A session, without the calls that an earlier log holds too."""

    log: Log
    bill: dict[ModelCall, CostByCharge]
    book: PriceBook


@dataclass(frozen=True)
class ImportedLog:
    path: Path
    data: dict[str, Any]
    findings: list[str]
    doubts: list[str]
    tokens: dict[str, bytes]

    def scenario(self) -> Scenario:
        return validate(Scenario, YamlDocument(self.path, self.data))

    def shelved(self) -> SpooledWorkload:
        # Its name may hold a local date, and a run may give it another.
        played = {key: self.data[key] for key in self.data if key not in ("name", "description")}
        whole = Workload(self.scenario(), str(self.path))
        return SpooledWorkload.of(whole, digest(json_bytes(played)), self.tokens)


def tell(path: Path | str, findings: list[str], doubts: list[str]) -> None:
    note("\n  ".join([f"{path}: {findings[0]}", *findings[1:]]))
    for doubt in doubts:
        warn(f"{path}: {doubt}")


def import_log(path: Path, prices: str | None = None) -> Scenario:
    """A log as a scenario. What was found and fitted goes to stderr."""
    return _one(path, AsWritten(), PriceBook(prices)).scenario()


def import_as_yaml(path: Path, *, redact: bool = False, prices: Path | None = None) -> str:
    """The same, as the text of a scenario file."""
    found = _one(path, Redacted() if redact else AsWritten(), PriceBook(prices))
    found.scenario()
    if redact:
        del found.data["name"]
    body = to_yaml(found.data)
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
    """The file's session, or its last if it holds several, with what can be replayed of it."""
    logs = [log for log in read_logs(path) if any(log.replies)]
    if not logs:
        raise InputError(f"{path}: {_NO_MESSAGES}")
    if len(logs) > 1:
        warn(f"{path}: it holds {len(logs):,} sessions. This is the last, {logs[-1].session}.")
    return _with_replies(logs[-1])


def replayable(search: LogFinder, book: PriceBook) -> Iterator[ReplayableSession]:
    biller = Biller(book)
    for log in search.logs():
        if not any(log.replies):
            search.skip(log.path, _NO_MESSAGES)
        elif own := _own_calls(log, biller, book):
            yield own


def imported(session: ReplayableSession, words: AsWritten | None = None) -> ImportedLog:
    log = session.log
    recognise(log)
    found = fit(log)
    findings = [import_notes.contents(log), import_notes.fitted(log, found)]
    head = {
        "format": FORMAT,
        "name": _name(log),
        "description": textwrap.fill(" ".join(findings), 96),
    }
    scenario = scenario_data(log, found, session.bill, session.book, words or AsSent())
    doubts = [*import_notes.doubts(log, found), *import_notes.unpriced(scenario["models"])]
    return ImportedLog(log.path, head | scenario, findings, doubts, take_counted())


def _one(path: Path, words: AsWritten, book: PriceBook) -> ImportedLog:
    biller = Biller(book)
    session = _own_calls(read_log(path), biller, book)
    assert session, "no call of the first log is a copy"
    found = imported(session, words)
    tell(found.path, found.findings, found.doubts)
    return found


def _own_calls(log: Log, biller: Biller, book: PriceBook) -> ReplayableSession | None:
    """What a resumed or forked session copied becomes the history that it starts with."""
    bill: dict[ModelCall, CostByCharge] = {}
    for transcript, charges in biller.charges(log):
        own = {charge.call for charge in charges}
        bill |= {charge.call: charge.dollars for charge in charges if charge.dollars}
        copies = [
            call for call in transcript.replies if call.usage.prompt_tokens and call not in own
        ]
        if copies:
            transcript.inherit(copies[-1])
    return ReplayableSession(_with_replies(log), bill, book) if any(log.replies) else None


def _with_replies(log: Log) -> Log:
    log.main, *log.agents = [each for each in log.transcripts if each.replies]
    return log


def _name(log: Log) -> str:
    stem = _ENDINGS.sub("", log.path.resolve().name)
    if not _LIKE_AN_ID.search(stem):
        return stem
    started = log.main.replies[0].time
    return f"{log.project}-{local_day(started)}" if started else log.project
