from array import array

import pytest
from hypothesis import given
from hypothesis import strategies as st

from outlast.llm.prompt.filler import generate
from outlast.llm.prompt.tokenizers import tiktoken_tokenizer
from support.playing import reference_encoding


def count(text):
    return len(reference_encoding().encode_ordinary(text))


@given(st.integers(), st.integers(0, 60))
def test_short_texts_have_exactly_the_size_asked_for(seed, tokens):
    assert count(generate(seed, tokens)) == tokens


def test_a_text_long_enough_to_use_every_word_is_exact():
    assert count(generate(1, 100_000)) == 100_000


def test_the_seed_decides_the_text():
    assert generate("a", 50) == generate("a", 50) != generate("b", 50)


@pytest.mark.parametrize("size", [1, 2, 3, 50, 20_000])
def test_the_tokens_that_come_with_a_text_are_the_tokenizers(size):
    text = generate("told", size)
    told = array("I", tiktoken_tokenizer("cl100k_base").tokens(text))
    assert told.tolist() == reference_encoding().encode_ordinary(text)
