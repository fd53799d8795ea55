"""How `cache-aware` weighs the chance that the agent quotes what it drops."""

import json

from support.playing import play

PROVIDER = "prices: {input: 1, cached: 0.1, output: 1}\ncache: {block: 1}\n"


def long_turn(*steps, system=1000, **more):
    turn = {"user": "go", "steps": steps, "reply": "ok"}
    return json.dumps({"system": {"tokens": system}, "turns": [turn], **more}, indent=1)


def output(name, tokens=3500):
    return {"id": name, "run": name, "output": {"tokens": tokens}}


def idle(count):
    return [{"run": "true", "output": ""}] * count


def test_the_dearer_a_fetch_would_be_the_longer_output_is_held():
    scenarios = (long_turn(output("big"), *idle(20), system=size) for size in (1000, 100_000))
    cheap, dear = (play(each, "cache-aware:after=1", PROVIDER).breaks[0] for each in scenarios)
    assert cheap < 6 < 10 < dear


def test_after_a_fetch_it_holds_the_next_output_longer():
    def second_drop(quoting):
        steps = [output("one"), *idle(25), {"run": "cat", **quoting}, output("two"), *idle(40)]
        played = play(long_turn(*steps, system=100_000), "cache-aware", PROVIDER)
        assert (played.total("rereads"), played.lost) == (len(quoting), {})
        return max(call.step for call in played.steps if call.dropped_tokens > 3000)

    assert second_drop({"uses": "one"}) > second_drop({}) + 3


def test_fetched_output_does_not_stand_in_for_the_newest():
    reads = [{"read": "a.py"}] * 12
    steps = [output("old"), output("new", 9000), *reads, {"read": "a.py", "uses": "old"}, *reads]
    scenario = long_turn(*steps, files={"a.py": "text"})
    played = play(scenario, "cache-aware:after=1", "prices: {input: 1, output: 1}\n")
    assert (played.total("rereads"), played.lost) == (1, {})


def test_a_fetched_file_is_not_taken_for_a_repeat():
    """Quoting brings back the copy from before the edit. The next edit needs a newer one."""
    read = {"id": "read", "read": "a.py", "output": "recorded " * 3000}
    steps = [read, {"edit": "a.py"}, *idle(15), {"run": "cat", "uses": "read"}, {"edit": "a.py"}]
    played = play(long_turn(*steps, files={"a.py": "text"}), "cache-aware", PROVIDER)
    assert (played.total("rereads"), played.lost) == (2, {})


def test_output_stays_in_use_through_a_turn_without_a_user_message():
    turns = [{"user": "go", "steps": [output("big")], "reply": "ok"}, {"user": [], "reply": "more"}]
    logged = json.dumps({"imported_from": "a log", "turns": turns}, indent=1)
    played = play(logged, "cache-aware", PROVIDER)
    assert (len(played.steps), played.lost) == (3, {})
