"""Tunes the allocator and the collector. That holds for the process, so the library does not."""

import ctypes
import gc
import platform
from importlib import import_module

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from glibc's malloc.h


def keep_freed_memory() -> None:
    """Otherwise large arrays go back to the system, and fault in page by page."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, -1)


def import_torch_for_good() -> None:
    """Torch's objects live until the exit, and each full collection over them takes 0.1 s."""
    gc.disable()
    try:
        import_module("torch")
        gc.freeze()
    finally:
        gc.enable()
