"""What the `hindsight` arm sends."""

from itertools import pairwise

import pytest

from support.playing import play

TWO_FILES = """
    files: {a.py: {tokens: 2000}, b.py: {tokens: 2000}}
    turns:
      - {user: one, steps: [read: a.py], reply: ok}
      - {user: two, steps: [read: b.py], reply: ok}
      - {user: three, needs: a.py, reply: ok}
"""


def test_it_holds_a_file_for_a_later_need_unless_the_window_is_too_small():
    roomy, tight = (play(TWO_FILES, "hindsight", context_limit=n) for n in (9000, 3000))
    assert (roomy.total("rereads"), tight.total("rereads")) == (0, 1)
    assert (tight.end.status, tight.lost) == ("completed", {})


def test_it_holds_the_cheapest_carrier_of_what_is_quoted():
    scenario = """
        turns:
          - user: go
            steps:
              - {id: small, run: head, output: {tokens: 100}}
              - {id: large, run: cat, output: {tokens: 5000}}
              - {run: ls}
              - {run: ls}
              - {run: grep, uses: [[large, small]]}
            reply: ok
    """
    quoting = play(scenario, "hindsight").steps[4]
    assert (quoting.missing, 100 < quoting.prompt_tokens < 300) == (False, True)


def test_it_says_when_nothing_can_fit():
    end = play(TWO_FILES, "hindsight", context_limit=1500).end
    assert (end.status, end.bound) == ("exhausted", None)
    assert "cannot fit this window" in end.warnings[0]


def test_it_cuts_where_that_does_not_pay_if_the_window_is_full():
    scenario = (
        "turns:\n  - {repeat: 9, user: go, steps: [{run: ls, output: {tokens: 900}}], reply: ok}"
    )
    free_reads = "prices: {input: 1, cached: 0, output: 1}\n"
    played = play(scenario, "hindsight", free_reads, context_limit=3000)
    assert (played.end.status, played.steps[-1].forgotten) == ("completed", 0)


def test_no_prompt_ends_with_the_assistant():
    scenario = """
        files: {a.py: text}
        turns: [{user: go, steps: [{say: Editing., edit: a.py}, {edit: a.py}], reply: ok}]
    """
    assert [prompt[-1]["role"] for prompt in play(scenario, "hindsight").prompts] == [
        "user",
        "tool",
        "tool",
    ]


@pytest.mark.parametrize("provider", ["anthropic", "openai"])
def test_its_markers_write_only_what_the_next_call_reads(provider):
    calls = play("bugfix", "hindsight", provider, turns=6).calls
    for call, after in pairwise(calls[1:]):
        if call.cache_write_tokens:
            assert after.cached_tokens == call.cached_tokens + call.cache_write_tokens
    assert (calls[-1].cache_write_tokens, calls[-1].cached_tokens > 1024) == (0, True)


def test_it_puts_no_marker_on_a_message_without_text():
    scenario = """
        system: {tokens: 2000}
        send_reasoning: true
        turns:
          - user: {tokens: 3000}
            steps: [&blind {reasoning: {tokens: 50}, edit: a.py}, *blind, *blind, *blind]
            reply: ok
        files: {a.py: text}
    """
    calls = play(scenario, "hindsight", "openai").calls
    assert min(call.cached_tokens for call in calls[1:]) > 5000


def test_no_other_arm_is_shown_the_script():
    copy = "\nfrom outlast import bundled\nexec(bundled.arms()['hindsight'].read_text())\n"
    for arm in (copy, "prefix+hindsight"):
        end = play("smoke", arm).end
        assert (end.status, end.bound) == ("error", None)
        assert "only when it plays alone" in end.message
