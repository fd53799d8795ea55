"""Defines `outlast serve`, which serves the simulator over HTTP."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from outlast.commands.common.decorators import parsing
from outlast.errors import InputError
from outlast.io.write.terminal import note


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
