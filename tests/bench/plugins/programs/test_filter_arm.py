import pytest

from outlast.bench.plugins.programs import filter_arm
from support.playing import play, tokens
from support.programs import PYTHON_CLEAR, PYTHON_SUMMARISE, SCENARIO, figures, filter_file, program


def test_a_filter_that_changes_nothing_is_prefix_whatever_else_it_prints(capsys):
    played = play(SCENARIO, filter_file("chatty"), "anthropic")
    assert figures(played) == figures(play(SCENARIO, "prefix", "anthropic"))
    assert played.breaks == []
    assert capsys.readouterr().err.count('working\n{"level": "info"}\n') == 6


def test_a_filter_has_the_figures_of_the_same_rule_in_python():
    played = play(SCENARIO, filter_file("clear"))
    assert figures(played) == figures(play(SCENARIO, PYTHON_CLEAR))
    assert played.total("rereads") == 1


def test_its_calls_to_the_model_are_charged_as_a_python_arms_are():
    played = play(SCENARIO, filter_file("summarise", carry=True))
    in_python = play(SCENARIO, PYTHON_SUMMARISE.replace("CARRY", "True"))
    assert figures(played) == figures(in_python)
    assert {call.output_tokens for call in played.calls if call.purpose == "summary"} == {30}


def test_an_added_tool_is_priced():
    played, plain = play(SCENARIO, filter_file("add-tool")), play(SCENARIO)
    [added] = {
        a.prompt_tokens - b.prompt_tokens for a, b in zip(played.calls, plain.calls, strict=True)
    }
    assert tokens("word " * 100) < added < 150
    assert (played.breaks, played.lost) == ([], {})


@pytest.mark.slow
def test_half_of_an_emoji_is_text_like_any_other():
    played = play(SCENARIO, filter_file("surrogate"), turns=1)
    assert played.prompts[0][-1]["content"] == "Read both.\ud83d"


def test_a_byte_order_mark_and_crlf_change_nothing():
    script = """while read -r line; do printf '\\357\\273\\277%s\\r\\n' "$line"; done"""
    played = play(SCENARIO, program("filter", ["sh", "-c", script]), turns=1)
    assert figures(played) == figures(play(SCENARIO, turns=1))


ECHO = "printf '%s\\n' \"$line\""


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo no module >&2; exit 3", 'exited with status 3. Its last words: "no module". Run'),
        ("read line; kill -9 $$", "was killed by signal 9"),
        (f"read -r line; {ECHO}", "exited with status 0. It must keep running (turn 1, step 2)"),
        ("sleep 60", "did not answer within 0.2 s. Check that it flushes"),
        ("read line; echo eh; sleep 60", 'no answer, and no more. Its last words: "eh". Answer'),
        ("read line; echo '{\"messages\": 5}'; sleep 60", "gave a malformed answer"),
        ("read line; echo '{\"messages\": [5]}'; sleep 60", "message 0 is a int"),
        ('read line; echo \'{"messages": [], "tools": [5]}\'; sleep 60', "the tool 5, which"),
        ('while read -r l; do printf \'%s\\n%s\\n\' "$l" "$l"; done', "answered twice"),
    ],
)
def test_a_failure_ends_the_trial_with_its_cause(monkeypatch, script, message):
    monkeypatch.setattr(filter_arm, "_SECONDS_AFTER_STRAY_LINE", 0.01)
    timeout = 0.2 if "0.2 s" in message else 60
    end = play(SCENARIO, program("filter", ["sh", "-c", script]), timeout=timeout).end
    assert end.status == "error"
    assert message in end.message
