"""Sharing the work on one mesh among a few cores. Results never depend on how many there are."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

A = TypeVar("A")
B = TypeVar("B")
MAX_THREADS = 4  # the pieces of work take milliseconds, and more threads would only wait

_blas_lock = threading.Lock()
_blas_holders = 0
_blas_before: dict[str, tuple[Any, int]] = {}


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS's idle threads would fight ours and torch's for the cores.

    The limit is the whole process's, so the last of several overlapping blocks lifts it.
    """
    global _blas_holders
    libraries = ThreadpoolController().select(user_api="blas").lib_controllers
    with _blas_lock:
        _blas_holders += 1
        for library in libraries:
            _blas_before.setdefault(library.filepath, (library, library.num_threads))
            library.set_num_threads(1)
    try:
        yield
    finally:
        with _blas_lock:
            _blas_holders -= 1
            while _blas_before and not _blas_holders:
                library, threads = _blas_before.popitem()[1]
                library.set_num_threads(threads)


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
