"""Work off the GUI thread. Results come back on it, and stale ones are dropped."""

import threading
from collections import deque
from collections.abc import Callable
from typing import Any

from PySide6.QtCore import QMetaMethod, QObject, Qt, QTimer, Signal

from terrablink.errors import Cancelled, Error
from terrablink.progress import Progress
from terrablink.ui import log

Work = Callable[[Progress], Any]


class Worker(QObject):
    """Runs one piece of work at a time.

    An `Error` goes to `failed`. Any other exception, and an `Error` that nothing listens for, is raised again on the
    GUI thread, so that it is reported like any other.
    """

    progressed = Signal(str, float)
    busy_changed = Signal(bool)
    failed = Signal(str)
    _finished = Signal(int, object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._ticket = 0
        self._thread: threading.Thread | None = None
        self._jobs: deque[tuple[Work, Callable[[Any], object]]] = deque()
        self._finished.connect(self._finish, Qt.ConnectionType.QueuedConnection)

    @property
    def busy(self) -> bool:
        return bool(self._jobs)

    def start(self, work: Work, done: Callable[[Any], object]) -> None:
        """Instead of whatever is under way."""
        self._ticket += 1
        self._jobs.clear()
        self.add(work, done)

    def add(self, work: Work, done: Callable[[Any], object]) -> None:
        """After whatever is under way."""
        self._jobs.append((work, done))
        self.busy_changed.emit(True)
        self._launch()

    def cancel(self) -> None:
        self._ticket += 1
        self._jobs.clear()
        self.busy_changed.emit(False)

    def close(self) -> None:
        self.cancel()
        if self._thread:
            self._thread.join()

    def _launch(self) -> None:
        if self._thread is None and self._jobs:
            job = self._ticket, self._jobs[0][0]
            self._thread = threading.Thread(target=self._run, args=job, name="job", daemon=True)
            self._thread.start()

    def _run(self, ticket: int, work: Work) -> None:
        def progress(stage: str, fraction: float) -> None:
            if ticket != self._ticket:
                raise Cancelled
            self.progressed.emit(stage, fraction)

        try:
            result = work(progress)
        except Exception as error:
            result = error
        self._finished.emit(ticket, result)

    def _finish(self, ticket: int, result: object) -> None:
        if self._thread:
            self._thread.join()
        self._thread = None
        try:
            if ticket == self._ticket:
                self._deliver(result)
            else:
                _discard(result)
        finally:
            self._launch()

    def _deliver(self, result: object) -> None:
        _, done = self._jobs.popleft()
        self.busy_changed.emit(self.busy)
        if isinstance(result, Error) and self.isSignalConnected(QMetaMethod.fromSignal(self.failed)):
            self.failed.emit(str(result))
        elif isinstance(result, Exception):
            raise result
        else:
            done(result)


def _discard(result: object) -> None:
    """Nobody waits for it any more, and what it read from may have been closed under it."""
    if isinstance(result, Exception) and not isinstance(result, Error):
        log.write("Work that was no longer wanted failed.", result)
    elif hasattr(result, "close"):
        result.close()


def timer(parent: QObject, slot: Callable[[], object], interval_ms: int, *, once: bool = False) -> QTimer:
    """Not yet started."""
    made = QTimer(parent, interval=interval_ms, singleShot=once, timerType=Qt.TimerType.PreciseTimer)
    made.timeout.connect(slot)
    return made
