"""Saying what is missing, where Qt would abort or blame the wrong thing."""

import ctypes
import importlib.util
import os
import re
import sys
from pathlib import Path

from terrablink.errors import Error

_PACKAGES = (
    "libegl1 libgl1 libgl1-mesa-dri libglib2.0-0 libfontconfig1 libdbus-1-3 libxkbcommon-x11-0 libxcb-cursor0 "
    "libxcb-icccm4 libxcb-image0 libxcb-keysyms1 libxcb-randr0 libxcb-render-util0 libxcb-shape0 libxcb-xkb1"
)


def missing_library(error: Exception) -> Error:
    found = re.search(r"[\w+-]+\.so[.\d]*(?=: cannot open)", str(error))
    if found is None:
        return Error(f"The viewer cannot load its libraries ({error}). Reinstall Terrablink.")
    return Error(
        f"The viewer needs the system library {found[0]}. On Debian or Ubuntu: sudo apt-get install {_PACKAGES}"
    )


def check_display() -> None:
    wanted = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    if sys.platform == "linux" and not any(os.environ.get(name) for name in wanted):
        raise Error(
            "There is no display to open the viewer on. Run it on a desktop or over `ssh -X`; "
            "`view --screenshot`, `detect` and `export` need none."
        )


def why_qt_failed(message: str) -> Error:
    spec = importlib.util.find_spec("PySide6")
    if sys.platform == "linux" and spec and spec.origin:
        try:
            ctypes.CDLL(str(Path(spec.origin).parent / "Qt/plugins/platforms/libqxcb.so"))
        except OSError as error:
            return missing_library(error)
        name = os.environ.get("QT_QPA_PLATFORM") or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
        return Error(
            f"The display {name} cannot be reached. Check DISPLAY and QT_QPA_PLATFORM, or use `view --screenshot`."
        )
    return Error(f"The viewer cannot start: {message.strip().splitlines()[0]}")
