import re

from hypothesis import given, settings
from hypothesis import strategies as st

from outlast.context.clues import Sought, _words, clues_written, is_packed, packed_clues

EIGHT = "one two three four five six seven eight"


@settings(derandomize=True)
@given(st.lists(st.sampled_from([*"ab_1 .→é語\\n\u00a0\ud800²", "\x1c"]) | st.text()).map("".join))
def test_words_are_runs_of_letters_digits_and_underscores(text):
    wanted = re.findall(r"\w+", re.sub(r"\\+[nrt]", " ", text))
    assert [word.decode() for word in _words(text)] == wanted


def test_a_run_is_eight_words_in_their_order():
    [run] = wanted = clues_written(EIGHT)
    for text, holds in {
        f"zero, {EIGHT.replace(' ', '→')}; nine": True,
        EIGHT.replace("two three", "three two"): False,
        EIGHT.removesuffix(" eight"): False,
    }.items():
        assert bool(Sought(wanted).among(text)) == is_packed(run, packed_clues(text)) == holds
