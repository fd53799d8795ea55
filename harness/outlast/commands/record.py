"""Defines `outlast record`, which records an agent's requests through a proxy."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from outlast.commands.common.decorators import Name, parsing
from outlast.io.write.terminal import note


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
