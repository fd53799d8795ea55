import pytest

import outlast
from outlast.bench.analysis.summary import SeparateCalls, summarise
from support.ledgers import call, extra, refused, trial


def test_totals_cover_what_was_sent_and_charged():
    calls = [
        call(1, prompt_tokens=100, cached_tokens=0, reads=2, kept=1.0),
        extra("reread", 2, prompt_tokens=150, cached_tokens=50, rereads=3, break_section="history"),
        extra("summary", 4, prompt_tokens=250, cached_tokens=150),
        extra("compact", 100, break_section="history"),
        call(8, prompt_tokens=300, cached_tokens=200, reads=2, repeat_reads=1, kept=0.5),
        extra("probe", 200, recalled=True),
        extra("probe", 400, recalled=False),
        refused(break_section="history", lost=["a.py"], forgotten=9),
    ]
    found = summarise(trial("arm", calls, "exhausted"))
    assert (found.calls, found.cost, found.cost_per_turn) == (4, 15, 7.5)
    assert (found.prompt_tokens, found.cached_tokens, found.output_tokens) == (800, 400, 40)
    assert (found.cached_share, found.breaks, found.breaks_per_100_calls) == (0.5, 1, 25)
    assert (found.turns_completed, found.exhausted_turn, found.exhausted_step) == (2, 3, 3)
    assert (found.final_prompt_tokens, found.growth_per_turn) == (300, 200)
    assert (found.rereads, found.repeat_read_share, found.kept) == (3, 0.25, 0.75)
    assert (found.lost, found.forgotten, found.facts_recalled) == (0, 0, 0.5)
    assert found.apart == {
        "compact": SeparateCalls(1, 1000, 10, 100),
        "probe": SeparateCalls(2, 2000, 20, 600),
    }


def test_a_total_with_an_unknown_part_is_unknown_and_spoils_no_other():
    found = summarise(trial("arm", [call(1, cached_tokens=None), call(2, energy_joules=5)]))
    assert found.cached_tokens is found.cached_share is found.cache_write_tokens is None
    assert found.energy_joules is None
    assert (found.cost, found.prompt_tokens) == (3, 2000)
    assert summarise(trial("arm", [call(1), call(None)])).cost is None


def test_lost_counts_calls_and_forgotten_is_the_last_steps():
    calls = [call(lost=["a.py", "b.py"], forgotten=5), call(), call(lost=["a.py"], forgotten=2)]
    found = summarise(trial("arm", calls))
    assert (found.lost, found.lost_what, found.forgotten) == (2, {"a.py": 2, "b.py": 1}, 2)


def test_a_truncated_call_is_paid_for_but_completes_nothing():
    found = summarise(trial("arm", [1, call(2, status="exhausted")], "exhausted"))
    assert (found.cost, found.calls, found.turns_completed, found.exhausted_turn) == (3, 2, 1, 2)


def test_a_summary_or_a_probe_that_does_not_fit_is_not_the_trials_exhaustion():
    assert summarise(trial("arm", [refused(purpose="summary"), 1])).exhausted_turn is None
    calls = [1, refused(), refused(purpose="probe", turn=9)]
    assert summarise(trial("arm", calls, "exhausted")).exhausted_turn == 2


def test_a_trial_without_an_end_was_interrupted():
    found = summarise(trial("arm", [1], None))
    assert found.status == "error"
    assert "--resume" in found.message


def test_a_sub_agent_is_charged_but_is_not_the_context_that_grows():
    aside = call(prompt_tokens=9000, conversation="scout", ends_turn=False)
    calls = [aside, call(prompt_tokens=100), call(prompt_tokens=130), aside]
    found = summarise(trial("arm", calls))
    assert (found.final_prompt_tokens, found.growth_per_turn, found.cost) == (130, 30, 4)


def test_facts_behind_a_simulated_summary_are_unknown():
    assert summarise(trial("arm", [call(facts_asked=4, facts_held=3)])).facts_kept == 0.75
    hidden = call(facts_asked=4, facts_held=3, facts_unknown=1)
    assert summarise(trial("arm", [hidden])).facts_kept is None


@pytest.mark.parametrize(
    ("sizes", "turn"),
    [
        # Turn 19 needs 1,900 + 100, which just fits.
        ([100 * turn for turn in range(1, 9)], 20),
        ([min(500, 100 * turn) for turn in range(1, 9)], None),
        ([100, 200, 300, 400] * 3, None),
        ([*range(100, 1600, 100), 200], None),
        ([100, 200], None),
    ],
    ids=["steady", "levels off", "sawtooth", "just cut back", "too short"],
)
def test_exhaustion_is_projected_only_from_steady_growth(sizes, turn):
    calls = [call(prompt_tokens=size, scripted_output_tokens=100) for size in sizes]
    assert summarise(trial("arm", calls, limit=2000)).projected_exhausted_turn == turn


@pytest.mark.parametrize("unit", ["turn", "step"])
def test_a_fan_out_is_projected_as_one_of_its_conversations_would_be(unit):
    step = {"run": "ls", "output": {"tokens": 900}}
    alone = {"turns": [{"repeat": 6, "user": "Go on.", "steps": [step], "reply": "Done."}]}
    together = alone | {"fan_out": {"copies": 3, "concurrency": 3}}
    one, three = (outlast.run(each, arm=["prefix"])["trials"][0] for each in (alone, together))
    figure = f"projected_exhausted_{unit}"
    assert three[figure] == pytest.approx(one[figure], rel=0.02)
