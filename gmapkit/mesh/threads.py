"""Sharing the work on one mesh among a few cores. Results never depend on how many there are."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

A = TypeVar("A")
B = TypeVar("B")
MAX_THREADS = 4  # the pieces of work take milliseconds, and more threads would only wait


def thread_count() -> int:
    """The cores that this process may use, or fewer if OMP_NUM_THREADS says so."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(MAX_THREADS, cores or 1, int(asked) if asked.isdecimal() else MAX_THREADS))


def together(first: Callable[[], A], second: Callable[[], B]) -> tuple[A, B]:
    """Both results. `first` runs in this thread, and its error is raised before the other's."""
    if thread_count() == 1:
        return first(), second()
    with ThreadPoolExecutor(1) as pool:
        later = pool.submit(second)
        return first(), later.result()


def each(work: Callable[[A], B], items: Sequence[A]) -> list[B]:
    """`map`, in threads."""
    if thread_count() == 1:
        return list(map(work, items))
    with ThreadPoolExecutor(thread_count()) as pool:
        return list(pool.map(work, items))
