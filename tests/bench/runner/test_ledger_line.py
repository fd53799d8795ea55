from types import SimpleNamespace

import pytest

from outlast.bench.ledger.records import TrialKey
from outlast.bench.runner.call_spec import CallOutcome, CallSpec
from outlast.bench.runner.ledger_line import ledger_line
from outlast.bench.scenario.steps import ScriptStep
from outlast.llm.endpoints.base import Answer
from outlast.llm.prompt.hashes import hashes_of
from outlast.llm.prompt.usage import Usage
from outlast.llm.providers.profile import Provider
from support.mocking import call_of

# A fresh token costs a thousandth of a dollar, and one that the model writes two thousandths.
PRICED = Provider(prices={"input": 1000, "cached": 100, "output": 2000})
STEP = ScriptStep("main", turn=2, number=5, ends_turn=True, reads=3)
CALL = call_of()
SCRIPTED = CALL.request.output_limit


def line_of(answer, purpose="step"):
    route = SimpleNamespace(provider=PRICED)
    spec = CallSpec(route, CALL.request, CALL.scripted, purpose, "main", "main", STEP, clock=0)
    trial, outcome = TrialKey("s", "a", "p", 1), CallOutcome(CALL, answer, time=0)
    return ledger_line(trial, spec, outcome, hashes_of(CALL.request), number=1, resumed=False)


@pytest.mark.parametrize(
    ("purpose", "ends_turn", "reads"), [("step", True, 3), ("reread", False, 0), ("ping", False, 0)]
)
def test_a_step_is_counted_only_on_its_own_call(purpose, ends_turn, reads):
    line = line_of(Answer(), purpose)
    assert (line.turn, line.step, line.ends_turn, line.reads) == (2, 5, ends_turn, reads)


@pytest.mark.parametrize(("beyond", "work"), [(0, 1), (100, 0.8), (-1, 1.002), (10_000, 0)])
def test_a_bill_is_corrected_to_the_scripted_output(beyond, work):
    usage = Usage(500, 0, None, SCRIPTED + beyond, billed_cost=1)
    line = line_of(Answer(usage=usage))
    assert (line.cost, line.cost_source, line.work_cost) == (1, "billed", pytest.approx(work))


def test_a_priced_call_pays_for_what_the_model_wrote_and_compares_as_scripted():
    line = line_of(Answer(usage=Usage(500, 400, None, 300)))
    assert (line.cost, line.cost_source) == (pytest.approx(0.1 + 0.04 + 0.6), "priced")
    assert line.work_cost == pytest.approx(0.1 + 0.04 + SCRIPTED * 0.002)


def test_a_refused_call_has_no_usage_and_no_cost():
    line = line_of(Answer("exhausted", Usage(output_tokens=0)))
    assert (line.sent, line.output_tokens, line.cost, line.work_cost) == (False, None, None, None)
