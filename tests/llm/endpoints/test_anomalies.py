import random
from types import SimpleNamespace

import pytest

from outlast.llm.endpoints.anomalies import AnomalyDetector
from outlast.llm.endpoints.base import Answer
from outlast.llm.prompt.filler import generate
from outlast.llm.prompt.messages import Tools
from outlast.llm.prompt.usage import Usage
from outlast.llm.providers.load import load_provider
from outlast.llm.providers.profile import Provider
from support.mocking import call_of, say

TOOLS = Tools.of([{"type": "function", "function": {"description": generate("tools", 300)}}])


class Shown(AnomalyDetector):
    """A watch in front of an endpoint that gives whatever answer the test has in mind."""

    def __init__(self, provider):
        super().__init__(provider, SimpleNamespace(send=lambda call: self.answer))

    def review(self, conversation, call, answer):
        self.answer = answer
        return self.send(call._replace(conversation=conversation))


def user(tokens, seed=0):
    return say("user", generate(seed, tokens))


def growing(turns, size=500):
    messages = [user(size, turn) for turn in range(turns)]
    return [messages[: turn + 1] for turn in range(turns)]


def show(watch, messages, count=lambda local: local, cached=0, conversation="main", **more):
    call = call_of(*messages, **more)
    usage = Usage(count(call.forecast.prompt_tokens), cached)
    return watch.review(conversation, call, Answer(usage=usage))


def first_alarm(prompts, count):
    watch = Shown(Provider())
    statuses = [show(watch, messages, count).status for messages in prompts]
    return statuses.index("exhausted") + 1 if "exhausted" in statuses else None


@pytest.mark.parametrize(("scale", "overhead"), [(1, 0), (1.3, 0), (0.8, 0), (2, 0), (1.2, 900)])
def test_the_expected_prompt_follows_the_endpoint(scale, overhead):
    watch = Shown(Provider())
    assert watch.expected_prompt(4000) == 4000
    for messages in growing(3):
        show(watch, messages, lambda local: round(local * scale + overhead))
    assert watch.expected_prompt(4000) == pytest.approx(4000 * scale + overhead, abs=4)


@pytest.mark.parametrize(("first", "scale"), [(5000, 0.85), (5000, 1.5), (100, 0.7)])
def test_one_report_is_enough_to_scale_by(first, scale):
    watch = Shown(Provider())
    show(watch, [user(first)], lambda local: round(local * scale))
    assert watch.expected_prompt(10_000) == pytest.approx(10_000 * scale, rel=0.01)


def test_a_large_overhead_on_a_tiny_prompt_is_not_multiplied():
    watch = Shown(Provider())
    show(watch, [user(20)], lambda local: local + 700)
    assert watch.expected_prompt(30_000) == 30_700


@pytest.mark.parametrize("window", [2048, 4096])
def test_a_count_held_at_the_window_is_caught_at_once(window):
    turn = (window - 3) // 504 + 1
    assert first_alarm(growing(12), lambda local: min(local, window)) == turn


def test_a_cut_as_small_as_tokenizers_differ_by_shows_one_call_late():
    assert first_alarm(growing(12), lambda local: min(local, 6 * 504 - 24)) == 7


def test_dropping_the_oldest_messages_is_truncation():
    assert first_alarm(growing(12), lambda local: min(local, 4 * 504 + 3)) == 5


def test_a_first_prompt_cut_to_a_fraction_is_truncation_and_keeps_its_usage():
    answer = show(Shown(Provider()), [user(9000)], lambda local: 2050)
    assert (answer.status, answer.usage.prompt_tokens) == ("exhausted", 2050)
    assert "truncation" in answer.error


def test_truncation_is_caught_under_an_arm_that_edits():
    prompts = [[*messages, user(50, "reminder")] for messages in growing(12)]
    assert first_alarm(prompts, lambda local: min(local, 2100)) == 5


@pytest.mark.parametrize(("passing", "caught"), [(50, 5), (2000, 10)])
def test_so_is_a_count_that_wavers_below_the_window(passing, caught):
    # The window is full from turn 5. Much that comes and goes hides that until 40% is missing.
    prompts = [[*messages, user(passing, len(messages) + 99)] for messages in growing(20)]
    window = 4 * 504 + passing + 100
    assert first_alarm(prompts, lambda local: min(local, window - local % 53)) == caught


@pytest.mark.parametrize("seed", range(12))
def test_no_alarm_for_edits_on_an_honest_endpoint_with_another_tokenizer(seed):
    chance = random.Random(seed)
    scale, watch, history = chance.uniform(0.8, 1.4), Shown(Provider()), []
    for turn in range(25):
        size = chance.choice([3, 40, 300, 1500])
        history.append((user(size, turn), size * scale * chance.uniform(0.85, 1.25) + 5))
        if chance.random() < 0.4:
            del history[chance.randrange(len(history)) : -1]
        total = round(sum(weight for _, weight in history))
        messages = [message for message, _ in history]
        assert show(watch, messages, lambda local, total=total: total).status == "ok"


def test_no_alarm_for_what_a_template_may_leave_out_or_write_shorter():
    function = {"name": "edit", "arguments": generate(1, 900)}
    edit = say("assistant", "", tool_calls=[{"id": "c", "function": function}])
    thinking = say("assistant", "Yes", reasoning_content=generate(2, 400))
    hindi = say("user", "यह एक परीक्षण वाक्य है। " * 80)
    for before, added, counts in [
        ([user(100)], edit, (107, 111)),
        ([user(100), thinking], user(100, 1), (512, 216)),
        ([user(100)], hindi, (107, 600)),
    ]:
        reported = iter(counts)
        assert first_alarm([before, [*before, added]], lambda _, r=reported: next(r)) is None


def test_conversations_are_watched_apart():
    watch = Shown(Provider())
    for messages in growing(4):
        assert show(watch, messages).status == "ok"
        assert show(watch, messages[:1], conversation="sub-agent").status == "ok"
    assert watch.warnings() == []


def cached_counts(name, reported):
    watch, counts = Shown(load_provider(name)), []
    for index, cached in enumerate(reported):
        call = call_of(user(2000))
        call = call._replace(forecast=call.forecast._replace(cached_tokens=1900 * bool(index)))
        counts.append(watch.review("main", call, Answer(usage=Usage(2007, cached))).usage)
    return [usage.cached_tokens for usage in counts], " ".join(watch.warnings())


def test_silence_is_a_miss_only_where_a_hit_would_have_been_reported():
    assert cached_counts("groq", [None, None, 1900]) == ([0, 0, 1900], "")
    assert cached_counts("sglang", [None, 1900, None]) == ([0, 1900, 0], "")
    assert cached_counts("generic", [None, 1900, None]) == ([None, 1900, None], "")
    counts, warning = cached_counts("sglang", [None, None])
    assert counts == [0, None] and "--enable-cache-report" in warning


@pytest.mark.parametrize("scale", [1, 1.3])
@pytest.mark.parametrize(("tool_tokens", "warned"), [(0, True), (170, False), (320, False)])
def test_dropped_tool_definitions(scale, tool_tokens, warned):
    watch = Shown(Provider())
    for messages in growing(3, 300):
        count = round(scale * (304 * len(messages) + tool_tokens))
        assert show(watch, messages, lambda _, n=count: n, tools=TOOLS).status == "ok"
    assert any("tool definitions" in warning for warning in watch.warnings()) == warned


@pytest.mark.parametrize(("cached", "warned"), [(0, False), (78, False), (448, True)])
def test_a_warm_start(cached, warned):
    watch = Shown(Provider())
    show(watch, [user(500)], cached=cached)
    assert any("started warm" in warning for warning in watch.warnings()) == warned


def test_other_warnings():
    watch = Shown(Provider(cache={"minimum": 1024, "ttl": 60}))
    show(watch, [user(500)])
    call = call_of(user(500))
    call = call._replace(forecast=call.forecast._replace(cached_tokens=448))
    watch.review("main", call, Answer(exchange={"waited_ms": 61_000}))
    uncounted, small, throttled = watch.warnings()
    assert "1 of 2 replies had no token counts" in uncounted
    assert "below 1,024" in small
    assert "longer than the cache lives (60 s)" in throttled
