"""Thread pools sized to the processor, and the settings of glibc's allocator that suit work on tiles."""

import ctypes
import os
import platform
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

import cv2
from threadpoolctl import threadpool_limits

# The numbers of glibc's options, from malloc.h.
_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8

_core_limits: list[int] = []


def core_count() -> int:
    available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([available, *_core_limits])


@contextmanager
def limit_cores(count: int) -> Iterator[None]:
    """Have this process use no more cores than so many, as one of several workers on a machine must."""
    _core_limits.append(count)
    try:
        yield
    finally:
        _core_limits.remove(count)


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def keep_freed_memory() -> None:
    """Stop glibc from returning each tile's arrays to the system, only to fault them in again.

    This holds for the whole process, so only Terrablink's own commands call it, and not the Python API.
    """
    if glibc := _glibc():
        for option, value in ((_TRIM_THRESHOLD, 1 << 30), (_MMAP_MAX, 0), (_ARENA_MAX, 1)):
            glibc.mallopt(option, value)


def release_freed_memory() -> None:
    """Give the heap's free pages back to the system."""
    if glibc := _glibc():
        glibc.malloc_trim(0)


@contextmanager
def worker_threads() -> Iterator[ThreadPoolExecutor]:
    """A thread for each core. The libraries' own threads would only compete with them."""
    pool, before = ThreadPoolExecutor(core_count(), "detect"), cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with threadpool_limits(1):
            yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        cv2.setNumThreads(before)


@contextmanager
def background_thread() -> Iterator[ThreadPoolExecutor]:
    """One more thread, for steps that wait on the workers. On exit, steps that have not begun are dropped."""
    thread = ThreadPoolExecutor(1, "detect")
    try:
        yield thread
    finally:
        thread.shutdown(cancel_futures=True)
