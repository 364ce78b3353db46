"""The real window without a screen, and a stopwatch."""

import os
import sys
import tempfile
import time
from contextlib import contextmanager

os.environ["QT_QPA_PLATFORM"] = "offscreen"
_HOME = tempfile.TemporaryDirectory()
os.environ["TERRABLINK_HOME"] = _HOME.name

import numpy as np  # noqa: E402
from PySide6.QtCore import QCoreApplication, QEventLoop, QTimer  # noqa: E402
from PySide6.QtGui import QKeySequence  # noqa: E402

from terrablink.ui.launch import prepare  # noqa: E402


def until(condition):
    ticker = QTimer(interval=2)
    ticker.start()
    while not condition():
        QCoreApplication.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)


def idle(seconds):
    end = time.perf_counter() + seconds
    until(lambda: time.perf_counter() > end)


def window_with_view(width, height):
    backend = prepare()
    from terrablink.ui.startup import open_window

    window = open_window(backend)
    window.context.loading.failed.connect(lambda message: print(message, file=sys.stderr) or os._exit(1))
    window.resize(width + 600, height + 200)
    window.show()
    idle(0.05)
    window.resize(
        window.width() + width - window.context.canvas.width(),
        window.height() + height - window.context.canvas.height(),
    )
    idle(0.05)
    return window


def press(window, key):
    """Trigger the key's action. QTest would also run whatever else the event loop has waiting."""
    next(action for action in window.menus.actions.values() if action.shortcut() == QKeySequence(key)).trigger()


@contextmanager
def timed(times, clock=time.perf_counter):
    start = clock()
    yield
    times.append(clock() - start)


def ms(times):
    return f"median {np.median(times) * 1e3:.0f} ms, 90th percentile {np.percentile(times, 90) * 1e3:.0f} ms"
