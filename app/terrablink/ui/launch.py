"""Starting the viewer."""

import os
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from terrablink.errors import Error
from terrablink.ui import preflight
from terrablink.view.opengl import OpenGLTrial

if TYPE_CHECKING:
    from terrablink.ui.window import Window


def _start_application() -> None:
    from PySide6.QtCore import QtMsgType, qInstallMessageHandler
    from PySide6.QtWidgets import QApplication

    from terrablink.ui.theme import apply_theme

    def before_abort(kind: QtMsgType, _: Any, message: str) -> None:
        if kind == QtMsgType.QtFatalMsg:
            print(f"terrablink: {preflight.why_qt_failed(message)}", file=sys.stderr, flush=True)
            os._exit(1)

    qInstallMessageHandler(before_abort)
    application = QApplication(["terrablink"])
    if application.platformName() != "offscreen":  # which warns of all that it cannot do without a screen
        qInstallMessageHandler(None)
    application.setApplicationName("Terrablink")
    apply_theme(application)


def open_window() -> "Window":
    """The application and its window, not yet shown."""
    trial = OpenGLTrial()
    try:
        _start_application()
        from terrablink.ui.window import Window
        from terrablink.view.renderer import Renderer
    except ImportError as error:
        raise preflight.missing_library(error) from error
    # Loader threads must hand the interpreter back before the GUI thread's wait can be felt.
    sys.setswitchinterval(0.001)
    renderer = Renderer(trial.backend())
    renderer.warm_up()
    return Window(renderer)


def launch(inputs: list[str], *, dem: str | None = None, screenshot: Path | None = None, resume: bool = False) -> None:
    """With no inputs: the last project if `resume`, else the sample."""
    if screenshot:
        os.environ["QT_QPA_PLATFORM"] = "offscreen"
    if absent := [
        name for name in [*inputs, dem] if name and "://" not in name and not Path(name).expanduser().exists()
    ]:
        raise Error(f"{absent[0]} does not exist. Check the path.")
    preflight.check_display()
    window = open_window()
    from PySide6.QtWidgets import QApplication

    from terrablink.project import home

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    room = QApplication.primaryScreen().availableGeometry()
    window.resize(1366, 768) if screenshot else window.resize(min(1600, room.width()), min(1000, room.height()))
    window.showMaximized() if room.width() <= 1600 and not screenshot else window.show()
    if inputs := inputs or [str(path) for path in home.recent()[:resume]]:
        window.opening.open(inputs, dem, ask=screenshot is None)
    else:
        window.opening.open_sample("coast")
    if screenshot:
        _take_screenshot(window, screenshot)
    else:
        QApplication.exec()


def _take_screenshot(window: "Window", path: Path) -> None:
    from PySide6.QtCore import QCoreApplication, QEventLoop, QTimer

    from terrablink.ui.handing import save_image

    problems: list[str] = []
    for failed in (window.work.failed, window.opening.failed, window.stage.problem):
        failed.connect(problems.append)
    QTimer(window).start(20)  # keeps the loop turning
    try:
        while not problems and not (window.session.project and window.settled):
            QCoreApplication.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)
        if problems:
            raise Error(problems[0])
        save_image(window.grab().toImage(), path.absolute())
    finally:
        window.close()
