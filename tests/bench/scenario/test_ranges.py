import pytest

from outlast.bench.scenario.load import scenario_from_data
from outlast.bench.scenario.script import unfold
from outlast.errors import InputError


def chat(**keys):
    return scenario_from_data("chat", {"turns": [{"user": "Hi.", "reply": "Hi.", **keys}]})


def pauses(workload, seed):
    return [step.idle for round_ in unfold(workload, seed) for step in round_.steps]


@pytest.mark.parametrize(
    ("written", "seconds"),
    [
        ("30s-5m", (30, 300)),
        ("2-5m", (120, 300)),
        ("1m – 1h30m", (60, 5400)),
        (["10s", 20], (10, 20)),
        ("1m-60s", 60),
        ("1e-3", 0.001),
    ],
)
def test_a_pause_is_read_as_it_is_meant(written, seconds):
    assert chat(idle=written).scenario.turns[0].idle == seconds


@pytest.mark.parametrize(
    ("keys", "fix"),
    [
        ({"idle": "5m-30s"}, "Write 30s-5m"),
        ({"repeat": "8-3"}, "Write 3-8"),
        ({"repeat": "0-3"}, "greater than 0"),
        ({"repeat": "1-200k"}, "over the limit"),
    ],
)
def test_a_bad_range_names_its_fix(keys, fix):
    with pytest.raises(InputError, match=fix):
        chat(**keys)


def test_each_seed_draws_a_length_and_each_turn_a_pause():
    workload = chat(repeat="2-4", idle="1m-2m")
    drawn = [pauses(workload, str(seed)) for seed in range(20)]
    assert {len(each) for each in drawn} == {2, 3, 4}
    assert all(60 <= min(each) < max(each) <= 120 for each in drawn)
    assert pauses(workload, "0") == drawn[0]
    same_lengths = [len(pauses(chat(repeat="2-4"), str(seed))) for seed in range(20)]
    assert same_lengths == [len(each) for each in drawn]


def test_repeats_report_the_cost_of_a_conversation(cli, write):
    # A turn adds about 200 tokens, so the fourth does not fit. Only its 100 of output cost money.
    turn = "{repeat: 1-5, user: {tokens: 100}, reply: {tokens: 100}}"
    path = write("chat.yaml", f"context_limit: 750\nturns: [{turn}]")
    flags = ("--arm", "prefix", "--price", "0,0,10000", "--repeats", 21, "--out", "run")
    printed = cli("run", path, *flags).out
    lengths = sorted(len(pauses(chat(repeat="1-5"), f"0/{repeat}")) for repeat in range(1, 22))
    dollars = [min(length, 3) for length in lengths]
    [conversations] = cli("report", "run", "--format", "json").json["conversations"]
    expected = {
        "conversations": 21,
        "mean_cost": sum(dollars) / 21,
        "median_cost": dollars[10],
        "p95_cost": dollars[19],
        "exhausted_share": sum(length > 3 for length in lengths) / 21,
    }
    assert {key: conversations[key] for key in expected} == pytest.approx(expected)
    assert "The cost of a conversation, over 21 of them:" in printed
