"""Defines `outlast compare`, which shows why one run did not reuse the cache of another."""

from pathlib import Path

from outlast.commands.common.decorators import Name, command
from outlast.commands.common.privacy import is_private
from outlast.io.write.result import CommandResult


@command
def compare(*, cold_run: Name, warm_run: Name, arm: str | None = None) -> CommandResult:
    """Find out why one run did not reuse the cache of another.

        outlast compare --cold-run first-recording --warm-run second-recording

    The cold run fills the cache, and the warm run should read from it. Each is a run folder, a
    recording, a trace of requests, or a JSON summary with token counts and hashes. If both hold
    their requests, the first real difference between them is shown too.
    """
    from outlast.diagnosis.compare import compare as diagnosis
    from outlast.diagnosis.compare.display import comparison_blocks

    comparison = diagnosis.compare(Path(cold_run), Path(warm_run), arm)
    return CommandResult(
        comparison.as_json,
        lambda: comparison_blocks(comparison),
        private=is_private(cold_run, warm_run),
    )
