"""Where the compared dates lie on the canvas: painting their pictures, and finding the ground under a point."""

from collections.abc import Callable

from PySide6.QtCore import QPointF, QRect, QRectF, Qt
from PySide6.QtGui import QColor, QPainter

from terrablink.arrays import Array
from terrablink.ui.models.stage import Stage
from terrablink.ui.widgets.colours import QUIET, TEXT
from terrablink.view.style import BACKGROUND


class Panes:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._display = stage.display

    def paint_pictures(self, painter: QPainter, canvas: QRect) -> None:
        stage = self._stage
        if not stage.layers or self._display.shown.mode == "side":
            painter.fillRect(canvas, QColor(*BACKGROUND))
        if not (stage.scene and stage.layers):
            painter.setPen(QUIET)
            painter.drawText(canvas, Qt.AlignmentFlag.AlignCenter, self._why_empty())
            return
        for pane in range(len(stage.layers)):
            self._paint_pane(painter, pane)

    def paint_in_each(self, painter: QPainter, paint: Callable[[QPainter], None]) -> None:
        """Twice if the dates lie side by side, and otherwise once."""
        width, height = self._stage.camera.size
        for left in (0, width) if self._display.shown.mode == "side" else (0,):
            painter.save()
            painter.translate(left, 0)
            painter.setClipRect(QRectF(0, 0, width, height))
            paint(painter)
            painter.restore()

    def _why_empty(self) -> str:
        if not self._display.survey:
            return "Drop images or a folder here"
        return (
            "Loading…" if self._stage.has_imagery else "The imagery is not at hand. Use File > Locate missing imagery."
        )

    def _paint_pane(self, painter: QPainter, pane: int) -> None:
        """The second pane holds the later date, which lies beside, over or across the first."""
        shown = self._display.shown
        width, height = self._stage.camera.size
        painter.save()
        if pane and shown.mode == "swipe":
            painter.setClipRect(QRectF(round(shown.divider * width), 0, width, height))
        elif pane and shown.mode == "blend":
            painter.setOpacity(shown.divider)
        elif pane and shown.mode == "side":
            painter.translate(width, 0)
        painter.drawImage(0, 0, self._stage.pictures.image(pane))
        painter.restore()

    def paint_divider(self, painter: QPainter) -> None:
        shown = self._display.shown
        width, height = self._stage.camera.size
        if shown.mode == "side":
            painter.fillRect(QRectF(width - 1, 0, 2, height), QColor(*BACKGROUND))
        elif shown.mode == "swipe":
            x = round(shown.divider * width)
            painter.fillRect(QRectF(x - 1, 0, 2, height), TEXT)
            painter.fillRect(QRectF(x - 4, height * 0.8 - 18, 8, 36), TEXT)

    def in_pane(self, point: QPointF, like: QPointF | None = None) -> tuple[float, float]:
        """Side by side, a position counts from the pane that it, or `like`, lies in."""
        width = self._stage.camera.size[0]
        right = self._display.shown.mode == "side" and (point if like is None else like).x() >= width
        return point.x() - width * right, point.y()

    def ground_at(self, point: QPointF, like: QPointF | None = None) -> Array | None:
        return (
            self._stage.camera.pick(self._stage.scene.terrain, *self.in_pane(point, like))
            if self._stage.scene
            else None
        )

    def pixel_at(self, point: QPointF, like: QPointF | None = None) -> Array | None:
        ground = self.ground_at(point, like)
        return self._stage.scene.terrain.to_pixel(ground) if self._stage.scene and ground is not None else None
