"""Plug-ins that go wrong in each way. Its `pyproject.toml` also names a module that is not there."""

import errno
import os

from terrablink.change.detectors.detector import Detector
from terrablink.export import Format

NUMBER = 42


def claim(file):
    if file.stem.startswith("raises"):
        raise KeyError("no such band")
    return "mine" if file.stem.startswith("mistyped") else None


def fit(samples, x_planes):
    raise RuntimeError("singular matrix")


def write(project, path):
    path.write_text("half")
    if path.stem == "full":
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    raise RuntimeError("out of ink")


DETECTOR = Detector.of_pixels(fit)
FORMAT = Format("Crashing", (".crash",), write)
SECOND_CSV = Format("Table", (".csv",), write)
