"""Each word is one token, a message adds 4 (3 of them before its text) and a request adds 3."""

from dataclasses import replace

import pytest

from outlast.llm.prompt.messages import Message, Request, Tools
from outlast.llm.providers.dialect import with_marker
from outlast.llm.providers.profile import CacheRule, Provider
from outlast.llm.simulator.cache import Simulator

RULES = ["block", "breakpoint", "unit"]


def say(role, **words):
    return Message.of({"role": role, "content": "".join(f" {w}" * n for w, n in words.items())})


def ask(*messages, tools=None, **params):
    return Request(messages, tools, {"model": "m", **params})


SYSTEM, USER = say("system", a=96), say("user", b=196)  # they end at 100 and 300
REPLY, MORE = say("assistant", c=46), say("user", d=46)  # and these at 350 and 400
FIRST, SECOND = ask(SYSTEM, USER), ask(SYSTEM, USER, REPLY, MORE)
EDITED = ask(SYSTEM, say("user", b=100, x=96))
OTHER = ask(say("system", y=96), USER)


def forecasts(requests, *, times=None, takes=0, seed=0, speed=None, **settings):
    provider = Provider(cache=CacheRule(**{"block": 1, **settings}), prefill_speed=speed)
    simulator = Simulator(provider, seed=seed)
    for request, now in zip(requests, times or range(len(requests)), strict=True):
        yield (forecast := simulator.read(request, now))
        simulator.write(forecast, REPLY, now + takes)


def cached(*requests, **settings):
    return [forecast.cached_tokens for forecast in forecasts(requests, **settings)]


def test_block_reads_the_shared_prefix_rounded_down():
    assert cached(FIRST, SECOND, EDITED) == [0, 303, 203]
    assert cached(FIRST, SECOND, EDITED, block=48) == [0, 288, 192]


def test_block_computes_the_last_token_of_a_resend():
    assert cached(FIRST, FIRST) == [0, 302]


def test_block_forgets_the_tail_of_the_least_recently_used_prompt_first():
    # OTHER shares 3 tokens and adds 300, so 103 of FIRST's have to go.
    assert cached(FIRST, OTHER, FIRST, capacity=500) == [0, 3, 200]


def test_the_default_capacity_is_four_windows():
    simulator = Simulator(Provider(cache=CacheRule(block=1)), limit=125)
    for request in (FIRST, OTHER):
        simulator.write(simulator.read(request, 0), None, 0)
    assert simulator.read(FIRST, 0).cached_tokens == 200


def test_one_slot_holds_only_the_last_prompt():
    assert cached(FIRST, OTHER, FIRST, last_prompt_only=True) == [0, 3, 3]


def test_breakpoint_reads_what_the_last_call_read_and_wrote():
    seen = forecasts([FIRST, SECOND, EDITED], rule="breakpoint")
    assert [(f.cached_tokens, f.cache_write_tokens) for f in seen] == [
        (0, 300),
        (300, 100),
        (0, 300),
    ]


def test_a_marker_saves_the_prefix_before_an_edit_and_nothing_after_it_is_written():
    marked = [ask(with_marker(SYSTEM), request.messages[1]) for request in (FIRST, EDITED)]
    seen = forecasts(marked, rule="breakpoint")
    assert [(f.cached_tokens, f.cache_write_tokens) for f in seen] == [(0, 100), (100, 0)]


def test_a_marker_on_a_content_part_ends_there():
    def parts(ending):
        opening = {"type": "text", "text": " b" * 50, "cache_control": {"type": "ephemeral"}}
        content = [opening, {"type": "text", "text": ending}]
        return ask(SYSTEM, Message.of({"role": "user", "content": content}))

    assert cached(parts(" x"), parts(" y"), rule="breakpoint") == [0, 153]


@pytest.mark.parametrize(("added", "hit"), [(19, 300), (20, 0)])
def test_a_breakpoint_searches_twenty_positions_counting_its_own(added, hit):
    assert cached(FIRST, ask(SYSTEM, USER, *[MORE] * added), rule="breakpoint") == [0, hit]


def test_a_run_of_tool_results_is_one_position():
    results = [say("tool", e=5)] * 30
    assert cached(FIRST, ask(SYSTEM, USER, REPLY, *results), rule="breakpoint") == [0, 300]


def test_unit_hits_a_common_prefix_only_once_a_divergence_was_seen():
    b, c, d = (ask(SYSTEM, say("user", b=100, **{word: 9})) for word in "xyz")
    assert cached(b, c, d, rule="unit") == [0, 0, 203]


@pytest.mark.parametrize("rule", RULES)
class TestEveryRule:
    def test_a_prefix_under_the_minimum_never_hits(self, rule):
        assert cached(FIRST, SECOND, rule=rule, block=50, minimum=300) == [0, 300]
        assert cached(FIRST, SECOND, rule=rule, block=50, minimum=301) == [0, 0]

    def test_the_lifetime_counts_from_the_last_use(self, rule):
        hits = cached(*[FIRST] * 4, times=[0, 299, 598, 899], rule=rule, block=50, ttl="5m")
        assert hits == [0, 300, 300, 0]

    def test_calls_launched_together_all_miss(self, rule):
        hits = cached(*[FIRST] * 4, times=[0, 0, 1.9, 2], takes=2, rule=rule, block=50)
        assert hits == [0, 0, 0, 300]

    def test_output_is_cached_only_if_the_profile_says_so(self, rule):
        assert cached(FIRST, SECOND, rule=rule, block=50, output=True) == [0, 350]
        assert cached(FIRST, SECOND, rule=rule, block=50) == [0, 300]

    def test_a_scripted_reply_gains_nothing_from_cached_output(self, rule):
        scripted = ask(SYSTEM, USER, say("assistant", z=46), MORE)
        assert cached(FIRST, scripted, rule=rule, block=50, output=True) == [0, 300]

    def test_models_and_the_isolation_field_keep_caches_apart(self, rule):
        def second(**params):
            again = ask(SYSTEM, USER, **params)
            return cached(FIRST, again, rule=rule, block=50, isolation_field="cache_salt")[1]

        assert (second(model="other"), second(cache_salt="x"), second(user="x")) == (0, 0, 300)

    def test_misses_come_at_their_rate_and_from_the_seed(self, rule):
        def draw(seed):
            return cached(*[FIRST] * 401, rule=rule, block=50, miss_rate=0.25, seed=seed)[1:]

        assert set(draw(1)) == {0, 300}
        assert 74 <= draw(1).count(0) <= 126  # 100, within three standard deviations
        assert draw(1) == draw(1) != draw(2)


def test_new_tools_spare_the_system_prompt_only_if_it_comes_first():
    one, two = (replace(FIRST, tools=Tools.of([{"name": name}])) for name in "xy")
    assert cached(one, two, block=50, first="system") == [0, 100]
    assert cached(one, two, block=50, first="tools") == [0, 0]


def test_no_cache_still_knows_what_could_have_been_reused():
    seen = forecasts([FIRST, SECOND], rule="none")
    assert [(f.cached_tokens, f.reusable_tokens) for f in seen] == [(0, 0), (0, 303)]


def test_time_to_first_token_is_the_uncached_tokens_at_the_prefill_speed():
    assert [f.ttft_ms for f in forecasts([FIRST, SECOND], speed=100)] == pytest.approx([3030, 1000])
    assert [f.ttft_ms for f in forecasts([FIRST])] == [None]


# Before any shortfall, SECOND reads all 303 tokens of FIRST under `block`, and under the other
# rules the 300 up to the end of its last message.
@pytest.mark.parametrize(("rule", "shared"), [("block", 303), ("breakpoint", 300), ("unit", 300)])
class TestShortfall:
    def test_it_is_taken_off_every_hit(self, rule, shared):
        hits = cached(FIRST, SECOND, ask(*SECOND.messages, REPLY, MORE), rule=rule, shortfall=70)
        assert hits == [0, shared - 70, shared + 100 - 70]

    def test_what_is_left_is_rounded_down_to_whole_blocks(self, rule, shared):
        # 233 and 230 both hold four blocks of 50. Rounding first would leave 230.
        assert cached(FIRST, SECOND, rule=rule, shortfall=70, block=50) == [0, 200]

    def test_what_is_left_must_reach_the_minimum(self, rule, shared):
        left = shared - 70
        assert cached(FIRST, SECOND, rule=rule, shortfall=70, minimum=left) == [0, left]
        assert cached(FIRST, SECOND, rule=rule, shortfall=70, minimum=left + 1) == [0, 0]

    def test_a_hit_never_falls_below_zero(self, rule, shared):
        assert cached(FIRST, SECOND, rule=rule, shortfall=shared + 1) == [0, 0]


def test_a_breakpoint_writes_its_shortfall_again():
    _, second = forecasts([FIRST, SECOND], rule="breakpoint", shortfall=70)
    assert (second.cached_tokens, second.cache_write_tokens) == (300 - 70, 400 - 230)
