"""What is drawn over the view's edges: dates, compass, scale bar, legends and the overview map."""

from functools import lru_cache

import numpy as np
from PySide6.QtCore import QPointF, QRectF, QSizeF, Qt
from PySide6.QtGui import QColor, QFont, QImage, QPainter, QPen, QPolygonF, QTransform

from terrablink.arrays import Array
from terrablink.imagery import positions
from terrablink.imagery.frames import Frame
from terrablink.ui.stage import Stage
from terrablink.ui.widgets import ACCENT, QUIET, TEXT, image_of, paint_text
from terrablink.view.camera import Camera
from terrablink.view.quadtree import SIDE
from terrablink.view.style import RAMPS
from terrablink.view.terrain import Terrain
from terrablink.view.textures import COVERAGE_COLOURS, HEAT_RANGE

_GLASS = QColor(13, 16, 20, 205)
_MARGIN, _MAP_SIDE = 10, 124


def _plate(painter: QPainter, place: QRectF) -> None:
    painter.fillRect(place, _GLASS)


def paint_caption(
    painter: QPainter, x: float, y: float, text: str, colour: QColor = TEXT, anchor: float = 0.5, most: float = 560
) -> None:
    """`anchor` is the share of the caption that lies left of x."""
    width = min(painter.fontMetrics().horizontalAdvance(text) + 18, most)
    place = QRectF(x - anchor * width, y, width, painter.fontMetrics().height() + 8)
    _plate(painter, place)
    paint_text(painter, place.adjusted(8, 0, -6, 0), text, colour)


def frame_title(frame: Frame) -> str:
    return frame.title + (" (simulated)" if frame.simulated and "simulated" not in frame.title.lower() else "")


@lru_cache(maxsize=4)
def _bearings(camera: Camera, terrain: Terrain) -> tuple[float, float]:
    """At the target: the length of one screen pixel on the ground, and true north in degrees from up."""
    grid, target = terrain.grid, np.array(camera.target)
    step = camera.axes[0] * camera.distance / camera.focal_px
    ends = terrain.to_pixel(np.array([target, target + step]))
    length, north = positions.measure(grid, ends)[0], -camera.heading
    if geod := grid.geod:
        lon, lat = grid.to_lon_lat(*ends.T)
        north = 90 - geod.inv(float(lon[0]), float(lat[0]), float(lon[1]), float(lat[1]))[0]
    return length, north if np.isfinite(north) else -camera.heading


class Instruments:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self.compass = QRectF()
        self.map_area = QRectF()
        self._to_map = QTransform()
        self._map_picture: tuple[Array, QImage] | None = None

    def paint(self, painter: QPainter, size: QSizeF) -> None:
        stage = self._stage
        assert stage.scene
        self.paint_dates(painter, size)
        self.compass = self.map_area = QRectF()
        if stage.display.shown.overlays:
            length, north = _bearings(stage.camera, stage.scene.terrain)
            self._paint_compass(painter, size, north)
            self._paint_scale(painter, size, length)
            self._paint_legend(painter, size)
            self._paint_map(painter, size)

    def paint_dates(self, painter: QPainter, size: QSizeF) -> None:
        stage, middle = self._stage, size.width() / 2
        titles, shown = [frame_title(layer.frame) for layer in stage.layers], stage.display.shown
        painter.save()
        font = painter.font()
        font.setWeight(QFont.Weight.DemiBold)
        font.setPointSizeF(font.pointSizeF() + 1.5)
        painter.setFont(font)
        most = middle - 56
        if stage.layers and (earlier := stage.layers[0].earlier):
            captions = [(frame_title(earlier), QColor("#ff6b6b")), (titles[0], QColor("#4ee6e6"))]
        elif shown.mode == "flicker" and titles and stage.survey and stage.display.count == len(stage.survey.frames):
            pair = [stage.survey.frames[at] for at in stage.display.pair]
            captions = [(frame_title(f), TEXT if f.id == stage.layers[0].frame.id else QUIET.darker(130)) for f in pair]
        else:
            captions = [(title, TEXT) for title in titles]
        if len(captions) == 1:
            paint_caption(painter, middle, _MARGIN, *captions[0], most=2 * most)
        elif captions:
            paint_caption(painter, middle - 1, _MARGIN, *captions[0], anchor=1, most=most)
            paint_caption(painter, middle + 1, _MARGIN, *captions[1], anchor=0, most=most)
        painter.restore()

    def _paint_compass(self, painter: QPainter, size: QSizeF, north: float) -> None:
        self.compass = QRectF(size.width() - 40 - _MARGIN, _MARGIN, 40, 40)
        painter.save()
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(_GLASS)
        painter.drawEllipse(self.compass)
        painter.translate(self.compass.center())
        painter.rotate(north)
        for tip, colour in ((-15, QColor("#ff6b6b")), (15, QUIET)):
            painter.setBrush(colour)
            painter.drawPolygon(QPolygonF([QPointF(0, tip), QPointF(5, 0), QPointF(-5, 0)]))
        painter.restore()

    def _paint_scale(self, painter: QPainter, size: QSizeF, per_px: float) -> None:
        assert self._stage.scene
        survey = self._stage.scene.textures.survey
        if not 0 < per_px < np.inf:
            return
        decade = 10 ** np.floor(np.log10(110 * per_px))
        length = max(step * decade for step in (1, 2, 5) if step * decade <= 110.001 * per_px)
        text, bar = positions.length_text(length, survey.grid), length / per_px
        place = QRectF(
            _MARGIN, size.height() - 24 - _MARGIN, bar + painter.fontMetrics().horizontalAdvance(text) + 26, 24
        )
        _plate(painter, place)
        left, y = place.left() + 8, place.center().y() + 4
        painter.setPen(QPen(TEXT, 1))
        painter.drawPolyline(
            [QPointF(left, y - 7), QPointF(left, y), QPointF(left + bar, y), QPointF(left + bar, y - 7)]
        )
        paint_text(painter, place.adjusted(bar + 16, 0, 0, 0), text)
        if survey.dem_simulated:
            paint_caption(painter, place.right() + 4, place.top() + 1, "Simulated relief", QUIET, anchor=0)

    def _paint_legend(self, painter: QPainter, size: QSizeF) -> None:
        bottom = size.height() - _MARGIN - 28
        for layer in self._stage.layers[:1]:
            style = layer.style
            if layer.looked is not None:
                place = QRectF(_MARGIN, bottom - 64, 168, 64)
                _plate(painter, place)
                for at, (text, colour) in enumerate(COVERAGE_COLOURS.items()):
                    line = QRectF(place.left() + 8, place.top() + 5 + 18 * at, 156, 18)
                    painter.fillRect(
                        QRectF(line.left(), line.top() + 4, 10, 10), QColor(*colour).lighter(100 if at != 1 else 300)
                    )
                    paint_text(painter, line.adjusted(16, 0, 0, 0), text)
                bottom -= 68
            elif layer.threshold is not None:
                self._paint_ramp(
                    painter, bottom, "heat", "Score", f"{layer.threshold:.1f}", f"{HEAT_RANGE * layer.threshold:.0f}+"
                )
                bottom -= 42
            if style.index and not layer.earlier:
                self._paint_ramp(
                    painter,
                    bottom,
                    style.index,
                    style.index,
                    *(f"{2 * end - 1:.1f}" for end in (style.black, style.white)),
                )

    def _paint_ramp(self, painter: QPainter, bottom: float, ramp: str, title: str, low: str, high: str) -> None:
        place = QRectF(_MARGIN, bottom - 38, 150, 38)
        _plate(painter, place)
        painter.drawImage(QRectF(place.left() + 8, place.top() + 7, 134, 8), image_of(RAMPS[ramp][None]))
        painter.setPen(TEXT)
        flags = Qt.AlignmentFlag
        for text, side in ((low, flags.AlignLeft), (title, flags.AlignHCenter), (high, flags.AlignRight)):
            painter.drawText(place.adjusted(8, 18, -8, 0), side, text)

    def _paint_map(self, painter: QPainter, size: QSizeF) -> None:
        """The whole scene, north up, with the view's footprint. It shows once the view is closer than that."""
        stage, scene = self._stage, self._stage.scene
        assert scene
        terrain, camera = scene.terrain, stage.camera
        if (
            stage.layers
            and (picture := scene.overview(stage.layers[0])) is not None
            and (self._map_picture is None or (self._map_picture[0] is not picture and not stage.display.animated))
        ):
            self._map_picture = picture, image_of(picture)
        if not self._map_picture or camera.distance > 0.7 * Camera.fitting(terrain, camera.size).distance:
            return
        scale = _MAP_SIDE / float(terrain.extent.max())
        width, height = (terrain.extent * scale).tolist()
        self.map_area = area = QRectF(size.width() - _MARGIN - width, size.height() - _MARGIN - height, width, height)
        (a, b), (c, d) = (np.diag([scale, -scale]) @ terrain.matrix).tolist()
        grid = terrain.grid
        self._to_map = QTransform.fromTranslate(-grid.width / 2, -grid.height / 2) * QTransform(
            a, c, b, d, area.center().x(), area.center().y()
        )
        _plate(painter, area.adjusted(-2, -2, 2, 2))
        painter.save()
        painter.setClipRect(area)
        painter.save()
        painter.setTransform(self._to_map, True)
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        texels = scene.root.span_px / SIDE
        painter.drawImage(
            QRectF(0, 0, grid.width, grid.height),
            self._map_picture[1],
            QRectF(0, 0, grid.width / texels, grid.height / texels),
        )
        painter.restore()
        rays = np.array(
            [camera.ray(x * camera.size[0], y * camera.size[1]) for x, y in ((0, 0), (1, 0), (1, 1), (0, 1))]
        )
        corners = camera.eye + rays * ((camera.target[2] - camera.eye[2]) / np.minimum(rays[:, 2], -0.02))[:, None]
        footprint = self._to_map.map(QPolygonF([QPointF(*corner) for corner in terrain.to_pixel(corners).tolist()]))
        painter.setPen(QPen(ACCENT, 1.5))
        painter.setBrush(Qt.BrushStyle.NoBrush)
        if footprint.boundingRect().width() < 7:
            painter.drawEllipse(footprint.boundingRect().center(), 3.5, 3.5)
        else:
            painter.drawPolygon(footprint)
        painter.restore()

    def forget_map(self) -> None:
        self._map_picture = None

    def map_pixel(self, point: QPointF) -> tuple[float, float]:
        """The column and row at a point of the overview map."""
        pixel = self._to_map.inverted()[0].map(point)
        return pixel.x(), pixel.y()
