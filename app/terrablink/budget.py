"""One allowance of memory, from which all of a window's large caches draw."""

import itertools
import math
import sys
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from enum import IntEnum
from operator import attrgetter
from typing import Any, Generic, TypeVar

from terrablink.cache import Cache

Value = TypeVar("Value")

WINDOW_BYTES = 90_000_000
"""With the libraries, GDAL's own blocks and the work under way, a window then stays within 700 MB."""
_ROOM_BYTES = 70_000_000  # beside what a view needs, while it loads: the chunks that neighbouring tiles share
_SLACK = 0.02  # the share of the budget that is freed at a time, so that most new values need no reckoning


_CLOCK = itertools.count()  # it ticks at every use of any cache, so that their ages can be compared


class Budgeted(Generic[Value]):
    """Keeps the most recently used values. A value that two threads want is made once.

    The `size`s of its values, by default their `nbytes`, add up to `most` at most. Each value that leaves is given to
    `release`, on the thread that pushed it out.
    """

    def __init__(
        self,
        most: int = sys.maxsize,
        *,
        size: Callable[[Value], int] = attrgetter("nbytes"),
        release: Callable[[Value], object] | None = None,
    ) -> None:
        self.reserved = 0
        """How much of it a `Budget` must leave alone."""
        self.on_growth: Callable[[int], object] | None = None
        """It is given the size of each value that has come in."""
        self._most = most
        self._size = size
        self._release = release
        self._total = 0
        self._values: OrderedDict[Hashable, Value] = OrderedDict()
        self._used_at: dict[Hashable, int] = {}
        self._making: dict[Hashable, Future[Value]] = {}
        self._lock = threading.Lock()

    @classmethod
    def counting(cls, most: int, *, release: Callable[[Value], object] | None = None) -> "Budgeted[Value]":
        """One that holds `most` values, whatever their size."""
        return cls(most, size=lambda _: 1, release=release)

    def __contains__(self, key: Hashable) -> bool:
        return key in self._values

    @property
    def held(self) -> int:
        """The sum of its values' sizes."""
        return self._total

    @property
    def oldest_age(self) -> int:
        """The uses of all caches since its least recently used value was last used."""
        with self._lock:
            return next(_CLOCK) - self._used_at[next(iter(self._values))] if self._values else 0

    def drop_oldest(self) -> None:
        with self._lock:
            gone = [self._take(next(iter(self._values)))] if self._values else []
        self._let_go(gone)

    def busy(self, key: Hashable) -> bool:
        """Whether another thread is making this value, so that asking for it would wait."""
        return key in self._making

    def peek(self, key: Hashable) -> Value | None:
        """The value if it is there, without counting as a use."""
        return self._values.get(key)

    def touch(self, key: Hashable) -> bool:
        """Count the value as just used. False if it is not there."""
        with self._lock:
            if found := key in self._values:
                self._use(key)
        return found

    def get(self, key: Hashable, make: Callable[[], Value]) -> Value:
        with self._lock:
            if key in self._values:
                self._use(key)
                return self._values[key]
            theirs = self._making.get(key)
            future = self._making.setdefault(key, Future())
        if theirs:
            return theirs.result()
        try:
            value = make()
            self.put(key, value)
        except BaseException as error:
            future.set_exception(error)
            raise
        else:
            future.set_result(value)
            return value
        finally:
            with self._lock:
                del self._making[key]

    def put(self, key: Hashable, value: Value) -> None:
        with self._lock:
            gone = [self._take(key)] if key in self._values else []
            self._values[key] = value
            self._use(key)
            self._total += self._size(value)
            gone += self._take_excess()
        self._let_go(gone)
        if self.on_growth:
            self.on_growth(self._size(value))

    def discard(self, is_spent: Callable[[Any], bool]) -> None:
        """Drop the values whose keys are spent."""
        with self._lock:
            gone = [self._take(key) for key in list(self._values) if is_spent(key)]
        self._let_go(gone)

    def resize(self, most: int) -> None:
        with self._lock:
            self._most = most
            gone = self._take_excess()
        self._let_go(gone)

    def clear(self) -> None:
        with self._lock:
            gone = [self._take(key) for key in list(self._values)]
        self._let_go(gone)

    def _use(self, key: Hashable) -> None:
        self._values.move_to_end(key)
        self._used_at[key] = next(_CLOCK)

    def _take(self, key: Hashable) -> Value:
        del self._used_at[key]
        value = self._values.pop(key)
        self._total -= self._size(value)
        return value

    def _take_excess(self) -> list[Value]:
        gone = []
        while self._total > self._most:
            gone.append(self._take(next(iter(self._values))))
        return gone

    def _let_go(self, values: list[Value]) -> None:
        if self._release:
            for value in values:
                self._release(value)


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
        self._worths: weakref.WeakKeyDictionary[Budgeted[Any], Worth] = weakref.WeakKeyDictionary()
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

    def admit(self, given: Cache[Value], worth: Worth) -> Any:
        """Its sizes must be bytes. It stays within its own limit too, and any thread may push its values out."""
        cache: Budgeted[Value] = Budgeted(given._store.values.maxsize, size=given._size)  # type: ignore[arg-type]  # noqa: SLF001
        given._store = Cache(int(given._store.values.maxsize), shared=True)._store  # noqa: SLF001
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
