"""Memory caches that several threads fill together, built on cachetools.

A cache drops its least recently used values when it is full. In a window, the large caches draw on one allowance
(see `share_memory`), and the view holds what it shows outside them.
"""

import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from operator import attrgetter
from typing import Any, Generic, NamedTuple, TypeVar

from cachetools import LRUCache, cached

Value = TypeVar("Value")

WINDOW_BYTES = 90_000_000
"""The allowance that a window's caches share. Its libraries, GDAL's own blocks and the tiles in view come on top."""


class _Entry(NamedTuple):
    value: Any
    size: int


class _Store:
    """An `LRUCache` with its lock. A key is the cache that it belongs to, and that cache's own key."""

    def __init__(self, max_size: int) -> None:
        self.values: LRUCache[Any, _Entry] = LRUCache(max_size, getsizeof=attrgetter("size"))
        self.lock = threading.Condition()

        @cached(self.values, key=lambda key, _: key, condition=self.lock)
        def get(key: Hashable, make: Callable[[], _Entry]) -> _Entry:
            return make()

        self.get = get

    def put(self, key: Hashable, entry: _Entry) -> None:
        with self.lock, suppress(ValueError):  # one that is larger than the whole cache is not kept
            self.values[key] = entry


_shared_store: _Store | None = None


def share_memory(max_bytes: int | None) -> None:
    """Make all the `shared` caches that are created from here on draw on one allowance. None ends the sharing."""
    global _shared_store
    _shared_store = None if max_bytes is None else _Store(max_bytes)


class Cache(Generic[Value]):
    """Keeps values whose sizes, by default their `nbytes`, add up to `max_size` at most. For any thread.

    A `shared` cache is sized in bytes. It has a limit of its own only in a process that has not called `share_memory`.
    """

    def __init__(
        self, max_size: int = WINDOW_BYTES, *, size: Callable[[Value], int] = attrgetter("nbytes"), shared: bool = False
    ) -> None:
        self._store = _shared_store if shared and _shared_store else _Store(max_size)
        self._size = size
        self._owner = object()
        self._being_made: set[Hashable] = set()

    @classmethod
    def counting(cls, max_count: int) -> "Cache[Value]":
        """A cache of so many values, whatever their size."""
        return cls(max_count, size=lambda _: 1)

    def __contains__(self, key: Hashable) -> bool:
        return (self._owner, key) in self._store.values

    def __len__(self) -> int:
        with self._store.lock:
            return sum(owner is self._owner for owner, _ in self._store.values)

    def get(self, key: Hashable, make: Callable[[], Value]) -> Value:
        """The kept value, or a new one. A value that two threads want is made once, and a failure is not kept."""

        def make_entry() -> _Entry:
            self._being_made.add(key)
            try:
                value = make()
            finally:
                self._being_made.discard(key)
            return _Entry(value, self._size(value))

        return self._store.get((self._owner, key), make_entry).value

    def peek(self, key: Hashable) -> Value | None:
        """The kept value, if there is one. It counts as used."""
        with self._store.lock:
            entry = self._store.values.get((self._owner, key))
        return entry.value if entry else None

    def is_being_made(self, key: Hashable) -> bool:
        """Whether another thread is making this value, so that `get` would wait."""
        return key in self._being_made

    def put(self, key: Hashable, value: Value) -> None:
        self._store.put((self._owner, key), _Entry(value, self._size(value)))

    def pop(self, key: Hashable) -> Value | None:
        with self._store.lock:
            entry = self._store.values.pop((self._owner, key), None)
        return entry.value if entry else None

    def discard(self, is_unwanted: Callable[[Any], bool]) -> None:
        """Drop the values whose keys are unwanted."""
        with self._store.lock:
            for owner, key in list(self._store.values):
                if owner is self._owner and is_unwanted(key):
                    del self._store.values[owner, key]

    def clear(self) -> None:
        self.discard(lambda _: True)

    def resize(self, max_size: int) -> None:
        """Keep the most recently used values that fit. Not for a shared cache."""
        old = self._store
        if max_size == old.values.maxsize:
            return
        new = _Store(max_size)
        with old.lock:
            while old.values:
                new.put(*old.values.popitem())
            self._store = new
