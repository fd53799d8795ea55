"""ToolRecall's published figures, and what the bundled scenarios are there to show."""

import pytest

from support.playing import play


def test_full_history_grows_as_published_and_is_exhausted_at_turn_16():
    played = play("review")
    prompts = {call.turn: call.prompt_tokens for call in played.steps}
    published = {1: 7_609, 5: 40_022, 10: 80_543, 15: 121_056}
    assert {turn: prompts[turn] for turn in published} == pytest.approx(published, rel=0.01)
    assert (played.end.status, played.calls[-1].turn) == ("exhausted", 16)


def test_dropping_clean_reads_grows_as_published_and_finishes():
    steps = play("review", "drop-clean-reads").steps
    assert len(steps) == 200
    growth = (steps[-1].prompt_tokens - steps[0].prompt_tokens) / 199
    assert growth == pytest.approx(558, rel=0.03)


def test_the_verdict_on_review(cli):
    assert "Verdict: ship dedupe-reads." in cli("run", "review").out


def test_an_inline_reminder_breaks_the_cache_on_each_turn_after_one():
    with_reminder = [*range(2, 14), *range(20, 24)]
    broken = [
        call.turn for call in play("plan-mode", "reminder-inline").calls if call.break_section
    ]
    assert broken == [turn + 1 for turn in with_reminder if turn < 23]


@pytest.mark.parametrize("arm", ["prefix", "reminder-in-own-message"])
def test_other_reminders_never_break_it(arm):
    played = play("plan-mode", arm)
    assert (played.breaks, played.lost) == ([], {})


@pytest.mark.parametrize("arm", ["stable-paths", "volatile-last"])
def test_later_copies_of_a_fan_out_are_cached(arm):
    played = play("fan-out", arm)
    later = [call for call in played.calls if not call.conversation.endswith("copy-1")]
    assert len(later) == 38
    assert min(call.cached_tokens / call.prompt_tokens for call in later) > 0.9
    assert played.lost == {}


def test_a_clock_breaks_every_call_unless_it_is_moved():
    assert play("clock", turns=3).breaks == list(range(2, 10))
    moved = play("clock", "volatile-last", turns=3)
    assert (moved.breaks, moved.lost) == ([], {})
