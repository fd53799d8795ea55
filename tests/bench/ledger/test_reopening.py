"""A run folder that another program has saved again loses no line when it is reopened."""

import gzip
import shutil
from pathlib import Path

import pytest

from outlast.bench.ledger.folder import read_calls
from outlast.bench.ledger.writer import LedgerEntry, open_folder

STORED = Path(__file__).parents[2] / "fixtures/format-1/run"
CONVERSIONS = {
    "gzip": gzip.compress,
    "utf-16": lambda data: data.decode().encode("utf-16"),
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "carriage returns": lambda data: data.replace(b"\n", b"\r"),
    "no last line feed": bytes.rstrip,
    "half a line more": lambda data: data + data[:30],
}


@pytest.mark.parametrize("conversion", CONVERSIONS)
def test_a_new_call_follows_all_the_old_ones(conversion):
    folder = Path(shutil.copytree(STORED, "run"))
    calls = list(read_calls(folder))
    usage = folder / "usage.jsonl"
    usage.write_bytes(CONVERSIONS[conversion](usage.read_bytes()))
    with open_folder(folder, None) as writer:
        writer.add(LedgerEntry(calls[0], None))
    assert list(read_calls(folder)) == [*calls, calls[0]]
