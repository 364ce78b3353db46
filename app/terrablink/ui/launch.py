"""Starting the viewer. Qt and VTK are imported late, so that a missing library or display gets a message."""

import gc
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from terrablink.errors import Error
from terrablink.ui import preflight
from terrablink.view.opengl import OpenGLTrial


def _start_application() -> None:
    from PySide6.QtCore import QtMsgType, qInstallMessageHandler
    from PySide6.QtWidgets import QApplication

    from terrablink.ui.widgets.theme import apply_theme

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


@contextmanager
def _hidden(module: str) -> Iterator[None]:
    """As if it were not installed, unless it is in use already."""
    modules: dict[str, Any] = sys.modules
    modules.setdefault(module, None)
    try:
        yield
    finally:
        if modules[module] is None:
            del modules[module]


def prepare() -> str:
    """Start the application, load the viewer's libraries, and return the OpenGL back end that works."""
    trial = OpenGLTrial()
    gc.disable()  # imports make next to no garbage, and searching for it takes an eighth of their time
    try:
        from terrablink.ui.memory import hold_to_budget

        hold_to_budget()
        _start_application()
        with _hidden("mypy"):  # pyvista would import it wherever it is installed
            import_module("terrablink.ui.startup")
    except ImportError as error:
        raise preflight.missing_library(error) from error
    finally:
        gc.freeze()
        gc.enable()
    # Loader threads must hand the interpreter back before the GUI thread's wait can be felt.
    sys.setswitchinterval(0.001)
    # They already fill the cores. The matrix library's own threads would make a map's tile several times slower.
    threadpool_limits(1, user_api="blas")
    return trial.backend()


def launch(inputs: list[str], *, dem: str | None = None, screenshot: Path | None = None, resume: bool = False) -> None:
    """With no inputs: the last project if `resume`, else the sample."""
    if screenshot:
        os.environ["QT_QPA_PLATFORM"] = "offscreen"
    if absent := [
        name for name in [*inputs, dem] if name and "://" not in name and not Path(name).expanduser().exists()
    ]:
        raise Error(f"{absent[0]} does not exist. Check the path.")
    preflight.check_display()
    backend = prepare()
    from terrablink.ui import startup

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    startup.run(startup.open_window(backend), inputs, dem, screenshot=screenshot, resume=resume)
