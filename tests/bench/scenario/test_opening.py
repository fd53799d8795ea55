"""`--set opening_tokens`, which gives every arm an opening of one size."""

import pytest

import outlast
from outlast.bench.ledger.folder import read_calls
from outlast.errors import InputError

SCENARIO = {
    "name": "short",
    "system": ["You fix bugs.", {"tokens": 1000}],
    "turns": [{"user": "Go", "steps": [{"run": "make", "output": "ok"}], "reply": "Done."}],
}


@pytest.mark.parametrize("tokens", [300, 5_000])
def test_the_first_prompt_is_the_opening_and_the_users_message(tokens, tmp_path):
    outlast.run(SCENARIO, arm="prefix", set={"opening_tokens": tokens}, out=tmp_path / "run")
    # The message is one token, with four of framing.
    assert next(iter(read_calls(tmp_path / "run"))).prompt_tokens == tokens + 5


def test_a_run_with_it_can_be_replayed(cli):
    words = ["run", "smoke", "--arm", "prefix", "--set", "opening_tokens=4k", "--out", "first"]
    assert cli(*words).code == 0
    assert cli("run", "--replay", "first", "--out", "second").code == 0


@pytest.mark.parametrize(
    ("value", "message"), [("5", "Use at least"), ("large", "large"), ("9M", "Use at most")]
)
def test_a_size_that_cannot_be_is_refused(value, message, tmp_path):
    with pytest.raises(InputError, match=f"opening_tokens: .*{message}"):
        outlast.run(SCENARIO, arm="prefix", set={"opening_tokens": value}, out=tmp_path / "run")
