"""Spotting the chunk that completes an answer, which must not leave before the answer is saved."""

import zlib
from collections.abc import Mapping
from contextlib import suppress

from outlast.io.read import limits
from outlast.llm.protocols.streams import is_closing_line

_LONGEST_LINE = limits.REQUEST_BYTES // 4
_LONGEST_DONE = len("data: [DONE] ")
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


def unpacker_for(headers: Mapping[str, str]) -> "zlib._Decompress | None":
    """A decompressor that can read the start of an answer, if its encoding has one."""
    compressed = headers.get("Content-Encoding", "").lower() in ("gzip", "deflate")
    return zlib.decompressobj(_GZIP_OR_ZLIB) if compressed else None


class Ending:
    """Clients stop reading at Content-Length or at a stream's last event, not at the close."""

    def __init__(self, headers: Mapping[str, str], length: int | None) -> None:
        self._length, self._size = length, 0
        self._unpacker = unpacker_for(headers)
        self._unended = bytearray()

    def is_in(self, chunk: bytes) -> bool:
        """Whether the answer is whole for a client that has this chunk and all before it."""
        self._size += len(chunk)
        if self._unpacker:
            with suppress(zlib.error):
                chunk = self._unpacker.decompress(chunk, _LONGEST_LINE)
        lines: list[bytes] = []
        *ended, rest = chunk.replace(b"\r", b"\n").split(b"\n")
        if ended:
            lines = [bytes(self._unended) + ended[0], *ended[1:]]
            self._unended.clear()
        if len(self._unended) < _LONGEST_LINE:
            self._unended += rest
        lines.append(bytes(self._unended[:_LONGEST_DONE]))
        closes = any(is_closing_line(line.decode(errors="replace")) for line in lines)
        return closes or self._size == self._length
