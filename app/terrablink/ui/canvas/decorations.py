"""What is drawn over the view's edges: dates, compass, scale bar, legends and the overview map."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np
from PySide6.QtCore import QPointF, QRectF, QSizeF, Qt
from PySide6.QtGui import QBrush, QColor, QFont, QImage, QPainter, QPen, QPolygonF, QTransform

from terrablink.arrays import Array
from terrablink.imagery.acquisitions import Acquisition
from terrablink.ui.models.display import Ruler
from terrablink.ui.models.viewport import Viewport
from terrablink.ui.widgets.painting import paint_text, to_image, to_polygon, wrap_screen_image
from terrablink.ui.widgets.theme import ACCENT, EARLIER, LATER, QUIET, TEXT
from terrablink.units import choose_scale_length
from terrablink.view.camera import Camera
from terrablink.view.map_overlay import NOT_SEEN_COLOUR, OverlayOptions
from terrablink.view.quadtree import SIDE
from terrablink.view.scene import TileScene
from terrablink.view.style import BACKGROUND, RAMPS
from terrablink.view.terrain import Terrain
from terrablink.view.textures import COVERAGE_COLOURS, HEAT_RANGE, SUSPECTED_CLOUD_COLOUR

_BACKDROP = QColor(13, 16, 20, 205)
_MARGIN = 10
_MAX_SCALE_BAR_PX = 110
_KEY_LINE_PX = 18
_MAX_KEY_WIDTH_PX = 280
_MAX_KEYED_GROUPS = 8

_OVERVIEW_PX = 124


class Decorations:
    """Paints the dates, compass, scale bar, legends and overview map, and knows where the clickable ones are."""

    def __init__(self, viewport: Viewport) -> None:
        self._viewport = viewport
        self.group_areas: Mapping[str, str] = {}
        self.compass = QRectF()
        self.overview = OverviewMap(viewport)

    def paint(self, painter: QPainter, size: QSizeF) -> None:
        viewport = self._viewport
        assert viewport.scene
        self.paint_dates(painter, size)
        self._paint_site_name(painter, size)
        self.compass = QRectF()
        self.overview.area = QRectF()
        if viewport.display.shown.overlays:
            length, north = _scale_and_north(viewport.camera, viewport.scene.terrain, viewport.display.ruler)
            self._paint_compass(painter, size, north)
            self._paint_scale(painter, size, length)
            self._paint_legend(painter, size)
            self.overview.paint(painter, size)

    def paint_dates(self, painter: QPainter, size: QSizeF) -> None:
        middle = size.width() / 2
        painter.save()
        font = painter.font()
        font.setWeight(QFont.Weight.DemiBold)
        font.setPointSizeF(font.pointSizeF() + 1.5)
        painter.setFont(font)
        max_width = middle - 56
        captions = self._date_captions()
        if len(captions) == 1:
            paint_caption(painter, middle, _MARGIN, *captions[0], max_width=2 * max_width)
        elif captions:
            paint_caption(painter, middle - 1, _MARGIN, *captions[0], anchor=1, max_width=max_width)
            paint_caption(painter, middle + 1, _MARGIN, *captions[1], anchor=0, max_width=max_width)
        painter.restore()

    def _paint_site_name(self, painter: QPainter, size: QSizeF) -> None:
        session = self._viewport.session
        if session.site and session.several_sites:
            paint_caption(painter, _MARGIN, _MARGIN, session.site.name, anchor=0, max_width=size.width() / 4)

    def _date_captions(self) -> list[tuple[str, QColor]]:
        viewport = self._viewport
        if not (viewport.layers and viewport.survey):
            return []
        first = viewport.layers[0]
        if first.earlier:
            return [(_caption_title(first.earlier), EARLIER), (_caption_title(first.acquisition), LATER)]
        if viewport.display.shown.mode == "flicker" and viewport.display.count == len(viewport.survey.acquisitions):
            pair = [viewport.survey.acquisitions[at] for at in viewport.display.pair]
            return [
                (_caption_title(acquisition), TEXT if acquisition.id == first.acquisition.id else QUIET.darker(130))
                for acquisition in pair
            ]
        return [(_caption_title(layer.acquisition), TEXT) for layer in viewport.layers]

    def _paint_compass(self, painter: QPainter, size: QSizeF, north: float) -> None:
        self.compass = QRectF(size.width() - 40 - _MARGIN, _MARGIN, 40, 40)
        painter.save()
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(_BACKDROP)
        painter.drawEllipse(self.compass)
        painter.translate(self.compass.center())
        painter.rotate(north)
        for tip, colour in ((-15, QColor("#ff6b6b")), (15, QUIET)):
            painter.setBrush(colour)
            painter.drawPolygon(QPolygonF([QPointF(0, tip), QPointF(5, 0), QPointF(-5, 0)]))
        painter.restore()

    def _paint_scale(self, painter: QPainter, size: QSizeF, per_px: float) -> None:
        assert self._viewport.scene
        survey = self._viewport.scene.textures.survey
        if not 0 < per_px < np.inf:
            return
        length = choose_scale_length(_MAX_SCALE_BAR_PX * per_px)
        text = self._viewport.display.ruler.length_text(length)
        bar = length / per_px
        place = QRectF(
            _MARGIN, size.height() - 24 - _MARGIN, bar + painter.fontMetrics().horizontalAdvance(text) + 26, 24
        )
        _paint_backdrop(painter, place)
        left = place.left() + 8
        y = place.center().y() + 4
        painter.setPen(QPen(TEXT, 1))
        painter.drawPolyline(
            [QPointF(left, y - 7), QPointF(left, y), QPointF(left + bar, y), QPointF(left + bar, y - 7)]
        )
        paint_text(painter, place.adjusted(bar + 16, 0, 0, 0), text)
        if survey.dem_simulated:
            paint_caption(painter, place.right() + 4, place.top() + 1, "Simulated relief", QUIET, anchor=0)

    def _paint_legend(self, painter: QPainter, size: QSizeF) -> None:
        bottom = size.height() - _MARGIN - 28
        if not self._viewport.layers:
            return
        layer = self._viewport.layers[0]
        if map_options := self._viewport.render_loop.map_options:
            bottom -= self._paint_map_key(painter, bottom, map_options) + 4
        if self._viewport.display.suspected_cloud_visible:
            self._paint_suspected_cloud_key(painter, bottom)
            bottom -= 28
        if layer.inspected is not None:
            self._paint_coverage_key(painter, bottom)
            bottom -= 68
        elif layer.threshold is not None:
            ends = f"{layer.threshold:.1f}", f"{HEAT_RANGE * layer.threshold:.0f}+"
            self._paint_ramp(painter, bottom, "heat", "Score", *ends)
            bottom -= 42
        if (index := layer.style.index) and not layer.earlier:
            low, high = (f"{2 * end - 1:.1f}" for end in (layer.style.black, layer.style.white))
            self._paint_ramp(painter, bottom, index, index, low, high)

    def _paint_map_key(self, painter: QPainter, bottom: float, map_options: OverlayOptions) -> float:
        """Paint the legend of the map's groups, and return its height."""
        acquisitions = map_options.maps.survey.acquisitions
        whole = len(acquisitions) - 1 == map_options.dates[1] and map_options.dates[0] <= 1
        lines = [] if whole else [(QBrush(), f"Present on {acquisitions[map_options.dates[1]].title}")]
        for group in map_options.maps.groups[:_MAX_KEYED_GROUPS]:
            area = self.group_areas.get(group.name, "…") + ("" if whole else " in all")
            lines.append((QBrush(QColor(group.colour)), f"{group.name}: {area}"))
        lines.append((QBrush(QColor(*NOT_SEEN_COLOUR), Qt.BrushStyle.DiagCrossPattern), "Not seen"))
        widest = max(painter.fontMetrics().horizontalAdvance(text) for _, text in lines)
        height = _KEY_LINE_PX * len(lines) + 8
        place = QRectF(_MARGIN, bottom - height, min(widest + 42, _MAX_KEY_WIDTH_PX), height)
        _paint_backdrop(painter, place)
        for at, (brush, text) in enumerate(lines):
            line = QRectF(place.left() + 8, place.top() + 4 + _KEY_LINE_PX * at, place.width() - 12, _KEY_LINE_PX)
            painter.fillRect(QRectF(line.left(), line.top() + 3, 18, 12), brush)
            paint_text(painter, line.adjusted(24, 0, 0, 0), text)
        return height

    def _paint_suspected_cloud_key(self, painter: QPainter, bottom: float) -> None:
        text = "Suspected cloud or shadow"
        place = QRectF(_MARGIN, bottom - 24, painter.fontMetrics().horizontalAdvance(text) + 42, 24)
        _paint_backdrop(painter, place)
        stripes = QBrush(QColor(*SUSPECTED_CLOUD_COLOUR), Qt.BrushStyle.FDiagPattern)
        painter.fillRect(QRectF(place.left() + 8, place.top() + 5, 18, 14), stripes)
        paint_text(painter, place.adjusted(32, 0, 0, 0), text)

    def _paint_coverage_key(self, painter: QPainter, bottom: float) -> None:
        place = QRectF(_MARGIN, bottom - 64, 168, 64)
        _paint_backdrop(painter, place)
        for at, (text, channels) in enumerate(COVERAGE_COLOURS.items()):
            line = QRectF(place.left() + 8, place.top() + 5 + 18 * at, 156, 18)
            colour = QColor(*channels)
            too_dark = colour.lightness() < 50
            swatch = QRectF(line.left(), line.top() + 4, 10, 10)
            painter.fillRect(swatch, colour.lighter(300) if too_dark else colour)
            paint_text(painter, line.adjusted(16, 0, 0, 0), text)

    def _paint_ramp(self, painter: QPainter, bottom: float, ramp: str, title: str, low: str, high: str) -> None:
        place = QRectF(_MARGIN, bottom - 38, 150, 38)
        _paint_backdrop(painter, place)
        painter.drawImage(QRectF(place.left() + 8, place.top() + 7, 134, 8), to_image(RAMPS[ramp][None]))
        painter.setPen(TEXT)
        flags = Qt.AlignmentFlag
        for text, side in ((low, flags.AlignLeft), (title, flags.AlignHCenter), (high, flags.AlignRight)):
            painter.drawText(place.adjusted(8, 18, -8, 0), side, text)


class OverviewMap:
    """The whole scene, small and north up, with the view's footprint on it."""

    def __init__(self, viewport: Viewport) -> None:
        self._viewport = viewport
        self.area = QRectF()
        """Where it is on the view; empty while it is hidden."""
        self._drawn_for: object = None
        self._image = QImage()

    def _scale(self, scene: TileScene) -> float:
        return _OVERVIEW_PX / float(scene.terrain.extent.max())

    def _draw(self, scene: TileScene, picture: Array) -> QImage:
        grid = scene.terrain.grid
        density = self._viewport.density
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
            painter.drawImage(whole, wrap_screen_image(picture), QRectF(0, 0, grid.width / texel, grid.height / texel))
        return image

    def paint(self, painter: QPainter, size: QSizeF) -> None:
        """It shows once the view is closer than the whole scene, and keeps its picture while the dates change."""
        viewport = self._viewport
        scene = self._viewport.scene
        camera = self._viewport.camera
        if not (scene and viewport.layers):
            return
        wanted = scene, viewport.density, viewport.layers[0].style
        if wanted != self._drawn_for and (picture := scene.overview(viewport.layers[0])) is not None:
            self._drawn_for = wanted
            self._image = self._draw(scene, picture)
        close = (camera.distance / camera.focal_px * np.array(camera.size) < 0.75 * scene.terrain.extent).any()
        if not close or wanted != self._drawn_for:
            return
        self.area = QRectF(QPointF(), self._image.deviceIndependentSize())
        self.area.moveBottomRight(QPointF(size.width() - _MARGIN, size.height() - _MARGIN))
        painter.fillRect(self.area.adjusted(-2, -2, 2, 2), QColor(*BACKGROUND))
        painter.drawImage(self.area.topLeft(), self._image)
        footprint = to_polygon(_footprint(camera) * [1, -1] * self._scale(scene)).translated(self.area.center())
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
        scene = self._viewport.scene
        offset = point - self.area.center()
        assert scene
        col, row = scene.terrain.to_pixel(np.array([offset.x(), -offset.y()]) / self._scale(scene)).tolist()
        return col, row


def paint_caption(
    painter: QPainter, x: float, y: float, text: str, colour: QColor = TEXT, anchor: float = 0.5, max_width: float = 560
) -> None:
    """Paint a line of text on a dark backdrop. `anchor` is the share of it that lies left of x."""
    width = min(painter.fontMetrics().horizontalAdvance(text) + 18, max_width)
    place = QRectF(x - anchor * width, y, width, painter.fontMetrics().height() + 8)
    _paint_backdrop(painter, place)
    paint_text(painter, place.adjusted(8, 0, -6, 0), text, colour)


def _paint_backdrop(painter: QPainter, place: QRectF) -> None:
    painter.fillRect(place, _BACKDROP)


def _caption_title(acquisition: Acquisition) -> str:
    unsaid = acquisition.simulated and "simulated" not in acquisition.title.lower()
    return f"{acquisition.title} (simulated)" if unsaid else acquisition.title


@lru_cache(16)
def _measure_scale_and_north(terrain: Terrain, ruler: Ruler, x: float, y: float, heading: float) -> tuple[float, float]:
    """At a point of the ground, for a heading: the true length of a unit to the right, and true north from up."""
    grid = terrain.grid
    turn = np.radians(heading)
    one_pixel_right = terrain.pixel_size * np.array([np.cos(turn), -np.sin(turn)])
    ends = terrain.to_pixel(np.array([[x, y], np.add([x, y], one_pixel_right)]))
    north = np.nan
    if geod := grid.geod:
        lon, lat = grid.to_lon_lat(*ends.T)
        north = 90 - geod.inv(float(lon[0]), float(lat[0]), float(lon[1]), float(lat[1]))[0]
    return ruler.measure(ends)[0] / terrain.pixel_size, north if np.isfinite(north) else -heading


def _scale_and_north(camera: Camera, terrain: Terrain, ruler: Ruler) -> tuple[float, float]:
    """At the target: the length of one screen pixel on the ground, and true north in degrees from up."""
    # Neither changes visibly over a few kilometres, so a pan need not ask at every step.
    step = min(3000.0, float(terrain.extent.max()) / 16)
    x, y = (round(axis / step) * step for axis in camera.target[:2])
    scale, north = _measure_scale_and_north(terrain, ruler, x, y, camera.heading)
    return scale * camera.distance / camera.focal_px, north


def _footprint(camera: Camera) -> Array:
    """(4, 2) places where the view's corners meet the level of its target. Rays at the sky are bent down to it."""
    x, y = np.array(camera.size) / 2 / camera.focal_px
    rays = np.array([[-x, y, 1], [x, y, 1], [x, -y, 1], [-x, -y, 1]]) @ camera.axes
    lengths = (camera.target[2] - camera.eye[2]) / np.minimum(rays[:, 2], -0.02)
    return (camera.eye + rays * lengths[:, None])[:, :2]
