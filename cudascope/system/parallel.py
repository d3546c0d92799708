"""Runs slow work in threads: several compiles at once, or Python imports in the background."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from contextvars import copy_context
from importlib import import_module
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
Progress = Callable[[int, int], None]  # how many are done, of how many

_MOST_AT_ONCE = 4  # login nodes are shared


def in_parallel(
    work: Callable[[Item], Result], items: Sequence[Item], progress: Progress | None = None
) -> list[Result]:
    """Calls `work` on each item in a few threads, and returns the results in order.

    `progress(done, total)` is called after each item. If `work` or `progress` raises, the items
    that have not started are cancelled.
    """
    pool = ThreadPoolExecutor(min(_MOST_AT_ONCE, len(os.sched_getaffinity(0))))
    try:
        futures = [pool.submit(copy_context().run, work, item) for item in items]
        for done, future in enumerate(as_completed(futures), 1):
            future.result()
            if progress:
                progress(done, len(futures))
        return [future.result() for future in futures]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def import_in_background(modules: Sequence[str]) -> None:
    """Starts a thread that imports `modules`, so that a later import of them is instant."""

    def import_all() -> None:
        with suppress(Exception):  # the later import raises it again, where it can be reported
            for name in modules:
                import_module(name)

    threading.Thread(target=import_all).start()
