"""Work off the GUI thread, in a thread or in another process.

A task is a function of a `Progress`. Its result comes back on the GUI thread, unless a newer task has replaced it.
"""

import multiprocessing
import os
import signal
import threading
import traceback
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from PySide6.QtCore import QMetaMethod, QObject, Qt, QTimer, Signal

from terrablink.errors import Cancelled, Error
from terrablink.imagery import addresses
from terrablink.progress import Progress, silent
from terrablink.ui import log

Task = Callable[[Progress], Any]

_REQUEST_POLL_S = 0.05

_CHILD_POLL_S = 0.1
_GRACE_S = 2
_CHILD_NICENESS = 10  # the window comes first, yet the work still ends on a machine that is busy with other things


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
        self._generation = 0
        self._thread: threading.Thread | None = None
        self._queue: deque[tuple[Task, Callable[[Any], object]]] = deque()
        self._finished.connect(self._finish, Qt.ConnectionType.QueuedConnection)

    @property
    def busy(self) -> bool:
        return bool(self._queue)

    def start(self, task: Task, done: Callable[[Any], object]) -> None:
        """Run a task instead of whatever is under way. `done` gets its result."""
        self._generation += 1
        self._queue.clear()
        self.add(task, done)

    def add(self, task: Task, done: Callable[[Any], object]) -> None:
        """Run a task after whatever is under way. `done` gets its result."""
        self._queue.append((task, done))
        self.busy_changed.emit(True)
        self._launch()

    def cancel(self) -> None:
        self._generation += 1
        self._queue.clear()
        self.busy_changed.emit(False)

    def close(self) -> None:
        self.cancel()
        if self._thread:
            self._thread.join()

    def finish_now(self) -> None:
        """Do what is left on the calling thread, since it must not be lost."""
        left = list(self._queue)
        self.close()
        for task, done in left:
            with suppress(Error):
                done(task(silent))

    def _launch(self) -> None:
        if self._thread is None and self._queue:
            job = self._generation, self._queue[0][0]
            self._thread = threading.Thread(target=self._run, args=job, name="job", daemon=True)
            self._thread.start()

    def _run(self, generation: int, task: Task) -> None:
        def progress(step: str, fraction: float) -> None:
            if generation != self._generation:
                raise Cancelled
            self.progressed.emit(step, fraction)

        try:
            result = task(progress)
        except Exception as error:
            result = error
        self._finished.emit(generation, result)

    def _finish(self, generation: int, result: object) -> None:
        if self._thread:
            self._thread.join()
        self._thread = None
        try:
            if generation == self._generation:
                self._deliver(result)
            else:
                _discard(result)
        finally:
            self._launch()

    def _deliver(self, result: object) -> None:
        _, done = self._queue.popleft()
        self.busy_changed.emit(self.busy)
        if isinstance(result, Error) and self.isSignalConnected(QMetaMethod.fromSignal(self.failed)):
            self.failed.emit(str(result))
        elif isinstance(result, Exception):
            raise result
        else:
            done(result)


def _discard(result: object) -> None:
    """Close a stale result. A stale failure is only logged, since its files may have been closed under it."""
    if isinstance(result, Exception) and not isinstance(result, Error):
        log.write("Work that was no longer wanted failed.", result)
    elif hasattr(result, "close"):
        result.close()


def make_timer(parent: QObject, slot: Callable[[], object], interval_ms: int, *, once: bool = False) -> QTimer:
    """Make a precise timer, without starting it."""
    timer = QTimer(parent, interval=interval_ms, singleShot=once, timerType=Qt.TimerType.PreciseTimer)
    timer.timeout.connect(slot)
    return timer


def make_abandonable_task(function: Callable[[], Any]) -> Task:
    """Wrap a call that waits on a server, and so cannot be stopped.

    Cancelling the task frees the worker at once, and leaves the call to time out alone. So the call must write
    nothing.
    """

    def task(progress: Progress) -> Any:
        outcome: Future[Any] = Future()

        def call() -> None:
            try:
                outcome.set_result(function())
            except Exception as error:
                outcome.set_exception(error)

        threading.Thread(target=call, name="request", daemon=True).start()
        while not wait([outcome], _REQUEST_POLL_S).done:
            progress("Waiting", 0)
        return outcome.result()

    return task


def make_subprocess_task(function: Callable[..., Any], step: str) -> Task:
    """Wrap `function(progress=...)` to run in another process, where it cannot hold up the window.

    `step` names the work in the status bar. Any kind of `Error` that it raises comes back as a plain one.
    """

    def task(progress: Progress) -> Any:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe(duplex=False)
        arguments = theirs, function, addresses.pack_tokens(), _CHILD_NICENESS
        process = context.Process(target=_run_child, args=arguments, daemon=True)
        process.start()
        theirs.close()
        message: _ProgressReport | _ChildResult = _ProgressReport(step, 0.0)
        try:
            while isinstance(message, _ProgressReport):
                progress(*message)
                if ours.poll(_CHILD_POLL_S):
                    message = ours.recv()
        except EOFError as error:
            process.join(_GRACE_S)
            log.write(f"{step} ended with status {process.exitcode}.", error)
            text = f"{step} stopped unexpectedly, perhaps for lack of memory. Try again, or limit the area."
            raise Error(text) from error
        finally:
            if isinstance(message, _ProgressReport):
                process.terminate()  # so that it clears its drafts away
                process.join(_GRACE_S)
            process.kill()  # whatever it writes is whole or absent at every moment
            process.join()
            ours.close()
        if message.error:
            raise message.error
        return message.result

    return task


class ChildError(Exception):
    """An unexpected exception in the other process. Its traceback is a note."""


class _ProgressReport(NamedTuple):
    step: str
    fraction: float


class _ChildResult(NamedTuple):
    result: Any = None
    error: Exception | None = None


def _raise_cancelled(*_: object) -> None:
    raise Cancelled


def _to_picklable(error: Exception) -> Exception:
    """Replace an exception by one that can cross to the parent. Not all survive pickling, and no traceback does."""
    if isinstance(error, Error):
        return Error(str(error))
    picklable = ChildError(f"{type(error).__name__}: {error}")
    picklable.add_note("".join(traceback.format_exception(error)))
    return picklable


def _run_child(pipe: Connection, function: Callable[..., Any], signed: addresses.PackedTokens, niceness: int) -> None:
    def report(step: str, fraction: float) -> None:
        try:
            pipe.send(_ProgressReport(step, fraction))
        except OSError as error:  # the window is gone
            raise Cancelled from error

    with suppress(AttributeError, OSError):
        os.nice(niceness)
    signed.unpack()
    signal.signal(signal.SIGTERM, _raise_cancelled)
    with suppress(BrokenPipeError, Cancelled):
        try:
            pipe.send(_ChildResult(function(progress=report)))
        except Exception as error:
            pipe.send(_ChildResult(error=_to_picklable(error)))
