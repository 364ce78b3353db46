"""The histogram of what the view shows, on which the ends of its stretch or ramp are dragged."""

from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from terrablink.arrays import Array
from terrablink.imagery import indexes
from terrablink.ui.bands.choices import restyle
from terrablink.ui.models.display import Display
from terrablink.ui.widgets import theme
from terrablink.ui.widgets.painting import to_image, to_polygon
from terrablink.view.textures import LayerStyle, Textures

_COLOUR_EDGES = np.linspace(-0.25, 2.0, 91)
_RAMP_EDGES = np.linspace(-0.5, 1.5, 81)
_CHANNEL_COLOURS = "#ff6b6b", "#5fd068", "#5aa0ff"
_GREYS = np.repeat(np.arange(256, dtype=np.uint8)[:, None], 3, axis=1)
_MIN_RANGE = 0.03
_FILL_ALPHA = 45
_HEIGHT_PX = 84
_RAMP_PX = 6


class Counts(NamedTuple):
    """A histogram, and the colours that its range is shown in."""

    counts: Array
    """(channels, bins)."""
    edges: Array
    """As shares of the fitted range."""
    ramp: Array


NO_COUNTS = Counts(np.zeros((1, len(_COLOUR_EDGES) - 1)), _COLOUR_EDGES, _GREYS)


def count_values(textures: Textures, layer: LayerStyle) -> Counts:
    """It reads imagery. Raises `Error` if the layer's date has the bands for its formula, but not the units."""
    if quantity := layer.quantity:
        if layer.style.index and indexes.can_bind(layer.style.index, layer.acquisition):
            indexes.bind(layer.style.index, layer.acquisition).check_units(textures.reader)
        mapper = textures.index_mapper
        low, high = mapper.fit_limits(quantity)
        shares = (mapper.sample(quantity, layer.acquisition)[None] - low) / (high - low)
        edges, ramp = _RAMP_EDGES, mapper.fit_scale(quantity).ramp
    else:
        shares = textures.colour_mapper.sample_shares(layer.acquisition, layer.style)
        edges, ramp = _COLOUR_EDGES, _GREYS
    rows = shares[:1] if (shares == shares[0]).all() else shares
    return Counts(np.stack([np.histogram(row, edges)[0] for row in rows]), edges, ramp)


class Histogram(QWidget):
    """The two ends of a difference move together, so that zero stays in the middle."""

    def __init__(self, display: Display) -> None:
        super().__init__()
        self._display = display
        self._moves_black = True
        self.counts = NO_COUNTS
        self.setFixedHeight(_HEIGHT_PX)
        self.setCursor(Qt.CursorShape.SizeHorCursor)
        self.setToolTip("Drag the two lines to set the ends of the range")

    def show_counts(self, counts: Counts) -> None:
        self.counts = counts
        self.update()

    def _find_ends(self) -> tuple[float, float]:
        style = self._display.shown.style
        if self._display.shown.mode == "difference":
            return (1 - style.reach) / 2, (1 + style.reach) / 2
        return style.black, style.white

    def _to_x(self, share: Array | float) -> Array:
        return np.asarray(np.interp(share, self.counts.edges[[0, -1]], [0, self.width()]))

    def paintEvent(self, event: QPaintEvent) -> None:
        counts, edges, ramp = self.counts
        black, white = (float(self._to_x(end)) for end in self._find_ends())
        floor = self.height() - _RAMP_PX - 2
        with QPainter(self) as painter:
            painter.fillRect(QRectF(0, 0, self.width(), floor), theme.PANEL.darker(130))
            painter.fillRect(QRectF(black, 0, white - black, floor), theme.PANEL.lighter(125))
            painter.drawImage(QRectF(black, floor + 2, white - black, _RAMP_PX), to_image(ramp[None]))
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setClipRect(QRectF(0, 0, self.width(), floor - 1))  # hides the outlines' base
            heights = np.sqrt(counts / max(counts.max(), 1)) * (floor - 6)
            xs = np.r_[0, self._to_x((edges[1:] + edges[:-1]) / 2), self.width()]
            for row, name in zip(heights, _CHANNEL_COLOURS if len(heights) > 1 else [theme.QUIET.name()], strict=False):
                colour = QColor(name)
                painter.setPen(QPen(colour, 1))
                colour.setAlpha(_FILL_ALPHA)
                painter.setBrush(colour)
                painter.drawPolygon(to_polygon(np.c_[xs, floor - np.r_[0, row, 0]]))
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(theme.TEXT)
            for x in (black, white):
                painter.drawRect(QRectF(round(x) - 0.5, 0, 1, floor))
                painter.drawRoundedRect(QRectF(round(x) - 3, floor / 2 - 8, 6, 16), 3, 3)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._moves_black = bool(event.position().x() < self._to_x(sum(self._find_ends()) / 2))
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        black, white = self._find_ends()
        share = float(np.interp(event.position().x(), [0, self.width()], self.counts.edges[[0, -1]]))
        if self._display.shown.mode == "difference":
            restyle(self._display, reach=max(abs(2 * share - 1), _MIN_RANGE))
        elif self._moves_black:
            restyle(self._display, black=min(share, white - _MIN_RANGE))
        else:
            restyle(self._display, white=max(share, black + _MIN_RANGE))
