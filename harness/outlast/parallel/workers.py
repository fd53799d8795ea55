"""Maps a function over tasks, such as simulated trials, on worker processes or a Dask cluster."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from itertools import islice

from outlast.errors import CutShort, InputError
from outlast.parallel.processes import Result, Task, Workers, map_in_order, process_pool
from outlast.parallel.stopping import stopping_at_once

_CONNECT_SECONDS = 10
_pool_factory: ContextVar[Callable[[int], AbstractContextManager[Workers]]] = ContextVar("pool")


def map_on_workers(
    work: Callable[[Task], Result], tasks: Iterable[Task], jobs: int, scheduler: str | None = None
) -> Iterator[Result]:
    """Yield `work(task)` for each task in order, using `jobs` processes or a cluster."""
    if jobs == 1 and not scheduler:
        yield from map(work, tasks)
        return
    pool = _cluster(scheduler) if scheduler else _pool(jobs)
    with stopping_at_once(), pool as (executor, workers):
        try:
            yield from map_in_order(executor, workers, work, tasks)
        except RecursionError:
            raise InputError("a log nests too deeply to go to a worker. Use --jobs 1.") from None


def map_after_warming_up(
    work: Callable[[Task], Result], tasks: Iterator[Task], jobs: int, scheduler: str | None = None
) -> Iterator[Result]:
    """Map like `map_on_workers`, but do the first task here, so workers inherit what it loads."""
    yield from map(work, islice(tasks, 1))
    yield from map_on_workers(work, tasks, jobs, scheduler)


@contextmanager
def shared_pool() -> Iterator[None]:
    """Reuse the first pool that starts within the block, since new workers have cold caches."""
    started: list[Workers] = []

    def start(jobs: int) -> AbstractContextManager[Workers]:
        if not started:
            started.append(stack.enter_context(process_pool(jobs)))
        return nullcontext(started[0])

    with stopping_at_once(), ExitStack() as stack:
        token = _pool_factory.set(start)
        stack.callback(_pool_factory.reset, token)
        yield


def _pool(jobs: int) -> AbstractContextManager[Workers]:
    return _pool_factory.get(process_pool)(jobs)


@contextmanager
def _cluster(address: str) -> Iterator[Workers]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise InputError(
            "--scheduler needs Dask. In a clone of Outlast, run: pip install '.[dask]'"
        ) from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise CutShort(f"--scheduler {address}: {error}. Check the address.") from None
    with client:
        try:
            yield client.get_executor(pure=False), max(1, sum(client.nthreads().values()))
        except KilledWorker:
            raise CutShort("a trial kept killing its Dask worker. Try it with --jobs 1.") from None
