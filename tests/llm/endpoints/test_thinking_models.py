"""Runs against a model that thinks: under a cap, in probes and summaries, and with odd bills."""

import json
import threading
import time

import pytest
import respx

from outlast.bench.runner.execution.run import execute, overspent
from outlast.bench.runner.settings import Settings
from support.mocking import BASE_URL, URL
from support.playing import plan_for, play, saved

CHAT = "system: Be brief.\nturns: [{repeat: 4, user: Hello, reply: Hi}]\n"
FAN_OUT = """
    system: Be brief.
    fan_out: {lanes: 1, copies: 16, concurrency: 16, warm_up: false}
    turns: [{user: Hello, reply: Hi}]
"""
FACTS = """
    system: Be brief.
    facts: {port: {statement: The port is 8123., question: Which port?, answer: "8123"}}
    turns:
      - {user: Hello, plant: [port], reply: Hi}
      - {user: Go on, ask: [port], reply: OK}
"""
PRICE = "0,0,6"  # so that 20,000 tokens of thought cost $0.12


@pytest.fixture
def model(httpx2_mock):
    def start(thinks, *, bounded=False, says="8123", pause=0, **usage):
        def respond(request):
            limit = json.loads(request.content)["max_tokens"]
            thought = thinks(len(bills))
            cut = bounded and limit <= thought
            output = limit if cut else thought + 1
            bills.append(output * 6 / 1e6)
            time.sleep(pause)
            message = {"role": "assistant", "content": "" if cut else says}
            choice = {"message": message, "finish_reason": "length" if cut else "stop"}
            counts = {"prompt_tokens": len(request.content) // 4, "completion_tokens": output}
            return respx.MockResponse(200, json={"choices": [choice], "usage": counts | usage})

        httpx2_mock.post(URL).mock(side_effect=respond)
        return bills

    bills = []
    return start


def capped(scenario, cap, **settings):
    settings = {"arms": ("prefix",), "price": PRICE, "base_url": BASE_URL, **settings}
    return execute(
        plan_for(Settings(scenarios=(saved(scenario, ".yaml"),), max_cost=cap, **settings))
    )


@pytest.mark.parametrize("first", [20_000, 0])
def test_the_cap_is_passed_by_one_call_at_most(model, first):
    bills = model(lambda call: 20_000 if call else first, pause=0.005)
    run = capped(CHAT, 0.30, jobs=16, repeats=16)
    assert 0.2 < sum(bills) <= 0.30
    assert {trial.end.status for trial in run.trials} == {"budget"}


def test_a_fan_out_that_thinks_past_the_cap_ends_the_run_and_says_so(model):
    bills = model(lambda call: 20_000)
    run = capped(FAN_OUT, 0.30, repeats=2)
    assert len(bills) == 16 and "passed --max-cost 0.3: $1.92" in overspent(run)


def test_calls_run_together_while_the_cap_is_far(model):
    every = threading.Barrier(16, timeout=10)  # it breaks unless all are in flight

    def thinks(call):
        every.wait()
        return 20_000

    bills = model(thinks)
    calls = capped(FAN_OUT, 100).trials[0].calls
    assert len(bills) == 16 and sum(call.budget_cost for call in calls) == pytest.approx(sum(bills))


def test_a_run_that_passes_its_cap_with_its_last_call_says_so(cli, model):
    model(lambda call: 90_000 if call == 3 else 0)
    flags = ("--arm", "prefix", "--base-url", BASE_URL, "--price", PRICE, "--max-cost", 0.30)
    printed = cli("run", saved(CHAT, ".yaml"), *flags)
    assert printed.code == 3 and "passed --max-cost 0.3: $0.54" in printed.err


def test_xai_reserves_for_reasoning_before_it_has_seen_any(httpx2_mock):
    run = capped(CHAT, 0.04, providers=("xai",))
    assert (
        not run.trials[0].calls and run.trials[0].end.status == "budget" and overspent(run) is None
    )


def test_a_bill_of_zero_counts_at_the_known_price(model):
    bills = model(lambda call: 20_000, cost=0)
    (trial,) = capped(CHAT, 0.30).trials
    assert (len(bills), trial.end.status) == (2, "budget")
    assert any("billed $0" in warning for warning in trial.end.warnings)


@pytest.mark.parametrize(("thinks", "recalled"), [(3_000, True), (50_000, None)])
def test_a_probe_has_room_to_think_and_is_unknown_if_that_runs_out(model, thinks, recalled):
    model(lambda call: thinks, bounded=True)
    played = play(FACTS, base_url=BASE_URL, probe=True)
    assert [call.recalled for call in played.calls if call.purpose == "probe"] == [recalled]
    assert any("cut off 1 of the probe" in w for w in played.end.warnings) == (recalled is None)


def test_a_summary_has_room_to_think_but_not_to_run_long(model):
    arm = """
        from outlast import Arm, Note

        class Summarising(Arm):
            def __call__(self, context, env):
                if env.turn < 4:
                    return context
                return context.append(Note(env.complete(context, 10) or "failed"))
    """
    model(lambda call: 3_000, bounded=True, says="word " * 100)
    summary = play(CHAT, arm, base_url=BASE_URL).prompts[-1][-1]["content"]
    assert summary.split().count("word") in (9, 10)
