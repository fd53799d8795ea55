import click

from outlast.cli.options import AMOUNT, COUNT, POSITIVE, SECONDS, emit, port_option
from outlast.display.terminal import note


@click.command("serve")
@click.option("--provider", metavar="P", help="A bundled profile or a file.  [default: generic]")
@port_option(8000)
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--context-limit", type=POSITIVE, help="The window, in place of the profile's.")
@click.option("--seed", type=COUNT, default=0, help="Seeds the replies, cache misses and faults.")
@click.option("--delay", type=SECONDS, default=0, help="Wait this long before each answer.")
@click.option("--fail-rate", type=AMOUNT, default=0, help="The share of requests to fail: 0 to 1.")
@click.option(
    "--fault",
    "kinds",
    metavar="KIND",
    multiple=True,
    help="How they fail: 429, 5xx, cut or stall. Repeat for several.  [default: all]",
)
def command(
    provider: str | None,
    port: int,
    host: str,
    context_limit: int | None,
    seed: int,
    delay: float,
    fail_rate: float,
    kinds: tuple[str, ...],
) -> None:
    """Serve the simulator as an OpenAI-compatible endpoint.

    Prints the base URL once it is listening.
    """
    from outlast.providers.load import load_provider
    from outlast.server.app import make_app
    from outlast.server.faults import KINDS, Faults
    from outlast.server.listening import serve

    if kinds and not fail_rate:
        raise click.UsageError("--fault needs a --fail-rate, such as 0.2.")
    profile = load_provider(provider)
    faults = Faults(fail_rate, kinds or KINDS, seed)
    app = make_app(profile, context_limit=context_limit, seed=seed, delay=delay, faults=faults)

    def announce(address: str) -> None:
        emit(f"{address}/v1")
        note(f"Simulating {profile.name}. Ctrl-C stops.")

    serve(app, host, port, announce)
