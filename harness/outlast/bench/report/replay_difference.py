"""Builds the report of a replay that differs from its recording, for `--output`.

Such a replay stops part of the way through, so the report gives the difference and no figures.
"""

from outlast.bench.ledger.records import FORMAT
from outlast.io.write.document import Block, Heading, Preformatted
from outlast.io.write.page import html_blocks, html_page
from outlast.io.write.result import CommandResult
from outlast.io.write.text import csv_of

_TITLE = "The replay differs from its recording"


def difference_report(difference: str) -> CommandResult:
    """Return a report that shows the difference, in each format that `run` has."""
    data = {"format": FORMAT, "passed": False, "difference": difference}
    details = Preformatted(difference, "It stopped at the first difference:")
    blocks: list[Block] = [Heading(_TITLE), details]
    formats = {
        "csv": lambda: csv_of([data]),
        "html": lambda: html_page(_TITLE, html_blocks([details]), specs=[]),
    }
    # The difference quotes a prompt, which may come from a log.
    return CommandResult(lambda: data, lambda: blocks, formats, private=True)
