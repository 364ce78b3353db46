"""Finding an OpenGL that works. VTK crashes without one, so it is tried in another process."""

import os
import subprocess
import sys

from terrablink.errors import Error

_TRIAL = """
import os, sys
from vtkmodules import vtkRenderingCore, vtkRenderingOpenGL2
window = getattr(vtkRenderingOpenGL2, sys.argv[1])() if sys.argv[1] else vtkRenderingCore.vtkRenderWindow()
window.SetOffScreenRendering(True)
window.AddRenderer(vtkRenderingCore.vtkRenderer())
window.Render()
os._exit(0 if "OpenGL version string" in window.ReportCapabilities() else 1)
"""


class OpenGLTrial:
    """A trial of VTK's window classes in turn. The first starts at once, and runs while the window is being built."""

    def __init__(self) -> None:
        linux = ["vtkEGLRenderWindow", "vtkXOpenGLRenderWindow", "vtkOSOpenGLRenderWindow"]
        chosen = os.environ.get("VTK_DEFAULT_OPENGL_WINDOW")
        defaults = linux if sys.platform == "linux" else [""]
        self._backends = [chosen] if chosen else defaults
        self._first = self._start(self._backends[0])

    @staticmethod
    def _start(backend: str) -> subprocess.Popen[bytes]:
        command = [sys.executable, "-P", "-c", _TRIAL, backend]
        return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def find_backend(self) -> str:
        """The first class of VTK window that draws."""
        for number, backend in enumerate(self._backends):
            trial = self._start(backend) if number else self._first
            if trial.wait() == 0:
                return backend
        cure = "On Debian or Ubuntu: sudo apt-get install libegl1 libgl1 libgl1-mesa-dri"
        raise Error(
            "The viewer needs OpenGL 3.2 or later, and found none that works. "
            + (cure if sys.platform == "linux" else "Update the graphics driver.")
        )
