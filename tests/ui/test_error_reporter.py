"""No exception is silent: it is shown once, and logged without secrets."""

import os
import threading

import pytest
from PySide6.QtCore import QEvent, QPointF, Qt, QTimer
from PySide6.QtGui import QKeyEvent, QMouseEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from terrablink.ui.log import strip_secrets
from terrablink.ui.workers import make_subprocess_task
from terrablink.view.textures import Textures

ADDRESS = "https://ana:hunter2@example.invalid/a.tif?sig=SECRET"


def fail(*_, **__):
    raise KeyError(ADDRESS)


def post_click(widget):
    """Through the event loop, as a user's comes."""
    at, left = QPointF(90, 90), Qt.MouseButton.LeftButton
    for kind in (QEvent.Type.MouseButtonPress, QEvent.Type.MouseButtonRelease):
        QApplication.postEvent(widget, QMouseEvent(kind, at, at, left, left, Qt.KeyboardModifier.NoModifier))


def in_a_slot(analyst, monkeypatch):
    for _ in range(20):
        QTimer.singleShot(0, fail)


def in_an_action(analyst, monkeypatch):
    monkeypatch.setattr(analyst.context.viewport.navigator, "north_up", fail)
    analyst.press("N")


def in_a_paint_event(analyst, monkeypatch):
    monkeypatch.setattr(analyst.canvas.decorations, "paint", fail)
    analyst.canvas.update()


def in_a_mouse_event(analyst, monkeypatch):
    monkeypatch.setattr("terrablink.ui.canvas.mouse.MouseHandler.release", fail)
    post_click(analyst.canvas)


def in_the_boards_mouse_event(analyst, monkeypatch):
    analyst.press("B")
    monkeypatch.setattr(analyst.context.review.board, "update", fail)
    post_click(analyst.context.review.board)


def in_the_note_boxes_key_event(analyst, monkeypatch):
    note = analyst.context.review.evidence.note
    monkeypatch.setattr(note, "hasFocus", fail)
    QApplication.postEvent(note, QKeyEvent(QEvent.Type.KeyPress, Qt.Key.Key_Return, Qt.KeyboardModifier.NoModifier))


def in_a_worker(analyst, monkeypatch):
    analyst.context.tasks.add(fail, print)


def in_a_thread(analyst, monkeypatch):
    thread = threading.Thread(target=fail)
    thread.start()
    thread.join()


def in_the_tile_loader(analyst, monkeypatch):
    monkeypatch.setattr(Textures, "picture", fail)
    analyst.press("K")


@pytest.mark.parametrize(
    "cause",
    [
        in_a_slot,
        in_an_action,
        in_a_paint_event,
        in_a_mouse_event,
        in_the_boards_mouse_event,
        in_the_note_boxes_key_event,
        in_a_worker,
        in_a_thread,
        in_the_tile_loader,
    ],
)
def test_an_exception_is_shown_once_and_logged(reviewing, home, monkeypatch, cause):
    log = home / "terrablink.log"
    cause(reviewing, monkeypatch)
    message = reviewing.reply("OK")
    reviewing.qtbot.wait(50)  # an event loop, as users have; `qWait` would hand a repeated exception to the test
    assert not reviewing.dialogs()
    monkeypatch.undo()
    QTest.qWait(1)
    entry = log.read_text("utf-8")
    log.unlink()
    assert message.count(str(log)) == 1
    assert entry.count("Traceback") == 1
    assert "https://example.invalid/a.tif" in entry
    assert not [secret for secret in ("SECRET", "hunter2") if secret in entry + message]


def test_a_child_processes_traceback_reaches_the_log(analyst, home):
    analyst.context.tasks.add(make_subprocess_task(os.listdir, "Listing"), print)
    assert "TypeError" in analyst.reply("OK")
    log = home / "terrablink.log"
    assert "in _run_child" in log.read_text("utf-8")
    log.unlink()


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("https://host/a.tif?sig=1&se=2 failed", "https://host/a.tif failed"),
        ("/vsicurl?url=https%3A%2F%2Fhost%2Fa.tif%3Fsig%3D1", "/vsicurl"),
        ("GET /a.tif%3Ftoken%3D1", "GET /a.tif"),
        ("Is it there? No.", "Is it there? No."),
    ],
)
def test_query_strings_are_left_out(text, kept):
    assert strip_secrets(text) == kept
