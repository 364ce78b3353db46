"""The labels of the vector layers' features: choosing those that have room, and painting them upright."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress, product
from typing import NamedTuple

import numpy as np
import shapely
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QColor, QFont, QFontMetrics, QImage, QPainter

from terrablink.arrays import Array
from terrablink.ui.canvas.decorations import find_footprint
from terrablink.ui.canvas.tool import GroundView
from terrablink.view.layer_overlay import ShownLayer
from terrablink.view.vector_layer import PlacedShapes, VectorTiles, find_middles


@dataclass(frozen=True)
class LabelParams:
    """Lengths are in the screen's pixels."""

    max_letters: int = 32
    max_candidates: int = 5000
    crowd: int = 60
    """Of more features than this in view, only the largest in each square of `crowd_square_px` is labelled."""
    crowd_square_px: int = 120
    gap_px: int = 4
    above_point_px: int = 13
    pan_step_px: int = 96
    zoom_steps_per_doubling: int = 8
    turn_step_degrees: int = 3
    """Labels are chosen afresh only once the view has moved by such a step. The gaps take up the difference."""
    max_cut_shapes: int = 12
    reach_distances: float = 1.2
    """How far from the target features are labelled, as a multiple of the camera's distance."""


PARAMS = LabelParams()

_HALO_PX = 3
_HALO_COLOUR = QColor(10, 12, 16, 200)


class _Label(NamedTuple):
    text: str
    colour: str
    pixel: Array
    rise_px: int


class FeatureLabels:
    """Labels never overlap. A higher layer's come first, and within a layer those of the larger features."""

    def __init__(self) -> None:
        self._chosen_for: object = None
        self._points = np.empty((0, 3))
        self._offsets = np.empty((0, 2))
        self._images: list[QImage] = []

    def paint(self, painter: QPainter, view: GroundView, layers: Sequence[ShownLayer], density: float) -> None:
        labelled = [
            (layer.source, layer.label_field, placed)
            for layer in reversed(layers)
            if layer.label_field and isinstance(layer.source, VectorTiles)
            if (placed := layer.source.file.get_placed(view.terrain.grid))
        ]
        if not labelled:
            return
        if (wanted := (labelled, _round_view(view), density)) != self._chosen_for:
            self._chosen_for = wanted
            footprint = _find_near_ground(view)
            labels = [label for one in labelled for label in _list_labels(view, footprint, *one)]
            self._choose(view, labels, painter.font(), density)
        screen = view.camera.project(self._points)[0]
        seen = view.camera.sees(screen)
        corners = (screen + self._offsets)[seen].round().astype(int).tolist()
        for (x, y), image in zip(corners, compress(self._images, seen), strict=True):
            painter.drawImage(QPoint(x, y), image)

    def _choose(self, view: GroundView, labels: Sequence[_Label], font: QFont, density: float) -> None:
        metrics = QFontMetrics(font)
        pixels = np.reshape([label.pixel for label in labels], (-1, 2))
        sizes = np.reshape([_measure(metrics, label.text) for label in labels], (-1, 2))
        rises = np.reshape([(0, label.rise_px) for label in labels], (-1, 2))
        kept = _find_room(view.to_screen(pixels) - rises, sizes, ~view.hides(pixels))
        self._points = view.terrain.to_world(*pixels[kept].T)
        self._offsets = (-sizes / 2 - rises)[kept]
        self._images = [_draw(labels[at].text, labels[at].colour, font.toString(), density) for at in kept]


def _round_view(view: GroundView) -> tuple[object, ...]:
    camera = view.camera
    zoom_step = round(np.log2(camera.distance) * PARAMS.zoom_steps_per_doubling)
    pan_step = PARAMS.pan_step_px * 2 ** (zoom_step / PARAMS.zoom_steps_per_doubling) / camera.focal_px
    place = [round(axis / pan_step) for axis in camera.target[:2]]
    turns = [round(angle / PARAMS.turn_step_degrees) for angle in (camera.heading, camera.tilt)]
    return view.terrain, camera.size, zoom_step, place, turns


def _find_near_ground(view: GroundView) -> shapely.Geometry:
    """What is in view and not towards the horizon, in the grid's pixels."""
    camera = view.camera
    near = shapely.Point(camera.target[:2]).buffer(PARAMS.reach_distances * camera.distance, quad_segs=2)
    return shapely.transform(shapely.multipoints(find_footprint(camera)).convex_hull & near, view.terrain.to_pixel)


def _list_labels(
    view: GroundView, footprint: shapely.Geometry, source: VectorTiles, field: str, placed: PlacedShapes
) -> list[_Label]:
    """Those of one layer, the largest features first."""
    zoom = 2 ** np.round(np.log2(view.camera.zoom(view.terrain)))
    texts = source.file.list_texts(field)
    near = placed.index.query(footprint.buffer(PARAMS.pan_step_px / zoom, quad_segs=1))
    near = near[np.argsort(placed.ranks[near])[: PARAMS.max_candidates]]
    near = near[texts[placed.positions[near]] != ""]
    middles = placed.middles[near]

    # A road or a district whose middle is out of view is labelled on the part that shows.
    is_large = placed.sizes_px[near] * zoom > PARAMS.crowd_square_px
    cut = np.flatnonzero(is_large & ~view.camera.sees(view.to_screen(middles)))[: PARAMS.max_cut_shapes]
    if len(cut):
        inner = footprint.buffer(-PARAMS.pan_step_px / 2 / zoom)
        shown = shapely.make_valid(shapely.clip_by_rect(placed.shapes[near[cut]], *footprint.bounds)) & inner
        middles[cut] = find_middles(shown)

    chosen = np.flatnonzero(view.camera.sees(view.to_screen(middles), PARAMS.pan_step_px))
    if len(chosen) > PARAMS.crowd:
        cols, rows = np.floor(middles[chosen] * zoom / PARAMS.crowd_square_px).T
        chosen = chosen[np.sort(np.unique(cols + 1j * rows, return_index=True)[1])]
    is_small = placed.sizes_px[near] * zoom < 2 * PARAMS.above_point_px
    return [
        _Label(_shorten(texts[position]), source.get_colour(position), middles[at], PARAMS.above_point_px * small)
        for at, position, small in zip(chosen, placed.positions[near[chosen]], is_small[chosen].tolist(), strict=True)
    ]


def _shorten(text: str) -> str:
    return text if len(text) <= PARAMS.max_letters else f"{text[: PARAMS.max_letters - 1]}…"


def _find_room(middles: Array, sizes: Array, is_free: Array) -> list[int]:
    """Which rectangles to keep, first come first served."""
    reach = (sizes[:, None] + sizes) / 2 + PARAMS.gap_px
    clashes = (abs(middles[:, None] - middles) < reach).all(axis=-1)
    kept = []
    for at in range(len(middles)):
        if is_free[at]:
            kept.append(at)
            is_free &= ~clashes[at]
    return kept


def _measure(metrics: QFontMetrics, text: str) -> tuple[int, int]:
    return metrics.horizontalAdvance(text) + 2 * _HALO_PX, metrics.height() + _HALO_PX


@lru_cache(512)
def _draw(text: str, colour: str, font_text: str, density: float) -> QImage:
    font = QFont()
    font.fromString(font_text)
    metrics = QFontMetrics(font)
    width, height = (round(side * density) for side in _measure(metrics, text))
    image = QImage(width, height, QImage.Format.Format_ARGB32_Premultiplied)
    image.setDevicePixelRatio(density)
    image.fill(Qt.GlobalColor.transparent)
    origin = QPoint(_HALO_PX, metrics.ascent() + _HALO_PX // 2)
    with QPainter(image) as painter:
        painter.setFont(font)
        painter.setPen(_HALO_COLOUR)
        for offset in product((-1, 0, 1), repeat=2):  # several times quicker than stroking the letters' outlines
            painter.drawText(origin + QPoint(*offset), text)
        painter.setPen(QColor(colour).lighter(150))
        painter.drawText(origin, text)
    return image
