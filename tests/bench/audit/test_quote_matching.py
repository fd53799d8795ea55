import itertools
import re
import string

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from outlast.bench.audit.quote_matching import QuoteIndex, is_packed, packed_clues
from outlast.bench.audit.words import Words

EIGHT = "one two three four five six seven eight"


@settings(derandomize=True)
@given(st.lists(st.sampled_from([*"ab_1 .→é語\\n\u00a0\ud800²", "\x1c"]) | st.text()).map("".join))
@pytest.mark.slow
def test_words_are_runs_of_letters_digits_and_underscores(text):
    wanted = re.findall(r"\w+", re.sub(r"\\+[nrt]", " ", text))
    words = Words(["", text])
    hashes, holders = words.singles.tolist()
    assert [word.decode() for word in words.spellings(range(len(hashes)))] == wanted
    assert len(set(hashes)) == len(set(wanted)) == len(set(zip(hashes, wanted, strict=True)))
    assert set(holders) <= {1}


@pytest.mark.parametrize(
    ("texts", "holder"),
    [
        ([f"zero, {EIGHT.replace(' ', '→')}; nine"], 0),
        (["padding " * 50_000, "", EIGHT], 2),
        ([EIGHT.replace("two three", "three two")], None),
        ([EIGHT.removesuffix(" eight"), "eight"], None),
        ([], None),
    ],
)
def test_a_run_is_eight_words_of_one_text_in_their_order(texts, holder):
    [run] = QuoteIndex([EIGHT], [EIGHT], [True]).by_writer()[0]
    held = QuoteIndex([EIGHT], texts, [True] * len(texts)).by_holder()
    assert held == ({} if holder is None else {holder: {run}})
    assert [at for at, text in enumerate(texts) if is_packed(run, [packed_clues(text)])] == [*held]


def test_runs_that_differ_in_the_ends_of_their_words_are_told_apart():
    ends = itertools.product(string.ascii_letters, repeat=2)
    texts = [f"ordered{a} two three four five six seven counted{b}" for a, b in ends]
    assert len(set(Words(texts).runs[0].tolist())) == 52 * 52


def test_one_clue_stands_for_those_in_the_same_texts():
    passage = f"{EIGHT} nine ten eleven"
    copied = QuoteIndex([passage], [passage, f"{EIGHT} nine"], [True, False])
    assert [len(copied.by_holder()[at]) for at in (0, 1)] == [4, 2]
    assert [len(copied.without_twins().by_holder()[at]) for at in (0, 1)] == [2, 1]
