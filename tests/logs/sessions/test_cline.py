"""What is particular to Cline's sessions, and to its older task folders."""

import json
from dataclasses import replace

from hypothesis import given, settings

import outlast
from outlast.errors import InputError
from support import logs
from support.logs import SESSION, START, save
from support.spoiling import spoiled
from support.stories import read, read_log, story


def test_an_attached_file_is_text_and_a_sharp_fall_is_a_compaction():
    document = logs.cline([*SESSION[:3], replace(SESSION[3], prompt=500)])
    document["messages"][0]["content"] = [{"type": "file", "path": "a.py", "content": "x = 1"}]
    told = story(read(document).main)
    assert (told[0], told[-3:-1]) == (">a.py\n\nx = 1", ["~+0", ">Test it."])


def request(at, **counts):
    entry = {"ts": (START + at) * 1000, "type": "say", "say": "api_req_started"}
    return entry | {"text": json.dumps(counts)}


ENTRIES = [
    {"ts": START * 1000, "type": "say", "say": "task", "text": "Mend it."},
    request(1, tokensIn=4, cacheWrites=2_000, cacheReads=0, tokensOut=60),
    request(5, cancelReason="streaming_failed"),
    request(9, tokensIn=6, cacheWrites=100, cacheReads=2_000, tokensOut=40),
]


def save_task(entries=ENTRIES):
    texts = ("<task>Mend it.</task>", "<read_file/>", "[read_file] Result: x = 1", "Done.")
    history = [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)]
    save("task/api_conversation_history.json", history)
    save("task/task_metadata.json", {"model_usage": [{"ts": 1, "model_id": "claude-sonnet-4-6"}]})
    return save("task/ui_messages.json", entries)


def test_an_older_task_is_one_log_whose_input_leaves_out_the_cache():
    log = read_log(save_task())
    assert story(log.main)[1:] == ["<<read_file/>[[read_file] Result: x = 1]", "<Done."]
    bill = outlast.spend("task")
    assert (bill["total"]["calls"], bill["total"]["prompt_tokens"]) == (2, 4_110)
    assert (bill["skipped"], bill["models"][0]["model"]) == ([], "claude-sonnet-4-6")


@settings(max_examples=15)
@given(spoiled(ENTRIES))
def test_odd_values_in_a_task_give_a_bill_or_a_plain_error(entries):
    try:
        assert outlast.spend(save_task(entries))["total"]["calls"] <= 2
    except InputError as error:
        assert str(error).startswith("task")
