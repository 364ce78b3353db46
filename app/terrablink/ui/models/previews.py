"""The providers' small pictures of the scenes that a search found."""

import io
from collections.abc import Sequence
from functools import partial

from PIL import Image, ImageOps
from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QImage, QPixmap

from terrablink import catalogue
from terrablink.catalogue import Scene, Search
from terrablink.ui.models.abandoning import abandonable
from terrablink.ui.models.jobs import Worker

SIDE_PX = 280


def _fetched(search: Search, scene: Scene) -> Image.Image | None:
    try:
        with Image.open(io.BytesIO(catalogue.preview(search, scene) or b"")) as picture:
            return ImageOps.contain(picture.convert("RGBA"), (SIDE_PX, SIDE_PX))
    except (OSError, ValueError, Image.DecompressionBombError):
        return None


def _pixmap(picture: Image.Image | None) -> QPixmap:
    if picture is None:
        return QPixmap()
    values = picture.tobytes()
    return QPixmap.fromImage(QImage(values, picture.width, picture.height, QImage.Format.Format_RGBA8888).copy())


class Previews(QObject):
    arrived = Signal(str)
    """With the scene's id."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.pictures: dict[str, QPixmap] = {}
        """By the scene's id. A scene that has none to be had gets a null picture."""
        self.lane = Worker(self)
        self._wanted: list[tuple[Search, Scene]] = []

    def clear(self) -> None:
        self.lane.cancel()
        self.pictures = {}
        self._wanted = []

    def want(self, search: Search, scenes: Sequence[Scene]) -> None:
        """In this order, instead of those that were wanted before."""
        self._wanted = [(search, scene) for scene in scenes]
        self._fetch_next()

    def _fetch_next(self) -> None:
        lacking = [(search, scene) for search, scene in self._wanted if scene.id not in self.pictures]
        if lacking and not self.lane.busy:
            search, scene = lacking[0]
            self.lane.start(abandonable(partial(_fetched, search, scene)), partial(self._keep, scene.id))

    def _keep(self, scene_id: str, picture: Image.Image | None) -> None:
        self.pictures[scene_id] = _pixmap(picture)
        self.arrived.emit(scene_id)
        self._fetch_next()
