"""Keeping the window's process small: the caches' budget, and an allocator that gives back what they drop."""

import ctypes
import platform
import threading
import time

from terrablink.budget import CACHES, WINDOW_BYTES
from terrablink.cores import keep_freed_memory

_TIDY_EVERY_S = 1.0


def hold_to_budget() -> None:
    """Before any thread has started.

    glibc would give each thread a heap of its own, and each would stay as large as it had ever been. With one
    heap, what one cache drops another can use, and its holes go back to the system every second.
    """
    CACHES.limit(WINDOW_BYTES)
    keep_freed_memory()
    threading.Thread(target=_tidy_for_ever, name="tidying", daemon=True).start()


def _tidy_for_ever() -> None:
    glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
    while True:
        time.sleep(_TIDY_EVERY_S)
        CACHES.rest()
        if glibc:
            glibc.malloc_trim(0)
