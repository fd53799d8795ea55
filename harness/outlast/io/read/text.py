"""Text files, however they were saved: UTF-8 or UTF-16, with a byte-order mark, or compressed."""

import codecs
import gzip
import io
import json
import stat
import zlib
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, AnyStr

import zstandard

from outlast.errors import InputError
from outlast.io.read import limits

_FIRST_PIECE = 8_192  # small, since many callers only want the first line
_BUFFER = 16_384  # the default takes many reads to finish a log's long line
_LARGEST_BLOCK = 100_000  # stays in the processor's cache
_GZIP = b"\x1f\x8b"
_ZSTANDARD = b"\x28\xb5\x2f\xfd"


def read_text(path: Path, limit: int = limits.DOCUMENT_BYTES) -> str:
    """The whole file, with its line endings as they are."""
    return "".join(_pieces(path, limit))


def read_lines(path: Path, limit: int = limits.LOG_BYTES) -> Generator[tuple[int, str]]:
    """Each line with its number and its ending, one at a time."""
    number, last = 0, ""
    for piece in _pieces(path, limit):
        last += piece
        lines: list[str] = []
        if "\n" in piece or "\r" in piece:  # the last line waits, as it may go on
            *lines, last = io.StringIO(last, newline="").readlines()
        if max(map(len, [*lines[:1], last])) > limits.REQUEST_BYTES:
            raise _too_large(f"{path}:{number + 1}", limits.REQUEST_BYTES)
        yield from enumerate(lines, number + 1)
        number += len(lines)
    if last:
        yield number + 1, last


def read_byte_lines(path: Path, limit: int = limits.LOG_BYTES) -> Generator[bytes]:
    """Each line in UTF-8, unchecked, so that a bad byte spoils its own line alone."""
    number = 0
    for block in read_blocks(path, limit):
        lines = io.BytesIO(block).readlines()
        number += len(lines)
        if len(lines[-1]) > limits.REQUEST_BYTES:
            raise _too_large(f"{path}:{number}", limits.REQUEST_BYTES)
        yield from lines


def read_blocks(path: Path, limit: int = limits.LOG_BYTES) -> Generator[bytes]:
    """The same, many lines at a time."""
    with _opened(path, limit) as raw:
        if not json.detect_encoding(raw.peek(4)).startswith("utf-8"):
            yield from (line.encode(errors="surrogatepass") for _, line in read_lines(path, limit))
            return
        size = 0
        for block in _short_of_endless_blanks(_blocks(raw), path):
            if (size := size + len(block)) > limit:
                raise _too_large(path, limit)
            yield block


def _blocks(raw: io.BufferedReader) -> Iterator[bytes]:
    """Each ends where a line does."""
    size = 0
    while block := raw.read(min(_FIRST_PIECE + size, _LARGEST_BLOCK)):
        size += len(block)
        yield block if block.endswith(b"\n") else block + raw.readline(limits.REQUEST_BYTES)


def _short_of_endless_blanks(pieces: Iterable[AnyStr], path: Path) -> Iterator[AnyStr]:
    """Blank pieces wait until their end is in sight, so that no reader works through too many."""
    blank: list[AnyStr] = []
    for piece in pieces:
        if not (piece.isspace() and len(piece.splitlines()) > 1):
            yield from blank
            yield piece
            blank.clear()
        elif sum(map(len, blank)) + len(piece) <= limits.BLANK_BYTES:
            blank.append(piece)
        else:
            most = limits.BLANK_BYTES // limits.MEGABYTE
            raise InputError(f"{path}: blank lines beyond the limit of {most} MB. Remove them.")
    yield from blank


def _pieces(path: Path, limit: int) -> Iterator[str]:
    return _short_of_endless_blanks(_decoded(path, limit), path)


def _decoded(path: Path, limit: int) -> Iterator[str]:
    """The decoder is never flushed, as a file that is being written may end in half a character."""
    with _opened(path, limit) as raw:
        decoder = codecs.getincrementaldecoder(json.detect_encoding(raw.peek(4)))("surrogatepass")
        size = 0
        while data := raw.read(min(_FIRST_PIECE + size, limits.MEGABYTE)):
            if (size := size + len(piece := decoder.decode(data))) > limit:
                raise _too_large(path, limit)
            yield piece


@contextmanager
def _opened(path: Path, limit: int) -> Iterator[io.BufferedReader]:
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            raise InputError(f"{path}: this is a folder. Name a file.")
        if not stat.S_ISREG(status.st_mode):
            raise InputError(f"{path}: this is a device or a pipe. Save its text to a file.")
        if status.st_size > limit:
            raise _too_large(path, limit)
        with ExitStack() as stack:
            raw: Any = stack.enter_context(path.open("rb", buffering=_BUFFER))
            if raw.peek(2).startswith(_GZIP):
                raw = stack.enter_context(gzip.open(raw))
            elif raw.peek(4).startswith(_ZSTANDARD):
                unpacker = zstandard.ZstdDecompressor()
                raw = io.BufferedReader(unpacker.stream_reader(raw, read_across_frames=True))
            yield raw
    except FileNotFoundError:
        raise InputError(f"{path}: no such file. Check the path.") from None
    except UnicodeDecodeError as error:
        near = error.object[max(0, error.start - 20) : error.end + 5].decode("ascii", "replace")
        raise InputError(
            f"{path}: this is not UTF-8 or UTF-16 text: byte 0x{error.object[error.start]:02x} "
            f"in {near!r}. Save it as UTF-8."
        ) from None
    except (EOFError, zlib.error, gzip.BadGzipFile, zstandard.ZstdError):
        raise InputError(
            f"{path}: the compressed data is cut off or damaged. Copy it again."
        ) from None
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}. Check the path.") from None


def _too_large(place: object, limit: int) -> InputError:
    return InputError(f"{place}: larger than the limit of {limit // limits.MEGABYTE} MB. Split it.")
