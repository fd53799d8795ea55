"""The traps in the logs of Pi."""

from support import logs
from support.stories import read, story


def test_pi_branches_compaction_and_entries_that_are_no_calls():
    said, used = logs.pi_message, {"input": 50, "output": 5}
    entries = [
        said("user", "one"),
        said("assistant", "1", usage=used, responseId="r"),
        said("assistant", "1", usage=used),
        {**said("user", "two"), "id": "two"},
        said("assistant", "abandoned"),
        {**said("assistant", "2"), "parentId": "two"},
        {"type": "compaction", "summary": "so far", "firstKeptEntryId": "two"},
        {"type": "custom", "data": "unseen"},
        {"type": "custom_message", "content": "seen"},
        said("assistant", "status", model="gateway-injected"),
        said("assistant", [], stopReason="error"),
        said("assistant", "3"),
    ]
    log = read(logs.pi_session(entries))
    assert story(log.main) == [">one", "<1", ">two", "<2", "~so far+1", ">seen", ">status", "<3"]
    assert (log.abandoned, log.repeated) == (1, 1)


def test_pi_changed_its_thinking_only_if_a_call_had_another_level():
    def turn(*levels):
        changes = [{"type": "thinking_level_change", "thinkingLevel": level} for level in levels]
        return [*changes, logs.pi_message("user", "go"), logs.pi_message("assistant", "so")]

    log = read(logs.pi_session([*turn("low"), *turn("high", "low"), *turn("high")]))
    assert [call.changed for call in log.replies] == [(), (), ("parameters",)]
