"""One allowance of memory, from which all of a window's large caches draw."""

import math
import threading
import weakref
from enum import IntEnum
from typing import Any, TypeVar

from terrablink.cache import Cache

Value = TypeVar("Value")

WINDOW_BYTES = 90_000_000
"""With the libraries, GDAL's own blocks and the work under way, a window then stays within 700 MB."""
_ROOM_BYTES = 70_000_000  # beside what a view needs, while it loads: the chunks that neighbouring tiles share
_SLACK = 0.02  # the share of the budget that is freed at a time, so that most new values need no reckoning


class Worth(IntEnum):
    """How many times longer than the cheapest a value may lie unused. It follows what a byte costs to make again."""

    CHEAP = 1
    DECODED = 2
    COSTLY = 8


class Budget:
    """When its caches together hold too much, the value goes that has lain unused longest for its worth.

    What a cache has `reserved` is never taken from it. So a view that needs more than the budget gets what it
    needs, and is not made again for every acquisition.
    """

    def __init__(self, most_bytes: float = math.inf) -> None:
        self._most_bytes = most_bytes
        self._free_bytes = 0.0
        """At least so much is free."""
        self._grown = False
        self._worths: weakref.WeakKeyDictionary[Cache[Any], Worth] = weakref.WeakKeyDictionary()
        self._lock = threading.Lock()

    def limit(self, most_bytes: float) -> None:
        with self._lock:
            self._most_bytes = most_bytes
            self._make_room(_ROOM_BYTES)

    def rest(self) -> None:
        """If no cache has grown since the last call, give up the room that loading needs."""
        with self._lock:
            if not self._grown:
                self._make_room(0)
            self._grown = False

    def admit(self, cache: Cache[Value], worth: Worth) -> Cache[Value]:
        """Its sizes must be bytes. It stays within its own limit too, and any thread may push its values out."""
        with self._lock:
            self._worths[cache] = worth
        cache.on_growth = self._charge
        return cache

    @property
    def held_bytes(self) -> int:
        with self._lock:
            return sum(cache.held for cache in self._worths)

    def _charge(self, new_bytes: int) -> None:
        with self._lock:
            self._free_bytes -= new_bytes
            self._grown = True
            if self._free_bytes < 0:
                self._make_room(_ROOM_BYTES)

    def _make_room(self, room_bytes: int) -> None:
        worths = {cache: worth for cache, worth in self._worths.items() if cache.held}
        needed_bytes = sum(min(cache.held, cache.reserved) for cache in worths)
        allowed_bytes = max(self._most_bytes, needed_bytes + room_bytes)
        while (held_bytes := sum(cache.held for cache in worths)) > (1 - _SLACK) * allowed_bytes:
            if not (with_spares := [cache for cache in worths if cache.held > cache.reserved]):
                break
            max(with_spares, key=lambda cache: cache.oldest_age / worths[cache]).drop_oldest()
        self._free_bytes = allowed_bytes - held_bytes


CACHES = Budget()
"""Memory belongs to the process, and so does this. It sets no limit until a window is opened."""
