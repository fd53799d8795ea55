"""Runs tasks on threads, which suits those that wait for a live endpoint."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress


def run_on_threads(
    tasks: Sequence[Callable[[], None]], threads: int, on_failure: Callable[[], None] = lambda: None
) -> None:
    """Run all the tasks on `threads` threads, and then raise the first failure, if any.

    `on_failure` is called as soon as a task fails. The threads are daemons, unlike an executor's,
    so an interrupted program can exit without waiting for them.
    """
    waiting = deque(tasks)
    failures: list[BaseException] = []

    def work() -> None:
        with suppress(IndexError):  # `popleft` raises this when no task is left.
            while True:
                task = waiting.popleft()
                try:
                    task()
                except BaseException as failure:
                    failures.append(failure)
                    on_failure()

    workers = [threading.Thread(target=work, daemon=True) for _ in range(threads)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    if failures:
        raise failures[0]
