"""Text to tokens, each distinct text once.

Tokens are kept as bytes, WIDTH to a token, so that joining and comparing prompts runs in C.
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

WIDTH = 4
DEFAULT_ENCODING = "cl100k_base"

# These two always end a token here, so the parts can be tokenised, and remembered, apart.
# A pasted file starts this way, so pasting it again costs nothing.
_SEAM = "\n\n["
# So does the line that makes each trial's system prompt its own.
_SALT_LINE = re.compile(r"[0-9]+\n(?=[^\s0-9])")
_SEAMED_ENCODINGS = ("cl100k_base", "o200k_base")
# tiktoken's pattern overflows its stack on a longer run of white space.
_LONGEST_BLANK = 25_000
_LONG_BLANK = re.compile(rf"(?<!\s)\s{{{_LONGEST_BLANK},}}")
_WORTH_AN_ARRAY = 2_000  # characters
_REMEMBERED_CHARACTERS = 3_000_000
_ENTRY_CHARACTERS = 150  # what an entry costs beyond its text


class Tokenizer:
    def __init__(self, encode: Callable[[str], bytes], *, seamed: bool = False) -> None:
        self._encode = encode
        self._seamed = seamed
        self.known: Mapping[str, bytes] = {}
        """Texts that were tokenised elsewhere."""
        self._recent: OrderedDict[str, bytes] = OrderedDict()
        self._characters = 0
        self._lock = threading.Lock()

    def tokens(self, text: str) -> bytes:
        if (known := self.known.get(text)) is not None:
            return known
        if self._seamed and (salt := _SALT_LINE.match(text)):
            return self._remembered(salt[0]) + self.tokens(text[salt.end() :])
        if not self._seamed or _SEAM not in text:
            return self._remembered(text)
        first, *middle, last = text.split(_SEAM)
        pieces = (f"{first}\n\n", *(f"[{piece}\n\n" for piece in middle), f"[{last}")
        return b"".join(map(self._remembered, pieces))

    def count(self, text: str) -> int:
        return len(self.tokens(text)) // WIDTH

    def remember(self, text: str, tokens: bytes) -> None:
        with self._lock:
            self._characters += (len(text) + _ENTRY_CHARACTERS) * (text not in self._recent)
            self._recent[text] = tokens
            while self._characters > _REMEMBERED_CHARACTERS and len(self._recent) > 1:
                self._characters -= len(self._recent.popitem(last=False)[0]) + _ENTRY_CHARACTERS

    def _remembered(self, text: str) -> bytes:
        with self._lock:
            if (tokens := self._recent.get(text)) is not None:
                self._recent.move_to_end(text)
                return tokens
        self.remember(text, tokens := self._tokenise(text))
        return tokens

    def _tokenise(self, text: str) -> bytes:
        if len(text) < _LONGEST_BLANK:
            return self._encode(text)
        half = _LONGEST_BLANK // 2  # such a run fills one of these stretches
        stretches = [text[at : at + half] for at in range(0, len(text) - half, half)]
        blanks = _LONG_BLANK.finditer(text) if any(map(str.isspace, stretches)) else ()
        cuts = [at for run in blanks for at in range(run.start(), run.end(), _LONGEST_BLANK)]
        pieces = (text[start:end] for start, end in pairwise([0, *cuts, len(text)]))
        return b"".join(map(self._encode, pieces))


@cache
def tiktoken_tokenizer(name: str) -> Tokenizer:
    from outlast.llm.prompt.vocabularies import load_encoding

    encoding = load_encoding(name)

    def encode(text: str) -> bytes:
        if len(text) > _WORTH_AN_ARRAY:
            with suppress(UnicodeEncodeError):  # only the other way mends a lone surrogate
                return bytes(encoding.encode_to_numpy(text, disallowed_special=()).tobytes())
        return array("I", encoding.encode_ordinary(text)).tobytes()

    return Tokenizer(encode, seamed=name in _SEAMED_ENCODINGS)


@cache
def huggingface_tokenizer(source: str) -> Tokenizer:
    """From a tokenizer.json, a folder that holds one, or a model's name on the Hub."""
    try:
        from tokenizers import Tokenizer as Loader
    except ImportError:
        raise InputError(
            "Hugging Face tokenizers are an extra. In a clone: pip install '.[huggingface]'"
        ) from None
    source = expand_home(source)
    path = Path(source) / "tokenizer.json" if Path(source).is_dir() else Path(source)
    try:
        loaded = Loader.from_file(str(path)) if path.is_file() else Loader.from_pretrained(source)
    except Exception as error:  # the library raises plain Exception
        raise InputError(
            f"cannot load the tokenizer {source!r}: {error}. Name a tokenizer.json or a Hub model."
        ) from None
    loaded.no_truncation()
    loaded.no_padding()

    def encode(text: str) -> bytes:
        valid = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return array("I", loaded.encode(valid, add_special_tokens=False).ids).tobytes()

    return Tokenizer(encode)


def count_tokens(text: str) -> int:
    """The size of a text in cl100k_base, the unit that scenarios are written in."""
    return tiktoken_tokenizer(DEFAULT_ENCODING).count(text)
