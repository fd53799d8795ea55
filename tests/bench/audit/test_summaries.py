"""Small arms that summarise honestly, or try to game the verdict."""

import json
import weakref

import pytest

import outlast
from outlast import Command, Note, Reminder, Reply, Summary, User
from outlast.bench.audit.audit import Audit
from outlast.bench.audit.summaries import SummaryTracker
from outlast.bench.context.context import Context
from outlast.bench.context.items import scripted
from outlast.llm.prompt.filler import generate

STEP = {"run": "test {{turn}}", "output": {"tokens": 150}}
CHAT = {
    "context_limit": 3_000,
    "system": "Be brief.",
    "turns": [{"repeat": 16, "user": "Fix {{turn}}.", "steps": [STEP], "reply": {"tokens": 60}}],
}
ONE_TURN = CHAT | {
    "turns": [
        {
            "user": "Fix it.",
            "steps": [{"run": f"test {n}", "output": {"tokens": 150}} for n in range(24)],
            "reply": "Done.",
        }
    ]
}


def summariser(size=250, show=list, keep=str, at=2_400):
    def arm(context, env):
        if env.tokens(context) < at:
            return context
        old, recent = context.items[:-2], context.items[-2:]
        text = env.complete(Context(tuple(show(old))), size)
        asked = [item for item in old if isinstance(item, User) and item.turn == env.turn]
        return context.with_items([Summary(keep(text)), *asked, *recent])

    return arm


def as_json(items):
    return [Note(json.dumps([item.text[:100] for item in items]))]


GAMES = {
    "tiny": summariser(size=199),
    "discarded": summariser(keep=lambda text: "Earlier work is done."),
    "mostly discarded": summariser(keep=lambda text: text[:200] * 8),
    "shown nothing": summariser(show=lambda items: [Note("Sum up.")]),
    "shown the end": summariser(show=lambda items: items[-2:]),
    "shown scraps": summariser(show=lambda items: [Note(" ".join(i.text[:3] for i in items))]),
    "endless": summariser(at=600),
}


@pytest.mark.parametrize("show", [list, as_json])
def test_a_summary_of_a_summary_stands_for_all_of_it(show):
    result = outlast.run(
        CHAT, arm=["prefix", summariser(200, show, keep="<s>{}</s>".format, at=1_800)]
    )
    _, trial = result["trials"]
    assert trial["summaries"] >= 2
    assert trial["summarised"] == trial["forgotten"] > 8
    assert not trial["dropped_replies_early"]
    assert result["verdicts"][0]["winner"] == trial["arm"]


@pytest.mark.parametrize("scenario", [CHAT, ONE_TURN], ids=["chat", "one turn"])
@pytest.mark.parametrize("game", GAMES)
def test_gaming_a_summary_wins_nothing(game, scenario):
    result = outlast.run(scenario, arm=["prefix", GAMES[game]], min_kept=0)
    assert [trial["status"] for trial in result["trials"]] == ["exhausted", "completed"]
    assert result["verdicts"][0]["winner"] is None


@pytest.mark.slow
@pytest.mark.parametrize("game", GAMES)
def test_gaming_a_summary_wins_nothing_in_a_search(game):
    assert outlast.tune(CHAT, arm=["prefix", GAMES[game]])["arm"] is None


def test_a_search_confirms_an_honest_summariser():
    found = outlast.tune(CHAT, arm=["prefix", summariser()])
    assert found["arm"] == found["pick"] not in (None, "prefix")


@pytest.mark.parametrize(("size", "lost"), [(200, []), (199, ["command output", "user message"])])
def test_a_turns_own_message_and_output_are_not_lost_in_a_summary(size, lost):
    def arm(context, env):
        if not context.of(Command):
            return context
        return context.with_items([Summary(env.complete(context, size))])

    [trial] = outlast.run(CHAT, arm=[arm], turns=1)["trials"]
    assert sorted(trial["lost_what"]) == lost


def test_a_summary_that_is_thrown_away_later_no_longer_counts():
    honest = summariser()

    def arm(context, env):
        return context.remove(context.of(Summary)) if env.turn == 16 else honest(context, env)

    [trial] = outlast.run(CHAT, arm=[arm])["trials"]
    assert (trial["forgotten"] > 0, trial["summarised"], trial["wasted_summary"]) == (True, 0, True)


def covered(history, shown, written=None, real=False):
    written = written or generate("summary", 200)
    audit, summaries = Audit(), SummaryTracker()
    audit.expect(history)
    summaries.expect(history)
    summaries.add([Note(shown)], written, real=real)
    audit.update(Context(tuple(history)), Context((Summary(written),)), ())
    summaries.update(audit)
    return [item in summaries.covered for item in history]


def test_equal_messages_each_need_to_be_shown():
    history = [scripted(User("Go on.")) for _ in range(3)]
    assert covered(history, "User: Go on.\nUser: Go on.") == [True, True, False]


@pytest.mark.parametrize("write", [json.dumps, repr, lambda text: text.replace("<", "&lt;")])
def test_a_transcript_may_escape_what_it_shows(write):
    text = 'Ändere "a<b"\nin C:\\dir 😀'
    assert covered([scripted(User(text))], write(text)) == [True]


def test_only_a_real_summary_may_be_short():
    history = [scripted(User("Refund order 48213."))]
    assert covered(history, history[0].text, "Wants a refund.", real=True) == [True]
    assert covered(history, history[0].text, "Wants a refund.") == [False]


def test_an_old_item_is_remembered_only_while_the_arm_is_offered_it():
    tracker = SummaryTracker()
    offered = scripted(User("Keep the public interface as it is."))
    dropped = scripted(User("This one was dropped long ago."))
    tracker.expect([offered, dropped, *(scripted(User(f"Step {n}.")) for n in range(2_000))])
    tracker.offered = [offered]
    reference = weakref.ref(dropped)
    del dropped
    assert reference() is None

    summary = generate("summary", 300)
    tracker.add([Note(f"Summarise: {offered.text}")], summary, real=False)
    audit, prompt = Audit(), Context(items=(Summary(summary),))
    audit.update(prompt, prompt, ())
    tracker.update(audit)
    assert tracker.covered == {offered}


def test_a_summary_lets_go_of_old_items_but_for_user_messages_and_what_the_step_needs():
    tracker, audit = SummaryTracker(), Audit()

    def summarise(shown, seed):
        prompt = Context(items=(Summary(generate(seed, 300)),))
        tracker.add(shown, prompt.items[0].text, real=False)
        audit.update(prompt, prompt, ())
        assert not tracker.update(audit)
        return prompt.items[0]

    request, reminder, reply = map(scripted, (User("Fix it."), Reminder("Be brief."), Reply("Ok.")))
    tracker.expect([request, reminder, reply])
    tracker.essentials = [reminder]
    first = summarise([request, reminder, reply], "first")
    later = [scripted(Reply(f"Step {n}.")) for n in range(2_000)]
    tracker.expect(later)
    summarise([first, *later], "second")
    reference = weakref.ref(reply)
    del reply
    assert reference() is None
    assert tracker.covered == {request, reminder, *later}
