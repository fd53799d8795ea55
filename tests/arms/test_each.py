"""What each arm does, read from the requests that it sends."""

import pytest

from outlast import bundled
from outlast.bench.plugins.arm_spec import resolve_arm
from support.playing import play, tokens

READS = """
    files: {a.py: text of a, b.py: text of b}
    turns:
      - {user: one, steps: [read: [a.py, b.py], {edit: b.py, change: more}], reply: ok}
      - {user: two, steps: [read: [a.py, b.py]], reply: ok}
      - {user: three, reply: ok}
"""
LONG_TURN = """
    files: {a.py: text of a}
    turns:
      - user: go
        steps: [read: a.py, run: one, run: two, read: a.py, run: three, run: four]
        reply: ok
"""
OUTPUTS = """
    turns:
      - {repeat: 10, user: "turn {{turn}}", steps: [{run: ls, output: {tokens: 500}}], reply: ok}
"""


def results(prompt):
    """Each tool result, with any stub as a dash."""
    texts = [message["content"] for message in prompt if message["role"] == "tool"]
    return ["-" if text.startswith("[") else text for text in texts]


def test_drop_clean_reads_spares_an_edited_file_until_a_turn_only_reads_it():
    prompts = play(READS, "drop-clean-reads").prompts
    assert results(prompts[3]) == ["-", "text of b", "Edited b.py."]
    assert results(prompts[5]) == ["-", "-", "Edited b.py.", "-", "-"]


def test_dedupe_reads_resends_only_what_changed():
    assert results(play(READS, "dedupe-reads").prompts[-1])[3:] == ["Unchanged.", "text of b\nmore"]


def test_supersede_reads_acts_when_the_turn_ends():
    played = play(READS, "supersede-reads")
    assert results(played.prompts[-1]) == ["-", "-", "Edited b.py.", "text of a", "text of b\nmore"]
    assert played.breaks == [6]


@pytest.mark.parametrize(
    ("arm", "breaks"),
    [
        ("drop-clean-reads", []),
        ("drop-clean-reads:after=2", [4, 7]),
        ("supersede-reads", []),
        ("supersede-reads:after=1", [6]),
    ],
)
def test_after_acts_within_one_long_turn(arm, breaks):
    assert play(LONG_TURN, arm).breaks == breaks


def test_a_reminder_in_its_own_message_is_sent_as_it_starts_changes_and_ends():
    scenario = """
        turns:
          - {repeat: 2, user: u, reminder: Plan., steps: [run: ls], reply: r}
          - {user: u, reminder: Review., reply: r}
          - {repeat: 2, user: u, reply: r}
    """
    prompt = play(scenario, "reminder-in-own-message").prompts[-1]
    said = [message["content"] for message in prompt if message["role"] == "user"]
    assert said == [
        "u",
        "Plan.",
        "u",
        "u",
        "Review.",
        "u",
        "The last reminder no longer applies.",
        "u",
    ]


def test_mask_observations_keeps_the_last_results_and_batches_its_edits():
    each = play(OUTPUTS, "mask-observations:keep=2")
    assert (results(each.prompts[-1]).count("-"), len(each.breaks)) == (8, 8)
    batched = play(OUTPUTS, "mask-observations:keep=2,every=3")
    assert (results(batched.prompts[-1]).count("-"), batched.breaks) == (6, [10, 16])


def test_clear_tool_results_waits_for_the_trigger_and_for_enough_to_go():
    arm = "clear-tool-results:trigger=2000,keep=1,at_least=%d"
    assert play(OUTPUTS, arm % 1500).breaks[0] == 8  # the fourth result passes the trigger
    assert play(OUTPUTS, arm % 3000).breaks == [14]  # six must go, so it waits for the seventh


def test_truncate_outputs_keeps_both_ends_within_the_cap():
    whole = results(play(OUTPUTS, turns=1).prompts[-1])[0]
    cut = results(play(OUTPUTS, "truncate-outputs:max_tokens=100", turns=1).prompts[-1])[0]
    assert 95 <= tokens(cut) <= 100
    assert (cut[:50], cut[-50:]) == (whole[:50], whole[-50:])


def test_sliding_window_drops_whole_turns_to_fit():
    played = play(OUTPUTS, "sliding-window:budget=2000")
    said = [message["content"] for message in played.prompts[-1] if message["role"] == "user"]
    assert said == ["turn 8", "turn 9", "turn 10"]
    assert max(call.prompt_tokens for call in played.calls) <= 2000
    assert played.steps[-1].forgotten == 7


@pytest.mark.parametrize("reuse", [True, False])
def test_a_summary_is_a_charged_call(reuse):
    arm = f"summarise:threshold=4000,keep=600,summary_tokens=200,reuse_prefix={reuse}"
    played = play(OUTPUTS, arm)
    [summary] = [call for call in played.calls if call.purpose == "summary"]
    assert (summary.output_tokens, summary.step, summary.cost > 0) == (200, 16, True)
    assert (summary.cached_tokens / summary.prompt_tokens > 0.9) == reuse
    assert tokens(played.prompts[-1][0]["content"]) == 200
    assert (played.breaks, played.lost) == ([16], {})


def test_summarise_leaves_room_for_its_summary_in_a_small_window():
    played = play(OUTPUTS, "summarise", context_limit=4096)
    assert (played.end.summariser_failed, played.end.status) == (False, "completed")


def test_a_summary_that_does_not_fit_is_flagged():
    played = play(OUTPUTS, "summarise:keep=0,summary_tokens=1400", context_limit=4000)
    assert (played.end.summariser_failed, played.end.status) == (True, "exhausted")


def test_cache_aware_clears_for_free_once_the_cache_is_cold():
    scenario = """
        turns:
          - user: go
            steps: [{run: ls, output: {tokens: 100}}, {run: pwd, say: {tokens: 9000}}]
            reply: ok
          - {user: again, reply: ok, idle: %s}
    """
    provider = "prices: {input: 1, cached: 0.001, output: 1}\ncache: {ttl: 5m}\n"
    warm, cold = (play(scenario % idle, "cache-aware", provider) for idle in ("1m", "9m"))
    # Warm, dropping the first output would uncache the 9,000 tokens after it.
    assert tokens(results(warm.prompts[-1])[0]) == 100
    assert results(cold.prompts[-1]) == []


def test_cache_aware_gives_up_replies_before_user_messages():
    scenario = "turns:\n  - {repeat: 30, user: {tokens: 20}, reply: {tokens: 300}}"
    played = play(scenario, "cache-aware", context_limit=3000)
    assert (played.end.status, played.steps[-1].forgotten) == ("completed", 0)
    first_loss = next(call for call in played.steps if call.kept < 1)
    assert first_loss.turn == play(scenario, context_limit=3000).calls[-1].turn


def test_every_value_that_tune_tries_is_a_valid_setting():
    for name in bundled.arms():
        for key, values in resolve_arm(name).parts[0].definition().search.items():
            for value in values:
                assert dict(resolve_arm(f"{name}:{key}={value}").parts[0].settings) == {key: value}
