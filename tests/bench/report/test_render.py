import csv
import io
import json

import pytest

from outlast.bench.report.render import report_of
from support.ledgers import call, extra, run, saved, trial

PAIR = trial("prefix", [4] * 3, "exhausted"), trial("lean", [call(1, changed=True)] * 5)


def report_text(*trials, format="table", **options):
    """Return the report on one line, with single spaces."""
    return " ".join(report_of([run(*trials, **options)]).render(format).split())


def data(*runs, **options):
    return json.loads(report_of(runs, **options).render("json"))


def test_the_summary_and_its_verdict():
    text = report_text(*PAIR)
    assert "prefix 3 4 1,000 0 0% $12.00 $4.00 1.00×" in text
    assert "lean 5 no 1,000 0 0% $5.00 $1.00 0.25×" in text
    assert text.endswith(
        "Verdict: ship lean. It costs 75% less than prefix over the 3 turns that both completed. "
        "It gives up no text. "
        "lean lasts longest: it finishes all 5 turns; prefix is exhausted at turn 4."
    )


@pytest.mark.parametrize(
    ("trials", "words"),
    [
        ([PAIR[0]], "Verdict: only prefix ran: it is exhausted at turn 4."),
        ([trial("a", [1]), trial("b", [1.01])], "Verdict: a tie, so keep a."),
        ([trial("a", [1]), trial("b", [1]), trial("c", [2])], "keep a. No other arm does"),
        ([trial(arm, [], "exhausted") for arm in "ab"], "the very first step does not fit"),
        ([trial("a", [1], "error", end={"message": "No key."})], "a: No key. Verdict: none"),
        ([trial("a", [2]), trial("b", [1], "budget")], "trials that were cut short: b."),
        ([trial(arm, [call(forgotten=1)]) for arm in "ab"], "Verdict: no winner"),
        (
            [trial("a", [2]), trial("b", [call(1, forgotten=3, lost=["x.py"], kept=0.2)])],
            "b costs 50% less than a, but forgets 3 user messages, makes 1 call without x.py "
            "and keeps 20% of the text.",
        ),
        (
            [trial("prefix", [1], "exhausted"), trial("b", [2, 2])],
            "ship b. It costs 100% more than prefix over the 1 turn that both completed. b lasts",
        ),
        (
            [trial("a", [2]), trial("b", [call(1, dropped=("command output",), missing=True)])],
            "b costs 50% less than a, but drops tool output, which the agent quotes at 100% of its "
            "steps or more. To accept that, give --max-missing 100%.",
        ),
        (
            [trial("a", [2]), trial("b", [call(1, dropped=("arguments",), missing=False)])],
            "relies on text without quoting it. The best arm that drops nothing is a.",
        ),
        ([trial("a", [extra("summary"), 1] * 3)], "a: It summarises over and over"),
        (
            [trial("a", [call(None)]), trial("b", [call(None, cached_tokens=750)])],
            "75% fewer uncached tokens than a",
        ),
        ([trial(arm, [call(None, cached_tokens=None)]) for arm in "ab"], "cheapest is unknown"),
        ([PAIR[0], trial("idle", [1])], " idle never changed anything"),
        ([trial("a", [1], end={"summariser_failed": True})], "a: The summariser failed"),
        ([PAIR[1]], "To compare it with sending everything, add --arm prefix."),
        ([], "no trials"),
    ],
)
def test_awkward_cases_in_words(trials, words):
    assert words in report_text(*trials)
    for format in ("markdown", "json", "csv"):
        report_of([run(*trials)], per_turn=True).render(format)


def agent_trial(arm, cost, opening):
    sizes = {"opening_tokens": opening, "scenario_opening_tokens": 2_000}
    return trial(arm, [cost], end={"agent": sizes})


def test_the_verdict_says_when_an_agent_wins_with_a_smaller_system_prompt():
    large, small = agent_trial("large", 2, 11_000), agent_trial("small", 1, 1_500)
    text = report_text(large, small)
    assert "small sends 9,500 fewer tokens of system prompt and tools than large." in text
    assert "--set opening_tokens" not in text  # It changes nothing for an agent.
    text = report_text(trial("prefix", [1]), large)
    assert "prefix sends 9,000 fewer tokens" in text
    assert "--set opening_tokens=11000" in text
    assert "fewer tokens" not in report_text(large, agent_trial("same", 1, 11_000))


def test_a_table_of_several_providers_names_their_models(cli):
    providers = ["--provider", "anthropic", "--provider", "openai", "--provider", "generic"]
    printed = cli("run", "smoke", "--turns", 1, "--arm", "prefix", *providers).out
    assert "Models: claude-sonnet-5-5 on anthropic; gpt-6-luna on openai." in printed


def test_unknown_is_not_zero():
    unknown = trial("a", [call(None, cached_tokens=None)])
    assert "a 1 1,000 arm: " in report_text(unknown)
    assert "Unknown for every arm: cached and cost." in report_text(unknown)
    assert "a 1 1,000 ? ? " in report_text(unknown, trial("b", [2]))


@pytest.mark.parametrize(
    ("word", "event"),
    [
        ("lost", {"lost": ["x.py"]}),
        ("forgot", {"forgotten": 1}),
        ("kept", {"kept": 0.5}),
        ("missing", {"missing": True}),
    ],
)
def test_a_word_of_ours_is_shown_and_explained_only_where_it_has_something_to_say(word, event):
    def table(second):
        played = run(trial("a", [call(missing=False)]), trial("b", [second]))
        return report_of([played]).render("table").partition("Verdict")[0]

    assert word not in table(call(missing=False))
    headers, _, rest = table(call(**event)).partition("-----")
    assert word in headers.split()
    assert rest.count(f"\n{word}: ") == 1
    assert {"lost", "forgotten", "kept", "missing"} <= data(run(*PAIR))["trials"][0].keys()


@pytest.mark.parametrize("per_turn", [False, True])
def test_long_names_and_large_figures_fit_120_columns(per_turn):
    big = {"prompt_tokens": 1_000_000, "dropped_tokens": 900_000, "facts_asked": 1}
    trials = [
        trial(arm, [call(1234.5 * repeat + len(arm), **big)] * 3, repeat=repeat, provider=provider)
        for arm in ("prefix", "x" * 150, "clear-tool-results:trigger=50000,keep=3+dedupe-reads")
        for repeat in (1, 2)
        for provider in ("one", "two", "three", "four")
    ]
    for chosen in (trials, trials[::4]):
        table = report_of([run(*chosen)], per_turn=per_turn).render("table")
        assert max(map(len, table.split("\n"))) <= 120


def test_per_turn_sets_the_arms_side_by_side():
    base = trial("prefix", [call(prompt_tokens=size) for size in (100, 400)], "exhausted")
    lean = trial("lean", [call(prompt_tokens=100, dropped_tokens=70)] * 3)
    text = " ".join(report_of([run(base, lean)], per_turn=True).render("table").split())
    assert "1 100 100 1.00× 70 2 400 100 0.25× 140 3 (99,000) 100 210" in text


def test_the_baseline_is_the_runs_own_unless_another_is_named():
    def baseline(played, **options):
        return data(played, **options)["verdicts"][0]["baseline"]

    aliased = trial("a", [1]), trial("full-prefix", [1])
    assert baseline(run(*aliased)) == baseline(run(*aliased), baseline="prefix") == "full-prefix"
    assert baseline(run(*PAIR, settings={"baseline": "lean"})) == "lean"
    assert baseline(run(*PAIR, settings={"baseline": "lean"}), baseline="prefix") == "prefix"
    assert baseline(run(trial("b", [1]), trial("a", [1]))) == "b"


def test_json_and_csv_carry_the_same_figures():
    found = data(run(*PAIR))
    assert found["format"] == 1
    assert [(t["arm"], t["cost"], t["exhausted_turn"]) for t in found["trials"]] == [
        ("prefix", 12, 4),
        ("lean", 5, None),
    ]
    assert (found["comparisons"][1]["ratio"], found["verdicts"][0]["winner"]) == (0.25, "lean")
    row = list(csv.DictReader(io.StringIO(report_of([run(*PAIR)]).render("csv"))))[1]
    assert (row["cost"], row["ratio"], row["cheapest"], row["exhausted_turn"]) == (
        "5",
        "0.25",
        "True",
        "",
    )


def test_user_text_stays_text():
    name = "=1|<b>*x*\n\x1b[2J"
    played = run(trial(name, [1]))
    assert next(csv.DictReader(io.StringIO(report_of([played]).render("csv"))))["arm"] == f"'{name}"
    assert r"| =1\|&lt;b>\*x\* \\u001b\[2J " in report_of([played]).render("markdown")
    assert "\x1b" not in report_of([played]).render("table")
    assert data(played)["trials"][0]["arm"] == name


def test_arms_by_providers_show_where_the_winner_changes():
    costs = {("prefix", "p"): 2, ("lean", "p"): 1, ("prefix", "q"): 2, ("lean", "q"): 3}
    text = report_text(*(trial(arm, [cost], provider=name) for (arm, name), cost in costs.items()))
    assert "prefix 1 $2.00 1.00× 1 $2.00 * 1.00× lean 1 $1.00 * 0.50×" in text
    assert text.endswith("Verdict: the winner changes. On p: lean. On q: prefix.")


def test_a_provider_without_prices_keeps_its_column():
    costs = {"p": 2, "q": None}
    text = report_text(
        *(trial(a, [call(cost)], provider=p) for a in "ab" for p, cost in costs.items())
    )
    assert "a 1 $2.00 * 1.00× 1 ? * 1.00×" in text and "Unknown for every arm" not in text


def test_many_scenarios_give_totals_and_where_the_winner_differs():
    costs = dict.fromkeys("abcdef", 5) | {"odd": 12}
    trials = [trial("prefix", [10], scenario=name) for name in costs]
    trials += [trial("lean", [cost], scenario=name) for name, cost in costs.items()]
    text = report_text(*trials)
    # 42 / 70. Six residuals of -1 and one of 6: s² = 7; t(6) = 2.447; exp(2.447 × 7 / 42) = 1.5.
    assert "$42.00 0.60× 0.40–0.90" in text
    assert "differs in 1 of 7 scenarios" in text
    assert "odd prefix 1.00× 1.20×" in text
    assert "Verdict: ship lean." in text


def test_an_interval_too_narrow_to_show_is_left_out():
    trials = [trial("prefix", [10], repeat=n) for n in (1, 2)]
    text = report_text(*trials, trial("lean", [5], repeat=1), trial("lean", [5.0001], repeat=2))
    assert "0.50×" in text and "interval" not in text and "0.50–" not in text


def test_scenarios_with_different_arms_each_get_their_own_verdict():
    trials = [trial("prefix", [2], scenario=name) for name in "st"]
    text = report_text(*trials, trial("a", [1], scenario="s"), trial("b", [1], scenario="t"))
    assert "Totals" not in text
    assert text.endswith("On s: a. On t: b.")


def test_a_log_is_reported_by_step_beside_what_it_recorded():
    logged = {
        "recorded_prompt_tokens": 800,
        "recorded_cached_tokens": 400,
        "recorded_output_tokens": 30,
    }
    calls = [call(0.6, ends_turn=last, **logged) for last in (False, False, True)]
    text = report_text(trial("prefix", calls), imported=True)
    # Each recorded call: 400 × 0.001 + 400 × 0.0001 + 30 × 0.002 = $0.50.
    assert "(recorded) 3 800 50% $1.50 prefix 3 " in text
    assert "off by +25.0% in prompt tokens and +20.0% in cost" in text
    assert "steps: the model calls" in text
    assert text.count("holds the agent's actions fixed") == 1


def test_a_log_with_gaps_is_compared_on_what_it_has():
    def logged(cached):
        return call(0.52, recorded_prompt_tokens=1000, recorded_cached_tokens=cached)

    # Simulated input is $0.50 a call. Recorded: $0.10 when all is cached, $0.55 when half is.
    text = report_text(trial("prefix", [logged(1000), logged(500), logged(None)]), imported=True)
    assert "(recorded) 1,000 ? ? prefix" in text
    assert "+53.8% in input cost, over the 2 calls with a cached count (-9.1% after" in text


def test_a_live_run_shows_its_prediction_misses_stalls_and_joules():
    seen = {"local_tokens": 900, "predicted_cached_tokens": 450, "energy_joules": 20}
    # The endpoint counts a ninth more than we do, so 500 cached is a full hit.
    calls = [
        call(cached_tokens=500, ttft_ms=200, **seen),
        call(cached_tokens=100, ttft_ms=2500, **seen),
    ]
    played = run(trial("prefix", calls), live=True)
    predicted = data(played)["trials"][0]["predicted"]
    assert (predicted["prompt_error"], predicted["cached_error"]) == (-0.1, 0.5)
    assert [miss["call"] for miss in predicted["misses"]] == [2]
    text = " ".join(report_of([played]).render("table").split())
    assert "prefix 1,800 2,000 -10.0% 900 600 +50.0% 1" in text
    assert "prefix 2 2 2.50 s 900" in text
    assert "joules" in text
    assert " 40 Predicted" in text


def test_modelled_stalls_are_marked_and_probes_costed_apart():
    calls = [
        call(modelled_ttft_ms=1500, facts_asked=2, facts_held=1),
        extra("probe", 7, recalled=True),
    ]
    text = report_text(trial("prefix", calls))
    assert "1.50 s (modelled)" in text
    assert "50% 100% 1 for $7.00" in text
    assert "0% $1.00 arm: " in text


def test_a_trend_compares_only_runs_with_the_same_settings(cli):
    for day, cost, digest in ((3, 30, "new"), (1, 10, "old"), (2, 11, "old")):
        played = run(trial("prefix", [cost]), created=f"2026-03-0{day}T01:00:00Z", digest=digest)
        saved(played, f"nights/{day}/acme")
    folders = [f"nights/{day}/acme" for day in (3, 1, 2)]
    rows = cli("report", *folders, "--format", "json").json["trends"]
    assert [(row["run"], row["change"], row["settings_that_differ"]) for row in rows] == [
        ("1/acme", None, []),
        ("2/acme", pytest.approx(0.1), []),
        ("3/acme", None, ["scenario"]),
    ]
    text = cli("report", *folders).out
    assert "+10.0%" in text
    assert "3/acme is not compared with the run before: its settings differ, in scenario." in text


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["nowhere"], "no run.json here"),
        (["kept", "--baseline", "leen"], "Did you mean 'lean'?"),
        (["kept", "--chart", "cost", "--format", "csv"], "--chart draws one run"),
    ],
)
def test_bad_input(cli, arguments, words):
    saved(run(*PAIR), "kept")
    printed = cli("report", *arguments)
    assert (printed.code, printed.out) == (2, "")
    assert words in printed.err


def test_run_and_report_print_the_same(cli):
    for format in ("json", "table"):
        ran = cli("run", "smoke", "--out", format, "--format", format, "--per-turn")
        assert ran.code == 0
        assert ran.out == cli("report", format, "--format", format, "--per-turn").out
