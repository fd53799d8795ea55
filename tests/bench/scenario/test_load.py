import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from outlast import bundled
from outlast.bench.scenario.load import load_scenario
from outlast.bench.scenario.schema import Scenario, Step, Turn
from outlast.errors import InputError
from support.playing import play, tokens

TURN = "turns:\n  - user: hi\n    reply: ok\n"


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("turns: [\n  {user: hi\n", 3, "broken YAML"),
        (f"```yaml\n{TURN}```\n", 1, "Remove the Markdown fence"),
        (f"name:\u00a0x\n{TURN}", 2, "no-break spaces"),
        ("turns:\n\t- user: hi\n", 2, "spaces, not tabs"),
        (TURN + "    replly: ok\n", 4, "Did you mean 'reply'?"),
        (TURN + "    user: again\n", 4, "'user' is repeated (first on line 2)"),
        (
            TURN + "    steps:\n      - read: a.py\n",
            5,
            "'a.py' is not declared. Add it under `files`",
        ),
        (TURN + "    needs: [a.py]\n", 4, "'a.py' is not declared"),
        (TURN + "    idle: 1:30\n", 4, "Write 1m30s or 1h30m"),
        (TURN + "    repeat: 0\n", 4, "greater than 0"),
        (TURN + "    repeat: 10M\n", 1, "over the limit of 100,000"),
        (TURN + "    steps: [{run: ls, change: x}]\n", 4, "`change` does not go with `run`"),
        (TURN + "    steps: [{}]\n", 4, "does nothing"),
        (TURN + "    ask: port\n", 4, "not planted yet"),
        (TURN + "context_limit: 128.000\n", 4, "For thousands write 128000"),
        (TURN + "arms: [./evil.py]\n", 4, "cannot run code"),
        (TURN + "system: !!python/object/apply:os.getcwd []\n", 4, "is not allowed"),
        (TURN + "system: {file: absent.txt}\n", 4, "no such file"),
        (TURN + "system: {tokens: 1000M}\n", 4, "over the limit"),
        (TURN + "system: {tokens: 5, file: a}\n", 4, "Give one"),
        (TURN + "format: 2\n", 4, "upgrade"),
        ("turns:\n  - user: {{turn}}\n    reply: ok\n", 2, "Put quotes"),
        ("turns:\n  - user: hi\n", 2, "`reply` is missing"),
        ("name: x\n", 1, "`turns` is missing"),
        ("", 1, "not a scenario"),
    ],
)
def test_bad_input_gets_one_line_with_the_place_and_the_fix(
    cli, write, tmp_path, text, line, words
):
    printed = cli("run", write("bad.yaml", text))
    assert (printed.code, printed.out, printed.err.count("\n")) == (2, "", 1)
    assert f"bad.yaml:{line}:" in printed.err
    assert words in printed.err
    assert not (tmp_path / "results").exists()


def test_an_unknown_arm_in_a_scenario_is_placed(cli, write):
    printed = cli("run", write("s.yaml", TURN + "arms: [prefx]\n"))
    assert printed.code == 2
    assert "s.yaml:4: arms: prefx: unknown arm 'prefx'. Did you mean 'prefix'?" in printed.err


def test_text_that_looks_like_something_else_stays_text():
    played = play("""
        files: {2026-01-01: 007}
        turns:
          - {user: no, steps: [read: 2026-01-01], reply: 1.10}
          - {user: "{{turn}} {{other}} {x} <|endoftext|> \\0 \\ud800", reply: ok}
    """)
    texts = [message["content"] for message in played.prompts[-1]]
    assert texts == ["no", None, "007", "1.10", "2 {{other}} {x} <|endoftext|> \0 \ud800"]


def test_files_are_sent_as_they_are_and_change_only_when_edited(write):
    write("sub dir/é.py", "a = '{{turn}}'\nb = 2\n")
    scenario = write(
        "sub dir/s.yaml",
        """
        files: {real: {file: é.py}, made: {tokens: 30}}
        turns:
          - user: go
            steps:
              - read: [real, made]
              - {read: real, lines: 2-2}
              - read: made
              - {edit: real, change: c = 3}
              - edit: made
              - read: [real, made]
            reply: ok
        """,
    )
    results = [m["content"] for m in play(str(scenario)).prompts[-1] if m["role"] == "tool"]
    real, made, part, made_again, _, _, real_edited, made_edited = results
    assert (real, part, real_edited) == ("a = '{{turn}}'\nb = 2\n", "b = 2\n", f"{real}\nc = 3")
    assert made == made_again != made_edited
    assert tokens(made) == tokens(made_edited) == 30


def test_generated_text_is_new_at_each_use_and_ranges_vary():
    prompt = play("turns:\n  - {repeat: 20, user: {tokens: 20-40}, reply: {tokens: 9}}").prompts[-1]
    assert len({message["content"] for message in prompt}) == 39
    sizes = {tokens(message["content"]) for message in prompt[::2]}
    assert len(sizes) > 1 and sizes <= set(range(20, 41))


def test_other_tools_get_their_arguments_as_json():
    played = play("""
        turns:
          - user: go
            steps:
              - {tool: search, arguments: {n: 3, exact: true, q: "3"}, output: found}
              - {tool: search, arguments: {tokens: 60}}
            reply: ok
    """)
    first, second = (
        m["tool_calls"][0]["function"] for m in played.prompts[-1] if "tool_calls" in m
    )
    assert first == {"name": "search", "arguments": '{"n":3,"exact":true,"q":"3"}'}
    assert tokens(second["arguments"]) == 60
    assert json.loads(second["arguments"])
    assert [tool["function"]["name"] for tool in played.requests[0]["tools"]] == ["search"]


def test_nested_turns_repeat_and_turns_takes_the_first():
    scenario = """
        turns:
          - repeat: 2
            turns:
              - {user: "a{{turn}}", reply: ok}
              - {repeat: 2, user: "b{{turn}}", reply: ok}
    """
    said = [message["content"] for message in play(scenario, turns=5).prompts[-1][::2]]
    assert said == ["a1", "b2", "b3", "a4", "b5"]


@pytest.mark.parametrize("linked", [False, True])
def test_a_file_from_elsewhere_is_sent_only_with_the_flag(cli, write, monkeypatch, linked):
    secret = write("home/secret.txt", "text")
    name = "link.txt" if linked else "../home/secret.txt"
    scenario = write("project/s.yaml", f"{TURN}system: {{file: {name}}}\n")
    (scenario.parent / "link.txt").symlink_to(secret)
    monkeypatch.chdir(scenario.parent)
    assert cli("run", "s.yaml").code == 0
    refused = cli("run", "s.yaml", "--base-url", "http://127.0.0.1:9/v1")
    assert refused.code == 2
    assert "s.yaml:4: system" in refused.err
    assert "--allow-outside-files" in refused.err


@pytest.mark.parametrize("name", bundled.scenarios())
def test_bundled_scenarios_load_and_name_real_arms(name):
    scenario = load_scenario(name).scenario
    assert scenario.description
    assert scenario.arms
    assert set(scenario.arms) <= set(bundled.arms())


KEYS = st.sampled_from(sorted({*Turn.model_fields, *Step.model_fields, *Scenario.model_fields}))
VALUES = st.recursive(
    st.sampled_from([None, "", "a", "{{a}}", 0, 2, -1, True, "1-3"]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(KEYS | st.just("a"), inner, max_size=3)
    ),
    max_leaves=6,
)
MORE = st.dictionaries(KEYS, VALUES, max_size=1)


@pytest.mark.slow
@given(MORE, MORE, MORE)
def test_any_document_is_refused_clearly_or_plays(top, turn, step):
    steps = [{"read": "a", **step}]
    document = {"files": {"a": "x"}, "turns": [{"user": "u", "reply": "r", "steps": steps, **turn}]}
    with contextlib.suppress(InputError):
        assert play(json.dumps(document | top, indent=1)).end.status in ("completed", "exhausted")
