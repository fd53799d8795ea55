"""Compaction, restarts, new tools, sub-agents, facts and fan-out."""

from support.playing import play

FACTS = """
    facts:
      port: {statement: The port is 48213., question: Which port?, answer: 48213}
      key: {statement: The key is zebra., question: Which key?, answer: zebra}
    turns:
      - user: Start.
        plant: port
        steps: [{run: env, output: {tokens: 3000}, plant: key}]
        reply: {tokens: 100}
      - {repeat: 3, user: {tokens: 500}, reply: {tokens: 100}}
      - {user: Now., ask: [port, key], reply: Here.}
"""


def facts(played):
    last = played.steps[-1]
    return last.facts_asked, last.facts_held, last.facts_unknown


def test_facts_are_held_lost_or_unknown():
    assert facts(play(FACTS)) == (2, 2, 0)
    assert facts(play(FACTS, "truncate-outputs:max_tokens=200")) == (2, 1, 0)
    assert facts(play(FACTS, "sliding-window:budget=1500")) == (2, 0, 0)
    assert facts(play(FACTS, "summarise:threshold=4000,keep=700,summary_tokens=50")) == (2, 0, 2)


def test_a_compaction_is_listed_apart_and_is_not_the_arms_forgetting():
    played = play("""
        files: {a.py: {tokens: 100}}
        turns:
          - {user: One., steps: [read: a.py], reply: Read.}
          - {compact: {summary: We read a.py.}, user: Two., needs: a.py, reply: Done.}
    """)
    assert [call.purpose for call in played.calls] == ["step", "step", "compact", "step"]
    assert [message["content"] for message in played.prompts[-1]] == ["We read a.py.", "Two."]
    assert (played.breaks, played.lost, played.steps[-1].forgotten) == ([3], {}, 0)


def test_what_an_arm_forgot_before_a_compaction_stays_forgotten():
    scenario = """
        turns:
          - {repeat: 3, user: "Say {{turn}}.", reply: ok}
          - {compact: true, user: Last., reply: ok}
    """
    assert play(scenario, "def arm(messages):\n  return messages[-1:]").steps[-1].forgotten == 2


def test_a_restart_loses_the_arms_state_and_keeps_the_context():
    counts = """
        calls = 0
        def arm(context, env):
            global calls
            calls += 1
            return context.with_system(f"call {calls}")
    """
    scenario = """
        turns:
          - {repeat: 2, user: a, reply: b}
          - {restart: true, user: a, reply: b}
    """
    requests = play(scenario, counts).requests
    assert [request["messages"][0]["content"][-1] for request in requests] == ["1", "2", "1"]
    assert len(requests[-1]["messages"]) == 6


def test_a_sub_agent_has_its_own_context_and_reports_back():
    played = play("""
        files: {a.py: {tokens: 100}}
        turns:
          - user: Delegate.
            needs: a.py
            steps:
              - read: a.py
              - agent: {task: Fix a.py., steps: [read: a.py, edit: a.py], reply: Fixed it.}
            reply: Done.
    """)
    assert [call.conversation == "main" for call in played.calls] == [1, 1, 0, 0, 0, 1]
    assert played.prompts[2] == [{"role": "user", "content": "Fix a.py."}]
    assert played.prompts[-1][-1]["content"] == "Fixed it."
    assert (played.breaks, played.total("rereads"), played.total("ends_turn")) == ([], 0, 1)
    assert played.steps[-1].stale_copies == 1


def test_on_agent_day_only_the_new_tools_and_the_compaction_break_the_cache():
    broken = [call for call in play("agent-day").calls if call.break_section]
    assert [(call.turn, call.break_section) for call in broken] == [(20, "tools"), (21, "history")]


FAN_OUT = """
    fan_out: {lanes: 2, copies: 2, concurrency: 4, warm_up: %s}
    system: {tokens: 700, per: lane}
    turns: [{user: "Copy {{copy}}.", reply: ok}]
"""


def test_copies_launched_together_miss():
    assert [call.cached_tokens for call in play(FAN_OUT % "no").calls] == [0, 0, 0, 0]


def test_copies_hit_after_a_warm_up():
    calls = play(FAN_OUT % "yes").calls
    assert {call.conversation: call.cached_tokens for call in calls} == {
        "lane-1/copy-1": 0,
        "lane-2/copy-1": 0,
        "lane-1/copy-2": 704,
        "lane-2/copy-2": 704,
    }


def test_reasoning_is_billed_and_sent_back_as_the_scenario_says():
    scenario = """
        send_reasoning: %s
        turns:
          - {repeat: 2, user: Go., steps: [{run: ls, reasoning: {tokens: 40}}], reply: ok}
    """

    def thoughts(setting):
        played = play(scenario % setting)
        assert played.calls[0].output_tokens > 40
        assert played.steps[-1].kept == 1
        return [sum("reasoning_content" in m for m in prompt) for prompt in played.prompts]

    assert thoughts("true") == [0, 1, 1, 2]
    assert thoughts("turn") == [0, 1, 0, 1]
    assert thoughts("false") == [0, 0, 0, 0]
