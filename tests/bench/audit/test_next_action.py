"""Which answers agree with the script, which fetch, and which differ."""

import json

import pytest

from outlast import Command, Context, FileEdit, FileRead, Reply, Tool, User
from outlast.bench.audit.next_action import NextAction
from outlast.bench.context.items import scripted
from outlast.bench.context.render import assistant_message
from outlast.bench.scenario.steps import ScriptStep
from outlast.llm.endpoints.base import Answer


def call(tool, arguments, text="", kind=Command, **more):
    fields = {"id": "c", "name": tool, "arguments": json.dumps(arguments), "label": "", "batch": ""}
    return scripted(kind(text, **fields, **more))


HISTORY = (
    scripted(User("Sort out my orders.")),
    call("get_order", {"id": "A-17"}, "Paid $1,084.50 as PAY-7351, to 14 Elm Street."),
    call("get_order", {"id": "B-22"}, "Paid as PAY-1111."),
    call("refund", {"payment": "PAY-1111"}, "Refunded."),
    call("bash", {"command": "pytest -q"}, "FAILED tests/test_io.py::test_parse_header2"),
    call("read", {"path": "src/io.py"}, "def parse_header2(): ...", FileRead, path="src/io.py"),
)
WHOLE = Context(HISTORY, tools=tuple(map(Tool, ["get_order", "refund", "bash", "read", "edit"])))
CLEARED = WHOLE.clear(HISTORY[1:], "[Cleared.]")

REFUND = call("refund", {"payment": "PAY-7351", "amount": 1084.5, "note": "as agreed"})
SHIP = call("ship", {"order_id": "A-17", "address": "14 Elm Street"})
SEARCH = call("search", {"query": "refund policy", "limit": 5})
TEST = call("bash", {"command": "cd /app && pytest -x tests/test_io.py", "description": "Test"})
EDIT = call(
    "edit",
    {"path": "src/io.py", "change": "Make parse_header2 strict."},
    kind=FileEdit,
    paths=("src/io.py",),
    versions=(1,),
)


def outcome(script, *actions, prompt=CLEARED, text="", cut=False, is_control=False):
    step = ScriptStep("main", results=script if isinstance(script, list) else [script])
    step.output = assistant_message(step.results)
    reply = assistant_message([Reply(text), *(call(*action) for action in actions)])
    question = NextAction(step, prompt, WHOLE)
    return question.judge(Answer(reply=reply, cut=cut), is_control=is_control).outcome


@pytest.mark.parametrize(
    ("script", "tool", "arguments", "expected"),
    [
        (REFUND, "refund", {"amount": "$1,084.50", "payment": "pay-7351"}, "agreed"),
        (REFUND, "refund", {"payment": "PAY-7351", "amount": 84.5}, "differed"),
        (REFUND, "refund", {"payment": "PAY-73510", "amount": 1084.5}, "differed"),
        (REFUND, "refund", {"payment": "PAY-7351"}, "differed"),
        (REFUND, "cancel", {"payment": "PAY-7351", "amount": 1084.5}, "differed"),
        (REFUND, "get_order", {"id": "A-17"}, "fetched"),
        (REFUND, "get_order", {"id": "B-22"}, "fetched"),
        (REFUND, "get_order", {"id": "C-99"}, "differed"),
        # Copying an old refund is no fetch, although its result was cleared too.
        (REFUND, "refund", {"payment": "PAY-1111"}, "differed"),
        (SHIP, "refund", {"payment": "PAY-1111"}, "differed"),
        (SHIP, "ship", {"order_id": "A-17", "address": "14 Elm Street, please"}, "agreed"),
        (SHIP, "ship", {"order_id": "A-17", "address": "1 Main Street"}, "differed"),
        (SHIP, "ship", {"order_id": "B-22", "address": "14 Elm Street"}, "differed"),
        (SEARCH, "search", {"query": "Policy on refunds"}, "agreed"),
        (SEARCH, "search", {"query": "shipping policy"}, "differed"),
        (TEST, "bash", {"command": "pytest ./tests/test_io.py -q"}, "agreed"),
        (TEST, "bash", {"command": ["bash", "-lc", "pytest tests/test_io.py"]}, "agreed"),
        (TEST, "bash", {"command": "pytest tests/test_net.py"}, "differed"),
        (TEST, "bash", {"command": "rm tests/test_io.py"}, "differed"),
        (TEST, "bash", {"command": "pytest -q"}, "fetched"),
        (EDIT, "edit", {"path": "/app/src/io.py", "change": "Fix parse_header2."}, "agreed"),
        (EDIT, "edit", {"path": "src/io.py", "change": "Fix parse_it."}, "differed"),
        (EDIT, "edit", {"path": "src/radio.py", "change": "Fix parse_header2."}, "differed"),
        (EDIT, "read", {"path": "./src/io.py"}, "fetched"),
        (EDIT, "bash", {"command": "cat src/io.py"}, "fetched"),
        (EDIT, "bash", {"command": "rm src/io.py"}, "differed"),
    ],
)
def test_one_call(script, tool, arguments, expected):
    assert outcome(script, (tool, arguments)) == expected


def test_only_what_was_dropped_can_be_fetched():
    again = ("get_order", {"id": "A-17"})
    assert outcome(REFUND, again, prompt=WHOLE) == "differed"
    assert outcome(REFUND, again, is_control=True) == "differed"


def test_a_fetch_does_not_excuse_a_guess_beside_it():
    guess = ("refund", {"payment": "PAY-1"})
    assert outcome(REFUND, ("get_order", {"id": "A-17"}), guess) == "differed"


def test_an_arm_may_leave_a_path_or_a_tool_to_fetch_with():
    offloaded = WHOLE.clear(HISTORY[1:2], "Saved in /tmp/outputs/1.txt")
    assert outcome(REFUND, ("read", {"path": "/tmp/outputs/1.txt"}), prompt=offloaded) == "fetched"
    assert outcome(REFUND, ("read", {"path": "/tmp/outputs/2.txt"}), prompt=offloaded) == "differed"
    deferred = WHOLE.with_tools([Tool("find_tools")])
    assert outcome(REFUND, ("find_tools", {"query": "refund"}), prompt=deferred) == "fetched"


def test_of_parallel_calls_one_that_quotes_will_do():
    ship = ("ship", {"order_id": "A-17", "address": "14 Elm Street"})
    script = [SEARCH, SHIP, REFUND]
    assert outcome(script, ship) == "agreed"
    assert outcome(script, ("search", {"query": "refund policy"})) == "differed"
    assert outcome(script, ship, ("refund", {"payment": "PAY-1"})) == "differed"


def test_words_differ_and_a_silence_that_was_cut_off_is_unknown():
    assert outcome(REFUND, text="I have refunded PAY-7351 for 1084.5.") == "differed"
    assert outcome(REFUND, text="Let me see, ", cut=True) == "differed"
    assert outcome(REFUND, cut=True) == "cut_off"
