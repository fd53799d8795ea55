"""A gigabyte of blank lines is refused by every reader, before it is read."""

import gzip
import shutil
from functools import cache
from pathlib import Path

import pytest
import zstandard

from outlast.io.read.text import read_lines
from support import logs, request_logs

STORED = Path(__file__).parents[2] / "fixtures/format-1"
REFUSAL = "blank lines exceed the limit of 1 MB"


@cache
def packed_megabyte(pack, blank):
    return pack(blank * (1_000_000 // len(blank)))


def swell(path, pack=gzip.compress, blank=b"\n"):
    """Add the gigabyte. Plain, it is 4 MB and then a hole, which no reader should reach."""
    path = Path(path)
    start = path.read_bytes() if path.exists() else b""
    megabyte = packed_megabyte(pack, blank)
    with path.open("wb") as file:
        file.write(pack(start) + megabyte * (4 if pack is bytes else 990))
        file.truncate(990_000_000 if pack is bytes else None)


# One reader unpacks the files of all the commands, so each command needs only one packing.
@pytest.mark.parametrize(
    ("command", "pack"),
    [
        ("spend", bytes),
        ("import", zstandard.compress),
        ("explain", gzip.compress),
        ("run", gzip.compress),
    ],
)
@pytest.mark.parametrize("start", [list, logs.claude_code, request_logs.trace, logs.atif])
def test_in_a_log_or_a_trace(cli, pack, command, start):
    swell(logs.save("log.jsonl", start()), pack, b"\n" if pack is bytes else b" \t\r\n")
    printed = cli(command, "log.jsonl")
    assert printed.code == 2 and "the limit of" in printed.err


@pytest.mark.parametrize(
    ("file", "arguments"),
    [
        ("scenario.yaml", ("run", "scenario.yaml")),
        ("profile.yaml", ("run", "smoke", "--provider", "profile.yaml")),
        ("prices.yaml", ("spend", "recording", "--prices", "prices.yaml")),
        ("run/run.json", ("report", "run")),
        ("run/usage.jsonl", ("report", "run")),
        ("run/trials.jsonl", ("report", "run")),
        ("run/trace.jsonl", ("explain", "run")),
        ("run/trace.jsonl", ("run", "--replay", "run")),
        ("run/trace.jsonl", ("run", "--resume", "run")),
        ("recording/requests.jsonl", ("explain", "recording")),
        ("recording/responses.jsonl", ("spend", "recording")),
    ],
)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_in_any_other_file(cli, file, arguments, pack):
    shutil.copytree(STORED, ".", dirs_exist_ok=True)
    swell(file, pack)
    size = Path(file).stat().st_size
    printed = cli(*arguments)
    too_large = pack is bytes and file.endswith(".yaml")
    assert printed.code == 2 and ("limit of 64 MB" if too_large else REFUSAL) in printed.err
    assert Path(file).stat().st_size == size


def test_fewer_blank_lines_and_any_amount_of_spaces_are_read_as_they_are():
    lines = ["a\n", *["        \n"] * 50_000, f"b{' ' * 5_000_000}\n", *["\n"] * 20_000]
    Path("file").write_text("".join(lines))
    assert list(read_lines(Path("file"))) == [line.encode() for line in lines]
