"""Arms from names, files and entry points, and what happens when one misbehaves."""

import pickle
import shutil
import sys

import pytest

from outlast.bench.plugins import arm_spec
from outlast.bench.plugins.arm_spec import resolve_arm
from outlast.errors import InputError
from support.playing import play

TOOLS = """
    system: Be careful.
    files: {a.py: {tokens: 200}}
    turns:
      - {repeat: 3, user: "Look {{turn}}", reminder: Plan only., steps: [read: a.py], reply: Seen.}
"""


def test_settings_take_their_types():
    spec = resolve_arm("summarise:threshold=100,000,keep=8%,reuse-prefix=false+full-prefix")
    assert dict(spec.parts[0].settings) == {
        "threshold": 100_000,
        "keep": 0.08,
        "reuse_prefix": False,
    }
    assert len(spec.parts) == 2


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("dedupe-read", "Did you mean 'dedupe-reads'"),
        ("prefix+", "unknown arm ''"),
        ("mask-observations:kep=3", "Did you mean 'keep'"),
        ("mask-observations:keep=many", "keep: 'many' does not fit"),
        ("mask-observations:every=0", "greater than 0"),
        ("mask-observations:keep", "keep=VALUE"),
        ("prefix:x=1", "has no settings"),
        ("./absent.py", "no such file"),
    ],
)
def test_a_bad_arm_is_named_with_the_fix(text, words):
    with pytest.raises(InputError, match=words):
        resolve_arm(text)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("def arm(messages:\n", "mine.py:1"),
        ("x = 1\nimport absent_module\n", "ModuleNotFoundError at mine.py:2"),
        ("x = 1\n", "no arm in it"),
        ("raise SystemExit(4)\n", "SystemExit"),
    ],
)
def test_a_file_that_cannot_load_is_bad_input(write, source, words):
    with pytest.raises(InputError, match=words):
        resolve_arm(str(write("mine.py", source)))


def test_a_chain_applies_both_arms():
    last = play(TOOLS, "dedupe-reads+reminder-inline").prompts[-1]
    texts = [message["content"] or "" for message in last]
    assert (texts.count("Unchanged."), sum("Plan only." in text for text in texts)) == (2, 1)


def test_a_plus_in_a_files_name_joins_nothing(write):
    path = write("c++/a+b.py", "def arm(messages, keep=1): return messages")
    parts = resolve_arm(f"prefix+{path}:keep=2+{path}+dedupe-reads").parts
    assert [part.settings for part in parts] == [(), (("keep", 2),), (), ()]


@pytest.mark.parametrize("chain", ["{plain}+{arm}", "{arm}+{plain}"])
@pytest.mark.parametrize(
    "arm", ["dedupe-reads", "reminder-in-own-message", "cache-aware", "summarise:summary_tokens=50"]
)
def test_a_plain_arm_that_changes_nothing_changes_nothing_in_a_chain(write, chain, arm):
    plain = write("same.py", "def arm(messages): return messages")
    chained, alone = (
        play("smoke", name, context_limit=800) for name in (chain.format(plain=plain, arm=arm), arm)
    )
    assert chained.prompts == alone.prompts
    assert [call.kept for call in chained.calls] == [call.kept for call in alone.calls]


def test_a_plain_arm_gets_a_fresh_copy_of_the_whole_history_and_takes_settings(write):
    path = write(
        "scribble.py",
        """
        def arm(messages, mark="?"):
            messages[0]["content"] += f"{mark}{len(messages)}"
            return messages
        """,
    )
    systems = [r["messages"][0]["content"] for r in play(TOOLS, f"{path}:mark=#").requests]
    assert systems[0].endswith("\nBe careful.#2")
    assert systems[-1].endswith("\nBe careful.#12")


def test_moving_cache_markers_in_a_plain_arm_break_and_lose_nothing():
    marks = """
        def arm(messages):
            for message in (messages[0], messages[-1])[len(messages) % 4 == 0 :]:
                part = {"type": "text", "text": message["content"]}
                message["content"] = [{**part, "cache_control": {"type": "ephemeral"}}]
            return messages
    """
    played = play(TOOLS, marks)
    assert (played.breaks, played.lost, played.steps[-1].kept) == ([], {}, 1)


@pytest.mark.parametrize(
    ("body", "words", "calls"),
    [
        ("return [m for m in messages if 'tool_calls' not in m]", "an orphan tool result", 1),
        ("return [m for m in messages if m['role'] != 'tool']", "an unanswered tool call", 1),
        ("return None", "returned NoneType", 0),
        ("return ['hi']", "message 0 is a str", 0),
        (
            "return [1 / (4 - len(messages))] and messages",
            "raised ZeroDivisionError at bad.py:1",
            1,
        ),
        ("raise SystemExit", "raised SystemExit", 0),
    ],
)
def test_a_bad_arm_ends_only_its_own_trial(cli, write, body, words, calls):
    arm = write("bad.py", f"def arm(messages): {body}")
    printed = cli(
        "run", write("s.yaml", TOOLS), "--arm", arm, "--arm", "prefix", "--format", "json"
    )
    bad, good = printed.json["trials"]
    assert (printed.code, bad["status"], bad["calls"]) == (3, "error", calls)
    assert good["status"] == "completed"
    assert f"arm {arm} " in printed.err
    assert words in printed.err


def test_an_arm_that_prints_does_not_spoil_the_result(cli, write):
    arm = write("loud.py", "print('loading')\ndef arm(messages): print('hi'); return messages")
    assert cli("run", "smoke", "--arm", arm, "--format", "json").json["format"] == 1


def test_an_entry_point_is_an_arm(write, tmp_path, monkeypatch):
    write("site/their_arms.py", "def newest(messages): return messages[:2]")
    write("site/theirs-1.dist-info/METADATA", "Name: theirs\nVersion: 1\n")
    write("site/theirs-1.dist-info/entry_points.txt", "[outlast.arms]\nnew = their_arms:newest\n")
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.setattr(arm_spec, "_entry_points", arm_spec._entry_points.__wrapped__)
    assert {len(prompt) for prompt in play(TOOLS, "new").prompts} == {1}


def test_an_arm_travels_with_the_modules_beside_it(write):
    write("mine/travel_kit/size.py", "LAST = 7")
    path = write("mine/a.py", "from travel_kit import size\ndef arm(m): return size.LAST")
    packed = pickle.dumps(resolve_arm(str(path)))
    shutil.rmtree(path.parent)
    sys.modules["outlast.bench.plugins.arm_source"]._compiled.cache_clear()
    assert pickle.loads(packed).parts[0].definition()([]) == 7
