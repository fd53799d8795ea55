"""Defines the `serve` and `record` commands, which each start an HTTP server.

From Python, each is a context manager. On the command line, each runs until it is interrupted.
"""

import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import wraps
from pathlib import Path
from typing import Any

from outlast.commands.decorators import Name, parsing
from outlast.commands.flags import flag_for
from outlast.errors import InputError
from outlast.io.write.terminal import note

_SLEEP_SECONDS = 3_600


@parsing
@contextmanager
def serve(
    *,
    say: Callable[[str], None] = note,
    provider: str | Path | None = None,
    port: int = 0,
    host: str = "127.0.0.1",
    context_limit: int | None = None,
    seed: int = 0,
    delay: float = 0,
    fail_rate: float = 0,
    fault: Sequence[str] = (),
) -> Iterator[str]:
    """Start a simulated provider, to test your own client against.

        outlast serve --provider deepseek --port 8000

    The server speaks Chat Completions, Responses and Anthropic Messages, and prints its base URL
    once it is listening. For Anthropic's clients, leave the /v1 off that URL.

    From Python, it is a context manager, and takes any free port unless given one.
    """
    from outlast.llm.providers.load import load_provider
    from outlast.llm.server.app import make_app
    from outlast.llm.server.faults import KINDS, Faults
    from outlast.llm.server.listening import in_background

    if fault and not fail_rate:
        raise InputError("--fault needs a --fail-rate, such as 0.2.")
    profile = load_provider(provider)
    faults = Faults(fail_rate, fault or KINDS, seed)
    app = make_app(profile, context_limit=context_limit, seed=seed, delay=delay, faults=faults)
    with in_background(app, host, port) as address:
        say(f"{address}/v1")
        note(f"Simulating {profile.name}, for Chat Completions, Responses and Anthropic Messages.")
        note(f"Anthropic's clients want the address without /v1: {address}")
        yield f"{address}/v1"


@parsing
@contextmanager
def record(
    *,
    say: Callable[[str], None] = note,
    upstream: str,
    port: int = 0,
    out: Name | None = None,
    provider: str | Path | None = None,
) -> Iterator[str]:
    """Record a real agent's requests, and print each cache break.

        outlast record --upstream http://localhost:8080/v1 --out my-recording
        outlast explain my-recording

    It starts a proxy and prints its base URL. Point your agent at that URL, and work as usual. The
    proxy accepts connections only from this machine, passes each request on unchanged, and stores
    no credentials.

    From Python, it is a context manager, and takes any free port unless given one. The recording is
    whole once the block has ended.
    """
    from outlast.bench.ledger.writer import default_folder
    from outlast.diagnosis.explain.display import finding_lines
    from outlast.diagnosis.explain.findings import Break
    from outlast.diagnosis.proxy.app import BASE, make_proxy, refuse_loop
    from outlast.diagnosis.proxy_instructions import agent_launch_commands
    from outlast.llm.server.listening import in_background

    folder = default_folder("recording") if out is None else Path(out)
    advised_causes = set()

    def show(cache_break: Break) -> None:
        say("\n".join(finding_lines(cache_break, advise=cache_break.cause not in advised_causes)))
        advised_causes.add(cache_break.cause)

    refuse_loop(upstream, port)
    app = make_proxy(upstream, folder, provider, show)
    with in_background(app, port=port) as address:
        say(f"{address}{BASE}")
        note(agent_launch_commands(f"{address}{BASE}", upstream))
        note(f"Afterwards: outlast explain {folder}")
        yield f"{address}{BASE}"


def _until_interrupted(function: Callable[..., AbstractContextManager[str]]) -> Callable[..., None]:
    """Make a command that keeps a server running, by default on the port that --help names."""
    default_port = flag_for(function.__name__, "port").default

    @wraps(function)
    def command(*, port: str | None = None, **flags: Any) -> None:
        # A script stops it with `kill`, and what is still queued must reach the disk then too.
        previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            with function(port=default_port if port is None else port, **flags):
                note("Ctrl-C stops.")
                while True:
                    time.sleep(_SLEEP_SECONDS)
        finally:
            signal.signal(signal.SIGTERM, previous_handler)

    return command


serve_command = _until_interrupted(serve)
record_command = _until_interrupted(record)
