"""Which columns are worth showing, and what our words in their headers mean."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from outlast.bench.analysis.comparison import Ratio
from outlast.io.write.document import BLANK, Block, Table
from outlast.io.write.figures import UNKNOWN, listed
from outlast.io.write.text import unfolded

PROJECTED = "≈"
# By how a header starts: what its cells read when nothing happened, and what it means.
_TERMS: dict[str, tuple[Collection[str], str]] = {
    "steps": ((), "the model calls completed, not counting any that an arm adds"),
    "exhausted": (("no",), "where the prompt first outgrows the limit"),
    "times exhausted": (("none",), "how often the prompt outgrew the limit before the end"),
    "finishes": (("yes",), "whether the prompt stays within the limit to the end"),
    "breaks": (("0",), "calls that changed what was sent before, and lost the cache from there on"),
    "re-reads": (("0",), "files and results fetched again because the arm had dropped them"),
    "lost": (("0",), "calls that went out without something that they needed"),
    "forgot": (("0",), "user messages that the last call no longer holds word for word"),
    "kept": (
        ("100%", "100.0%"),
        "the share of messages, replies and command output still sent in full",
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
    "facts recalled": ((), "planted facts that the live model gave back"),
    "probes": ((), "the calls that ask for planted facts, which are in no other figure"),
    "compactions": ((), "those that the scenario itself makes, which are in no other figure"),
}


def readable(table: Table) -> Table:
    """Without the columns that say nothing, and with a line for each word of ours that is left."""
    shown, meanings, unknown = [], {}, []
    for index, header in enumerate(map(unfolded, table.headers)):
        said = {row[index] for row in table.rows} - {"", BLANK}
        term = next((term for term in _TERMS if f"{header} ".startswith(f"{term} ")), "")
        quiet, meaning = _TERMS.get(term, ((), ""))
        # Where each provider has such a column, one left out would shift the others.
        repeated = said and table.headers.count(table.headers[index]) > 1
        if index < table.labels or repeated or said - {UNKNOWN, *quiet} or len(said) > 1:
            shown.append(index)
            if any(PROJECTED in cell for cell in said):
                meaning += f"; {PROJECTED} is a projection, at the same growth"
            meanings[term] = meaning
        elif said == {UNKNOWN} and header in ("cached", "cost"):
            unknown.append(header)
    notes = [f"{term}: {meaning}." for term, meaning in meanings.items() if term]
    notes += [f"Unknown for every arm: {listed(unknown)}."] * bool(unknown)
    return replace(
        table,
        headers=[table.headers[index] for index in shown],
        rows=[[row[index] for index in shown] for row in table.rows],
        notes=[*notes, *table.notes],
        splits=[place for place, index in enumerate(shown) if index in table.splits],
    )


def noted_once(blocks: Iterable[Block]) -> Iterator[Block]:
    noted: set[str] = set()
    for block in blocks:
        if isinstance(block, Table):
            block = replace(block, notes=[note for note in block.notes if note not in noted])
            noted.update(block.notes)
        yield block


def times(ratio: Ratio | None) -> str:
    return UNKNOWN if ratio is None else f"{_multiple(ratio.value)}×"


def bounds(ratio: Ratio | None) -> str:
    """Its interval, if it is wide enough to show."""
    low, high = map(_multiple, ratio.interval if ratio and ratio.interval else (0, 0))
    return "" if low == high else f"{low}–{high}"


def _multiple(value: float) -> str:
    return f"{value:.3f}" if value < 0.095 else f"{value:.2f}" if value < 100 else f"{value:.3g}"
