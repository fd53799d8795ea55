"""`make results`: write each table of results again, between its markers in the manual.

Name tables to write only those. A table may stand on several pages.
"""

import logging
import os
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

from benchmarks import corpus_tables, scenario_tables

ROOT = Path(__file__).absolute().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MARKED = re.compile(r"(?ms)^<!-- results: (\S+) -->\n(.*?)^<!-- end -->$")


def printed_by(*target):
    command = ["make", "--silent", "--no-print-directory", *target]
    return subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout


# A test fails when one of these is stale.
QUICK = {
    "review": scenario_tables.review,
    "published": scenario_tables.published,
    "debug-loop": scenario_tables.debug_loop,
    "relearn": scenario_tables.relearn,
    "fan-out": scenario_tables.fan_out,
    "yardstick": scenario_tables.yardstick,
}
SLOW = {
    "chart": partial(scenario_tables.chart, ROOT),
    "cache-rules": scenario_tables.cache_rules,
    "agents": scenario_tables.agents,
    "real-agents": partial(printed_by, "real-agents", "ARGS=compared"),
    "culprits": partial(printed_by, "real-agents", "ARGS=culprits"),
    "models": partial(printed_by, "real-agents", "ARGS=models"),
}
OF_CORPUS = {
    "spend": corpus_tables.spend,
    "advise": corpus_tables.advise,
    "accuracy": corpus_tables.accuracy,
    "explained": corpus_tables.explained,
    "corpus": corpus_tables.arms,
    "league": partial(printed_by, "libraries"),
    "proxies": partial(printed_by, "proxies"),
    "speed": partial(printed_by, "perf", "ARGS=--twice"),
}
TABLES = QUICK | SLOW | OF_CORPUS


def marked(pages):
    """The name and the text of each table on these pages."""
    texts = (page.read_text(encoding="utf-8") for page in pages)
    return [(name, table.strip()) for text in texts for name, table in MARKED.findall(text)]


def write(name, table, page):
    def replaced(found):
        fresh = f"<!-- results: {name} -->\n{table.strip()}\n<!-- end -->"
        return fresh if found[1] == name else found[0]

    page.write_text(MARKED.sub(replaced, page.read_text(encoding="utf-8")), encoding="utf-8")


def main(asked, pages=PAGES):
    present = [name for name in TABLES if name in dict(marked(pages))]
    if unknown := [name for name in asked if name not in present]:
        sys.exit(f"No page has the table {unknown[0]}. Choose from: {', '.join(present)}.")
    names = asked or present
    skipped = [name for name in names if name in OF_CORPUS and not os.environ.get("OUTLAST_CORPUS")]
    for name in names:
        if name not in skipped:
            print(f"Making {name}…", file=sys.stderr)
            table = TABLES[name]()
            for page in pages:
                write(name, table, page)
    if skipped:
        print(f"Skipped, as OUTLAST_CORPUS is not set: {', '.join(skipped)}.", file=sys.stderr)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    main(sys.argv[1:])
