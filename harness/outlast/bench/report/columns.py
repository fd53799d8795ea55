"""Drops a table's uninformative columns, and explains the remaining headers in notes."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from outlast.io.write.document import BLANK, Block, Table
from outlast.io.write.formatting import UNKNOWN, listed
from outlast.io.write.text import unfolded

PROJECTED = "≈"
# Each key is the start of a header. Its value holds the cells that mean that nothing happened,
# and the definition that is printed under the table.
_TERMS: dict[str, tuple[Collection[str], str]] = {
    "steps": ((), "the model calls completed, not counting any that an arm adds"),
    "exhausted": (("no",), "where the prompt first outgrows the limit"),
    "times exhausted": (("none",), "how often the prompt outgrew the limit before the end"),
    "finishes": (("yes",), "whether the prompt stays within the limit to the end"),
    "breaks": (("0",), "calls that changed what was sent before, and lost the cache from there on"),
    "re-reads": (("0",), "files and results fetched again because the arm had dropped them"),
    "lost": (("0",), "calls that were sent without something that they needed"),
    "forgot": (("0",), "user messages that the last call no longer holds word for word"),
    "in summary": (("0",), "how many of those messages a summary covers"),
    "break-even": (
        (),
        "how many more steps would cancel a saving that gives up text; in a published study, "
        "summaries changed the number of steps by -14% to +35%",
    ),
    "kept": (
        ("100%", "100.0%"),
        "the share of messages, replies and tool output still sent in full, on average",
    ),
    "missing": (
        ("0%", "0.0%"),
        "the share of steps (model calls) that quote something dropped, and fetch it again",
    ),
    "misses": (("0",), "calls that the provider's cache served less than it could have"),
    "prompt drift": ((), "how far the predicted tokens are from the measured ones"),
    "cheaper from": ((), "from there on, the arm has cost less in all than the baseline"),
    "repeat reads": (("0%",), "reads of a file that has not changed since it was last read"),
    "stale copies": (("0",), "the most outdated copies of edited files in any one prompt"),
    "facts kept": ((), "facts that the scenario plants, still in the prompt when asked for"),
    "facts recalled": ((), "planted facts that the live model recalled"),
    "probes": ((), "the calls that ask for planted facts, which are in no other figure"),
    "compactions": ((), "those that the scenario itself makes, which are in no other figure"),
}


def with_useful_columns(table: Table) -> Table:
    """Return `table` without its uninformative columns, with a note that defines each term left."""
    shown: list[int] = []
    definitions: dict[str, str] = {}
    unknown_headers: list[str] = []
    for index, header in enumerate(map(unfolded, table.headers)):
        values = {row[index] for row in table.rows} - {"", BLANK}
        term = next((term for term in _TERMS if f"{header} ".startswith(f"{term} ")), "")
        uneventful, definition = _TERMS.get(term, ((), ""))
        is_informative = len(values) > 1 or values - {UNKNOWN, *uneventful}
        # Where each provider has a column with this header, leaving one out would shift the others.
        is_repeated = values and table.headers.count(table.headers[index]) > 1
        if index < table.labels or is_repeated or is_informative:
            shown.append(index)
            if any(PROJECTED in value for value in values):
                definition += f"; {PROJECTED} is a projection, at the same growth"
            definitions[term] = definition
        elif values == {UNKNOWN} and header in ("cached", "cost"):
            unknown_headers.append(header)
    notes = [f"{term}: {definition}." for term, definition in definitions.items() if term]
    if unknown_headers:
        notes.append(f"Unknown for every arm: {listed(unknown_headers)}.")
    return replace(
        table,
        headers=[table.headers[index] for index in shown],
        rows=[[row[index] for index in shown] for row in table.rows],
        notes=[*notes, *table.notes],
        splits=[new_index for new_index, index in enumerate(shown) if index in table.splits],
    )


def noted_once(blocks: Iterable[Block]) -> Iterator[Block]:
    """Yield the blocks, keeping each note only under the first table that has it."""
    noted: set[str] = set()
    for block in blocks:
        if isinstance(block, Table):
            block = replace(block, notes=[note for note in block.notes if note not in noted])
            noted.update(block.notes)
        yield block
