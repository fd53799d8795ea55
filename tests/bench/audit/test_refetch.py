"""An arm pays for dropping what the agent goes on to quote."""

import pytest

from outlast.errors import InputError
from support.playing import play, tokens

QUOTES = """
    refetch_tokens: %d
    turns:
      - user: Find it.
        steps:
          - {id: grep, run: grep -r alpha, output: "src/a.py: alpha_beta_gamma = 1%s"}
          - {id: echo, run: echo alpha_beta_gamma, uses: grep, output: shown}
          - {run: ls, output: a.py}
          - {run: cat alpha_beta_gamma, uses: [%s], output: done}
        reply: Done.
"""
PADDING = " and so on" * 50


def scenario(uses="grep", least=0):
    return QUOTES % (least, PADDING, uses)


def cutting(length):
    """Once the model has seen a result, only its start stays."""
    return f"""
        from outlast import Command
        def arm(context, env):
            old = [c for c in context.of(Command)[:-1] if c.intact and c.step < env.step - 1]
            return context.swap({{c: c.with_text(c.text[:{length}]) for c in old}})
    """


def missing(played):
    return [call.step for call in played.steps if call.missing]


def test_what_a_step_quotes_is_fetched_again_in_a_charged_call():
    without_arguments = scenario().replace("echo alpha_beta_gamma", "echo")
    played = play(without_arguments, cutting(5))
    assert (missing(played), played.lost) == ([4], {})
    [again] = [call for call in played.calls if call.purpose == "reread"]
    assert again.output_tokens == tokens("run_command") + tokens('{"command":"grep -r alpha"}')
    assert played.prompts[-2][-1]["content"].endswith(PADDING)
    assert played.steps[-1].dropped == ("command output",)


def test_that_call_writes_as_much_as_the_scenario_says():
    played = play(scenario(least=300).replace("echo alpha_beta_gamma", "echo"), cutting(5))
    assert [call.output_tokens for call in played.calls if call.purpose == "reread"] == [300]


def test_any_place_that_holds_it_will_do():
    generated = scenario("[grep, echo.arguments]").replace("cat alpha_beta_gamma", "cat")
    assert missing(play(generated, cutting(5))) == []
    assert missing(play(generated.replace("[grep, echo.arguments]", "grep"), cutting(5))) == [4]


def test_a_shortened_result_will_do_if_the_quoted_words_remain():
    assert missing(play(scenario().replace("echo alpha_beta_gamma", "echo"), cutting(30))) == []


def test_prefix_misses_nothing_and_without_uses_nothing_is_known():
    assert {call.missing for call in play(scenario()).steps} == {False}
    assert {call.missing for call in play("review", turns=2).steps} == {None}


@pytest.mark.parametrize(
    ("uses", "problem"),
    [("grap", "nothing earlier in this context is 'grap'"), ("grep.arguments", "is not a result")],
)
def test_a_bad_reference_names_its_place(uses, problem):
    with pytest.raises(InputError, match=f"yaml:9.*{problem}"):
        play(scenario(uses))


@pytest.mark.parametrize(("cap", "lost"), [(400, {2: ["command output"]}), (500, {})])
def test_new_output_must_be_seen_to_500_tokens(cap, lost):
    long = "turns:\n  - {user: Go., steps: [{run: make, output: {tokens: 2000}}], reply: Done.}"
    assert play(long, f"truncate-outputs:max_tokens={cap}").lost == lost


SILENT = ("reasoning", "command output", "arguments", "replies")
TALK = """
    files: {a.py: {tokens: 100}}
    turns:
      - repeat: 4
        user: Go.
        reminder: Be brief.
        steps:
          - read: a.py
          - {run: "make {{turn}}", reasoning: {tokens: 20}, output: {tokens: 100}}
        reply: {tokens: 100}
"""


@pytest.mark.parametrize(
    ("expression", "dropped"),
    [
        ("context.remove(old(FileRead) + old(Reminder))", ()),
        ("context.remove(old(Command))", ("command output", "arguments")),
        ("context.swap({c: replace(c, arguments='{}') for c in old(Command)})", ("arguments",)),
        ("context.swap({r: replace(r, reasoning='') for r in old(Reply)})", ("reasoning",)),
        ("context.remove(r for r in old(Reply) if r.text)", ("replies",)),
        ("context.remove(old(Command) + [r for r in old(Reply) if not r.text])", SILENT),
        ("context.with_tools(Tool(t.name) for t in context.tools)", ("tool definitions",)),
    ],
)
def test_the_ledger_names_the_kinds_of_text_dropped(expression, dropped):
    arm = f"""
        from dataclasses import replace
        from outlast import *
        def arm(context, env):
            old = lambda kind: [item for item in context.of(kind) if env.is_over(item)]
            return {expression}
    """
    last = play(TALK, arm).steps[-1]
    assert (last.dropped, last.dropped_replies_early) == (dropped, "replies" in dropped)


def test_replies_may_go_once_the_window_is_nearly_full():
    last = play(TALK, "sliding-window", context_limit=1000).steps[-1]
    assert ("replies" in last.dropped, last.dropped_replies_early) == (True, False)


def test_reasoning_that_the_script_drops_is_not_the_arms_doing():
    assert play(f"    send_reasoning: turn{TALK}").steps[-1].dropped == ()
