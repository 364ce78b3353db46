"""Starting the viewer. Qt and VTK are imported late, so that a missing library or display gets a message."""

import ctypes
import gc
import importlib.util
import os
import re
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from terrablink.errors import Error
from terrablink.view.opengl import OpenGLTrial

_TRIM_EVERY_S = 1.0
_PACKAGES = (
    "libegl1 libgl1 libgl1-mesa-dri libglib2.0-0 libfontconfig1 libdbus-1-3 libxkbcommon-x11-0 libxcb-cursor0 "
    "libxcb-icccm4 libxcb-image0 libxcb-keysyms1 libxcb-randr0 libxcb-render-util0 libxcb-shape0 libxcb-xkb1"
)


def launch(inputs: list[str], *, dem: str | None = None, screenshot: Path | None = None, resume: bool = False) -> None:
    """Run the viewer until it is closed. `startup.open_first` says what it opens."""
    if screenshot:
        os.environ["QT_QPA_PLATFORM"] = "offscreen"
    if absent := [
        name for name in [*inputs, dem] if name and "://" not in name and not Path(name).expanduser().exists()
    ]:
        raise Error(f"{absent[0]} does not exist. Check the path.")
    _check_display()
    backend = prepare()
    from terrablink.ui import startup

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    startup.run(startup.open_window(backend), inputs, dem, screenshot=screenshot, resume=resume)


def prepare() -> str:
    """Start the application, load the viewer's libraries, and return the OpenGL back end that works."""
    trial = OpenGLTrial()
    gc.disable()  # imports make next to no garbage, and searching for it takes an eighth of their time
    try:
        _limit_memory()
        _start_application()
        with _hide_module("mypy"):  # pyvista would import it wherever it is installed
            import terrablink.ui.startup  # noqa: F401
    except ImportError as error:
        raise _explain_missing_library(error) from error
    finally:
        gc.freeze()
        gc.enable()
    # Loader threads must hand the interpreter back before the GUI thread's wait can be felt.
    sys.setswitchinterval(0.001)
    # They already fill the cores. The matrix library's own threads would make a map's tile several times slower.
    threadpool_limits(1, user_api="blas")
    return trial.find_backend()


def _limit_memory() -> None:
    """Give all caches one budget, and return freed memory to the system. Call it before any thread has started.

    glibc would give each thread a heap of its own, and each would stay as large as it had ever been. With one
    heap, what one cache drops another can use.
    """
    from terrablink.cache import WINDOW_BYTES, share_memory
    from terrablink.cores import keep_freed_memory, release_freed_memory

    def trim_for_ever() -> None:
        while True:
            time.sleep(_TRIM_EVERY_S)
            release_freed_memory()

    share_memory(WINDOW_BYTES)
    keep_freed_memory()
    threading.Thread(target=trim_for_ever, name="trim memory", daemon=True).start()


def _start_application() -> None:
    from PySide6.QtCore import QtMsgType, qInstallMessageHandler
    from PySide6.QtWidgets import QApplication

    from terrablink.ui.widgets.theme import apply_theme

    def before_abort(kind: QtMsgType, _: Any, message: str) -> None:
        if kind == QtMsgType.QtFatalMsg:
            print(f"terrablink: {_explain_qt_failure(message)}", file=sys.stderr, flush=True)
            os._exit(1)

    qInstallMessageHandler(before_abort)
    application = QApplication(["terrablink"])
    if application.platformName() != "offscreen":  # which warns of all that it cannot do without a screen
        qInstallMessageHandler(None)
    application.setApplicationName("Terrablink")
    apply_theme(application)


@contextmanager
def _hide_module(module: str) -> Iterator[None]:
    """Make a module fail to import, unless it is in use already."""
    modules: dict[str, Any] = sys.modules
    modules.setdefault(module, None)
    try:
        yield
    finally:
        if modules[module] is None:
            del modules[module]


# Saying what is missing, where Qt would abort or blame the wrong thing


def _explain_missing_library(error: Exception) -> Error:
    found = re.search(r"[\w+-]+\.so[.\d]*(?=: cannot open)", str(error))
    if found is None:
        return Error(f"The viewer cannot load its libraries ({error}). Reinstall Terrablink.")
    return Error(
        f"The viewer needs the system library {found[0]}. On Debian or Ubuntu: sudo apt-get install {_PACKAGES}"
    )


def _check_display() -> None:
    wanted = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    if sys.platform == "linux" and not any(os.environ.get(name) for name in wanted):
        raise Error(
            "There is no display to open the viewer on. Run it on a desktop or over `ssh -X`; "
            "`view --screenshot`, `detect` and `export` need none."
        )


def _explain_qt_failure(message: str) -> Error:
    spec = importlib.util.find_spec("PySide6")
    if sys.platform == "linux" and spec and spec.origin:
        try:
            ctypes.CDLL(str(Path(spec.origin).parent / "Qt/plugins/platforms/libqxcb.so"))
        except OSError as error:
            return _explain_missing_library(error)
        name = os.environ.get("QT_QPA_PLATFORM") or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
        return Error(
            f"The display {name} cannot be reached. Check DISPLAY and QT_QPA_PLATFORM, or use `view --screenshot`."
        )
    return Error(f"The viewer cannot start: {message.strip().splitlines()[0]}")
