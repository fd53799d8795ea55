"""The traps in the logs of OpenCode."""

from outlast.logs.importer.importing import read_log
from support import logs
from support.logs import save
from support.stories import story


def test_opencode_banner_steps_pruning_and_compaction():
    said = logs.opencode_message
    state = {"status": "completed", "output": "old", "time": {"compacted": 1}}
    tokens = {"total": 135, "input": 100, "output": 5, "reasoning": 30}
    steps = [{"type": "tool", "state": state}, {"type": "step-finish", "tokens": tokens}]
    messages = [
        said("user", "one", {"type": "text", "text": "unsent", "ignored": True}),
        said("assistant", *steps, "1", {"type": "step-finish"}),
        *(said("user", "two", id="two"), said("assistant", "2")),
        said("user", {"type": "compaction", "tail_start_id": "two"}),
        said("assistant", "so far", summary=True),
        said("assistant", error={"name": "APIError"}),
        said("assistant", "3"),
    ]
    path = save("export", {"info": {}, "messages": messages})
    path.write_text(f"Exporting session: ses_1\n{path.read_text()}")
    log = read_log(path)
    assert story(log.main) == [">one", "<[old]", "<1", ">two", "<2", "~so far+1", "<3"]
    assert log.main.replies[0].usage.output_tokens == 35
    assert "cleared old tool results" in log.warnings[0]
