"""Which request continues which. No false break is the hard part."""

import random

import pytest

from outlast.diagnosis.explain.explain import explain
from outlast.llm.traffic import conversations
from support.traces import (
    APIS,
    FAULTS,
    REMINDER,
    SYSTEM,
    as_responses,
    call,
    chat,
    interleave,
    result,
    said,
    save,
    session,
    system,
    user,
)

S, TITLE = system(), system("Write a title of five words at most.")
U1, U2, U3 = user("Why are March invoices short?"), user("Would rounding up do?"), user("Apply it.")
A1, A2, A3 = said("The tariff rounds down."), said("Yes, in one place."), said("It is done.")
C1, R1 = call("call_a1b2"), result("call_a1b2", "def tariff(): return 3 // 2")
C2, R2 = call("call_c3d4"), result("call_c3d4", "def tariff(): return 3 // 2")
CONTEXT, GO_ON = user("<environment>cwd: /srv/billing</environment>"), user("continue")
SUMMARY = user("Summary of the conversation so far: the tariff rounds down.")


def clocked(minute):
    return system(f"Now: 10:{minute:02}\n{SYSTEM}")


def found(*requests, api="chat"):
    """The requests that are breaks, and the number of conversations."""
    bodies = [chat(*request) if isinstance(request, list) else request for request in requests]
    explanation = explain(save(map(APIS[api], bodies)))
    return [entry.request for entry in explanation.breaks], explanation.conversations


INNOCENT = {
    "a retry": (1, [S, U1], [S, U1], [S, U1, A1, U2], [S, U1, A1, U2], [S, U1, A1, U2, A2, U3]),
    "a late retry": (1, [S, U1], [S, U1, C1, R1], [S, U1, C1, R1, A1, U2], [S, U1, C1, R1]),
    "a title first": (2, chat(TITLE, U1, tools=[]), [S, U1], [S, U1, A1, U2]),
    "a title before a trace that starts midway": (2, chat(TITLE, U1, tools=[]), [S, U1, C1, R1]),
    "a title of the first exchange": (2, [S, U1], chat(TITLE, U1, A1, user("Title?"), tools=[])),
    "a title of the whole history": (
        2,
        [S, U1, A1, U2],
        chat(TITLE, U1, A1, U2, A2, user("Title?"), tools=[], model="small"),
        [S, U1, A1, U2, A2, U3],
    ),
    "a side question on the cached prefix": (
        2,
        [S, U1],
        [S, U1, A1, user("Suggest what the user may type next.")],
        [S, U1, A1, U2],
        [S, U1, A1, U2, A2, U3],
    ),
    "a title of the whole history, at the very end": (
        2,
        [S, U1, A1, U2],
        chat(TITLE, U1, A1, U2, A2, tools=[]),
    ),
    "a side question before the answer": (
        2,
        [S, U1, A1, U2],
        [S, U1, A1, U2, user("Is this a new topic?")],
        [S, U1, A1, U2, A2, U3],
    ),
    "twins with one task": (2, [S, U1], [S, U1], [S, U1, C1, R1], [S, U1, C2, R2]),
    "twins, one after the other": (
        2,
        [S, U1],
        [S, U1, C1, R1],
        [S, U1, C1, R1, A1, U2],
        [S, U1],
        [S, U1, C2, R2],
    ),
    "twins first seen midway": (2, [S, U1, C1, R1], [S, U1, C2, R2], [S, U1, C1, R1, A1, U2]),
    "siblings that open alike": (
        2,
        [S, CONTEXT, U1],
        [S, CONTEXT, U1, C1, R1],
        [S, CONTEXT, U1, C1, R1, A1, U2],
        [S, CONTEXT, user("Write a summary of tariff.py.")],
    ),
    "siblings with numbered tasks": (
        2,
        [S, user("Review file 1 and report.")],
        [S, user("Review file 2 and report.")],
        [S, user("Review file 2 and report."), C2, R2],
        [S, user("Review file 1 and report."), C1, R1],
    ),
    "siblings that make the same call": (2, [S, U1, C1, R1], [S, U2, C2, R2, A2, U3]),
    "siblings whose call ids count from 0": (
        2,
        [S, U1],
        [S, U2],
        [S, U1, C1, R1],
        [S, U1, C1, R1, A1, GO_ON],
        [S, U2, C1, R1],
        [S, U2, C1, R1, A2, GO_ON],
    ),
    "copies in different folders": (
        2,
        [system(f"{SYSTEM}Work in /srv/loop-1."), U1],
        [system(f"{SYSTEM}Work in /srv/loop-2."), U1],
        [system(f"{SYSTEM}Work in /srv/loop-1."), U1, C1, R1],
        [system(f"{SYSTEM}Work in /srv/loop-2."), U1, C2, R2],
    ),
    "sub-agents forked from their parent": (
        2,
        [S, U1],
        [S, U1, A1, user("Check file 1.")],
        [S, U1, A1, user("Check file 2.")],
        [S, U1, A1, user("Check file 1."), C1, R1],
        [S, U1, A1, user("Check file 2."), C2, R2],
    ),
    "worked examples, then different questions": (2, [S, U1, A1, U2], [S, U1, A1, U3]),
    "a sub-agent that is given the user's words": (2, [S, U1, A1, U2], chat(TITLE, U2, tools=[])),
    "a new session that opens with an old one's words": (2, [S, U1, A1, U2], [S, U2]),
    "two sessions that both say continue": (2, [S, U1, A1, GO_ON], [S, U2, A2, GO_ON, A3, GO_ON]),
    "the same words every turn": (
        1,
        [S, GO_ON],
        [S, GO_ON, A3, GO_ON],
        [S, *[GO_ON, A3] * 2, GO_ON],
    ),
    "a compaction that keeps nothing": (2, [S, U1, C1, R1, A1, U2], [S, SUMMARY]),
    "a larger output limit": (1, chat(S, U1, max_tokens=5), chat(S, U1, A1, U2, temperature=1)),
}

BROKEN = {
    "a clock, from the first call on": ([1], [clocked(0), U1], [clocked(1), U1, A1, U2]),
    "a system prompt replaced whole": ([1], [S, U1], [system("Be brief."), U1, A1, U2]),
    "the same, with no tools": (
        [1],
        chat(S, U1, tools=[]),
        chat(system("Be brief."), U1, A1, U2, tools=[]),
    ),
    "the first message loses a reminder": (
        [1],
        [S, user(U1["content"] + REMINDER)],
        [S, U1, A1, user(U2["content"] + REMINDER)],
    ),
    "a short first message loses a note": (
        [1],
        [S, user("hi\nPlan only.")],
        [S, user("hi"), A1, U2],
    ),
    "the first message is rewritten": ([1], [S, U1, C1, R1], [S, U3, C1, R1, A1, U2]),
    "the first message of a chat is rewritten": ([1], [S, U1, A1, U2], [S, U3, A1, U2, A2, GO_ON]),
    "the last message is rewritten": ([1], [S, U1, A1, U2], [S, U1, A1, U3, A2, GO_ON]),
    "a reply is rewritten": ([1], [S, U1, A1, U2], [S, U1, A3, U2, A2, U3]),
    "a result is cut for a second try": (
        [1],
        [S, U1, C1, R1],
        [S, U1, C1, result("call_a1b2", "-")],
    ),
    "tool calls forgotten after the answer": ([2], [S, U1], [S, U1, C1, R1], [S, U1, A1, U2]),
    "a window of one turn": ([1, 2], [S, U1, A1, U2], [S, U2, A2, U3], [S, U3, A3, GO_ON]),
    "a window over the same words": (
        [1],
        [S, GO_ON, A1, GO_ON, A2, GO_ON],
        [S, GO_ON, A2, GO_ON, A3, GO_ON],
    ),
    "a compaction that keeps the task": ([1], [S, U1, C1, R1, A1, U2], [S, U1, SUMMARY]),
    "a compaction that keeps the newest message": ([1], [S, U1, C1, R1, A1, U2], [S, SUMMARY, U2]),
    "a compaction that keeps the user's words": (
        [1],
        [S, U1, A1, U2, C1, R1],
        [S, U1, U2, SUMMARY],
    ),
    "a summary in the model's voice": (
        [1],
        [S, U1, C1, R1, A1, U2],
        [S, U1, said(SUMMARY["content"]), U3],
    ),
    "a summary that the model acknowledges": (
        [1],
        [S, U1, C1, R1, A1, U2],
        [S, SUMMARY, said("Understood."), U2, A2, U3],
    ),
    "a summary in the system prompt": (
        [1],
        [S, U1, C1, R1, A1, U2],
        [system(f"{SYSTEM}\n{SUMMARY['content']}"), U2, A2, U3],
    ),
    "a fallback model for the same request": ([1], [S, U1, A1, U2], chat(S, U1, A1, U2, model="b")),
    "there and back": (
        [1, 2],
        [S, U1],
        chat(S, U1, A1, U2, model="b"),
        [S, U1, A1, U2, A2, U3],
    ),
    "a retry of a break": ([1], [clocked(0), U1], *[[clocked(1), U1, A1, U2]] * 2),
}


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("name", INNOCENT)
def test_what_only_looks_like_a_break(name, api):
    count, *requests = INNOCENT[name]
    assert found(*requests, api=api) == ([], count)


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("name", BROKEN)
def test_what_only_looks_like_a_new_conversation(name, api):
    breaks, *requests = BROKEN[name]
    assert found(*requests, api=api) == (breaks, 1)


def test_a_compaction_is_compared_with_its_conversation_not_with_the_request_for_a_summary():
    history = [U1, C1, R1, A1, U2]
    asked = chat(*history, C2, R2, user("Write a summary."), tools=[])
    breaks = explain(save([chat(S, *history), asked, chat(S, SUMMARY, U2, C2, R2)])).breaks
    assert [(b.previous, b.cause) for b in breaks] == [(0, "tools-removed"), (0, "compaction")]


def test_one_twin_breaks_and_the_other_does_not():
    broken = chat(S, U1, C1, R1, model="b")
    assert found([S, U1], [S, U1], broken, [S, U1, C2, R2]) == ([2], 2)


@pytest.mark.parametrize("seed", range(4))
def test_many_faulty_agents_with_one_system_prompt(seed):
    chance = random.Random(seed)
    sessions = [
        session(f"{seed}-{number}", chance.sample(FAULTS, number % 3), dull=number % 5 == 0)
        for number in range(12)
    ]
    bodies, expected = interleave(sessions, seed, retries=0.1)
    explanation = explain(save(bodies))
    assert [(b.request, b.section, b.message) for b in explanation.breaks] == expected
    assert explanation.conversations == 12


def test_a_request_is_compared_with_few_others_however_many_there_are(monkeypatch):
    compared = []
    score = conversations.continuation_score
    monkeypatch.setattr(
        conversations, "continuation_score", lambda *pair: compared.append(1) or score(*pair)
    )
    bodies, expected = interleave([session(n, ["clock"], calls=3) for n in range(60)], 0, "chat")
    assert [b.request for b in explain(save(bodies)).breaks] == [at for at, *_ in expected]
    assert len(compared) <= 7 * len(bodies)


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("fault", ["clock", "reminder"])
def test_siblings_that_get_the_same_replies_each_continue_their_own_past(api, fault):
    def request(lane, turn):
        asked = [f"Lane {lane}, task {n}" for n in range(turn + 1)]
        asked[-1] += REMINDER * (fault == "reminder")
        history = [message for text in asked for message in (user(text), said("OK"))][:-1]
        return APIS[api](chat(clocked(turn) if fault == "clock" else S, *history))

    explanation = explain(save(request(lane, turn) for turn in range(4) for lane in range(3)))
    links = [(entry.previous, entry.request) for entry in explanation.breaks]
    assert links == [(n, n + 3) for n in range(9)]


@pytest.mark.parametrize(
    ("first", "edited"), [("Hi", "Hi (edited)"), ("Fix the parser bug.", "Fix the lexer bug.")]
)
def test_a_short_first_message_is_edited_in_the_second_request(first, edited):
    second = [S, user(edited), A1, U2]
    assert found([S, user(first)], second) == ([1], 1)
    assert found([S, user(first)], [S, user(edited)], second) == ([], 2)
    assert found([S, user(first)], second, [S, user(first), A2, U3]) == ([], 2)
    assert found([S, U3], second) == ([], 2)


def test_messages_that_look_alike_do_not_hide_a_window_or_a_compaction():
    def causes(*histories):
        return [entry.cause for entry in explain(save(chat(S, *h) for h in histories)).breaks]

    q0, q1, q2, q3 = (user(f"Question {n}") for n in range(4))
    ok = said("OK")
    assert causes([q0, A1, q1], [A1, q1, A2, q2]) == ["sliding-window"]
    assert causes([q0, ok, q1, ok, q2], [SUMMARY, q2, ok, q3]) == ["compaction"]


TASK = user("You are a new sub-agent. Look at rates.py.")
C3, R3 = call("call_e5f6", '{"path": "rates.py"}'), result("call_e5f6", "RATE = 2")
SPAWNED = [S, U1, C1, R1]
CHILD = [S, U1, C1, result("call_a1b2", "aborted"), TASK]
FORKS = {
    "after the parent's request": [SPAWNED, CHILD, [*CHILD, C3, R3], [*SPAWNED, C2, R2]],
    "with a single request": [SPAWNED, CHILD, [*SPAWNED, C2, R2]],
    "while the parent waits": [CHILD, [*CHILD, C3, R3], SPAWNED, [*SPAWNED, C2, R2]],
    "under its own system prompt": [
        SPAWNED,
        [system("You look things up."), U1, C1, R1, A1, TASK],
        [system("You look things up."), U1, C1, R1, A1, TASK, C3, R3],
        [*SPAWNED, C2, R2],
    ],
}


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("name", FORKS)
def test_a_fork_is_a_new_conversation_and_the_parent_goes_on(name, api):
    assert found([S, U1], *FORKS[name], api=api) == ([], 2)
    edited = [S, U1, C1, result("call_a1b2", "[cleared]"), C2, R2, A2, U2]
    assert found([S, U1], *FORKS[name], edited, api=api) == ([len(FORKS[name]) + 1], 2)


@pytest.mark.parametrize("requests", [[SPAWNED, CHILD], [CHILD, SPAWNED]])
def test_a_fork_of_a_request_that_was_answered_needs_no_sequel_to_be_known(requests):
    answer = {"choices": [{"message": A3}]}
    calls = [{"request": chat(*messages), "response": answer} for messages in ([S, U1], *requests)]
    explanation = explain(calls)
    assert (explanation.breaks, explanation.conversations) == ([], 2)


@pytest.mark.parametrize("sealed", [False, True])
def test_a_compaction_that_keeps_every_question_and_moves_the_instructions(sealed):
    notes = {"role": "developer", "content": "Ask before you delete anything."}
    asked = [user(f"Now see to the {thing}.") for thing in ("tariff", "ledger", "tax", "report")]
    history = [m for n, ask in enumerate(asked) for m in (ask, said(f"Step {n} is done."))]
    before = as_responses(chat(S, notes, CONTEXT, *history, user("Write a handoff summary.")))
    after = as_responses(chat(S, *asked[:3], notes, CONTEXT, asked[3], SUMMARY, U3))
    if sealed:
        after["input"][-2] = {"type": "compaction", "encrypted_content": "gAAAAB"}
    assert [entry.cause for entry in explain([before, after]).breaks] == ["compaction"]
