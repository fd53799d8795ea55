"""Tokens, dollars, misses and the gate."""

from datetime import UTC, datetime, timedelta

import pytest

import outlast
from outlast.diagnosis.explain.explain import explain
from support.playing import reference_encoding
from support.traces import chat, said, save, session, system, used, user

ENCODING = reference_encoding()
LONG = "The ledger closes at midnight. " * 300
U1, A1, U2 = user(f"Why is it short? {LONG}"), said(f"It rounds. {LONG}"), user("Fix it.")
TURN = [said("Done."), user("Thanks.")]
CALLS = [chat(system(), U1, *[A1, U2] * turns) for turns in range(4)]
EDITED = [
    chat(system(), U1, A1, U2, tools=[]),
    chat(system(), U1, said(f"See: {A1['content']}"), U2, *TURN, tools=[]),
]


def size(*messages):
    return sum(4 + len(ENCODING.encode(message["content"])) for message in messages)


@pytest.fixture
def provider(write):
    def profile(cache, prices="{input: 3, cached: 1, cache_write: 5, output: 9}"):
        return write("provider.yaml", f"cache: {cache}\nprices: {prices}")

    return profile


def test_a_break_is_priced_by_what_had_been_sent_before(provider):
    [found] = explain(save(EDITED), provider("{block: 1}")).breaks
    kept = size(system(), U1) + 3  # the head of the edited message is the same
    assert found.prompt_tokens == size(*EDITED[1]["messages"]) + 3
    assert found.position == pytest.approx(kept / found.prompt_tokens)
    assert found.reread_tokens == size(*EDITED[0]["messages"]) + 3 - kept
    assert found.cost == pytest.approx(found.reread_tokens * (3 - 1) / 1e6)
    assert found.predicted


def test_with_breakpoints_an_edit_loses_everything_and_is_written_again(provider):
    [found] = explain(save(EDITED), provider("{rule: breakpoint}")).breaks
    assert found.reread_tokens == size(*EDITED[0]["messages"]) + 3
    assert found.cost == pytest.approx(found.reread_tokens * (5 - 1) / 1e6)


@pytest.mark.parametrize("cache", ["{rule: none}", "{minimum: 100k}", "{ttl: 1m}"])
def test_a_break_is_free_where_nothing_would_have_been_cached(provider, cache):
    trace = [{"request": body, "time": 100 * at} for at, body in enumerate(EDITED)]
    assert explain(save(trace), provider(cache)).breaks[0].cost == 0


def test_without_prices_the_cost_is_unknown(cli, write):
    printed = cli("explain", save(EDITED), "--provider", write("bare.yaml", "name: bare"))
    assert "tokens re-read, ?" in printed.out
    assert explain("trace.jsonl", "bare.yaml").causes[0].cost is None


def test_another_effort_loses_the_whole_prompt():
    [found] = explain(save([CALLS[1], {**CALLS[2], "reasoning_effort": "low"}])).breaks
    assert found.position == 0
    assert found.reread_tokens > size(*CALLS[1]["messages"])


def test_recorded_usage_overrules_the_prediction():
    first, second = (size(*body["messages"]) + 3 for body in EDITED)
    found = explain(save([used(EDITED[0], first, 0), used(EDITED[1], second, 1000)]))
    assert [(b.reread_tokens, b.predicted) for b in found.breaks] == [(first - 1000, False)]
    assert found.misses == []
    assert found.uncached_share == pytest.approx(1 - 1000 / (first + second))


def test_misses_and_expiry_are_told_apart():
    trace = [
        used(CALLS[0], 2048, 0, "2026-03-04T10:00:00Z"),
        used(CALLS[1], 4096, 0, "2026-03-04T11:00:20+01:00"),
        used(CALLS[2], 6144, 3968, 1772618460),  # rounded down by the provider
        used(CALLS[3], 8192, 2048, 1772622060_000),
    ]
    found = explain(save(trace))
    assert [(m.request, m.cause, m.reread_tokens, m.idle_seconds) for m in found.misses] == [
        (1, "provider-miss", 2048, 20),
        (3, "expiry", 4096, 3600),
    ]
    assert (found.breaks, found.appends) == ([], 3)
    assert [(total.cause, total.cost) for total in explain("trace.jsonl", "generic").causes] == [
        ("expiry", pytest.approx(4096 * (0.14 - 0.028) / 1e6)),
        ("provider-miss", pytest.approx(2048 * (0.14 - 0.028) / 1e6)),
    ]
    assert [(d.from_tokens, d.calls, d.reread_tokens) for d in found.depths] == [
        (0, 3, 2048),
        (8000, 1, 4096),
    ]


def test_a_pause_within_the_profiles_lifetime_is_no_expiry(provider):
    trace = save([used(CALLS[0], 2048, 0, 0), used(CALLS[1], 4096, 0, 1800)])
    assert [miss.cause for miss in explain(trace, provider("{ttl: 1h}")).misses] == [
        "provider-miss"
    ]


def test_a_prompt_below_the_usual_minimum_is_no_miss(provider):
    trace = save([used(CALLS[0], 640, 0), used(CALLS[1], 900, 0)])
    assert explain(trace).misses == []
    assert len(explain(trace, provider("{minimum: 0}")).misses) == 1


def test_a_retry_of_a_refused_call_is_no_miss():
    refused = {"request": CALLS[1], "response": {"error": {"message": "slow down"}}, "status": 429}
    found = explain(save([used(CALLS[0], 2048, 0), refused, used(CALLS[1], 4096, 2048)]))
    assert (found.findings, found.conversations) == ([], 1)


def test_each_request_is_priced_as_its_own_model():
    def costs(*models, **flags):
        trace = [
            used(body | {"model": model}, size, 0)
            for n, model in enumerate(models)
            for body, size in (
                (chat(user(f"Task {n}")), 5120),
                (chat(user(f"Task {n}"), *TURN), 6000),
            )
        ]
        return [miss["cost"] for miss in outlast.explain(trace, **flags)["misses"]]

    mini, large = 5120 * (0.25 - 0.025) / 1e6, 5120 * (2.5 - 0.25) / 1e6
    assert costs("gpt-5-mini", "openai/gpt-5.4", "mine") == pytest.approx([mini, large, None])
    assert costs("gpt-5-mini", "mine", model="gpt-5.4") == pytest.approx([large, large])
    assert costs("gpt-5-mini", "gpt-5.4", provider="openai") == pytest.approx([mini, large])
    assert costs("gpt-5-mini", provider="generic") == pytest.approx([5120 * 0.112 / 1e6])


def test_a_deployment_is_priced_as_the_model_that_answered(cli, write):
    trace = [used(CALLS[0], 5000, 0), used(CALLS[1], 6000, 5000)]
    for record in trace:
        record["response"]["usage"]["completion_tokens"] = 100
    assert "No rates are known for m." in cli("explain", save(trace)).out
    rates = write("prices.yaml", "m: {input: 2, cached: 1, output: 10}")
    assert outlast.explain(trace, prices=rates)["cost"] == pytest.approx(0.012 + 0.005 + 0.002)
    for record in trace:
        record["response"]["model"] = "gpt-5.4-2026-03-05"
    assert outlast.explain(trace)["cost"] == pytest.approx((6000 * 2.5 + 1250 + 200 * 15) / 1e6)


def test_the_report_opens_with_the_totals_and_folds_repeats(cli):
    save(session(1, ["clock"], calls=40))
    short, whole = (cli("explain", "trace.jsonl", *flags).out for flags in ([], ["--all"]))
    assert (short.count("break, clock"), whole.count("break, clock")) == (1, 39)
    assert short.index("40 requests") < short.index("re-read tokens") < short.index("break, clock")
    assert "and 30 more" in short


def test_without_usage_it_speaks_of_structure_only(cli):
    found = cli("explain", save(CALLS), "--format", "json").json
    assert (found["misses"], found["uncached_share"], found["append_share"]) == ([], None, 1)
    assert "structure only" in cli("explain", "trace.jsonl").out


def test_keys_part_where_the_prompts_do(cli):
    first, second = cli("explain", save(EDITED), "--keys", "--format", "json").json["keys"]
    assert [a == b for a, b in zip(first, second, strict=False)] == [True] * 4 + [False] * 2
    assert first[0] in cli("explain", "trace.jsonl", "--keys").out


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        ("", 0),
        ("--fail-on break", 1),
        ("--fail-on miss", 0),
        ("--fail-on clock,edited", 1),
        ("--fail-on clock", 0),
        ("--fail-on any --allow edited", 0),
        ("--fail-on any --allow compaction", 1),
        ("--fail-on clok", 2),
        ("--allow edited", 2),
        ("--output trace.jsonl", 2),
    ],
)
def test_the_gate(cli, flags, code):
    assert cli("explain", save(EDITED), *flags.split()).code == code


def test_a_trace_can_be_data_and_says_whether_it_passed():
    assert outlast.explain(EDITED) == outlast.explain(save(EDITED))
    assert "passed" not in outlast.explain(EDITED)
    assert [outlast.explain(t, fail_on="any")["passed"] for t in (EDITED, CALLS)] == [False, True]
    with pytest.raises(outlast.OutlastError, match=r"trace\[1\]: "):
        outlast.explain([CALLS[0], {"messages": [object()]}])


def test_data_may_hold_an_sdks_objects():
    from openai.types.chat import ChatCompletion, ChatCompletionMessage

    reply, start = ChatCompletionMessage.construct(**A1), datetime(2026, 3, 4, tzinfo=UTC)
    calls = [used(CALLS[0], 2048, 0, start), used(CALLS[1], 4096, 0, start + timedelta(hours=1))]
    calls[1] |= {"request": chat(system(), U1, reply, U2)}
    calls[1] |= {"response": ChatCompletion.construct(**calls[1]["response"])}
    assert [miss["idle_seconds"] for miss in outlast.explain(calls)["misses"]] == [3600]


def test_a_run_has_the_breaks_of_its_table(cli, write):
    scenario = write(
        "plan.yaml",
        """
        system: {tokens: 300}
        files: {a.py: {tokens: 400}}
        turns:
          - {repeat: 4, user: Go on., reminder: Plan only., steps: [{read: a.py}], reply: Done.}
        """,
    )
    arms = ["prefix", "reminder-inline", "drop-clean-reads"]
    flags = [word for arm in arms for word in ("--arm", arm)]
    trials = cli("run", scenario, *flags, "--out", "run", "--format", "json").json["trials"]
    found = explain("run")
    assert found.requests == sum(trial["calls"] for trial in trials)
    assert (found.conversations, found.misses) == (3, [])
    causes = {arm: [b.cause for b in found.breaks if f"/ {arm} /" in b.trial] for arm in arms}
    assert {trial["arm"]: trial["breaks"] for trial in trials} == {
        arm: len(named) for arm, named in causes.items()
    }
    assert causes["reminder-inline"] == ["reminder-removed"] * 3
    assert causes["drop-clean-reads"] == ["result-pruned"] * 3
