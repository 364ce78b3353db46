"""A cue's chips as every panel shows them: with its tags, and with a large change outlined."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import shapely
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPen

from terrablink.arrays import Array
from terrablink.change.cues.chips import CHIP_PX
from terrablink.imagery.grid import Box
from terrablink.project import Cue, Project
from terrablink.ui.models.session import Session
from terrablink.ui.widgets import painting
from terrablink.ui.widgets.theme import ACCENT, NEW, PANEL, QUIET, TEXT
from terrablink.view.outline import Outline
from terrablink.view.textures import SUSPECTED_CLOUD_COLOUR

_SPANS_ROUND_THE_PEAK_PX = CHIP_PX, 2 * CHIP_PX  # chips of any other span are centred on the outline
_MARK_COLOUR = QColor("#ffffff")
_MARK_HALO = QColor(0, 0, 0, 170)
_MARK_CLEARANCE_PX = 5  # so that the corners cover nothing of the change
_MARK_ARM_PX = 4
_TAG_FONT_PX = 10
_TAG_HEIGHT_PX = 13
_TAG_PADDING_PX = 3


def cue_tags(project: Project, cue: Cue) -> list[tuple[str, QColor]]:
    new = [("new", NEW)] if project.is_new(cue.id) else []
    large = [("large", ACCENT)] if cue.large else []
    suspected = [(f"{cue.suspected}?", QColor(*SUSPECTED_CLOUD_COLOUR))] if cue.suspected else []
    unseen = [("not seen", QUIET)] if cue.origin == "imported" and not cue.score else []
    return new + large + suspected + unseen


def paint_cue_chips(
    painter: QPainter,
    place: QRectF,
    session: Session,
    cue_id: str,
    *,
    marked: bool = False,
    pictures: Sequence[Array] = (),
) -> None:
    """Paint a cue's before and after chips. If `marked`, both get corners round a change that is not large.

    Marked chips stand alone, with no text beside them, so among several sites they are also tagged with their own.
    Two `pictures` of what `locate_chips` gives take the place of the stored chips.
    """
    project = session.project
    if not (project and project.has_cue(cue_id)):
        return
    cue = project.cue(cue_id)
    later_chip = place.adjusted(place.width() / 2 + 1, 0, 0, 0)
    both = later_chip.translated(place.left() - later_chip.left(), 0), later_chip
    if not pictures:
        painting.paint_chips(painter, place, project.chips(cue_id))
    for chip, picture in zip(both, pictures, strict=False):
        painter.drawImage(chip, painting.to_image(picture))
    painter.save()
    if (cue.large or marked) and np.isfinite(cue.x):
        path = _outline_on_chip(project, cue, session.outlines.of(project, cue_id), later_chip.width())
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        if cue.large:
            painter.strokePath(path.translated(later_chip.center()), QPen(ACCENT, 0))
        else:
            for chip in both:
                _paint_corners(painter, path.boundingRect().translated(chip.center()), chip)
    site = [(cue.site, TEXT)] if marked and session.several_sites and cue.origin != "example" else []
    _paint_tags(painter, place, site + cue_tags(project, cue))
    painter.restore()


def _paint_corners(painter: QPainter, change: QRectF, chip: QRectF) -> None:
    reach = _MARK_CLEARANCE_PX
    box = change.adjusted(-reach, -reach, reach, reach).intersected(chip.adjusted(1, 1, -1, -1))
    path = QPainterPath()
    for x, inward_x in ((box.left(), _MARK_ARM_PX), (box.right(), -_MARK_ARM_PX)):
        for y, inward_y in ((box.top(), _MARK_ARM_PX), (box.bottom(), -_MARK_ARM_PX)):
            path.addPolygon([QPointF(x + inward_x, y), QPointF(x, y), QPointF(x, y + inward_y)])
    painter.strokePath(path, QPen(_MARK_HALO, 3))
    painter.strokePath(path, QPen(_MARK_COLOUR, 1.2))


def locate_chips(project: Project, cue: Cue, outline: Outline) -> list[tuple[int, Box]]:
    """The date and the ground of each chip. Empty if they show composites, or dates that the cue does not name."""
    stored = project.stored_cues([cue.id])[0]
    index_of = project.site(cue.site).survey.index_of
    ids = stored.before_frame, stored.after_frame if stored.is_object else stored.until_frame or stored.after_frame
    if stored.seasonal or stored.origin == "compared" or not all(one in index_of for one in ids):
        return []
    square = _find_chip_square(project, cue, outline)
    return [(index_of[one], square) for one in ids]


def _find_chip_square(project: Project, cue: Cue, outline: Outline) -> Box:
    span_px = project.stored_cues([cue.id])[0].chip_span_px or CHIP_PX
    peak = np.array(project.site(cue.site).survey.grid.to_pixel(cue.x, cue.y))
    col, row = map(int, peak if span_px in _SPANS_ROUND_THE_PEAK_PX else np.round(outline.centre))
    return Box(row, col, row, col).grow(max(span_px // 2, 1))


@lru_cache(256)
def _outline_on_chip(project: Project, cue: Cue, outline: Outline, side_px: float) -> QPainterPath:
    """A cue's outline in screen pixels, from the middle of its chip."""
    square = _find_chip_square(project, cue, outline)
    middle = np.array([square.left + square.right, square.top + square.bottom]) / 2
    zoom = side_px / square.shape[0]
    corners, ring_of = shapely.get_coordinates(outline.simplify_rings(zoom), return_index=True)
    points = ((corners - middle) * zoom).clip(-side_px / 2, side_px / 2)
    return painting.to_path(points, np.diff(ring_of, prepend=-1) == 0)


def _paint_tags(painter: QPainter, place: QRectF, tags: list[tuple[str, QColor]]) -> None:
    """Stack the tags up from the lower left corner of the earlier chip."""
    font = painter.font()
    font.setPixelSize(_TAG_FONT_PX)
    painter.setFont(font)
    painter.setPen(PANEL)
    for number, (text, colour) in enumerate(tags, 1):
        shown = painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideMiddle, int(place.width() / 2))
        width = painter.fontMetrics().horizontalAdvance(shown) + 2 * _TAG_PADDING_PX
        tag = QRectF(place.left(), place.bottom() - number * _TAG_HEIGHT_PX, width, _TAG_HEIGHT_PX)
        painter.fillRect(tag, colour)
        painter.drawText(tag, Qt.AlignmentFlag.AlignCenter, shown)
