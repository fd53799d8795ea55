"""The traps in the logs of plain messages, and mini-swe-agent."""

import json

import pytest

from outlast.logs.importer.importing import import_log
from support.logs import save


@pytest.mark.parametrize("fence", ["bash", "mswea_bash_command"])
def test_fenced_commands_become_steps_of_one_turn(fence):
    messages = [
        {"role": "user", "content": "task"},
        {"role": "assistant", "content": f"THOUGHT: look\n\n```{fence}\ncat a.py\n```"},
        {"role": "user", "content": "<returncode>0</returncode>", "extra": {"raw_output": "twice"}},
        {"role": "assistant", "content": "done"},
    ]
    path = save("old.traj.json", {})
    path.write_text(json.dumps(messages, indent=1))
    (turn,) = import_log(path).turns
    (looking,) = turn.steps
    assert (looking.say.text, looking.read) == ("THOUGHT: look", ("a.py",))
    assert looking.output.text == "<returncode>0</returncode>"


def test_messages_in_any_order_make_turns():
    roles = ["assistant", "user", "user", "assistant", "assistant", "user"]
    path = save("log", [{"role": role, "content": str(n)} for n, role in enumerate(roles)])
    turns = [([said.text for said in t.user], t.reply.text) for t in import_log(path).turns]
    assert turns == [([], "0"), (["1", "2"], "3"), ([], "4")]
