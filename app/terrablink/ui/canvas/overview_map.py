"""The whole scene, small and north up, with the view's footprint on it."""

import numpy as np
from PySide6.QtCore import QPointF, QRectF, QSizeF, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPen, QTransform

from terrablink.arrays import Array
from terrablink.ui.models.stage import Stage
from terrablink.ui.widgets.colours import ACCENT
from terrablink.ui.widgets.painting import polygon_of, screen_image
from terrablink.view.camera import Camera
from terrablink.view.quadtree import SIDE
from terrablink.view.scene import TileScene
from terrablink.view.style import BACKGROUND

_SIDE_PX = 124
_MARGIN_PX = 10


def _footprint(camera: Camera) -> Array:
    """(4, 2) places where the view's corners meet the level of its target. Rays at the sky are bent down to it."""
    x, y = np.array(camera.size) / 2 / camera.focal_px
    rays = np.array([[-x, y, 1], [x, y, 1], [x, -y, 1], [-x, -y, 1]]) @ camera.axes
    lengths = (camera.target[2] - camera.eye[2]) / np.minimum(rays[:, 2], -0.02)
    return (camera.eye + rays * lengths[:, None])[:, :2]


class OverviewMap:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self.area = QRectF()
        """Where it is on the view; empty while it is hidden."""
        self._drawn_for: object = None
        self._image = QImage()

    def _scale(self, scene: TileScene) -> float:
        return _SIDE_PX / float(scene.terrain.extent.max())

    def _draw(self, scene: TileScene, picture: Array) -> QImage:
        grid = scene.terrain.grid
        density = self._stage.density
        scale = self._scale(scene)
        width, height = (scene.terrain.extent * scale).tolist()
        image = QImage(max(1, round(width * density)), max(1, round(height * density)), QImage.Format.Format_RGB32)
        image.setDevicePixelRatio(density)
        image.fill(QColor(*BACKGROUND))
        (a, b), (c, d) = (np.diag([scale, -scale]) @ scene.terrain.matrix).tolist()
        texel = scene.root.span_px / SIDE
        with QPainter(image) as painter:
            painter.setTransform(QTransform(a, c, b, d, width / 2, height / 2))
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            whole = QRectF(-grid.width / 2, -grid.height / 2, grid.width, grid.height)
            painter.drawImage(whole, screen_image(picture), QRectF(0, 0, grid.width / texel, grid.height / texel))
        return image

    def paint(self, painter: QPainter, size: QSizeF) -> None:
        """It shows once the view is closer than the whole scene. It holds still while the dates change."""
        stage = self._stage
        scene = self._stage.scene
        camera = self._stage.camera
        if not (scene and stage.layers):
            return
        wanted = scene, stage.density, stage.layers[0].style
        if wanted != self._drawn_for and (picture := scene.overview(stage.layers[0])) is not None:
            self._drawn_for = wanted
            self._image = self._draw(scene, picture)
        close = (camera.distance / camera.focal_px * np.array(camera.size) < 0.75 * scene.terrain.extent).any()
        if not close or wanted != self._drawn_for:
            return
        self.area = QRectF(QPointF(), self._image.deviceIndependentSize())
        self.area.moveBottomRight(QPointF(size.width() - _MARGIN_PX, size.height() - _MARGIN_PX))
        painter.fillRect(self.area.adjusted(-2, -2, 2, 2), QColor(*BACKGROUND))
        painter.drawImage(self.area.topLeft(), self._image)
        footprint = polygon_of(_footprint(camera) * [1, -1] * self._scale(scene)).translated(self.area.center())
        painter.save()
        painter.setClipRect(self.area)
        painter.setPen(QPen(ACCENT, 1))
        painter.setBrush(Qt.BrushStyle.NoBrush)
        if footprint.boundingRect().width() < 7:
            painter.drawEllipse(footprint.boundingRect().center(), 3.5, 3.5)
        else:
            painter.drawPolygon(footprint)
        painter.restore()

    def pixel_at(self, point: QPointF) -> tuple[float, float]:
        """The column and row at a point of the map."""
        scene = self._stage.scene
        offset = point - self.area.center()
        assert scene
        col, row = scene.terrain.to_pixel(np.array([offset.x(), -offset.y()]) / self._scale(scene)).tolist()
        return col, row
