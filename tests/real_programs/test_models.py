"""Holds each model of an agent to the figures of the real program."""

import pytest

from benchmarks.agent_models import SCENARIOS, side_by_side
from outlast.bench.plugins.built_in.agent_tool_results import AGENTS


@pytest.mark.parametrize("scenario", SCENARIOS)
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.quick] * (name == "pi")) for name in AGENTS]
)
def test_a_model_is_within_a_tenth_of_the_cost_and_within_one_compaction(name, scenario, tmp_path):
    real, model = side_by_side(scenario, name, tmp_path)
    assert real.breaks >= 2  # Otherwise the scenario has left the agent's policy nothing to do.
    assert model.cost == pytest.approx(real.cost, rel=0.1)
    assert abs(len(model.compactions) - len(real.compactions)) <= 1
