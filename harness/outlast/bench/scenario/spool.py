"""Keeps the scenarios made from logs on disk, since all of a user's would not fit in memory."""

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

_BULKY_KEYS = ("system", "tools", "turns")
_last_script: dict[object, list[Round]] = {}
"""The script that was played last. The next arm reuses its items' messages and tokens."""


@dataclass(frozen=True, kw_only=True)
class SpooledWorkload(Workload):
    """A workload whose system prompt, tools and turns are stored apart from its `scenario`.

    What a Workload computes from those keys is held here in fields.
    """

    turns: int = field()
    names_uses: bool = field()
    longest_recorded: int = field()
    digest: str = field()
    size: int
    """The length of `bulk()`, in bytes."""
    bulk: Callable[[], bytes]
    """Returns the pickled keys, and the tokens of their texts."""

    @classmethod
    def of(cls, whole: Workload, digest: str, tokens: dict[str, bytes]) -> Self:
        """Split a workload. `tokens` holds its texts' tokens, so that none is tokenised twice."""
        bulk = pickle.dumps(({name: getattr(whole.scenario, name) for name in _BULKY_KEYS}, tokens))
        return cls(
            whole.scenario.model_copy(update=dict.fromkeys(_BULKY_KEYS, ())),
            whole.source,
            turns=whole.turns,
            names_uses=whole.names_uses,
            longest_recorded=whole.longest_recorded,
            digest=digest,
            size=len(bulk),
            bulk=partial(bytes, bulk),
        )

    def whole(self) -> Workload:
        """Return the full workload, and hand the stored tokens to the tokenizer."""
        bulk, tokens = pickle.loads(self.bulk())  # This run wrote it, in `of`, so it is safe.
        tiktoken_tokenizer(DEFAULT_ENCODING).known = tokens
        return Workload(self.scenario.model_copy(update=bulk), self.source, ignored=self.ignored)


class Spool:
    """A temporary file for the bulk of workloads.

    The file has no name, so nobody else can read the logs in it, and nothing is left behind.
    """

    def __init__(self) -> None:
        self._file = TemporaryFile(buffering=0)  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)
        weakref.finalize(self, _forget_script)

    def put(self, workload: SpooledWorkload) -> SpooledWorkload:
        """Move the workload's bulk into the file, and return a workload that reads it there."""
        return replace(workload, bulk=self.store(workload.bulk()))

    def store(self, data: bytes) -> Callable[[], bytes]:
        """Write the bytes to the file, and return a function that reads them back."""
        try:
            with self._lock, open(self._file.fileno(), "ab", closefd=False) as file:
                return _Slot(self, file.tell(), file.write(data))
        except OSError as error:
            raise CutShort(
                f"{gettempdir()}: cannot write: {error.strerror}. Make room, or set TMPDIR."
            ) from None

    def read(self, start: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(size)


@dataclass(frozen=True)
class _Slot:
    """The place of one workload's bulk in a spool. Calling it reads those bytes."""

    spool: Spool
    start: int
    size: int

    def __call__(self) -> bytes:
        return self.spool.read(self.start, self.size)

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker may be on another machine, so it is sent the bytes themselves.
        return partial, (bytes, self())


def script_of(workload: Workload, seed: str, turns: int | None) -> Iterator[Round]:
    """Return the workload's rounds. A spooled workload's are kept for the next arm to play."""
    if not isinstance(workload, SpooledWorkload):
        return unfold(workload, seed, turns)
    key = (workload.digest, workload.ignored, seed, turns)
    if (rounds := _last_script.get(key)) is None:
        _forget_script()
        rounds = _last_script[key] = [*unfold(workload.whole(), seed, turns)]
    return iter(rounds)


def _forget_script() -> None:
    if _last_script:
        _last_script.clear()
        tiktoken_tokenizer(DEFAULT_ENCODING).known = {}
