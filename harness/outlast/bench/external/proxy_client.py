"""Calls a proxy that was started as an arm, and chooses the port on which it listens."""

import random
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException

from outlast.bench.external.scratch import LOOPBACK
from outlast.io.read import limits

# Systems hand out ports above these by themselves, so none of them is taken while a proxy starts.
_PORTS = range(20_000, 32_000)
_PROBE_SECONDS = 1
_USUAL_RETRY_SECONDS = 1.0


@dataclass(frozen=True)
class ProxyResponse:
    """What a proxy answered. If the connection failed, `status` is None and `text` says why."""

    status: int | None
    text: str
    retry_after: float = _USUAL_RETRY_SECONDS


@contextmanager
def reserved_port() -> Iterator[int]:
    """Yield a free TCP port, which no other trial will choose during the block.

    The reservation is the UDP port of the same number, so the TCP port stays free for the proxy.
    """
    with socket.socket(type=socket.SOCK_DGRAM) as reservation:
        for port in random.SystemRandom().sample(_PORTS, 100):
            with suppress(OSError), socket.socket() as trial_socket:
                trial_socket.bind((LOOPBACK, port))
                reservation.bind((LOOPBACK, port))
                break
        else:
            raise OSError("no port is free")
        yield port


def is_ready(port: int, ready_path: str | None) -> bool:
    """Whether the port is open and, if there is a `ready_path`, whether that answers 200."""
    with closing(HTTPConnection(LOOPBACK, port, timeout=_PROBE_SECONDS)) as connection:
        try:
            connection.connect()
            if ready_path is None:
                return True
            connection.request("GET", ready_path)
            with connection.getresponse() as response:
                response.read(limits.MEGABYTE)
                return response.status == HTTPStatus.OK
        except (OSError, HTTPException, ValueError):
            return False


def post_in_background(
    port: int,
    path: str,
    headers: Mapping[str, str],
    body: bytes,
    hand_over: Callable[[ProxyResponse], None],
) -> None:
    """Send a request from another thread, since this one must serve what the proxy forwards."""

    def post() -> None:
        hand_over(_post(port, path, headers, body))

    threading.Thread(target=post, daemon=True).start()


def _post(port: int, path: str, headers: Mapping[str, str], body: bytes) -> ProxyResponse:
    # This needs no timeout: a proxy that takes too long is ended, which closes the connection.
    with closing(HTTPConnection(LOOPBACK, port)) as connection:
        try:
            # A proxy that refuses a request may answer, and close, before it has read all of it.
            with suppress(BrokenPipeError, ConnectionResetError):
                connection.request("POST", path, body, headers)
            with connection.getresponse() as response:
                text = response.read(limits.REQUEST_BYTES).decode(errors="replace")
        except (OSError, HTTPException, ValueError) as error:
            return ProxyResponse(None, str(error) or type(error).__name__)
    try:
        return ProxyResponse(response.status, text, float(response.getheader("retry-after", "")))
    except ValueError:
        return ProxyResponse(response.status, text)
