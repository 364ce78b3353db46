"""What is drawn over the view's edges: dates, compass, scale bar, legend, credit and the overview map."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np
from PySide6.QtCore import QPointF, QRectF, QSizeF, Qt
from PySide6.QtGui import QColor, QFont, QImage, QPainter, QPen, QPolygonF, QTransform

from terrablink.arrays import Array
from terrablink.imagery.acquisitions import Acquisition, Survey
from terrablink.ui.canvas.plates import BACKDROP, Phrase, paint_backdrop, paint_legend, paint_phrases, paint_scale_bar
from terrablink.ui.models.display import Ruler
from terrablink.ui.models.legend import LegendEntry, list_imagery_entries, list_map_entries
from terrablink.ui.models.viewport import Viewport
from terrablink.ui.widgets.painting import to_polygon, wrap_screen_image
from terrablink.ui.widgets.theme import ACCENT, EARLIER, LATER, PROBLEM, QUIET, TEXT
from terrablink.units import choose_scale_length
from terrablink.view.camera import Camera
from terrablink.view.quadtree import SIDE
from terrablink.view.scene import TileScene
from terrablink.view.style import BACKGROUND
from terrablink.view.terrain import Terrain

_MARGIN = 10
_GAP = 6
_COMPASS_PX = 40
_MAX_SCALE_BAR_PX = 110
_OVERVIEW_PX = 124
_FADED_OPACITY = 0.15
_HIDING_SHARE = 0.15


class Decorations:
    """Paints them on the view, a film or a figure, and knows where the clickable ones are."""

    def __init__(self, viewport: Viewport) -> None:
        self._viewport = viewport
        self._display = viewport.display
        self.group_areas: Mapping[str, str] = {}
        self.areas_by_date: Sequence[Mapping[str, str]] = ()
        self.compass = QRectF()
        self.overview = OverviewMap(viewport)
        self._places: dict[str, QRectF] = {}
        """Where each piece was last painted."""
        self._keep_clear: Sequence[QRectF] = ()

    def paint(self, painter: QPainter, size: QSizeF, keep_clear: Sequence[QRectF] = ()) -> None:
        """The dates, the credit and the mark of simulated imagery stay while the overlays are hidden.

        A piece fades where it would cover much of one of the boxes `keep_clear`.
        """
        viewport, display = self._viewport, self._display
        assert viewport.scene
        self._keep_clear = keep_clear
        self._places |= {"compass": self.compass, "overview": self.overview.area}
        self.compass = QRectF()
        self.overview.area = QRectF()
        painter.save()
        dates = self._paint_dates(painter, size)
        self._paint_tags(painter, size, dates)
        scale_bar = QRectF()
        if display.shown.overlays or display.offscreen:
            terrain = viewport.scene.terrain
            length, north = _scale_and_north(viewport.camera, terrain, display.ruler)
            if terrain.grid.is_georeferenced or not display.offscreen:  # on screen it is also a button
                self._paint_compass(painter, size, north)
            scale_bar = self._paint_scale_and_legend(painter, size, length)
        bottom = self._paint_credit(painter, size, scale_bar.right())
        if display.shown.overlays and not display.offscreen:
            self._give_way(painter, "overview")
            self.overview.paint(painter, QPointF(size.width() - _MARGIN, bottom))
        painter.restore()

    def _give_way(self, painter: QPainter, piece: str) -> None:
        """Set the opacity for a piece that is about to be painted."""
        place = self._places.get(piece, QRectF())
        painter.setOpacity(_FADED_OPACITY if any(_hides(place, box) for box in self._keep_clear) else 1)

    def _paint_dates(self, painter: QPainter, size: QSizeF) -> QRectF:
        """Returns the place of the leftmost."""
        phrases = self.list_dates()
        if not phrases:
            return QRectF()
        groups = [[phrase] for phrase in phrases] if self._display.shown.mode == "side" else [phrases]
        pane_width = size.width() / len(groups)
        max_width = pane_width - 2 * (_COMPASS_PX + _MARGIN + _GAP)
        painter.save()
        _resize_font(painter, 1.15, QFont.Weight.DemiBold)
        for pane, group in enumerate(groups):
            middle = self._step_aside(f"date {pane}", pane * pane_width, pane_width)
            self._give_way(painter, f"date {pane}")
            self._places[f"date {pane}"] = paint_phrases(painter, middle, _MARGIN, group, 0.5, max_width)
        painter.restore()
        return self._places["date 0"]

    def _step_aside(self, piece: str, pane_left: float, pane_width: float) -> float:
        """The middle of a pane's dates. They go to the left of a cue if there is room, since a flicker needs them."""
        middle = pane_left + pane_width / 2
        place = self._places.get(piece, QRectF())
        place.moveLeft(middle - place.width() / 2)
        for box in self._keep_clear:
            if _hides(place, box) and box.left() - _GAP - place.width() > pane_left:
                place.moveRight(box.left() - _GAP)
        return place.center().x()

    def list_dates(self) -> list[Phrase]:
        """The titles of the dates on screen. Those of a flicker stay in place, and the one that shows is bright."""
        viewport, display = self._viewport, self._display
        if not (viewport.layers and viewport.survey):
            return []
        first = viewport.layers[0]
        if first.earlier and first.difference:
            return [(f"{_caption_title(first.earlier)} → {_caption_title(first.acquisition)}", TEXT)]
        if first.earlier:
            return [(_caption_title(first.earlier), EARLIER), (_caption_title(first.acquisition), LATER)]
        if display.shown.mode == "flicker" and display.count == len(viewport.survey.acquisitions):
            pair = [viewport.survey.acquisitions[at] for at in display.pair]
            return [
                (_caption_title(one), TEXT if one.id == first.acquisition.id else QUIET.darker(115)) for one in pair
            ]
        return [(_caption_title(layer.acquisition), TEXT) for layer in viewport.layers]

    def list_tags(self) -> list[Phrase]:
        """The site's name, where there are several, and the mark of simulated imagery."""
        session, survey = self._viewport.session, self._viewport.survey
        site = session.site.name if session.site and session.several_sites else ""
        tags = (site, TEXT), (_describe_simulation(survey) if survey else "", PROBLEM)
        return [(text, colour) for text, colour in tags if text]

    def _paint_tags(self, painter: QPainter, size: QSizeF, dates: QRectF) -> None:
        """They begin below the dates if they would run into them."""
        top = float(_MARGIN)
        max_width = size.width() / 3
        for text, colour in self.list_tags():
            right = min(painter.fontMetrics().horizontalAdvance(text) + 2 * _MARGIN, max_width) + _MARGIN + _GAP
            if right > dates.left():
                top = max(top, dates.bottom() + _GAP)
            top = paint_phrases(painter, _MARGIN, top, [(text, colour)], 0, max_width).bottom() + _GAP

    def _paint_compass(self, painter: QPainter, size: QSizeF, north: float) -> None:
        self.compass = QRectF(size.width() - _COMPASS_PX - _MARGIN, _MARGIN, _COMPASS_PX, _COMPASS_PX)
        painter.save()
        self._give_way(painter, "compass")
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(BACKDROP)
        painter.drawEllipse(self.compass)
        painter.translate(self.compass.center())
        painter.rotate(north)
        for side, colour in ((-1, TEXT), (1, QUIET)):
            painter.setBrush(colour)
            painter.drawPolygon(QPolygonF([QPointF(0, -4), QPointF(6 * side, 13), QPointF(0, 9)]))
        painter.setPen(QPen(TEXT, 1.3, c=Qt.PenCapStyle.RoundCap, j=Qt.PenJoinStyle.RoundJoin))
        painter.drawPolyline([QPointF(-2.5, -8), QPointF(-2.5, -15), QPointF(2.5, -8), QPointF(2.5, -15)])  # an N
        painter.restore()

    def _paint_scale_and_legend(self, painter: QPainter, size: QSizeF, length_per_px: float) -> QRectF:
        """Returns the place of the scale bar."""
        corner = QPointF(_MARGIN, size.height() - _MARGIN)
        scale_bar = QRectF()
        if 0 < length_per_px < np.inf:
            length = choose_scale_length(_MAX_SCALE_BAR_PX * length_per_px)
            text = self._display.ruler.length_text(length)
            self._give_way(painter, "scale")
            scale_bar = self._places["scale"] = paint_scale_bar(painter, corner, length / length_per_px, text)
            corner.setY(scale_bar.top() - _GAP)
        if entries := self.list_legend():
            self._give_way(painter, "legend")
            self._places["legend"] = paint_legend(painter, corner, entries, max_height=corner.y() - 2 * _COMPASS_PX)
        painter.setOpacity(1)
        return scale_bar

    def list_legend(self) -> list[LegendEntry]:
        """The analyst's own layers are listed only off screen, since the window has a tab for them."""
        viewport, display = self._viewport, self._display
        if not (viewport.layers and viewport.scene):
            return []
        layer, textures = viewport.layers[0], viewport.scene.textures
        masked = layer.cloud_mask and not textures.hatched.isdisjoint(display.list_shown_ids())
        entries = list_imagery_entries(
            layer, textures.legend(layer), masked=masked, suspected=display.suspected_cloud_visible
        )
        if display.offscreen and display.shown.overlays:
            entries += display.layer_legend
        if map_options := viewport.render_loop.map_options:  # last, since its heading is of no other entry
            entries += list_map_entries(map_options, self.group_areas, self.areas_by_date)
        return entries

    def _paint_credit(self, painter: QPainter, size: QSizeF, left: float) -> float:
        """The basemap's, whole, on as many lines as it needs. Returns the bottom of the room above it."""
        corner = QPointF(size.width() - _MARGIN, size.height() - _MARGIN)
        if not (credit := self._display.credit):
            return corner.y()
        painter.save()
        _resize_font(painter, 0.85)
        room = QRectF(0, 0, corner.x() - left - 3 * _GAP, size.height())
        flags = Qt.TextFlag.TextWordWrap | Qt.AlignmentFlag.AlignRight
        place = painter.boundingRect(room, flags, credit).adjusted(-_GAP, -2, _GAP, 2)
        place.moveBottomRight(corner)
        paint_backdrop(painter, place)
        painter.setPen(TEXT)
        painter.drawText(place.adjusted(_GAP - 1, 2, -_GAP, 0), flags, credit)
        painter.restore()
        return place.top() - _GAP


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

    def paint(self, painter: QPainter, corner: QPointF) -> None:
        """It shows once the view is closer than the whole scene, and keeps its picture while the dates change."""
        viewport = self._viewport
        scene = self._viewport.scene
        camera = self._viewport.camera
        if not (scene and viewport.layers):
            return
        if (camera.distance / camera.focal_px * np.array(camera.size) >= 0.75 * scene.terrain.extent).all():
            self._drawn_for = None  # the date on which a scene opens may be a cloudy one
            return
        layer = viewport.layers[0]
        wanted = scene, viewport.density, layer.style, layer.difference, layer.earlier is None
        if wanted != self._drawn_for and (picture := scene.overview(layer)) is not None:
            self._drawn_for = wanted
            self._image = self._draw(scene, picture)
        if wanted != self._drawn_for:
            return
        self.area = QRectF(QPointF(), self._image.deviceIndependentSize())
        self.area.moveBottomRight(corner - QPointF(3, 3))
        paint_backdrop(painter, self.area.adjusted(-3, -3, 3, 3))
        painter.drawImage(self.area.topLeft(), self._image)
        footprint = to_polygon(find_footprint(camera) * [1, -1] * self._scale(scene)).translated(self.area.center())
        painter.save()
        painter.setClipRect(self.area)
        painter.setPen(QPen(ACCENT, 1.5))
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
    paint_phrases(painter, x, y, [(text, colour)], anchor, max_width)


def _resize_font(painter: QPainter, factor: float, weight: QFont.Weight = QFont.Weight.Normal) -> None:
    font = painter.font()
    font.setWeight(weight)
    font.setPointSizeF(factor * font.pointSizeF())
    painter.setFont(font)


def _describe_simulation(survey: Survey) -> str:
    simulated = [acquisition.simulated for acquisition in survey.acquisitions]
    if all(simulated):
        return "Simulated"
    if any(simulated):
        return "Partly simulated"
    return "Simulated relief" if survey.dem_simulated else ""


def _hides(place: QRectF, box: QRectF) -> bool:
    """Whether it covers much of the box. The corner of a large cue is not worth the legend."""
    covered = place.intersected(box)
    return covered.width() * covered.height() > _HIDING_SHARE * box.width() * box.height()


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


def find_footprint(camera: Camera) -> Array:
    """(4, 2) places where the view's corners meet the level of its target. Rays at the sky are bent down to it."""
    x, y = np.array(camera.size) / 2 / camera.focal_px
    rays = np.array([[-x, y, 1], [x, y, 1], [x, -y, 1], [-x, -y, 1]]) @ camera.axes
    lengths = (camera.target[2] - camera.eye[2]) / np.minimum(rays[:, 2], -0.02)
    return (camera.eye + rays * lengths[:, None])[:, :2]
