"""A bounded cache that several threads fill together."""

import functools
import itertools
import sys
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from operator import attrgetter
from typing import Any, Generic, ParamSpec, TypeVar

Value = TypeVar("Value")
Parameters = ParamSpec("Parameters")

_CLOCK = itertools.count()  # it ticks at every use of any cache, so that their ages can be compared


class Cache(Generic[Value]):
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
    def counting(cls, most: int, *, release: Callable[[Value], object] | None = None) -> "Cache[Value]":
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


def memoised(most: int) -> Callable[[Callable[Parameters, Value]], Callable[Parameters, Value]]:
    """Makes a function keep its `most` latest results in a `Cache`."""

    def decorate(function: Callable[Parameters, Value]) -> Callable[Parameters, Value]:
        results: Cache[Value] = Cache.counting(most)

        @functools.wraps(function)
        def remembering(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Value:
            return results.get((args, *kwargs.items()), lambda: function(*args, **kwargs))

        return remembering

    return decorate
