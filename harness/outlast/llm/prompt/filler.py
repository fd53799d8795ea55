"""Seeded filler text of an exact size.

Every word and stop below is one cl100k_base token wherever it can stand, so a text's size and
tokens follow from its parts.
"""

import random
import struct
from functools import cache, lru_cache
from itertools import cycle, islice
from operator import itemgetter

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
_WORDS = [word for words in _KINDS.values() for word in islice(cycle(words), 256)]
"""For each kind, a word for each value of a random byte."""


def _kinds(names: str) -> bytes:
    return bytes(map([*_KINDS].index, names.split()))


_SENTENCES = [_kinds(f"opener {shape} stop") for shape in _SHAPES]
[_NOUN], _ENDING = _kinds("noun"), _kinds("noun last-stop")


def generate(seed: object, tokens: int) -> str:
    """Exactly `tokens` tokens of sentences, one to a line. The same seed gives the same text."""
    return (_remembered if tokens <= _SHORT else _write)(ascii(seed), tokens)


def _write(seed: str, tokens: int) -> str:
    chance = random.Random(seed)
    kinds = b"".join(chance.choices(_SENTENCES, k=tokens // 8 + 1))
    chosen = chance.randbytes(tokens)
    if tokens < 3:
        return "".join(_WORDS[256 * _NOUN + byte] for byte in chosen)
    places = bytearray(2 * tokens)
    places[::2], places[1::2] = chosen, kinds[: tokens - 2] + _ENDING
    pick = itemgetter(*struct.unpack(f"<{tokens}H", places))
    text = "".join(pick(_WORDS))
    tiktoken_tokenizer(DEFAULT_ENCODING).remember(text, struct.pack(f"{tokens}I", *pick(_tokens())))
    return text


@cache
def _tokens() -> tuple[int, ...]:
    each = map(tiktoken_tokenizer(DEFAULT_ENCODING).tokens, _WORDS)
    return struct.unpack(f"{len(_WORDS)}I", b"".join(each))


# Every arm of a run asks for the same texts.
_SHORT = 2_000
_remembered = lru_cache(maxsize=512)(_write)
