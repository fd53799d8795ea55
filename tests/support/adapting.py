"""What the adapters' tests share."""

import itertools
import json
from pathlib import Path

import outlast
from outlast.bench.ledger.folder import read_run
from outlast.llm.prompt.messages import Message
from outlast.llm.prompt.usage import Usage
from outlast.llm.protocols.server_protocol import Completion
from support.playing import Played

_numbers = itertools.count()
SYSTEM = "Be careful."
SUMMARY = "Several tests were fixed."

_SUB_AGENT = {"task": "See.", "reply": "Ok."}
# Whatever a conversion could mangle: reasoning that is dropped later, words beside parallel calls,
# odd arguments, an empty result, a clock, a restart, a compaction and a sub-agent.
AWKWARD = {
    "system": "  It is {{now}}.\n",
    "send_reasoning": "turn",
    "files": {"é.py": {"tokens": 60}, "b.py": {"tokens": 60}},
    "turns": [
        {
            "repeat": 2,
            "user": "Go on.",
            "reminder": "Plan only.",
            "steps": [
                {"read": ["é.py", "b.py"], "say": "Reading.", "reasoning": "Which? {{turn}}"},
                {"edit": "é.py", "change": "café \u2028"},
                {"tool": "patch", "arguments": "*** no JSON", "output": ""},
                {"tool": "ping", "arguments": {}, "output": "Pong."},
            ],
            "reply": "Done.",
        },
        {"restart": True, "user": "Look.", "steps": [{"agent": _SUB_AGENT}], "reply": "Seen."},
        {"compact": True, "user": "Go on.", "reply": "Done."},
    ],
}
IDENTITY_CASES = [(AWKWARD, None), ("bugfix", 3), ("review", 3), ("agent-day", None)]


def work(turns, output=300):
    """Each turn runs one command."""
    step = {"run": "pytest", "output": {"tokens": output}}
    turn = {"repeat": turns, "user": "Fix {{turn}}.", "steps": [step], "reply": "Fixed {{turn}}."}
    return {"system": SYSTEM, "turns": [turn]}


def play_object(scenario, arm, **settings):
    folder = Path(f"object_{next(_numbers)}")
    outlast.run(scenario, arm=arm, out=folder, **settings)
    trial = read_run(folder).trials[0]
    return Played(trial.calls, trial.end, folder)


def assert_same_as_prefix(scenario, arm, **settings):
    adapted, plain = (play_object(scenario, each, **settings) for each in (arm, "prefix"))
    assert (adapted.end.status, adapted.end.message) == (plain.end.status, plain.end.message)
    assert adapted.prompts == plain.prompts
    assert [(c.cost, c.break_section) for c in adapted.calls] == [
        (c.cost, c.break_section) for c in plain.calls
    ]
    assert not any(call.changed for call in adapted.calls)
    assert adapted.end.warnings == plain.end.warnings


def results(prompt):
    return [message["content"] for message in prompt if message["role"] == "tool"]


def summaries(played):
    return [call for call in played.calls if call.purpose == "summary"]


class Understudy:
    """Answers a framework's real agent as the script answered a trial."""

    def __init__(self, played, scripted):
        """`scripted` is the same scenario, played by `prefix`."""
        self._salt = played.requests[0]["messages"][0]["content"].partition(SYSTEM)[0]
        history = [*scripted.prompts[-1], {"role": "assistant", "content": "The end."}]
        self.users = [m["content"] for m in history if m["role"] == "user"]
        self.results = {m["tool_call_id"]: m["content"] for m in history if m["role"] == "tool"}
        self.requests = []
        self._replies = iter(m for m in history if m["role"] == "assistant")
        self._played, self._lines = played, iter(played.calls)

    def __call__(self, request):
        self.requests.append(request.body())
        line = next(self._lines)
        reply = next(self._replies) if request.tools else {"role": "assistant", "content": SUMMARY}
        usage = Usage(line.prompt_tokens, 0, 0, line.output_tokens)
        return Completion("any", Message.of(reply), usage)

    def assert_same_as_the_trial(self):
        assert self._played.end.status == "completed"
        for ours, theirs in zip(self._played.requests, self.requests, strict=True):
            assert _meant(ours, self._salt) == _meant(theirs, self._salt)
        assert len(summaries(self._played)) == sum("tools" not in each for each in self.requests)
        assert self._played.breaks, "the strategy never acted"


def _meant(request, salt):
    """A request's messages, but for our salt and the spacing of arguments."""
    messages = [Message.of(message) for message in request["messages"]]
    said = [
        (m.role, m.text.replace(salt, ""), [(*call[:2], json.loads(call[2])) for call in m.calls])
        for m in messages
    ]
    return [each for each in said if each != ("system", "", [])]
