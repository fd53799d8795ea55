"""Calibration against an endpoint whose settings are known."""

import random
from dataclasses import replace

import pytest

from outlast.calibration.describe import profile_warnings
from outlast.calibration.search import last_hit
from outlast.errors import CutShort
from outlast.llm.endpoints.base import Answer
from outlast.llm.endpoints.budget import Budget
from outlast.llm.prompt.messages import Request
from outlast.llm.prompt.usage import Usage
from outlast.llm.providers.prices import Prices
from outlast.llm.providers.profile import Provider
from support.probing import Hidden, survey

RULES = ["block", "breakpoint", "unit"]
ODD = {"block": 48, "minimum": 700}


def profile_of(endpoint, **options):
    result = survey(endpoint, **options)
    assert result.stopped is None
    return Provider.model_validate(result.profile)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("rule", RULES)
def test_it_recovers_random_settings(rule, seed):
    chance = random.Random(f"{rule} {seed}")
    cache = {
        "rule": rule,
        "block": chance.choice([1, 7, 16, 48, 100, 128, 333]),
        "minimum": chance.choice([0, 256, 700, 777, 1024]),
        "first": chance.choice(["tools", "system"]),
        "output": chance.random() < 0.5,
        "last_prompt_only": chance.random() < 0.3,
    }
    if rule == "breakpoint":
        cache["lookback"] = chance.choice([4, 20, 33])
    tokens = {
        "scale": chance.choice([0.83, 1, 1.17, 1.3]),
        "per_request": chance.choice([0, 3, 140]),
        "per_message": chance.randint(1, 9),
        "per_reply": chance.randint(0, 3),
        "per_tool_call": chance.randint(0, 30),
        "per_tool_list": chance.choice([0, 313]),
        "tools_json": chance.choice(["compact", "spaced"]),
    }
    endpoint = Hidden(cache=cache, tokens=tokens, context_limit=9_000)
    result = survey(endpoint)
    found, truth = Provider.model_validate(result.profile), endpoint.truth
    assert found.tokens.model_dump() == truth.tokens.model_dump()
    for key in cache.keys() - {"minimum"}:
        assert result.profile["cache"][key] == cache[key], key
    # Minimums within one block behave alike, and a scale above 1 skips some lengths.
    assert -(-found.cache.minimum // cache["block"]) == pytest.approx(
        -(-cache["minimum"] // cache["block"]), abs=1 if cache["block"] == 1 else 0
    )
    assert result.check.prompt.error == result.check.cached.error == 0
    assert result.calls < 80


@pytest.mark.parametrize("rule", RULES)
def test_chance_misses_do_not_mislead_it(rule):
    cache = profile_of(Hidden(cache={"rule": rule, **ODD, "miss_rate": 0.1})).cache
    assert (cache.rule, cache.block, cache.minimum) == (rule, 48, 700)


def test_a_false_miss_is_overturned():
    unlucky = [50]

    def hits(point):
        return point <= 70 and not (point in unlucky and unlucky.pop())

    assert last_hit(hits, 0, 100) == 70


def test_an_endpoint_that_never_hits_has_no_cache():
    result = survey(Hidden(cache={"rule": "none"}))
    assert result.profile["cache"].keys() == {"rule", "source"}
    assert result.profile["cache"]["rule"] == "none"


def test_a_large_minimum_is_found_in_a_window_that_is_not_listed():
    found = profile_of(Hidden(cache={"minimum": 3072}, context_limit=4096), listed=False)
    assert (found.cache.minimum, found.context_limit) == (3072, 4096)


def test_the_starting_profiles_markers_are_sent_and_its_other_settings_are_marked_as_assumed():
    start = Provider(
        name="claude", quirks={"cache_control": True}, cache={"ttl": 300, "minimum": 4096}
    )
    cache = profile_of(Hidden(cache={"rule": "breakpoint", "minimum": 512}), start=start).cache
    assert (cache.rule, cache.minimum, cache.ttl) == ("breakpoint", 512, 300)
    assert cache.assumed == ("ttl",)


class Silent(Hidden):
    on_hits_too = False

    def send(self, call):
        answer = super().send(call)
        cached = None if self.on_hits_too else answer.usage.cached_tokens or None
        return answer._replace(usage=replace(answer.usage, cached_tokens=cached))


def test_a_server_that_is_silent_on_a_miss_gets_that_quirk():
    found = profile_of(Silent(cache=ODD))
    assert (found.quirks.silent_on_miss, found.cache.minimum) == (True, 700)


def test_unreported_hits_leave_the_cache_out_and_do_not_inflate_the_speed():
    endpoint = Silent(prefill_speed=500)
    endpoint.on_hits_too = True
    result = survey(endpoint)
    assert "cache" not in result.profile
    assert "--enable-prompt-tokens-details" in result.findings.left_out["cache.rule"]
    assert result.profile["prefill_speed"] == 500
    assert result.check.cached is None


@pytest.mark.parametrize("fault", ["drops", "refuses"])
def test_tool_overheads_are_left_out_if_tools_do_not_get_through(fault):
    class Toolless(Hidden):
        def send(self, call):
            if call.request.tools and fault == "refuses":
                return Answer("error", error="tools need --jinja")
            return super().send(call._replace(request=replace(call.request, tools=None)))

    result = survey(Toolless(tokens={"scale": 1.2, "per_message": 6}))
    tokens = result.profile["tokens"]
    assert (tokens["scale"], tokens["per_message"], "per_tool_list" in tokens) == (1.2, 6, False)
    assert {"tokens.per_tool_call", "cache.first"} <= result.findings.left_out.keys()
    assert result.check.prompt.error == 0


def test_a_template_that_demands_alternating_roles_is_still_fitted():
    class Strict(Hidden):
        def send(self, call):
            roles = " ".join(message.role for message in call.request.messages)
            return (
                Answer("error", error="alternate") if "user user" in roles else super().send(call)
            )

    assert survey(Strict(tokens={"per_message": 6, "per_reply": 2})).check.prompt.error == 0


def test_silent_truncation_is_not_taken_for_a_count():
    class Truncating(Hidden):
        def send(self, call):
            request = call.request
            while self.simulator.counter.size(request) > 3000:
                request = Request(request.messages[:-1], request.tools, request.params)
            return self.answer(request, 16)

    result = survey(Truncating(cache={"rule": "none"}), listed=False)
    assert result.check.prompt.error == 0
    assert "context_limit" in result.findings.left_out


def test_the_check_exposes_a_cache_that_changes_its_ways():
    class Fickle(Hidden):
        def send(self, call):
            answer = super().send(call)
            lost = len(self.billed) > 20 and call.request.tools
            return answer._replace(usage=replace(answer.usage, cached_tokens=0)) if lost else answer

    (doubt,) = profile_warnings(survey(Fickle()))
    assert "mispredicted the cached tokens" in doubt


@pytest.mark.parametrize(("ttl", "longest"), [(300, 600), (45, 100), (3600, 7200)])
def test_the_lifetime_is_found_on_request(ttl, longest):
    assert profile_of(Hidden(cache={"ttl": ttl}), lifetime=longest).cache.ttl == ttl


def test_a_lifetime_beyond_the_longest_pause_is_left_out():
    result = survey(Hidden(cache={"ttl": 900}), lifetime=600)
    assert "ttl" not in result.profile["cache"]
    assert "outlived 600 s" in result.findings.left_out["cache.ttl"]


def test_the_prefill_speed_is_the_slope_and_an_instant_server_has_none():
    assert profile_of(Hidden(prefill_speed=2400)).prefill_speed == 2400
    assert profile_of(Hidden()).prefill_speed is None


def test_an_unlisted_window_costs_no_tokens():
    listed, unlisted = Hidden(context_limit=200_000), Hidden(context_limit=200_000)
    survey(listed)
    assert profile_of(unlisted, listed=False).context_limit == 200_000
    assert unlisted.billed == listed.billed


@pytest.mark.parametrize("cap", [0.0001, 0.006, 0.02, 0.05])
def test_it_never_passes_the_cost_cap(cap):
    prices = Prices(input=2, cached=0.2, cache_write=2.5, output=10)
    endpoint = Hidden(
        cache={"rule": "breakpoint", **ODD}, tokens={"scale": 1.6, "per_request": 400}
    )
    try:
        stopped = survey(endpoint, start=Provider(prices=prices), budget=Budget(cap)).stopped
    except CutShort as error:
        stopped = str(error)
    assert "--max-cost" in stopped
    assert sum(prices.cost(Usage(*call)) for call in endpoint.billed) <= cap


def test_attempts_that_may_have_been_billed_count_against_the_budget():
    class Cut(Hidden):
        attempts = 0

        def send(self, call):
            self.attempts += 1
            while call.afford_again():
                self.attempts += 1
            return Answer("error", error="the call broke off")

    endpoint, budget = Cut(), Budget(max_tokens=10_000)
    with pytest.raises(CutShort, match="broke off"):
        survey(endpoint, budget=budget)
    assert 1 < endpoint.attempts < 10
    assert 8_000 < budget.used.tokens <= 10_000
