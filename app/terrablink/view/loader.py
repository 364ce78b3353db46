"""Loading tiles on background threads, and holding those that the view needs."""

import threading
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from typing import Generic, TypeVar

from terrablink.cache import Cache

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


class HeldTiles(Generic[Key, Value]):
    """Loaded tiles, for one thread. Those that the view needs are held, however many; the others are only cached."""

    def __init__(self) -> None:
        self._needed: dict[Key, Value | None] = {}
        self._others: Cache[Value] = Cache(shared=True)

    def __contains__(self, key: Key) -> bool:
        return self._needed.get(key) is not None or key in self._others

    def get(self, key: Key) -> Value | None:
        return self._needed[key] if key in self._needed else self._others.peek(key)

    def put(self, key: Key, value: Value) -> None:
        if key in self._needed:
            self._needed[key] = value
        else:
            self._others.put(key, value)

    def hold(self, keys: Iterable[Key]) -> list[Key]:
        """Hold these tiles in place of the last ones. Returns those that have yet to be loaded, in order."""
        before = self._needed
        self._needed = {key: before.pop(key) if key in before else self._others.pop(key) for key in dict.fromkeys(keys)}
        for key, value in reversed(before.items()):  # the most urgent goes in last, and so stays longest
            if value is not None:
                self._others.put(key, value)
        return [key for key, value in self._needed.items() if value is None]

    def clear(self) -> None:
        self._needed = {}
        self._others.clear()


class Loader(Generic[Key, Value]):
    """Threads that work down a list of requests, which the next list replaces.

    `on_loaded` is called from them when there is something to `collect`, and again when all is done.
    """

    def __init__(
        self, load: Callable[[Key], Value], on_loaded: Callable[[], None], threads: int, name: str = "tiles"
    ) -> None:
        self._load = load
        self._on_loaded = on_loaded
        self._queue: deque[Key] = deque()
        self._taken: set[Key] = set()
        """Being loaded, or waiting for `collect`."""
        self._done: list[tuple[Key, Value | Exception]] = []
        self._changed = threading.Condition()
        self._closed = False
        self._threads = [threading.Thread(target=self._work, name=name, daemon=True) for _ in range(threads)]
        for thread in self._threads:
            thread.start()

    def request(self, keys: Iterable[Key]) -> None:
        """Load these, most urgent first, in place of those that have not been begun."""
        with self._changed:
            self._queue = deque(key for key in dict.fromkeys(keys) if key not in self._taken)
            self._changed.notify_all()

    @property
    def idle(self) -> bool:
        """Whether every request has been loaded and collected."""
        return not (self._queue or self._taken)

    @property
    def finished(self) -> bool:
        """Whether every request has been loaded, though some may wait for `collect`."""
        with self._changed:
            return not self._queue and len(self._done) == len(self._taken)

    def collect(self) -> list[tuple[Key, Value | Exception]]:
        """What has loaded since the last call. A load that failed gives its exception."""
        with self._changed:
            done, self._done = self._done, []
            self._taken.difference_update(key for key, _ in done)
        return done

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._queue or self._closed)
                if self._closed:
                    return
                self._taken.add(key := self._queue.popleft())
            try:
                value: Value | Exception = self._load(key)
            except Exception as error:
                value = error
            with self._changed:
                self._done.append((key, value))
                should_notify = (len(self._done) == 1 or self.finished) and not self._closed
            if should_notify:
                self._on_loaded()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def join(self) -> None:
        for thread in self._threads:
            thread.join()
