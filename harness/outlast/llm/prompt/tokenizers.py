"""Turns text into tokens, and caches them so that each distinct text is tokenised once.

Tokens are kept as bytes, `TOKEN_BYTES` to a token, so that joining and comparing prompts runs in C.
"""

import re
import threading
from array import array
from collections import OrderedDict
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from itertools import pairwise
from pathlib import Path

from outlast.errors import InputError
from outlast.io.read.paths import expand_home

TOKEN_BYTES = 4
"""The bytes in one token."""
DEFAULT_ENCODING = "cl100k_base"

# These encodings always start a new token at the two places below, so a text can be split there,
# and its pieces cached separately.
_SPLITTABLE_ENCODINGS = ("cl100k_base", "o200k_base")
# A pasted file starts this way, so pasting it again costs nothing.
_FILE_START = "\n\n["
# This line is all that differs between the system prompts of two trials.
_SALT_LINE = re.compile(r"[0-9]+\n(?=[^\s0-9])")
# tiktoken's pattern overflows its stack on a longer run of white space.
_LONGEST_BLANK = 25_000
_LONG_BLANK = re.compile(rf"(?<!\s)\s{{{_LONGEST_BLANK},}}")
# Above this many characters, tiktoken's NumPy output is the quicker one.
_NUMPY_MIN_CHARACTERS = 2_000
_CACHE_CHARACTERS = 3_000_000
# An entry of the cache takes about this much memory beyond its text.
_ENTRY_CHARACTERS = 150


class Tokenizer:
    """An encoding function with a thread-safe cache of the most recently used texts."""

    def __init__(self, encode: Callable[[str], bytes], *, splittable: bool = False) -> None:
        self._encode = encode
        self._splittable = splittable
        self.known: Mapping[str, bytes] = {}
        """Texts that were tokenised elsewhere."""
        self._recent: OrderedDict[str, bytes] = OrderedDict()
        self._characters = 0
        self._lock = threading.Lock()

    def tokens(self, text: str) -> bytes:
        """Returns the token ids of a text, `TOKEN_BYTES` bytes to each."""
        if (known := self.known.get(text)) is not None:
            return known
        if self._splittable and (salt := _SALT_LINE.match(text)):
            return self._cached_tokens(salt[0]) + self.tokens(text[salt.end() :])
        if not self._splittable or _FILE_START not in text:
            return self._cached_tokens(text)
        first, *middle, last = text.split(_FILE_START)
        pieces = (f"{first}\n\n", *(f"[{piece}\n\n" for piece in middle), f"[{last}")
        return b"".join(map(self._cached_tokens, pieces))

    def count(self, text: str) -> int:
        return len(self.tokens(text)) // TOKEN_BYTES

    def remember(self, text: str, tokens: bytes) -> None:
        """Caches the tokens of a text, and evicts the oldest texts if the cache is full."""
        with self._lock:
            if text not in self._recent:
                self._characters += len(text) + _ENTRY_CHARACTERS
            self._recent[text] = tokens
            while self._characters > _CACHE_CHARACTERS and len(self._recent) > 1:
                oldest, _ = self._recent.popitem(last=False)
                self._characters -= len(oldest) + _ENTRY_CHARACTERS

    def _cached_tokens(self, text: str) -> bytes:
        with self._lock:
            if (tokens := self._recent.get(text)) is not None:
                self._recent.move_to_end(text)
                return tokens
        tokens = self._tokenise(text)
        self.remember(text, tokens)
        return tokens

    def _tokenise(self, text: str) -> bytes:
        """Encodes a text, in pieces if a run of white space in it is too long for tiktoken."""
        if len(text) < _LONGEST_BLANK:
            return self._encode(text)
        # A run that is too long must fill one of these stretches, which is quick to rule out.
        half = _LONGEST_BLANK // 2
        stretches = [text[at : at + half] for at in range(0, len(text) - half, half)]
        blanks = _LONG_BLANK.finditer(text) if any(map(str.isspace, stretches)) else ()
        cuts = [at for run in blanks for at in range(run.start(), run.end(), _LONGEST_BLANK)]
        pieces = (text[start:end] for start, end in pairwise([0, *cuts, len(text)]))
        return b"".join(map(self._encode, pieces))


@cache
def tiktoken_tokenizer(name: str) -> Tokenizer:
    """Returns the shared tokenizer for a tiktoken encoding."""
    from outlast.llm.prompt.vocabularies import load_encoding

    encoding = load_encoding(name)

    def encode(text: str) -> bytes:
        if len(text) > _NUMPY_MIN_CHARACTERS:
            with suppress(UnicodeEncodeError):  # Only `encode_ordinary` takes a lone surrogate.
                return bytes(encoding.encode_to_numpy(text, disallowed_special=()).tobytes())
        return array("I", encoding.encode_ordinary(text)).tobytes()

    return Tokenizer(encode, splittable=name in _SPLITTABLE_ENCODINGS)


@cache
def huggingface_tokenizer(source: str) -> Tokenizer:
    """Loads a tokenizer from a tokenizer.json, a folder that holds one, or a model on the Hub."""
    try:
        from tokenizers import Tokenizer as Loader
    except ImportError:
        raise InputError(
            "Hugging Face tokenizers need an optional package. In a clone of Outlast, run: pip "
            "install '.[huggingface]'"
        ) from None
    source = expand_home(source)
    path = Path(source) / "tokenizer.json" if Path(source).is_dir() else Path(source)
    try:
        loaded = Loader.from_file(str(path)) if path.is_file() else Loader.from_pretrained(source)
    except Exception as error:  # The library raises a plain Exception.
        raise InputError(
            f"cannot load the tokenizer {source!r}: {error}. Name a tokenizer.json or a Hub model."
        ) from None
    loaded.no_truncation()
    loaded.no_padding()

    def encode(text: str) -> bytes:
        # The round trip replaces lone surrogates, which the library refuses.
        valid = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return array("I", loaded.encode(valid, add_special_tokens=False).ids).tobytes()

    return Tokenizer(encode)


def count_tokens(text: str) -> int:
    """Returns the size of a text in cl100k_base tokens, the unit that scenarios are written in."""
    return tiktoken_tokenizer(DEFAULT_ENCODING).count(text)
