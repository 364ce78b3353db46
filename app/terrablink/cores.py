"""Making the most of this machine."""

import ctypes
import mmap
import os
import platform
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

import cv2
from threadpoolctl import threadpool_limits

# The numbers of glibc's options, from malloc.h.
_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8
_LARGE_PAGES_BYTES = 640 << 20


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _glibc() -> ctypes.CDLL | None:
    if platform.libc_ver()[0] != "glibc":
        return None
    glibc = ctypes.CDLL(None)
    glibc.malloc.argtypes, glibc.malloc.restype = [ctypes.c_size_t], ctypes.c_void_p
    glibc.free.argtypes = [ctypes.c_void_p]
    glibc.madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
    return glibc


def keep_freed_memory() -> None:
    """For Terrablink's own processes. glibc would return each tile's arrays to the system, and fault them in again."""
    if glibc := _glibc():
        for option, value in ((_TRIM_THRESHOLD, 1 << 30), (_MMAP_MAX, 0), (_ARENA_MAX, 1)):
            glibc.mallopt(option, value)


def prepare_heap(needed_bytes: int) -> None:
    """After `keep_freed_memory`, for a process that will work through tiles.

    Its heap gets large pages, since each page that a tile touches costs a lookup. The bytes that it is sure to need
    are claimed by a spare core while modules load: a virtual machine can take a second to hand them over.
    """
    if not (glibc := _glibc()):
        return
    if start := glibc.malloc(_LARGE_PAGES_BYTES):
        glibc.madvise(start + -start % mmap.PAGESIZE, _LARGE_PAGES_BYTES - mmap.PAGESIZE, mmap.MADV_HUGEPAGE)
        glibc.free(start)
    if needed_bytes and core_count() > 1 and (start := glibc.malloc(needed_bytes)):
        threading.Thread(target=_touch_and_free, args=(glibc, start, needed_bytes), name="heap", daemon=True).start()


def _touch_and_free(glibc: ctypes.CDLL, start: int, size: int) -> None:
    ctypes.memset(start, 0, size)
    glibc.free(start)


def release_freed_memory() -> None:
    """Give the heap's holes back to the system."""
    if glibc := _glibc():
        glibc.malloc_trim(0)


@contextmanager
def worker_threads() -> Iterator[ThreadPoolExecutor]:
    """A thread for each core, and one more to fill the waits for the interpreter lock.

    The libraries' own threads would only compete with them.
    """
    pool, before = ThreadPoolExecutor(core_count() + 1, "detect"), cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with threadpool_limits(1):
            yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        cv2.setNumThreads(before)


@contextmanager
def lane() -> Iterator[ThreadPoolExecutor]:
    """One more thread, for steps that wait on the workers. What it has not begun when it is left is dropped."""
    thread = ThreadPoolExecutor(1, "detect")
    try:
        yield thread
    finally:
        thread.shutdown(cancel_futures=True)
