"""Keeping the window's process small: the caches' budget, and an allocator that gives back what they drop."""

import ctypes
import platform
import threading
import time

from terrablink.budget import CACHES, WINDOW_BYTES
from terrablink.cores import keep_freed_memory

_TRIM_EVERY_S = 2.0


def hold_to_budget() -> None:
    """Before any thread has started.

    glibc would give each thread a heap of its own, and each would stay as large as it had ever been. With one
    heap, what one cache drops another can use, and its holes go back to the system every few seconds.
    """
    CACHES.limit(WINDOW_BYTES)
    keep_freed_memory()
    if platform.libc_ver()[0] == "glibc":
        threading.Thread(target=_trim_for_ever, name="trimming", daemon=True).start()


def _trim_for_ever() -> None:
    trim = ctypes.CDLL(None).malloc_trim
    while True:
        time.sleep(_TRIM_EVERY_S)
        trim(0)
