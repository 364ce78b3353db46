"""Opening the main window on its inputs, for a user or for a screenshot."""

from pathlib import Path

from PySide6.QtCore import QCoreApplication, QEventLoop, QTimer
from PySide6.QtWidgets import QApplication

from terrablink.errors import Error
from terrablink.project import home
from terrablink.samples import COAST
from terrablink.ui.widgets.painting import save_image
from terrablink.ui.window import MainWindow
from terrablink.view.renderer import Renderer

_SCREENSHOT_SIZE = (1366, 768)
_MAX_WIDTH_PX = 1600
_MAX_HEIGHT_PX = 1000


def open_window(backend: str) -> MainWindow:
    """Make the main window, without showing it."""
    renderer = Renderer(backend)
    renderer.warm_up()
    return MainWindow(renderer)


def run(window: MainWindow, inputs: list[str], dem: str | None, *, screenshot: Path | None, resume: bool) -> None:
    """Show the window, open the inputs, and run until it is closed or the screenshot is saved."""
    with window.context.errors.watching():
        if screenshot:
            window.resize(*_SCREENSHOT_SIZE)
            window.show()
        else:
            _show_on_screen(window)
        open_first(window, inputs, dem, ask=screenshot is None, resume=resume)
        if screenshot:
            _take_screenshot(window, screenshot)
        else:
            QApplication.exec()


def open_first(window: MainWindow, inputs: list[str], dem: str | None, *, ask: bool, resume: bool) -> None:
    """Open the inputs. With none, `resume` the last project or show the start page; or else open the coast sample."""
    if resume and not inputs:
        inputs = [str(path) for path in home.recent()[:1]]
    if inputs:
        window.context.projects.open(inputs, dem, ask=ask)
    elif resume:
        window.context.start.show()
    else:
        window.context.start.open_sample(COAST)


def _show_on_screen(window: MainWindow) -> None:
    room = QApplication.primaryScreen().availableGeometry()
    window.resize(min(_MAX_WIDTH_PX, room.width()), min(_MAX_HEIGHT_PX, room.height()))
    if room.width() <= _MAX_WIDTH_PX:
        window.showMaximized()
    else:
        window.show()


def _take_screenshot(window: MainWindow, path: Path) -> None:
    context = window.context
    problems: list[str] = []
    context.errors.reported.connect(problems.append)
    context.viewport.failed.connect(problems.append)
    QTimer(window).start(20)  # keeps the loop turning
    try:
        while not problems and not (context.session.project and context.settled):
            QCoreApplication.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)
        if problems:
            raise Error(problems[0])
        save_image(window.grab().toImage(), path.absolute())
    finally:
        window.close()
