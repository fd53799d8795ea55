"""Generates seeded filler text with an exact number of tokens.

Every word and full stop below is one cl100k_base token wherever it can stand, so a text's size and
tokens follow from its words, and it never has to be tokenised.
"""

import random
from functools import cache, lru_cache
from itertools import cycle, islice
from typing import Any

from outlast.llm.prompt.tokenizers import DEFAULT_ENCODING, tiktoken_tokenizer

_OPENERS = "The This That Each Every Our One Another Any No Your Its Some Their"
_ADJECTIVES = """
active bad broken busy clean closed cold common current custom dead default dirty empty external
failed fast final first fresh full global hidden idle initial internal invalid large last late
latest local locked long main missing nested new next old open original parallel partial pending
plain previous primary private public raw remote safe second shared short simple single slow small
stable stale strict temporary valid
"""
_NOUNS = """
adapter address agent argument backend batch branch buffer build bundle cache call change channel
check client cluster column command commit config connection counter cursor database deadline driver
encoder entry error event field file filter flag folder function gateway handler header hook index
input job key layer lease limit list listener lock log loop message method metric model module
network node object option output owner package page parser patch path payload pipeline plugin
policy pool process proxy query queue reader record release report request response result route
router rule runner scheduler schema script server service session setting shard signal socket state
stream table task test thread timer token update user value version worker writer
"""
_VERBS = """
accepts adds blocks builds calls changes checks clears closes copies creates delays drops expects
fills finds follows handles hides holds ignores keeps limits loads locks logs marks matches moves
needs opens parses reads receives rejects releases removes replaces reports requires resets returns
runs saves sends sets shares skips splits starts stops stores tests tracks updates writes
"""
_ARTICLES = "the the the each every one that its our another"
_LINKS = "after before behind beside for from in inside near on through under with without"
_JOINS = "and because but if so unless until when while"

_SHAPES = (
    "adjective noun verb article noun link article adjective noun",
    "noun noun verb article adjective noun join article noun verb article noun",
    "adjective noun link article noun verb article noun noun",
    "noun verb article adjective noun noun link article noun",
    "adjective noun noun verb article noun",
)


def _spaced(words: str) -> list[str]:
    return [f" {word}" for word in words.split()]


_KINDS = {
    "opener": _OPENERS.split(),
    "adjective": _spaced(_ADJECTIVES),
    "noun": _spaced(_NOUNS),
    "verb": _spaced(_VERBS),
    "article": _spaced(_ARTICLES),
    "link": _spaced(_LINKS),
    "join": _spaced(_JOINS),
    "stop": [".\n"],
    "last-stop": ["."],
}
_WORDS_PER_KIND = 256
_WORDS = [word for words in _KINDS.values() for word in islice(cycle(words), _WORDS_PER_KIND)]
"""For each kind of word in turn, a word for each value of a random byte."""


def _kind_numbers(names: str) -> bytes:
    return bytes(map([*_KINDS].index, names.split()))


_SENTENCES = [_kind_numbers(f"opener {shape} stop") for shape in _SHAPES]
_SHORTEST_SENTENCE = min(map(len, _SENTENCES))
_NOUN = _kind_numbers("noun")[0]
_ENDING = _kind_numbers("noun last-stop")
_MAX_CACHED_TOKENS = 2_000


def generate(seed: object, tokens: int) -> str:
    """Returns exactly `tokens` tokens of sentences, one to a line, the same for the same seed."""
    write = _write_cached if tokens <= _MAX_CACHED_TOKENS else _write
    return write(ascii(seed), tokens)


def _write(seed: str, tokens: int) -> str:
    rng = random.Random(seed)
    kinds = b"".join(rng.choices(_SENTENCES, k=tokens // _SHORTEST_SENTENCE + 1))
    choices = rng.randbytes(tokens)
    if tokens <= len(_ENDING):
        return "".join(_WORDS[_WORDS_PER_KIND * _NOUN + choice] for choice in choices)
    return _spelled(kinds[: tokens - len(_ENDING)] + _ENDING, choices)


def _spelled(kinds: bytes, choices: bytes) -> str:
    """Returns the text of these words, and tells the tokenizer its tokens."""
    import numpy as np

    # An index into _WORDS is two bytes: the choice is the low one, and the kind the high one.
    pairs = bytearray(2 * len(choices))
    pairs[::2], pairs[1::2] = choices, kinds
    indexes = np.frombuffer(pairs, "<u2").astype(int)
    spellings, token_ids = _word_tables()
    text: str = spellings.take(indexes).tobytes().translate(None, b"\0").decode()
    tiktoken_tokenizer(DEFAULT_ENCODING).remember(text, token_ids.take(indexes).tobytes())
    return text


# Every arm of a run asks for the same texts.
_write_cached = lru_cache(maxsize=512)(_write)


@cache
def _word_tables() -> tuple[Any, Any]:
    """Returns two arrays in the order of `_WORDS`: the words, padded with zeros, and their ids."""
    import numpy as np

    token_ids = b"".join(map(tiktoken_tokenizer(DEFAULT_ENCODING).tokens, _WORDS))
    return np.array(_WORDS, bytes), np.frombuffer(token_ids, np.uint32)
