"""The report says why an arm never acted."""

import pytest

from outlast.bench.analysis.run_analysis import analyse
from outlast.bench.report.unchanged import unchanged_lines
from support.ledgers import call, run, trial


@pytest.mark.parametrize(
    ("arm", "reason"),
    [
        ("summarise", "the prompt peaked at 60,000 tokens, short of its threshold of 90,000"),
        (
            "clear-tool-results:trigger=70k",
            "peaked at 60,000 tokens, short of its trigger of 70,000",
        ),
        ("clear-tool-results", "less than `at_least` could be cleared at once"),
        (
            "dedupe-reads+offload-outputs",
            "no file is read; no tool output is over its cap of 2,000",
        ),
        ("summarise:gone=1", "peaked at 60,000 tokens of 100,000"),
        ("mine.py", "peaked at 60,000 tokens of 100,000"),
    ],
)
def test_an_arm_that_never_acted_has_a_reason(arm, reason):
    calls = [call(prompt_tokens=60_000), call(prompt_tokens=10)]
    [line] = unchanged_lines(analyse(run(trial("prefix", calls), trial(arm, calls))).comparisons)
    assert line.startswith(f"{arm} never changed anything here: ") and reason in line
