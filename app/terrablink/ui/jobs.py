"""Work off the GUI thread. Results come back on it, and stale ones are dropped."""

import multiprocessing
import os
import signal
import threading
import traceback
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from PySide6.QtCore import QObject, Qt, Signal

from terrablink.errors import Cancelled, Error
from terrablink.progress import Progress

Work = Callable[[Progress], Any]


def message_of(error: BaseException) -> str:
    if isinstance(error, Error):
        return str(error)
    traceback.print_exception(error)
    return f"Something unexpected went wrong ({type(error).__name__}: {error}). Your labels are saved."


class Lane(QObject):
    """Runs one piece of work at a time."""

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
        if ticket == self._ticket:
            done = self._jobs.popleft()[1]
            self.busy_changed.emit(self.busy)
            self.failed.emit(message_of(result)) if isinstance(result, Exception) else done(result)
        elif hasattr(result, "close"):
            result.close()
        self._launch()


def _cancel(*_: object) -> None:
    raise Cancelled


def _child(pipe: Connection, function: Callable[..., Any]) -> None:
    with suppress(AttributeError, OSError):
        os.nice(19)  # the window comes first
    signal.signal(signal.SIGTERM, _cancel)
    with suppress(BrokenPipeError, Cancelled):

        def report(stage: str, fraction: float) -> None:
            try:
                pipe.send((stage, fraction))
            except OSError as error:  # the window is gone
                raise Cancelled from error

        try:
            pipe.send([function(progress=report)])
        except Exception as error:
            pipe.send(Error(message_of(error)))


def in_process(function: Callable[..., Any], stage: str) -> Work:
    """Work that calls `function(progress=...)` in another process, where it cannot hold up the window."""

    def work(progress: Progress) -> Any:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe(duplex=False)
        process = context.Process(target=_child, args=(theirs, function), daemon=True)
        process.start()
        theirs.close()
        news: Any = (stage, 0.0)
        try:
            while isinstance(news, tuple):
                progress(*news)
                news = ours.recv() if ours.poll(0.1) else news
        except EOFError:
            news = Error(f"{stage} stopped unexpectedly, perhaps for lack of memory. Try again, or limit the area.")
        finally:
            if isinstance(news, tuple):
                process.terminate()  # so that it clears its drafts away
                process.join(2)
            process.kill()  # whatever it writes is whole or absent at every moment
            process.join()
            ours.close()
        if isinstance(news, Error):
            raise news
        return news[0]

    return work
