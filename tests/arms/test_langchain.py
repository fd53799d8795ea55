"""Real third-party code as a plain arm."""

from pathlib import Path

from support.playing import play

TRIM = str(Path(__file__).parents[2] / "docs/examples/trim.py")
EDITS = """
    system: Be careful.
    files: {a.py: {tokens: 300}}
    turns:
      - {user: Look., steps: [read: a.py], reply: Seen.}
      - repeat: 6
        user: Fix {{turn}}.
        steps: [{edit: a.py, change: café}, {run: pytest, output: {tokens: 300}}]
        reply: Done.
"""


def test_a_round_trip_through_langchain_loses_nothing():
    played = play(EDITS, TRIM)
    last = played.steps[-1]
    assert (played.breaks, played.lost, played.total("rereads")) == ([], {}, 0)
    assert (last.forgotten, last.kept) == (0, 1)


def test_trimming_forgets_and_pays_to_read_again():
    played = play(EDITS, f"{TRIM}:max_tokens=2000")
    held = sum(message["role"] == "user" for message in played.prompts[-1])
    assert played.end.status == "completed"
    assert played.steps[-1].forgotten == 7 - held > 0
    assert played.total("rereads") > 0
