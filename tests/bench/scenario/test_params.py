import pytest

from outlast.bench.scenario.load import load_scenario, scenario_from_data, with_params
from outlast.bench.scenario.script import unfold
from outlast.errors import InputError

TEMPLATE = """
    params: {pause: 2m, size: 30, n: 2, who: Ann}
    turns:
      - repeat: "{{n}}"
        idle: "{{pause}}"
        user: "{{who}}, turn {{turn}} of {{ n }}: {{other}} {braces}"
        steps: [{tool: find, arguments: {limit: "{{n}}", by: "{{who}}"}, output: Found.}]
        reply: {tokens: "10-{{size}}"}
"""
TYPED_OUT = """
    turns:
      - repeat: 3
        idle: 360
        user: "7, turn {{turn}} of 3: {{other}} {braces}"
        steps: [{tool: find, arguments: {limit: 3, by: 7}, output: Found.}]
        reply: {tokens: 10-30}
"""


def test_a_filled_in_scenario_is_the_one_with_its_values_typed_out(write):
    template = load_scenario(write("a/chat.yaml", TEMPLATE))
    [filled] = with_params([template], {"pause": "6m", "n": "3", "who": "7"})
    assert filled.digest == load_scenario(write("b/chat.yaml", TYPED_OUT)).digest != template.digest
    first_step = next(unfold(template, "seed")).steps[0]
    assert first_step.arrives[0].text == "Ann, turn 1 of 2: {{other}} {braces}"
    assert first_step.idle == 120


def test_a_scenario_from_python_takes_numbers_as_defaults():
    turn = {"repeat": "{{n}}", "user": "{{n}}", "reply": "Yes."}
    workload = scenario_from_data("mine", {"params": {"n": 2}, "turns": [turn]})
    [filled] = with_params([workload], {"n": "5"})
    assert (workload.turns, filled.turns, filled.name) == (2, 5, "mine")


def test_a_bad_value_is_reported_at_the_line_that_uses_it(write):
    template = load_scenario(write("chat.yaml", TEMPLATE))
    with pytest.raises(
        InputError, match=r"with pause=soon: .*chat.yaml:4: turns\[0\].idle: 'soon'"
    ):
        with_params([template], {"pause": "soon"})


@pytest.mark.parametrize(
    ("params", "fix"),
    [
        ("{}", r"add `params: \{pause: DEFAULT\}`"),
        ("[pause]", "give each parameter a default"),
        ("{pause: }", "needs one value"),
        ("{pause: 1m, turn: 2}", "cannot name a parameter"),
        ("{pause: 1m, file: a}", "also in `params`"),
    ],
)
def test_a_bad_declaration_names_its_fix(write, params, fix):
    turn = '{idle: "{{pause}}", pick: {file: b}, user: Hi., reply: Hi.}'
    with pytest.raises(InputError, match=fix):
        load_scenario(write("chat.yaml", f"params: {params}\nturns: [{turn}]"))
