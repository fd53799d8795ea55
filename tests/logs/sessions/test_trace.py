"""The traps in the logs of traces."""

from outlast.logs.sessions.detect import read_logs
from outlast.logs.sessions.transcript import LoggedCompaction
from support import logs, request_logs
from support.logs import SOURCE
from support.stories import read, story


def test_a_retry_in_a_trace_is_no_call():
    lines = request_logs.trace()
    refused = {**lines[2], "status": 429, "response": {"error": {"message": "slow down"}}}
    assert story(read([*lines[:2], refused, *lines[2:]]).main) == story(read(lines).main)


def test_a_trace_shows_a_compaction_as_a_shorter_history():
    requests = [line["request"] for line in request_logs.trace()]
    del requests[4]["messages"][1:6]
    requests[4]["messages"][0] = {"role": "user", "content": "So far: the area is mended."}
    summary = read(requests).main.events[-2]
    assert isinstance(summary, LoggedCompaction)
    assert summary.text.startswith("So far") and summary.text.endswith("1 passed")


def test_a_trace_of_bare_requests_with_a_title_request_and_a_rewrite():
    requests = [line["request"] for line in request_logs.trace()]
    for request in requests[3:]:
        request["messages"][2] = {**request["messages"][2], "content": "[pruned]"}
    title = {
        "messages": [{"role": "system", "content": "Name it."}, {"role": "user", "content": "?"}]
    }
    log = read([title, *requests])
    assert story(log.main)[1:] == [
        *(f"<Looking.[{SOURCE}]", "<Mending.[done]", "<It added the sides."),
        *(">Test it.", "<Checking.[1 passed]", "<"),
    ]
    assert [story(agent) for agent in log.agents] == [[">?", "<"]]
    assert "changed what it had sent" in log.warnings[0]


def test_a_damaged_line_costs_that_call_alone():
    path = logs.save("trace.jsonl", request_logs.trace())
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join([*lines[:2], lines[2][:40] + "\n", *lines[3:]]))
    [log] = read_logs(path)
    assert [call.usage.prompt_tokens for call in log.main.billed] == [2000, 2060, 2140, 2190]
    assert log.faults == ["left out what is not valid JSON in trace.jsonl: line 3."]
