from contextlib import ExitStack

import numpy as np
import pytest
from PySide6.QtCore import QEvent, QPoint, Qt
from PySide6.QtGui import QImage, QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QDialog, QLineEdit, QRadioButton

from terrablink.ui.widgets.theme import apply_theme
from terrablink.ui.window import MainWindow
from terrablink.view.opengl import OpenGLTrial
from terrablink.view.renderer import Renderer


class Analyst:
    """Works the real window with key and mouse events, and reads its pixels."""

    def __init__(self, qtbot, backend):
        self.qtbot = qtbot
        self.window = MainWindow(Renderer(backend))
        self.window.resize(1280, 760)
        self.window.show()
        self.context = self.window.context
        self.session = self.context.session
        self.viewport = self.context.viewport
        self.canvas = self.context.canvas

    def until(self, condition):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=180_000)

    def settle(self):
        self.until(lambda: self.context.settled)

    def open(self, *paths, dem=None):
        self.context.projects.open([str(path) for path in paths], dem and str(dem), ask=False)
        self.until(lambda: self.session.project and self.context.settled)

    def press(self, *keys):
        QTest.qWait(1)  # for a dialog that has just closed to give the keyboard back
        for key in keys:
            if QApplication.activeWindow() is not self.window:
                self.window.activateWindow()
                QTest.qWaitForWindowActive(self.window)
            combination = QKeySequence(key)[0]
            QTest.keyClick(self.window.windowHandle(), combination.key(), combination.keyboardModifiers())

    def choose(self, name):
        """Pick an action from its menu."""
        action = self.window.menus.actions[name]
        assert action.isEnabled()
        action.trigger()

    def submenu(self, title):
        menu = self.window.menus.submenus[title]
        menu.aboutToShow.emit()
        return menu

    def dialogs(self):
        return [dialog for dialog in self.window.findChildren(QDialog) if dialog.isVisible()]

    def dialog(self):
        self.until(self.dialogs)
        return self.dialogs()[-1]

    def answer(self, text):
        line = self.dialog().findChild(QLineEdit)
        line.setText(str(text))
        QTest.keyClick(line, Qt.Key.Key_Return)

    def open_export(self, kind, file_type=""):
        """The Export dialog, with the type of file whose title ends so."""
        self.choose(f"export_{kind}")
        dialog = self.dialog()
        if file_type:
            next(one for one in dialog.form.findChildren(QRadioButton) if one.text().endswith(file_type)).click()
        return dialog

    def finish_export(self, path):
        """Press the Export dialog's button and name the file. The writing has only begun."""
        self.dialog().start.click()
        self.answer(path)

    def export(self, kind, path, file_type=""):
        """It returns once the file is written, or a question is asked."""
        self.open_export(kind, file_type)
        self.finish_export(path)
        self.until(lambda: not self.context.tasks.busy)

    def reply(self, verb):
        """Press a button of the message that is showing, and return what it said."""
        box = self.dialog()
        text = box.text()
        next(button for button in box.buttons() if button.text().replace("&", "") == verb).click()
        return text

    def click(self, point, widget=None, modifier=Qt.KeyboardModifier.NoModifier, button=Qt.MouseButton.LeftButton):
        QTest.mouseClick(widget or self.canvas, button, modifier, QPoint(*map(round, point)))

    def drag(self, start, end, widget=None, button=Qt.MouseButton.LeftButton):
        widget = widget or self.canvas
        points = [QPoint(*map(round, point)) for point in np.linspace(start, end, 4)]
        QTest.mousePress(widget, button, pos=points[0])
        for point in points[1:]:
            QTest.mouseMove(widget, point)
        QTest.mouseRelease(widget, button, pos=points[-1])

    def screen(self):
        """The view's RGB pixels, without a passing message, which would be there or not as time goes."""
        self.canvas.toast("")
        image = self.canvas.grab().toImage().convertToFormat(QImage.Format.Format_RGBX8888)
        return np.array(image.constBits()).reshape(image.height(), image.width(), 4)[..., :3].astype(int)

    def screen_of(self, row, col):
        """While the map is taught side by side, it is in the later date's pane, which has the map."""
        camera, display = self.viewport.camera, self.viewport.display
        position = camera.project(self.viewport.scene.terrain.to_world(col + 0.5, row + 0.5))[0]
        return np.add(position, (camera.size[0] * (display.teaching and display.shown.mode == "side"), 0))


@pytest.fixture(scope="session")
def backend(qapp):
    apply_theme(qapp)
    return OpenGLTrial().find_backend()


@pytest.fixture(autouse=True)
def eager_children(monkeypatch):
    """A process that gives way to all others would keep a test waiting for minutes on a busy machine."""
    monkeypatch.setattr("terrablink.ui.workers._CHILD_NICENESS", 0)


@pytest.fixture
def new_analyst(qtbot, backend, home):
    """The windows catch exceptions as they do for users, and a test fails if any was logged."""
    made = []
    with ExitStack() as watches:

        def make():
            made.append(Analyst(qtbot, backend))
            watches.enter_context(made[-1].context.errors.watching())
            return made[-1]

        yield make
        for analyst in made:
            if analyst.window.isVisible():
                analyst.window.close()
        QTest.qWait(1)
    for analyst in made:
        analyst.window.deleteLater()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    log = home / "terrablink.log"
    assert not log.exists(), log.read_text("utf-8")


@pytest.fixture
def analyst(new_analyst):
    return new_analyst()


@pytest.fixture
def reviewing(analyst, copy_of):
    analyst.open(copy_of("site.blink"))
    return analyst
