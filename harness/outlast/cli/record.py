import signal
from pathlib import Path

import click

from outlast.cli.options import PATH, emit, port_option
from outlast.display.terminal import note


@click.command("record")
@click.option(
    "--upstream",
    metavar="URL",
    required=True,
    help="The base URL that the agent uses now, such as http://localhost:8080/v1.",
)
@port_option(8001)
@click.option(
    "--out", type=PATH, metavar="DIR", help="A new folder.  [default: results/<time>-recording]"
)
@click.option("--provider", metavar="P", help="Whose rule and prices apply.  [default: generic]")
def command(upstream: str, port: int, out: Path | None, provider: str | None) -> None:
    """Record a real agent through a proxy, and print each break.

    Prints the base URL to give the agent. The proxy listens on loopback only, changes nothing,
    and stores no credentials.
    """
    from outlast.diagnosis.display import finding_lines
    from outlast.diagnosis.findings import Break
    from outlast.diagnosis.proxy.app import BASE, make_proxy, refuse_loop
    from outlast.ledger.writer import default_folder
    from outlast.server.listening import LOOPBACK, serve

    folder = out or default_folder("recording")
    advised = set()

    def show(found: Break) -> None:
        emit("\n".join(finding_lines(found, advise=found.cause not in advised)))
        advised.add(found.cause)

    def announce(address: str) -> None:
        emit(f"{address}{BASE}")
        note(f"Give the agent this base URL. Ctrl-C stops; then: outlast explain {folder}")

    refuse_loop(upstream, port)
    app = make_proxy(upstream, folder, provider, show)
    # A script stops it with `kill`, and what is still queued must reach the disk then too.
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        serve(app, LOOPBACK, port, announce)
    finally:
        signal.signal(signal.SIGTERM, earlier)
