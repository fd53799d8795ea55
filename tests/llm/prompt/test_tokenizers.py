import subprocess
import sys
from array import array
from functools import cache
from unittest import mock

import pytest
import tiktoken
from hypothesis import given, settings
from hypothesis import strategies as st
from tiktoken_ext import openai_public

from outlast.errors import InputError
from outlast.llm.prompt import tokenizers, vocabularies
from outlast.llm.prompt.tokenizers import Tokenizer, count_tokens, tiktoken_tokenizer
from support.playing import reference_encoding


def test_the_code_that_comes_with_the_vocabulary_is_never_imported():
    code = """
import contextlib, sys
from outlast.llm.prompt.tokenizers import count_tokens, tiktoken_tokenizer
assert count_tokens("tiktoken is great!") == 6
with contextlib.suppress(Exception):
    tiktoken_tokenizer("no-such-encoding")
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert [name for name in loaded if name.startswith("tiktoken_ext.")] == [
        "tiktoken_ext.openai_public"
    ]


def test_an_altered_vocabulary_is_refused(monkeypatch, write):
    altered = write("cl100k_base.tiktoken", "IQ== 0\n")
    monkeypatch.setattr(vocabularies, "_FILE", str(altered))
    with pytest.raises(InputError, match="missing or altered"):
        vocabularies.load_encoding("cl100k_base")


@cache
def with_tiktokens_own_pattern():
    with mock.patch.object(openai_public, "load_tiktoken_bpe", return_value=vocabularies._ranks()):
        return tiktoken.Encoding(**openai_public.cl100k_base())


PARTS = [*" \t\r\n\u00a0\u2028'sS\u017f.(_7\u0663é語\u0301😀", "  ", "LL", "ve", "1234", "\r\n"]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PARTS) | st.text(max_size=2), max_size=40).map("".join))
def test_the_built_in_encoding_splits_text_as_tiktoken_does(text):
    theirs = with_tiktokens_own_pattern().encode_ordinary(text)
    assert list(array("I", tiktoken_tokenizer("cl100k_base").tokens(text))) == theirs


@given(
    st.lists(st.sampled_from(["\n\n[", "\n", " ", "[", "a", ".", "\r", "1", "1\n", "]"])).map(
        "".join
    )
)
def test_tokenising_in_pieces_changes_nothing(text):
    whole = reference_encoding().encode_ordinary(text)
    assert list(array("I", tiktoken_tokenizer("cl100k_base").tokens(text))) == whole


def test_each_distinct_text_is_tokenised_once():
    seen = []
    tokenizer = Tokenizer(lambda text: seen.append(text) or b"1234", splittable=True)
    for opening in ("one", "two"):
        tokenizer.tokens(f"{opening}\n\n[a.py]\nfile")
    assert seen == ["one\n\n", "[a.py]\nfile", "two\n\n"]


def test_a_megabyte_of_spaces_is_just_text():
    # The longest token of spaces has 128.
    assert count_tokens(" " * 1_000_000 + "x") == pytest.approx(1_000_000 / 128, rel=0.01)


def test_an_encoding_that_cannot_download_says_what_to_do(monkeypatch):
    def offline(*place, **checks):
        raise ConnectionError

    monkeypatch.setattr(openai_public, "load_tiktoken_bpe", offline)
    with pytest.raises(InputError, match="TIKTOKEN_CACHE_DIR"):
        tokenizers.tiktoken_tokenizer("o200k_base")


@pytest.mark.parametrize("odd", ["<|endoftext|>", "\ud800", "é→語"])
def test_a_long_text_is_tokenised_as_a_short_one_is(odd):
    text = f"Some  words{odd} 1234\n" * 200
    theirs = with_tiktokens_own_pattern().encode_ordinary(text)
    assert list(array("I", tiktoken_tokenizer("cl100k_base").tokens(text))) == theirs
