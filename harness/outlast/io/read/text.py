"""Reads text files within size limits, whether they are UTF-8 or UTF-16, plain or compressed."""

import codecs
import io
import json
import os
import stat
from collections.abc import Generator, Iterable, Iterator
from itertools import chain
from pathlib import Path

from xopen import xopen

from outlast.errors import InputError
from outlast.io.read import limits

# A chunk fits in the processor's cache, and costs little when only the first line is wanted.
_CHUNK_BYTES = 65_536


def read_text(path: Path, limit: int = limits.DOCUMENT_BYTES) -> str:
    """Return the whole file, with its line endings as they are."""
    return "".join(_decode(_utf8_chunks(path, limit), "utf-8", path))


def read_lines(path: Path, limit: int = limits.LOG_BYTES) -> Generator[bytes]:
    """Yield each line in UTF-8, with its ending.

    The lines are not decoded, so that a bad byte spoils only its own line. For the same reason, a
    lone carriage return ends a line only if no line feed follows it anywhere in the file.
    """
    line_count = 0
    open_line: list[bytes] = []
    open_size = 0
    for chunk in _utf8_chunks(path, limit):
        lines = io.BytesIO(chunk).readlines()
        rest = lines.pop() if lines and not chunk.endswith(b"\n") else b""
        open_size += len(lines[0] if lines else rest)
        if open_size > limits.REQUEST_BYTES:
            raise _too_large(f"{path}:{line_count + 1}", limits.REQUEST_BYTES)
        if lines:
            lines[0] = b"".join([*open_line, lines[0]])
            open_line, open_size = [], len(rest)
            line_count += len(lines)
            yield from lines
        open_line.append(rest)
    yield from b"".join(open_line).splitlines(keepends=True)


def _utf8_chunks(path: Path, limit: int) -> Iterator[bytes]:
    """Yield the file's text in UTF-8, without a byte-order mark."""
    chunks = _decompressed_chunks(path, limit)
    first = next(chunks, b"")
    encoding = json.detect_encoding(first)
    chunks = chain([first.removeprefix(codecs.BOM_UTF8)], chunks)
    if not encoding.startswith("utf-8"):
        chunks = (text.encode(errors="surrogatepass") for text in _decode(chunks, encoding, path))
    return _within_limits(chunks, path, limit)


def _decompressed_chunks(path: Path, limit: int) -> Iterator[bytes]:
    _check_file(path, limit)
    try:
        # Given a descriptor, xopen goes by the content and not by the name, which a download may
        # have left wrong. With `threads=0` it starts no subprocess.
        descriptor = os.open(path, os.O_RDONLY)
        with os.fdopen(descriptor, "rb") as raw, xopen(raw, "rb", threads=0) as file:
            while chunk := file.read(_CHUNK_BYTES):
                yield chunk
    except Exception as error:  # Each of xopen's decompressors has its own error class.
        if isinstance(error, OSError) and error.errno:
            raise _unreadable(path, error) from None
        raise InputError(
            f"{path}: the compressed data is cut off or damaged. Copy it again."
        ) from None


def _decode(chunks: Iterable[bytes], encoding: str, path: Path) -> Iterator[str]:
    # The decoder is never flushed, as a file that is being written may end in half a character.
    decoder = codecs.getincrementaldecoder(encoding)("surrogatepass")
    try:
        yield from map(decoder.decode, chunks)
    except UnicodeDecodeError as error:
        near = error.object[max(0, error.start - 20) : error.end + 5].decode("ascii", "replace")
        raise InputError(
            f"{path}: this is not UTF-8 or UTF-16 text: byte 0x{error.object[error.start]:02x} "
            f"in {near!r}. Save it as UTF-8."
        ) from None


def _within_limits(chunks: Iterable[bytes], path: Path, limit: int) -> Iterator[bytes]:
    """Pass the chunks on, unless they are too many bytes in all or too many blank lines in a row.

    Blank chunks are held back until text follows, so that no caller works through a million
    blank lines only to be refused.
    """
    size = 0
    blank_chunks: list[bytes] = []
    for chunk in chunks:
        size += len(chunk)
        if size > limit:
            raise _too_large(path, limit)
        if chunk.isspace() and len(chunk.splitlines()) > 1:
            blank_chunks.append(chunk)
            if sum(map(len, blank_chunks)) > limits.BLANK_BYTES:
                most = limits.BLANK_BYTES // limits.MEGABYTE
                raise InputError(
                    f"{path}: its blank lines exceed the limit of {most} MB. Remove them."
                )
        else:
            yield from blank_chunks
            blank_chunks.clear()
            yield chunk
    yield from blank_chunks


def _check_file(path: Path, limit: int) -> None:
    """Raise unless `path` is a regular file of at most `limit` bytes."""
    try:
        status = path.stat()
    except OSError as error:
        raise _unreadable(path, error) from None
    if stat.S_ISDIR(status.st_mode):
        raise InputError(f"{path}: this is a folder. Name a file.")
    if not stat.S_ISREG(status.st_mode):
        raise InputError(f"{path}: this is a device or a pipe. Save its text to a file.")
    if status.st_size > limit:
        raise _too_large(path, limit)


def _unreadable(path: Path, error: OSError) -> InputError:
    if isinstance(error, FileNotFoundError):
        return InputError(f"{path}: no such file. Check the path.")
    return InputError(f"{path}: cannot read it: {error.strerror}. Check the path.")


def _too_large(place: object, limit: int) -> InputError:
    return InputError(f"{place}: larger than the limit of {limit // limits.MEGABYTE} MB. Split it.")
