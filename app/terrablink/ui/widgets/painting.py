"""Arrays, chips and text for a QPainter, and saving what it has painted."""

from functools import lru_cache
from pathlib import Path

import numpy as np
from PySide6.QtCore import QByteArray, QDataStream, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPainterPath, QPolygonF

from terrablink.arrays import Array
from terrablink.errors import Error
from terrablink.files import replacing
from terrablink.imagery.own_exports import EXPORT_TAG
from terrablink.ui.widgets.theme import TEXT

_FARTHEST_PX = 3e4  # Qt's rasteriser overflows beyond this
_PATH_ELEMENT = np.dtype([("joined", ">i4"), ("point", ">f8", 2)])


def to_polygon(points: Array) -> QPolygonF:
    return QPolygonF(
        [QPointF(x, y) for x, y in points[np.isfinite(points).all(axis=1)].clip(-_FARTHEST_PX, _FARTHEST_PX).tolist()]
    )


def to_path(points: Array, joined: Array) -> QPainterPath:
    """Lines to those of (points, 2) that are `joined` to the one before.

    It goes through Qt's stream format, which takes a whole array at once: a count, the elements, where the last
    line starts, and a fill rule.
    """
    path = QPainterPath()
    if len(points):
        elements = np.empty(len(points), _PATH_ELEMENT)
        elements["joined"] = joined
        elements["joined"][0] = False
        elements["point"] = points.clip(-_FARTHEST_PX, _FARTHEST_PX)
        stream = QByteArray(len(points).to_bytes(4, "big") + elements.tobytes() + bytes(8))
        QDataStream(stream) >> path
    return path


def to_image(pixels: Array) -> QImage:
    """A copy of (rows, columns, 3 or 4) bytes."""
    pixels = np.ascontiguousarray(pixels)
    kind = QImage.Format.Format_RGB888 if pixels.shape[2] == 3 else QImage.Format.Format_RGBX8888
    return QImage(pixels.data, pixels.shape[1], pixels.shape[0], pixels.strides[0], kind).copy()


def wrap_screen_image(pixels: Array) -> QImage:
    """Not a copy: a view of (rows, columns, 4) bytes in the screen's own order, blue first."""
    return QImage(pixels.data, pixels.shape[1], pixels.shape[0], QImage.Format.Format_RGB32)


def save_image(image: QImage, path: Path) -> None:
    """As a PNG that is never taken for imagery, whole or not at all."""
    image.setText(EXPORT_TAG, "picture")
    with replacing(path) as draft:
        if not image.save(str(draft), "PNG"):  # type: ignore[call-overload]
            raise Error(f"{path.name} cannot be written. Check the free space and the permissions.")


@lru_cache(512)
def _decode_chips(jpeg: bytes) -> QImage:
    return QImage.fromData(jpeg, "JPEG")  # type: ignore[arg-type]


def paint_chips(painter: QPainter, place: QRectF, jpeg: bytes) -> None:
    """Before on the left and after on the right, with crisp pixels."""
    image = _decode_chips(jpeg)
    width = (place.width() - 2) / 2
    half = image.width() / 2
    for side in (0, 1):
        target = QRectF(place.left() + side * (width + 2), place.top(), width, place.height())
        painter.drawImage(target, image, QRectF(side * half, 0, half, image.height()))


def paint_text(painter: QPainter, place: QRectF, text: str, colour: QColor = TEXT) -> None:
    """One line, cut short if need be."""
    painter.setPen(colour)
    line = painter.fontMetrics().elidedText(text.replace("\n", " "), Qt.TextElideMode.ElideRight, int(place.width()))
    painter.drawText(place, Qt.AlignmentFlag.AlignVCenter, line)


class LabelPlacer:
    """Finds room for labels along an axis. One that would come within `gap_px` of an earlier one gets none."""

    def __init__(self, axis_width_px: float, gap_px: float) -> None:
        self._axis_width_px = axis_width_px
        self._gap_px = gap_px
        self._taken: list[QRectF] = []

    def place(self, middle: float, top: float, width: float, height: float) -> QRectF | None:
        """The label's rectangle, centred on `middle` as far as the axis allows."""
        left = min(max(middle - width / 2, 0), self._axis_width_px - width)
        place = QRectF(left, top, width, height)
        with_gap = place.adjusted(-self._gap_px, 0, self._gap_px, 0)
        if any(with_gap.intersects(other) for other in self._taken):
            return None
        self._taken.append(place)
        return place
