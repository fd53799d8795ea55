"""The gate, on ledgers whose figures are set by hand."""

import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.ledgers import call, extra, run, saved, trial

UNPRICED = {"cost": None, "work_cost": None}


@pytest.fixture
def gate(cli):
    """Check trials against baseline trials. A list of calls stands for one trial."""

    def check(now, then, *flags, format="json", **manifest):
        for name, trials, more in (("now", now, manifest), ("then", then, {})):
            shutil.rmtree(name, ignore_errors=True)
            if trials is not None:
                trials = [trial("a", trials)] if isinstance(trials, list) else trials
                saved(
                    run(*(trials if isinstance(trials, tuple | list) else [trials]), **more), name
                )
        baseline = () if then is None else ("--baseline", "then")
        return cli("check", "now", *baseline, *flags, "--format", format)

    return check


def reasons(printed):
    assert printed.code == 1 and printed.json["passed"] is False
    return " | ".join(reason for each in printed.json["trials"] for reason in each["reasons"])


@pytest.mark.parametrize(
    ("now", "then", "said", "too_tight", "enough"),
    [
        ([1, 1.1], [1, 1], "cost rose from $2.00 to $2.10", "--cost-tolerance=4%", "5%"),
        ([1, extra("summary"), 1], [1, 1], "to $3.00", "--cost-tolerance=0.49", "0.5"),
        ([1] * 9, [1] * 10, "completes 9 steps", "--endurance-tolerance=9%", "10%"),
        ([call(break_section="tools")] * 2, [1, 1], "from 0 to 2", "--break-tolerance=1", "2"),
        ([call(lost=["file a"])] * 2, [1, 1], "lost rose from 0 to 2", "--loss-tolerance=1", "2"),
        ([call(forgotten=3)], [call(forgotten=1)], "from 1 to 3", "--loss-tolerance=1", "2"),
        (
            [call(missing=True), *[call(missing=False)] * 9],
            [call(missing=False)] * 10,
            "missing went from 0.0% to 10.0%",
            "--missing-tolerance=9%",
            "10%",
        ),
        (
            [call(cached_tokens=800)],
            [call(cached_tokens=900)],
            "cached share went from 90.0% to 80.0%",
            "--cached-tolerance=9%",
            "10%",
        ),
    ],
)
def test_each_regression_fails_until_its_tolerance_covers_it(
    gate, now, then, said, too_tight, enough
):
    assert said in reasons(gate(now, then))
    failed = gate(now, then, too_tight, format="table")
    assert failed.code == 1
    assert f"make this run the baseline, or give {too_tight.partition('=')[0]}." in failed.out
    assert ("outlast explain now" in failed.out) == too_tight.startswith(("--break", "--cached"))
    assert gate(now, then, too_tight.partition("=")[0], enough).code == 0
    assert gate(then, now).code == 0


def test_a_baseline_that_could_not_tell_what_is_missing_sets_no_limit(gate):
    assert gate([call(missing=True)], [call(missing=None)]).code == 0


def test_kept_fails_only_when_asked(gate):
    assert gate([call(kept=0.5)], [1]).code == 0
    assert "kept went from 100.0% to 50.0%" in reasons(
        gate([call(kept=0.5)], [1], "--kept-tolerance", "10%")
    )


def test_dying_early_does_not_hide_a_higher_cost(gate):
    early = trial("a", [1.5, 1.5], "exhausted")
    assert "from $2.00 to $3.00" in reasons(gate(early, [1] * 4, "--endurance-tolerance", "50%"))


def test_lasting_longer_is_not_held_against_a_trial(gate):
    later = call(5, break_section="history", forgotten=2)
    first = call(cached_tokens=900, forgotten=1)
    assert gate([first, later, later], trial("a", [first], "exhausted")).code == 0


def test_lasting_longer_by_starting_to_forget_fails(gate):
    printed = gate([1, call(forgotten=2)], trial("a", [1], "exhausted"))
    assert reasons(printed) == "forgotten rose from 0 to 2"


def test_a_chatty_model_and_a_probe_are_no_regression(gate):
    assert gate([{**call(), "cost": 9}, extra("probe", 9), 1], [1, 1]).code == 0


@pytest.mark.parametrize(
    ("status", "said"), [(None, "interrupted"), ("error", "error"), ("budget", "budget")]
)
def test_a_trial_that_was_cut_short_fails_on_either_side(gate, status, said):
    cut = trial("a", [1, 1], status)
    assert said in reasons(gate(cut, [1, 1]))
    assert "it cannot be compared, as its baseline" in reasons(gate([1, 1], cut))
    assert said in reasons(gate((trial("a", [1]), trial("new", [1], status)), [1]))


def test_trials_pair_by_name(gate):
    a, b = trial("a", [1]), trial("b", [5])
    assert gate((b, a), (a, b)).code == 0
    assert gate(trial("full-prefix", [1]), trial("prefix", [1])).code == 0
    assert "missing from this run" in reasons(gate(a, (a, b)))
    added = gate((a, b), a)
    assert added.code == 0 and [t["result"] for t in added.json["trials"]] == ["passed", "skipped"]


@pytest.mark.parametrize(
    ("now", "then"),
    [
        ((), ()),
        ((), [1]),
        ([1], ()),
        (trial("a", [], "exhausted"), trial("a", [], "exhausted")),
        ([1], trial("a", [], "exhausted")),
        ([], [1]),
        (trial("a", [1], provider="other"), [1]),
        ([call(prompt_tokens=None, cached_tokens=None, **UNPRICED)],) * 2,
    ],
)
def test_with_nothing_to_compare_no_format_passes(gate, now, then):
    printed = gate(now, then, format="table")
    assert printed.code == 1 and "Failed: " in printed.out
    suite = ElementTree.fromstring(gate(now, then, format="junit").out)[0]
    assert int(suite.get("failures")) == len(suite.findall("testcase/failure")) > 0


@pytest.mark.parametrize("figure", ["cost", "work_cost", "cached_tokens", "prompt_tokens"])
def test_a_figure_that_became_unknown_fails(gate, figure):
    blind = [1, {**call(), figure: None}]
    assert gate(blind, [1, 1], "--cost-tolerance", "900%", "--cached-tolerance", "99%").code == 1
    assert gate([1, 1], blind).code == 0


@pytest.mark.parametrize(
    ("fields", "figure"),
    [
        (UNPRICED, "uncached tokens"),
        ({"cost": 0}, "uncached tokens"),
        ({"cached_tokens": None, **UNPRICED}, "prompt tokens"),
    ],
)
def test_without_a_price_tokens_stand_for_cost(gate, fields, figure):
    printed = gate([call(prompt_tokens=1100, **fields)], [call(**fields)])
    assert f"{figure} rose from 1,000 to 1,100" in reasons(printed)


def test_restarting_a_server_is_no_regression(gate):
    assert gate([call(**UNPRICED)], [call(cached_tokens=28, **UNPRICED)]).code == 0
    assert gate([call(**UNPRICED)] * 2, [call(cached_tokens=128, **UNPRICED)] * 2).code == 1


def test_a_cost_that_was_zero_may_not_rise(gate):
    assert "from $0 to $1.00" in reasons(gate([1], [0]))


def test_a_summariser_that_failed_is_no_saving(gate):
    assert "summariser" in reasons(gate(trial("a", [1], end={"summariser_failed": True}), [2]))


def test_settings_that_differ_are_named(gate):
    assert gate([1], [1]).json["notes"] == []
    printed = gate(trial("a", [1], limit=50_000), [1], digest="edited")
    assert printed.code == 0
    assert printed.json["notes"] == [
        "The settings of work on acme differ from the baseline's, in scenario and context_limit."
    ]


def measured(cached, predicted=800, local=1000):
    return [call(cached_tokens=cached, predicted_cached_tokens=predicted, local_tokens=local)]


@pytest.mark.parametrize(
    ("calls", "said"),
    [
        (measured(640), "800 cached tokens were predicted and 640 measured (+25.0%; 5% is"),
        (measured(1000), "(-20.0%;"),
        (measured(0), "800 cached tokens were predicted and 0 measured"),
        (measured(None), "did not report cached tokens"),
        (measured(800, local=900), "900 prompt tokens were predicted and 1,000 measured"),
    ],
)
def test_drift_fails_with_or_without_a_baseline(gate, calls, said):
    assert said in reasons(gate(calls, None, "--max-drift", "5%", live=True))
    assert said in reasons(gate(calls, calls, "--max-drift", "5%", live=True))
    assert gate(calls, calls, live=True).code == 0


def test_drift_within_its_limit_passes(gate):
    for calls in (measured(780, local=1050), measured(0, predicted=0)):
        assert gate(calls, None, "--max-drift", "5%", live=True).code == 0
    assert gate(trial("a", [], "exhausted"), None, "--max-drift", "5%", live=True).code == 1


@pytest.mark.parametrize(
    ("then", "flags", "said"),
    [
        (None, (), "nothing to check against"),
        (None, ("--max-drift", "5%"), "was simulated"),
        ([1], ("--cost-tolerance", "5"), "write 5%"),
        ([1], ("--cost-tolerance", "1"), "write 1%"),
        ([1], ("--cost-tolerance", "nan"), "not a share"),
        (None, ("--baseline", "nowhere"), "no run.json"),
    ],
)
def test_bad_input_is_refused(gate, then, flags, said):
    printed = gate([1], then, *flags)
    assert (printed.code, printed.out) == (2, "") and said in printed.err


def test_names_stay_text_in_every_format(gate):
    name = 'a|<b> & "é"\x1b[2J\x00\uffff'
    now, then = (trial(name, [2]), trial("ok", [1])), (trial(name, [1]), trial("ok", [1]))
    failed, passed = ElementTree.fromstring(gate(now, then, format="junit").out)[0]
    assert failed.get("name").startswith('a|<b> & "é"') and len(passed) == 0
    assert "+100.0%" in failed.find("failure").get("message")
    markdown = gate(now, then, format="markdown").out
    assert r"a\|&lt;b>" in markdown and "$1.00 → $2.00" in markdown and "\x1b" not in markdown


def test_a_real_regression_in_an_arm_fails(cli, write):
    write("mine.py", "def arm(messages):\n    return messages\n")
    cli("run", "smoke", "--arm", "./mine.py", "--out", "before")
    stamped = "[{'role': 'system', 'content': str(len(messages))}, *messages]"
    write("mine.py", f"def arm(messages):\n    return {stamped}\n")
    cli("run", "smoke", "--arm", "./mine.py", "--out", "after")
    printed = cli("check", "after", "--baseline", "before", "--output", "check.txt")
    assert (printed.code, printed.err) == (1, "Failed: 1 of 1 trial.\n")
    report = Path("check.txt").read_text(encoding="utf-8")
    assert "breaks rose from 0 to 9" in report and "The code of ./mine.py has changed" in report
