"""Scenarios made from logs wait on disk, as all of a user's would not fit in memory."""

import pickle
import threading
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from tempfile import TemporaryFile, gettempdir
from typing import Any, Self

from outlast.bench.scenario.load import Workload
from outlast.bench.scenario.script import Round, unfold
from outlast.errors import CutShort
from outlast.llm.prompt.tokenizers import DEFAULT_ENCODING, tiktoken_tokenizer

_BULK = ("system", "tools", "turns")
_opened: dict[object, list[Round]] = {}
"""The script that was played last. Its items hold their messages and tokens, for the next arm."""


@dataclass(frozen=True, kw_only=True)
class SpooledWorkload(Workload):
    """Its `scenario` lacks the system prompt, tools and turns, so it states what they add up to."""

    turns: int = field()
    names_uses: bool = field()
    longest_recorded: int = field()
    digest: str = field()
    size: int
    bulk: Callable[[], bytes]

    @classmethod
    def of(cls, whole: Workload, digest: str, tokens: dict[str, bytes]) -> Self:
        """`tokens` are those of its texts, so that none is tokenised twice."""
        bulk = pickle.dumps(({name: getattr(whole.scenario, name) for name in _BULK}, tokens))
        return cls(
            whole.scenario.model_copy(update=dict.fromkeys(_BULK, ())),
            whole.source,
            turns=whole.turns,
            names_uses=whole.names_uses,
            longest_recorded=whole.longest_recorded,
            digest=digest,
            size=len(bulk),
            bulk=partial(bytes, bulk),
        )

    def whole(self) -> Workload:
        bulk, tokens = pickle.loads(self.bulk())  # written by `of`, in this run
        tiktoken_tokenizer(DEFAULT_ENCODING).known = tokens
        return Workload(self.scenario.model_copy(update=bulk), self.source, ignored=self.ignored)


class Spool:
    """A file without a name: nobody else can read the logs in it, and nothing is left behind."""

    def __init__(self) -> None:
        self._file = TemporaryFile(buffering=0)  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)
        weakref.finalize(self, _forget)

    def put(self, workload: SpooledWorkload) -> SpooledWorkload:
        try:
            with self._lock, open(self._file.fileno(), "ab", closefd=False) as file:
                slot = _Slot(self, file.tell(), file.write(workload.bulk()))
        except OSError as error:
            raise CutShort(
                f"{gettempdir()}: cannot write: {error.strerror}. Make room, or set TMPDIR."
            ) from None
        return replace(workload, bulk=slot)

    def read(self, start: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(size)


@dataclass(frozen=True)
class _Slot:
    shelf: Spool
    start: int
    size: int

    def __call__(self) -> bytes:
        return self.shelf.read(self.start, self.size)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial, (bytes, self())  # a worker may be on another machine


def script_of(workload: Workload, seed: str, turns: int | None) -> Iterator[Round]:
    if not isinstance(workload, SpooledWorkload):
        return unfold(workload, seed, turns)
    key = (workload.digest, workload.ignored, seed, turns)
    if (rounds := _opened.get(key)) is None:
        _forget()
        rounds = _opened[key] = [*unfold(workload.whole(), seed, turns)]
    return iter(rounds)


def _forget() -> None:
    if _opened:
        _opened.clear()
        tiktoken_tokenizer(DEFAULT_ENCODING).known = {}
