"""`make proxies`: the league table's rows for real proxies, as Markdown.

It needs none of the libraries. The logs are read from the folder that OUTLAST_CORPUS names.
"""

import argparse
import os
import sys
import tempfile
from importlib.metadata import distributions
from pathlib import Path

from benchmarks import league
from benchmarks.tabulating import markdown
from outlast import bundled
from real_programs.isolated import AGENTS, is_isolated

EXAMPLES = Path(__file__).absolute().parents[2] / "docs/examples"
ARMS = {
    f"{EXAMPLES}/cliff.yaml": "CliffCompaction",
    f"{EXAMPLES}/headroom.yaml": "headroom `proxy`",
    f"{EXAMPLES}/toolrecall.yaml": "ToolRecall",
    f"{EXAMPLES}/toolrecall.yaml:protect_last=2": "ToolRecall, `protect_last=2`",
    **{name: f"`{name}`" for name in ("prefix", "dedupe-reads", "drop-clean-reads")},
}
PACKAGES = {"cliff": "cliffcompaction", "headroom": "headroom-ai", "toolrecall": "toolrecall"}
REVIEW_TURNS = 30


def review(folder, tool_style):
    """Save the first turns of `review`, with its files pasted in or read by tool calls."""
    text = bundled.scenarios()["review"].read_text(encoding="utf-8")
    changes = {"tool_style: inline\n": tool_style, "repeat: 200": f"repeat: {REVIEW_TURNS}"}
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "review.yaml").write_text(text, encoding="utf-8")
    return folder / "review.yaml"


def installed_version(folder, package):
    [site_packages] = AGENTS.glob(f"{folder}/lib/*/site-packages")
    return next(iter(distributions(name=package, path=[str(site_packages)]))).version


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--provider", default="anthropic")
    parser.add_argument("--jobs", default=os.cpu_count())
    parser.add_argument("--out", help="Keep the runs in this folder.")
    flags = parser.parse_args()
    if not is_isolated():
        sys.exit("Run this with `make proxies`, which cuts off the network.")
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(flags.out or scratch)
        workloads = {f"`{name}`": name for name in league.SCENARIOS}
        if cases := os.environ.get("OUTLAST_CORPUS"):
            workloads |= {name: Path(cases, file) for name, file in league.LOGS.items()}
        workloads["`review`"] = review(out / "pasted", "tool_style: inline\n")
        workloads["`review` by tool calls"] = review(out / "called", "")
        columns = [
            league.played(source, [*ARMS], out / name.replace("`", ""), flags)
            for name, source in workloads.items()
        ]
    cells = [{trial["arm"]: league.cell(trial, None) for trial in trials} for trials in columns]
    rows = [[label, *(column[arm] for column in cells)] for arm, label in ARMS.items()]
    versions = ", ".join(
        f"{name} {installed_version(folder, name)}" for folder, name in PACKAGES.items()
    )
    print(markdown(["Proxy", *workloads], rows), f"Versions: {versions}.", sep="\n\n")


if __name__ == "__main__":
    main()
