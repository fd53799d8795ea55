import pytest

from outlast.diagnosis.explain.causes.catalogue import ADVICE, Cause
from outlast.diagnosis.explain.display import visible
from outlast.diagnosis.explain.explain import explain
from support.traces import (
    APIS,
    SYSTEM,
    TOOLS,
    call,
    chat,
    result,
    said,
    save,
    system,
    tool,
    user,
)

FILE = "def tariff(units):\n    return units * 3 // 2\n" * 6
U1, U2, A1 = user("Why are March invoices short?"), user("Would rounding do?"), said("It rounds.")
C1, R1 = call("call_1"), result("call_1", FILE)
C2, R2 = call("call_2", '{"path": "b.py"}'), result("call_2", "RATE = 3")
HISTORY = [U1, C1, R1, C2, R2, A1, U2]
TURN = [said("Yes."), user("Apply it.")]


def only_break(before, after, api="chat"):
    [found] = explain(save(map(APIS[api], (before, after)))).breaks
    return found


@pytest.mark.parametrize(
    ("cause", "old", "new"),
    [
        ("clock", "Time: 2026-03-04T09:59:58Z", "Time: 2026-03-04T10:00:07Z"),
        ("clock", "Today is Wednesday, March 4, 2026.", "Today is Thursday, March 5, 2026."),
        ("clock", "Today's date: Wed Mar 04 2026", "Today's date: Wed Mar 05 2026"),
        ("clock", "It is 9:59 AM.", "It is 10:02 AM."),
        ("clock", "now=1772618398", "now=1772618407"),
        ("counter", "Turn 9 of 50", "Turn 10 of 50"),
        ("counter", "You have 81,200 tokens left.", "You have 79,950 tokens left."),
        (
            "random-id",
            "Run 0b9c4a1e-77aa-4c1d-9e10-5d2f6a7b8c90",
            "Run 7f3e78b2-01bc-4e55-8a3d-66b3512c9e04",
        ),
        ("random-id", "Trace: req_8fK2mQ9xLp", "Trace: req_Zt4Vb71nRw"),
        ("path", "Work in /srv/loop-1/app.", "Work in /srv/loop-2/app."),
        ("path", "cwd: /home/ann/app", "cwd: /home/ann/app/src"),
        ("path", "cwd: C:\\work\\app", "cwd: C:\\work\\lib"),
        (
            "memory",
            "<memory>\n- Likes tabs.\n</memory>",
            "<memory>\n- Likes tabs.\n- Owns a dog.\n</memory>",
        ),
        (
            "memory",
            "## Retrieved notes\nTariffs rose.",
            "## Retrieved notes\nInvoices are monthly.",
        ),
        ("memory", "", "Relevant memories:\n- Likes tabs."),
        ("whitespace", "Be brief. ", "Be brief."),
        ("whitespace", "One.\r\nTwo.", "One.\nTwo."),
        ("edited", "Answer in under 100 words.", "Answer in under 250 words."),
        ("edited", "Be brief.", "Be thorough."),
        (
            "edited",
            "<memory>\nLikes tabs.\n</memory>\nBe brief.",
            "<memory>\nLikes tabs.\n</memory>\nBe kind.",
        ),
        ("edited", "Remember to test and/or lint.", "Remember to test and/or build."),
    ],
)
def test_a_change_in_the_system_prompt(cause, old, new):
    found = only_break(
        chat(system(SYSTEM + old), *HISTORY), chat(system(SYSTEM + new), *HISTORY, *TURN)
    )
    assert (found.cause, found.section, found.message) == (cause, "system", 0)


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    ("cause", "section", "changes"),
    [
        ("model-changed", "params", {"model": "other", "tools": []}),
        ("cache-key-changed", "params", {"prompt_cache_key": "b"}),
        ("effort-changed", "params", {"reasoning": {"effort": "low"}}),
        ("effort-changed", "params", {"output_config": {"effort": "low"}}),
        ("tools-added", "tools", {"tools": [tool("find"), *TOOLS]}),
        ("tools-removed", "tools", {"tools": TOOLS[:1]}),
        ("tools-reordered", "tools", {"tools": TOOLS[::-1]}),
        ("tools-edited", "tools", {"tools": [tool("read", "Reads a file."), tool("run")]}),
        (
            "key-order",
            "tools",
            {"tools": [tool("read", properties=("limit", "path")), tool("run")]},
        ),
    ],
)
def test_a_change_in_front_of_the_messages(cause, section, changes, api):
    found = only_break(chat(system(), *HISTORY), chat(system(), *HISTORY, *TURN, **changes), api)
    assert (found.cause, found.section, found.message) == (cause, section, None)


NOTE = user("<system-reminder>Plan only.</system-reminder>")
REWRITES = [
    (
        "arguments-reserialised",
        HISTORY,
        [U1, call("call_1", '{"limit": 80, "path": "a.py"}'), *HISTORY[2:]],
    ),
    ("call-ids-rewritten", HISTORY, [U1, call("call_x"), result("call_x", FILE), *HISTORY[3:]]),
    ("result-pruned", HISTORY, [U1, C1, result("call_1", "[Old result cleared]"), *HISTORY[3:]]),
    ("result-pruned", HISTORY, [U1, C1, result("call_1", FILE[:40]), *HISTORY[3:]]),
    ("result-pruned", HISTORY, [U1, C1, result("call_1", ""), *HISTORY[3:]]),
    ("result-pruned", HISTORY, [U1, C1, R1, A1, U2]),
    ("result-superseded", HISTORY, [U1, C1, result("call_1", "[stale]"), *HISTORY[3:]]),
    (
        "result-superseded",
        HISTORY,
        [U1, C1, result("call_1", "-"), *HISTORY[3:], call("call_3"), result("call_3", FILE)],
    ),
    ("reasoning-stripped", [U1, call("call_1", reasoning_content="Hm."), *HISTORY[2:]], HISTORY),
    ("reasoning-stripped", [U1, said("<think>Hm.</think>It rounds."), U2], [U1, A1, U2]),
    ("whitespace", [U1, said("It rounds.\n"), U2], [U1, A1, U2]),
    ("reminder-removed", [U1, A1, user(f"{NOTE['content']}\n{U2['content']}")], [U1, A1, U2]),
    ("reminder-removed", [U1, A1, U2, NOTE], [U1, A1, U2]),
    ("reminder-removed", [U1, C1, R1, NOTE], [U1, C1, R1]),
    ("reminder-removed", [U1, C1, result("call_1", FILE + NOTE["content"])], [U1, C1, R1]),
    ("memory", [U1, A1, user(f"<memories>Likes tabs.</memories>\n{U2['content']}")], [U1, A1, U2]),
    ("message-moved", [U1, A1, U2, NOTE], [U1, A1, U2, said("Hm."), NOTE]),
    ("messages-reordered", HISTORY, [U1, C2, R2, C1, R1, A1, U2]),
    ("messages-reordered", [U1, C1, C2, R1, R2], [U1, C1, C2, R2, R1]),
    ("result-pruned", HISTORY[:5], [U1]),
    ("sliding-window", HISTORY, [U2]),
    ("sliding-window", HISTORY, [U1, C2, R2, A1, U2]),
    ("compaction", HISTORY, [user("The tariff was found to round down."), A1, U2]),
    ("compaction", HISTORY, [U1, user("[Summary] The tariff rounds."), U2]),
    ("edited", HISTORY, [user("Why are April's bills wrong?"), *HISTORY[1:]]),
    ("edited", HISTORY, [U1, C1, result("call_1", FILE.replace("tariff", "charge")), *HISTORY[3:]]),
    ("edited", HISTORY, [U1, C1, R1, C2, R2, said("A division is the cause."), U2]),
]


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(("cause", "before", "after"), REWRITES)
def test_a_change_in_the_history(cause, before, after, api):
    found = only_break(chat(system(), *before), chat(system(), *after, *TURN), api)
    assert (found.cause, found.section) == (cause, "history")


def test_both_sides_are_shown_with_their_white_space(cli):
    save([chat(system("Be\tbrief. \r\n"), *HISTORY), chat(system("Be\tbrief.\n"), *HISTORY, *TURN)])
    printed = cli("explain", "trace.jsonl").out
    assert "Be→brief.·␍↵" in printed
    assert "Be→brief.↵" in printed


def test_characters_that_do_not_show_are_spelt_out():
    assert visible("a\u00a0b\u200b\x1b[2J  c") == "a\\u00a0b\\u200b\\u001b[2J··c"


def test_every_cause_has_advice():
    assert set(ADVICE) == set(Cause)
