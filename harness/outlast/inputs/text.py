"""Text files, however they were saved: UTF-8 or UTF-16, with a byte-order mark, or compressed."""

import codecs
import gzip
import io
import stat
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TextIO

import zstandard

from outlast.errors import InputError
from outlast.inputs import limits

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_GZIP = b"\x1f\x8b"
_ZSTANDARD = b"\x28\xb5\x2f\xfd"
_CUT_OFF = ("unexpected end of data", "truncated data")
_LENIENT = "outlast-lenient"


def _lenient(error: UnicodeError) -> tuple[str | bytes, int]:
    """Pass lone surrogates, and the half character at the end of a file that is being written."""
    assert isinstance(error, UnicodeDecodeError)
    if error.reason in _CUT_OFF:
        return "\ufffd", len(error.object)
    return codecs.lookup_error("surrogatepass")(error)


codecs.register_error(_LENIENT, _lenient)


def read_text(path: Path, limit: int = limits.DOCUMENT_BYTES) -> str:
    """The whole file, with its line endings as they are."""
    with _opened(path, limit) as stream:
        chunks: list[str] = []
        size = 0
        while chunk := stream.read(limits.MEGABYTE):
            size += len(chunk)
            if size > limit:
                raise _too_large(path, limit)
            chunks.append(chunk)
    return "".join(chunks)


def read_lines(path: Path, limit: int = limits.LOG_BYTES) -> Iterator[tuple[int, str]]:
    """Each line with its number and its ending, one at a time."""
    with _opened(path, limit) as stream:
        size = number = 0
        while line := stream.readline(limits.REQUEST_BYTES + 1):
            size += len(line)
            number += 1
            if len(line) > limits.REQUEST_BYTES:
                raise _too_large(f"{path}:{number}", limits.REQUEST_BYTES)
            if size > limit:
                raise _too_large(path, limit)
            yield number, line


@contextmanager
def _opened(path: Path, limit: int) -> Iterator[TextIO]:
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            raise InputError(f"{path}: this is a folder. Name a file.")
        if not stat.S_ISREG(status.st_mode):
            raise InputError(f"{path}: this is a device or a pipe. Save its text to a file.")
        if status.st_size > limit:
            raise _too_large(path, limit)
        with ExitStack() as stack:
            raw: Any = stack.enter_context(path.open("rb"))
            if raw.peek(2).startswith(_GZIP):
                raw = stack.enter_context(gzip.open(raw))
            elif raw.peek(4).startswith(_ZSTANDARD):
                unpacker = zstandard.ZstdDecompressor()
                raw = io.BufferedReader(unpacker.stream_reader(raw, read_across_frames=True))
            encoding = _encoding(raw.peek(256)[:256])
            yield io.TextIOWrapper(raw, encoding, errors=_LENIENT, newline="")
    except FileNotFoundError:
        raise InputError(f"{path}: no such file. Check the path.") from None
    except UnicodeError as error:
        raise InputError(f"{path}: {_undecodable(error)}. Save it as UTF-8.") from None
    except (EOFError, zlib.error, gzip.BadGzipFile, zstandard.ZstdError):
        raise InputError(
            f"{path}: the compressed data is cut off or damaged. Copy it again."
        ) from None
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}. Check the path.") from None


def _encoding(head: bytes) -> str:
    for mark, name in _MARKS:
        if head.startswith(mark):
            return name
    # Without a mark, UTF-16 shows itself by a NUL beside nearly every character.
    for zeros, name in ((head[1::2], "utf-16-le"), (head[::2], "utf-16-be")):
        if len(zeros) >= 8 and zeros.count(0) > 0.9 * len(zeros) > head.count(0) - zeros.count(0):
            return name
    return "utf-8-sig"


def _undecodable(error: UnicodeError) -> str:
    if not isinstance(error, UnicodeDecodeError):
        return "this is not UTF-8 or UTF-16 text"
    near = error.object[max(0, error.start - 20) : error.end + 5].decode("ascii", "replace")
    return f"this is not UTF-8 or UTF-16 text: byte 0x{error.object[error.start]:02x} in {near!r}"


def _too_large(place: object, limit: int) -> InputError:
    return InputError(f"{place}: larger than the limit of {limit // limits.MEGABYTE} MB. Split it.")
