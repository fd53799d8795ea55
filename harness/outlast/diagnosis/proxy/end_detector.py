"""Detects the chunk that completes an answer, which the proxy holds until the answer is saved."""

import zlib
from collections.abc import Mapping
from contextlib import suppress

from outlast.io.read import limits
from outlast.llm.protocols.streams import is_closing_line

_LONGEST_LINE = limits.REQUEST_BYTES // 4
_LONGEST_DONE = len("data: [DONE] ")
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


def decompressor_for(headers: Mapping[str, str]) -> "zlib._Decompress | None":
    """Return a decompressor that can read part of an answer, if its encoding is gzip or deflate."""
    compressed = headers.get("Content-Encoding", "").lower() in ("gzip", "deflate")
    return zlib.decompressobj(_GZIP_OR_ZLIB) if compressed else None


class EndDetector:
    """Follows an answer's chunks to find where a client would stop reading.

    Clients stop at Content-Length or at a stream's last event, not when the connection closes.
    """

    def __init__(self, headers: Mapping[str, str], content_length: int | None) -> None:
        self._content_length = content_length
        self._received = 0
        self._decompressor = decompressor_for(headers)
        self._partial_line = bytearray()

    def feed(self, chunk: bytes) -> bool:
        """Take the next chunk, and return whether it completes the answer for a client."""
        self._received += len(chunk)
        if self._decompressor:
            with suppress(zlib.error):
                chunk = self._decompressor.decompress(chunk, _LONGEST_LINE)
        lines: list[bytes] = []
        *complete, rest = chunk.replace(b"\r", b"\n").split(b"\n")
        if complete:
            lines = [bytes(self._partial_line) + complete[0], *complete[1:]]
            self._partial_line.clear()
        if len(self._partial_line) < _LONGEST_LINE:
            self._partial_line += rest
        # A client may act on `data: [DONE]` before its newline arrives.
        lines.append(bytes(self._partial_line[:_LONGEST_DONE]))
        has_last_event = any(is_closing_line(line.decode(errors="replace")) for line in lines)
        return has_last_event or self._received == self._content_length
