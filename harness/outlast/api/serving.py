"""The commands that listen on a port until they are interrupted."""

import signal
from collections.abc import Callable, Sequence
from pathlib import Path

from outlast.api.calling import parsing
from outlast.display.terminal import note
from outlast.errors import InputError


@parsing
def serve(
    *,
    say: Callable[[str], None] = note,
    provider: str | None = None,
    port: int = 8000,
    host: str = "127.0.0.1",
    context_limit: int | None = None,
    seed: int = 0,
    delay: float = 0,
    fail_rate: float = 0,
    fault: Sequence[str] = (),
) -> None:
    """Serve the simulator as an OpenAI-compatible endpoint.

    Prints the base URL once it is listening.
    """
    from outlast.providers.load import load_provider
    from outlast.server import listening
    from outlast.server.app import make_app
    from outlast.server.faults import KINDS, Faults

    if fault and not fail_rate:
        raise InputError("--fault needs a --fail-rate, such as 0.2.")
    profile, faults = load_provider(provider), Faults(fail_rate, fault or KINDS, seed)
    app = make_app(profile, context_limit=context_limit, seed=seed, delay=delay, faults=faults)

    def announce(address: str) -> None:
        say(f"{address}/v1")
        note(f"Simulating {profile.name}. Ctrl-C stops.")

    listening.serve(app, host, port, announce)


@parsing
def record(
    *,
    say: Callable[[str], None] = note,
    upstream: str,
    port: int = 8001,
    out: str | None = None,
    provider: str | None = None,
) -> None:
    """Record a real agent through a proxy, and print each break.

    Prints the base URL to give the agent. The proxy listens on loopback only, changes nothing,
    and stores no credentials.
    """
    from outlast.diagnosis.display import finding_lines
    from outlast.diagnosis.findings import Break
    from outlast.diagnosis.proxy.agents import how_to_point
    from outlast.diagnosis.proxy.app import BASE, make_proxy, refuse_loop
    from outlast.ledger.writer import default_folder
    from outlast.server import listening

    folder = default_folder("recording") if out is None else Path(out)
    advised = set()

    def show(found: Break) -> None:
        say("\n".join(finding_lines(found, advise=found.cause not in advised)))
        advised.add(found.cause)

    def announce(address: str) -> None:
        say(f"{address}{BASE}")
        note(how_to_point(f"{address}{BASE}", upstream))
        note(f"Ctrl-C stops; then: outlast explain {folder}")

    refuse_loop(upstream, port)
    app = make_proxy(upstream, folder, provider, show)
    # A script stops it with `kill`, and what is still queued must reach the disk then too.
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        listening.serve(app, listening.LOOPBACK, port, announce)
    finally:
        signal.signal(signal.SIGTERM, earlier)
