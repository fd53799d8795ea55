"""How often the intervals of `advise` hold the answer of `--all`, over 20 seeds.

Every session is replayed once, and each seed draws its sample from those outcomes. Run it with
OUTLAST_CORPUS set: `python tests/benchmarks/advice_coverage.py`.
"""

import contextlib
import os
import statistics
import tempfile
from pathlib import Path

from real_logs import shortened_copies
from tabulate import tabulate

from outlast.billing.advise.advise import Adviser
from outlast.billing.advise.replays import Replayer
from outlast.billing.advise.sampling import SessionSample
from outlast.billing.advise.sessions import read_sessions
from outlast.llm.providers.price_book import PriceBook
from outlast.logs.sessions.discovery import LogFinder
from outlast.logs.sessions.period import Period
from outlast.parallel.processes import default_jobs
from outlast.parallel.workers import shared_pool

SEEDS, COPIES = range(20), 6


def effects(advice):
    """The effect of each value that was tried."""
    return {
        f"{tried.setting.name} = {value}": effect
        for tried in advice.tried
        for value, effect, _ in tried.options
    }


def coverage(folder):
    found = read_sessions(LogFinder([folder]), Period(), PriceBook(), seed=None)
    sessions, adviser = found.by_agent["claude-code"], Adviser(Replayer(default_jobs()), 0.05)
    whole, *samples = (
        adviser.advise("claude-code", SessionSample.drawn(sessions, seed))
        for seed in (None, *SEEDS)
    )

    def row(name, exact, estimates):
        held = sum(each.interval[0] <= exact.saving <= each.interval[1] for each in estimates)
        margin = statistics.fmean(each.share - each.least_share for each in estimates)
        return [name, f"{exact.share:.1%}", f"{held} of {len(estimates)}", f"±{100 * margin:.1f}"]

    rows = []
    for name, exact in effects(whole).items():
        tried = [effects(sample)[name] for sample in samples if name in effects(sample)]
        rows.append(row(name, exact, tried))
    same = sum(sample.together.settings == whole.together.settings for sample in samples)
    print(f"{len(sessions)} sessions. {same} of {len(samples)} samples give the advice of --all.")
    print(f"That advice is {dict(whole.together.settings)}.")
    print(tabulate(rows, ["Change", "Saving with --all", "Interval holds it", "Points"], "github"))


if __name__ == "__main__":
    corpus = Path(os.environ["OUTLAST_CORPUS"]).absolute()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch), shared_pool():
        coverage(shortened_copies(corpus, COPIES))
