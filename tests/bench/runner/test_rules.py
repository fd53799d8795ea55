"""The rules of docs/method.md, each on a scenario small enough to work out by hand."""

import json

import pytest

from support.playing import SALT_TOKENS, play, tokens

CHAT = """
    turns:
      - {repeat: 3, user: {tokens: 100}, reply: {tokens: 50}}
"""
EDIT_LATER = """
    tool_style: %s
    system: Be careful.
    files: {a.py: {tokens: 200}, b.py: {tokens: 300}}
    turns:
      - {user: Look., steps: [read: [a.py, b.py]], reply: Seen.}
      - {user: Fix., needs: b.py, steps: [{edit: a.py, change: x = 1}], reply: Done.}
"""
OPENING = 3 + 4 + SALT_TOKENS


def test_counts_and_cost_follow_the_arithmetic():
    calls = play(CHAT).calls
    first = OPENING + 104
    assert [call.prompt_tokens for call in calls] == [first, first + 158, first + 316]
    assert [call.cached_tokens for call in calls] == [0, 64, 256]
    assert [call.reusable_tokens for call in calls] == [0, first, first + 158]
    assert calls[2].cost == pytest.approx(((432 - 256) * 0.14 + 256 * 0.028 + 50 * 0.28) / 1e6)


def test_a_native_prompt_counts_tools_as_compact_json_and_calls_by_their_text():
    played = play(EDIT_LATER % "native")
    request = played.requests[-1]
    texts = [message["content"] or "" for message in request["messages"]]
    calls = [call["function"] for m in request["messages"] for call in m.get("tool_calls", [])]
    texts += [text for call in calls for text in call.values()]
    texts.append(json.dumps(request["tools"], separators=(",", ":")))
    expected = 3 + 4 * len(request["messages"]) + sum(map(tokens, texts))
    assert played.calls[-1].prompt_tokens == expected


@pytest.mark.parametrize(("limit", "sent"), [(432 + 50, 3), (432 + 49, 2)])
def test_exhaustion_counts_the_reply_allowance(limit, sent):
    played = play(CHAT, context_limit=limit)
    assert len(played.steps) == sent
    assert played.end.status == ("completed" if sent == 3 else "exhausted")


def test_a_call_that_is_held_back_costs_nothing():
    last = play(CHAT, context_limit=400).calls[-1]
    assert (last.status, last.sent, last.local_tokens) == ("exhausted", False, 432)
    assert last.prompt_tokens is last.cost is None


@pytest.mark.parametrize(
    ("scenario", "provider", "flag", "steps"),
    [(200, 400, None, 1), (400, 200, None, 1), (200, 200, 400, 2)],
)
def test_the_smaller_limit_holds_unless_the_flag_replaces_both(scenario, provider, flag, steps):
    limited = f"{CHAT}    context_limit: {scenario}\n"
    played = play(limited, provider=f"context_limit: {provider}\n", context_limit=flag)
    assert len(played.steps) == steps


def test_a_profile_without_prices_has_unknown_cost():
    assert {call.cost for call in play(CHAT, provider="cache: {block: 16}\n").calls} == {None}


def test_native_fetches_each_missing_file_in_a_charged_call():
    played = play(EDIT_LATER % "native", "drop-clean-reads")
    assert [(call.purpose, call.step, call.rereads) for call in played.calls] == [
        ("step", 1, 0),
        ("step", 2, 0),
        ("reread", 3, 1),
        ("step", 3, 0),
        ("reread", 4, 1),
        ("step", 4, 0),
    ]
    assert played.calls[2].cost > 0
    assert played.lost == {}


def test_one_call_fetches_all_the_missing_files():
    scenario = (EDIT_LATER % "native").replace("needs: b.py", "needs: [a.py, b.py]")
    played = play(
        scenario.replace("steps: [{edit: a.py, change: x = 1}], ", ""), "drop-clean-reads"
    )
    assert [call.rereads for call in played.calls if call.purpose == "reread"] == [2]


def test_inline_pastes_missing_files_without_an_extra_call():
    played = play(EDIT_LATER % "inline", "drop-clean-reads")
    assert [(call.purpose, call.rereads) for call in played.calls] == [("step", 0), ("step", 2)]
    assert played.prompts[1][0]["content"] == "Look."
    assert played.lost == {}


def test_only_what_the_unedited_history_holds_can_be_needed():
    never_read = """
        files: {a.py: text}
        turns: [{user: Go., needs: a.py, steps: [edit: a.py], reply: Done.}]
    """
    played = play(never_read, "drop-clean-reads")
    assert (played.total("rereads"), played.lost) == (0, {})


def test_a_file_is_not_known_without_the_edits_since_its_read():
    drops_edits = """
        from outlast import FileEdit
        def arm(context, env):
            return context.remove(context.of(FileEdit))
    """
    scenario = """
        files: {a.py: {tokens: 50}}
        turns: [{user: Go., steps: [read: a.py, edit: a.py, edit: a.py], reply: Done.}]
    """
    assert [call.step for call in play(scenario, drops_edits).calls if call.rereads] == [3]


def test_an_arm_cannot_claim_a_file_by_its_label():
    hollows = """
        from outlast import FileRead
        def arm(context, env):
            return context.clear(context.of(FileRead), "Unchanged.")
    """
    lost = play(EDIT_LATER % "native", hollows).lost
    assert lost == {2: ["file a.py", "file b.py"], 3: ["file a.py"], 4: ["file b.py"]}


CUT = {2: ["command output"]}
ESSENTIALS = """
    system: Be careful.
    turns:
      - user: Run the tests.
        reminder: Change nothing.
        steps: [{run: pytest, output: {tokens: 300}}]
        reply: Done.
"""


@pytest.mark.parametrize(
    ("expression", "lost"),
    [
        ("context.with_system('')", {1: ["system prompt"], 2: ["system prompt"]}),
        ("context.with_system('Really. ' + context.system)", {}),
        ("context.remove(context.of(User))", {1: ["user message"], 2: ["user message"]}),
        ("context.remove(context.of(Reminder))", {1: ["reminder"], 2: ["reminder"]}),
        ("context.clear(context.of(Command), 'gone')", {2: ["command output"]}),
        ("context.swap({c: c.with_text(c.text[-80:]) for c in context.of(Command)})", CUT),
        ("context.swap({c: c.with_text(f' {c.text}') for c in context.of(Command)})", {}),
        ("context.with_tools([])", {1: ["tool definition"]}),
    ],
)
def test_lost_names_what_a_call_went_out_without(expression, lost):
    arm = f"from outlast import *\ndef arm(context, env): return {expression}"
    assert play(ESSENTIALS, arm).lost == lost


def test_shortened_output_counts_against_kept():
    kept = [call.kept for call in play(ESSENTIALS, "truncate-outputs:max_tokens=100").steps]
    assert kept == [1, pytest.approx(4 / 304)]


def test_forgotten_and_kept_count_each_copy_of_a_repeated_message():
    scenario = "turns:\n  - {repeat: 4, user: Go on., reply: Done.}"
    steps = play(scenario, "def arm(messages):\n  return messages[-3:]").steps
    assert [call.forgotten for call in steps] == [0, 0, 1, 2]
    assert [call.kept for call in steps] == pytest.approx([1, 1, 8 / 13, 8 / 18])


def test_text_counts_as_sent_wherever_an_arm_puts_it():
    folds = """
        def arm(messages):
            return [{"role": "user", "content": "\\n".join(m["content"] for m in messages)}]
    """
    played = play(CHAT, folds)
    assert [(call.forgotten, call.kept) for call in played.steps] == [(0, 1)] * 3


def test_an_edit_counts_as_sent_when_its_arguments_are_quoted():
    flattens = """
        def arm(messages):
            calls = [call for message in messages for call in message.get("tool_calls", [])]
            texts = [message["content"] or "" for message in messages]
            texts += [call["function"]["arguments"] for call in calls]
            return [{"role": "user", "content": " ".join(texts)}]
    """
    scenario = """
        files: {a.py: {tokens: 50}}
        turns: [{user: Go., steps: [read: a.py, edit: a.py, edit: a.py], reply: Done.}]
    """
    assert play(scenario, flattens).total("rereads") == 0


def test_a_missing_cached_price_is_pointed_out(logged):
    play(CHAT, provider="prices: {input: 1, output: 2}\n")
    assert "give a `cached` price" in logged()


def test_dropped_tokens_are_those_newly_removed():
    played = play(CHAT, "def arm(messages):\n  return messages[-1:]")
    assert [call.dropped_tokens for call in played.calls] == [0, 158, 158]


def test_every_arm_gets_the_same_text_behind_its_own_salt():
    first, second = (play(EDIT_LATER % "native", arm) for arm in ("prefix", "dedupe-reads"))
    assert first.prompts == second.prompts
    assert first.total("prompt_tokens") == second.total("prompt_tokens")
    one, other = first.requests[0], second.requests[0]
    assert one["messages"][0]["content"][:12] != other["messages"][0]["content"][:12]
    assert one["tools"][0] != other["tools"][0]


def test_the_seed_decides_the_run():
    assert play("smoke").requests == play("smoke").requests
    assert play("smoke").prompts != play("smoke", seed=1).prompts


def test_a_pause_longer_than_the_lifetime_empties_the_cache():
    scenario = """
        turns:
          - {user: {tokens: 500}, reply: ok}
          - {user: again, idle: 4m, reply: ok}
          - {user: again, idle: 4m, reply: ok}
          - {user: again, idle: 6m, reply: ok}
    """
    played = play(scenario, provider="cache: {ttl: 5m}\n")
    assert [call.cached_tokens for call in played.calls] == [0, 512, 512, 0]
    assert played.breaks == []


@pytest.mark.parametrize(("replies", "cached"), [("script", 116), ("live", 116 + 51)])
def test_cached_output_rewards_only_the_models_own_replies(replies, cached):
    played = play(CHAT, provider="cache: {block: 1, output: true}\n", replies=replies)
    assert played.calls[1].cached_tokens == cached


def test_the_budget_stops_before_the_call_that_could_pass_it():
    first, second = (116 * 0.14 + 50 * 0.28) / 1e6, (274 * 0.14 + 50 * 0.28) / 1e6
    assert len(play(CHAT, max_cost=first + second * 1.01).calls) == 2
    stopped = play(CHAT, max_cost=first + second * 0.99)
    assert (len(stopped.calls), stopped.end.status) == (1, "budget")
    assert len(play(CHAT, token_budget=166 + 324).calls) == 2
