"""Telling the user what went wrong. No exception is silent, and none makes a storm of messages."""

import re
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtWidgets import QMessageBox, QWidget

from terrablink.errors import Cancelled, Error
from terrablink.ui import log
from terrablink.ui.widgets import dialogs

_MAX_CAUSE_LETTERS = 300
_QT_PREFIX = re.compile(r"Error calling Python override of \S+ ")
_QUIET_S = 10  # after a message is closed; closing it repaints, which may raise the same exception again


class ErrorReporter(QObject):
    """Shows errors in one message box, and logs unexpected exceptions. A repeated one becomes a passing message."""

    reported = Signal(str)
    _raised = Signal(object)

    def __init__(self, window: QWidget, toast: Callable[[str], None]) -> None:
        super().__init__(window)
        self._window = window
        self._toast = toast
        self._messages: dict[tuple[object, ...], str] = {}
        """For each fault that has been logged, by its origin."""
        self._box: QMessageBox | None = None
        self._quiet_until = 0.0
        # Queued, because an exception may come from another thread, or from the middle of a paint event.
        self._raised.connect(self._report_exception, Qt.ConnectionType.QueuedConnection)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Report every exception that nothing catches: in slots, events, threads and finalisers."""
        before = sys.excepthook, threading.excepthook, sys.unraisablehook
        sys.excepthook = lambda _kind, error, _traceback: self._raised.emit(error)
        threading.excepthook = lambda caught: self._raised.emit(caught.exc_value)
        sys.unraisablehook = lambda caught: self._raised.emit(caught.exc_value)
        try:
            yield
        finally:
            sys.excepthook, threading.excepthook, sys.unraisablehook = before

    def report(self, text: str) -> None:
        """Show something that the user can mend. While one message is open, others join it."""
        if self._box is None:
            self._box = dialogs.warn(self._window, text)
            self._box.finished.connect(self._forget_box)
        elif text not in self._box.text():
            self._box.setText(f"{self._box.text()}\n\n{text}")
        self.reported.emit(text)

    def _forget_box(self) -> None:
        self._box = None
        self._quiet_until = time.monotonic() + _QUIET_S

    def _report_exception(self, error: BaseException | None) -> None:
        if error is None or isinstance(error, Cancelled):
            return
        origin = _find_origin(error)
        repeated = origin in self._messages
        if isinstance(error, Error):
            self._messages[origin] = str(error)
        elif not repeated:
            self._messages[origin] = _log_fault(error)
        if repeated and (self._box or time.monotonic() < self._quiet_until):
            self._quiet_until = time.monotonic() + _QUIET_S
            self._toast(self._messages[origin].partition("\n")[0])
        else:
            self.report(self._messages[origin])


def strip_advice(refusal: Error) -> str:
    """A refusal without its last sentence, which names an option of the command line."""
    cause, _, _advice = str(refusal).rpartition(". ")
    return f"{cause}." if cause else str(refusal)


def _find_origin(error: BaseException) -> tuple[object, ...]:
    """A key that is the same for every exception that one faulty line raises."""
    places = [(acquisition.f_code.co_filename, line) for acquisition, line in traceback.walk_tb(error.__traceback__)]
    return type(error), *places[-1:], *getattr(error, "__notes__", ())


def _log_fault(error: BaseException) -> str:
    """Write a fault to the log, and return what to tell the user."""
    file = log.write("An unexpected exception.", error)
    cause = log.strip_secrets(f"{type(error).__name__}: {_QT_PREFIX.sub('', str(error))}")[:_MAX_CAUSE_LETTERS]
    details = f"Please send this file with your report: {file}" if file else "The log file could not be written."
    return f"Something unexpected went wrong ({cause}). Your labels are saved.\n\n{details}"
