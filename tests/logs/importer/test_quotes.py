"""Which earlier results a logged step quotes."""

import pytest

import outlast
from outlast.logs.importer.importing import import_as_yaml, import_log
from support import logs
from support.logs import Call, save
from support.replays import ledger_of_text

SENTENCE = "the quick brown fox jumps over the lazy dog"


def log(result, written, asked="Go."):
    fillers = [Call(n, 1000 + 100 * n, 0, "", "", f"echo {n}", "ok") for n in (1, 2)]
    first = Call(0, 1000, 0, "", asked, "make", result)
    calls = [first, *fillers, Call(3, 1400, 0, "", "", written, "ok"), Call(4, 1500, 0, "Done.")]
    return save("log.jsonl", logs.claude_code(calls))


@pytest.mark.parametrize(
    ("result", "written", "quotes"),
    [
        ("def parse_http_header():", "grep parse_http_header", True),
        ("first\nparse_http_header", "grep parse_http_header", True),
        ("listening on 48213", "curl :48213", True),
        (f"<{SENTENCE}>", f"echo {SENTENCE}", True),
        ("listening on 8080", "curl :8080", False),
        ("a configuration error", "grep configuration", False),
        (SENTENCE, "echo the quick brown fox jumps over the", False),
        ("parse_http_headers", "grep parse_http_header", False),
    ],
)
def test_what_is_a_clue(result, written, quotes):
    first, *_, last = import_log(log(result, written)).turns[0].steps
    assert last.uses == (((first.id,),) if quotes else ())


def test_what_the_user_said_is_no_clue():
    path = log("listening on 48213", "curl :48213", asked="Is 48213 open?")
    assert not any(step.uses for step in import_log(path).turns[0].steps)


def test_redacting_keeps_what_is_missing():
    path = log("listening on 48213", "curl :48213")
    for redact in (False, True):
        calls = ledger_of_text(
            import_as_yaml(path, redact=redact), "--arm", "mask-observations:keep=1"
        )
        assert [call["step"] for call in calls if call["missing"]] == [4]


@pytest.mark.parametrize("settings", ["", ":tools=true,scrap=0"])
def test_an_arm_with_no_memory_does_not_win(corpus, settings):
    arm = f"{corpus}/arms/no_memory.py{settings}"
    [path] = corpus.glob("logs/mini-swe-agent/*v4-flash*")
    lenient = {"provider": "generic", "max_missing": 1, "min_kept": 0}
    [verdict] = outlast.run(path, arm=["prefix", arm], **lenient)["verdicts"]
    assert (verdict["winner"], [*verdict["forgetful"]]) == ("prefix", [arm])
