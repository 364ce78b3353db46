"""The window's models, built with no window."""

import pytest
from PySide6.QtCore import QObject
from PySide6.QtWidgets import QApplication

import terrablink
from terrablink.ui.models.display import Display
from terrablink.ui.models.session import Session
from terrablink.ui.models.viewport import Viewport
from terrablink.ui.workers import Worker
from terrablink.view.renderer import Renderer


@pytest.fixture
def owner(qapp):
    """The parent of a test's models. The test fails if they made a widget."""
    widgets = set(QApplication.allWidgets())
    parent = QObject()
    yield parent
    for worker in parent.findChildren(Worker):
        worker.close()
    assert set(QApplication.allWidgets()) <= widgets


@pytest.fixture
def session(owner, copy_of):
    session = Session(owner)
    session.load(terrablink.open(copy_of("site.blink"), analyst="ana"))
    yield session
    session.load(None)


@pytest.fixture
def viewport(owner, session, backend, qtbot):
    viewport = Viewport(session, Display(owner), Renderer(backend), owner)
    viewport.resize(400, 300, 1.0)
    viewport.display.load(session.project, session.site)
    qtbot.waitUntil(lambda: viewport.sharp, timeout=60_000)
    yield viewport
    viewport.close()
