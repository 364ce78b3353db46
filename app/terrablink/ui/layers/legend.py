"""What the layers' colours mean, for the tab and for the legends of films and figures."""

from collections.abc import Iterable

from PySide6.QtCore import QPointF
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from terrablink.ui.canvas.plates import measure_height, paint_entries
from terrablink.ui.layers.layer_list import Layer
from terrablink.ui.models.legend import LegendEntry, Swatch
from terrablink.view.raster_layer import RasterTiles, format_number
from terrablink.view.style import BACKGROUND, Ramp
from terrablink.view.vector_layer import VectorTiles

_MAX_CLASSES = 8


class LayerLegend(QWidget):
    """The classes or the ramp of one layer."""

    def __init__(self) -> None:
        super().__init__()
        self.entries: list[LegendEntry] = []

    def show_layer(self, layer: Layer) -> None:
        """The layer's name is in the list above, and so is a single colour."""
        entries = list_entries(layer)
        self.entries = [one._replace(title="Values") for one in entries if isinstance(one, Ramp)] or entries[1:]
        self.setFixedHeight(sum(map(measure_height, self.entries)))
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            paint_entries(painter, QPointF(1, 0), self.width() - 1, self.entries)


def list_entries(layer: Layer) -> list[LegendEntry]:
    """A picture in its own colours has none."""
    source = layer.source
    if isinstance(source, VectorTiles):
        return _list_vector_entries(layer.name, source)
    return _list_raster_entries(layer.name, source) if source else []


def _list_vector_entries(name: str, source: VectorTiles) -> list[LegendEntry]:
    plain = Swatch(name, source.colour, "fill" if source.is_filled else "outline")
    if source.file.dimension < 2:
        plain = plain._replace(shape="line" if source.file.dimension else "point")
    colours = source.file.choose_colours(source.colour_field)
    return _under_heading(name, (plain._replace(text=text, colour=colour) for text, colour in colours.items())) or [
        plain
    ]


def _list_raster_entries(name: str, source: RasterTiles) -> list[LegendEntry]:
    file = source.file
    if (palette := file.palette) is not None:
        shown = (value for value in sorted(file.class_names) if value < len(palette) and palette[value, 3])
        return _under_heading(name, (Swatch(file.class_names[at], f"#{bytes(palette[at, :3]).hex()}") for at in shown))
    if not source.has_ramp:
        return []
    if file.is_mask and source.colour:
        return [Swatch(name, source.colour)]
    opacity = source.ramp[:, 3:] / 255
    colours = (source.ramp[:, :3] * opacity + (1 - opacity) * BACKGROUND).astype(source.ramp.dtype)
    low, high = (format_number(file.unscale(source.indexes[0], end)) for end in file.ranges[source.indexes[0]])
    return [Ramp(name, colours, low, high)]


def _under_heading(name: str, swatches: Iterable[Swatch]) -> list[LegendEntry]:
    listed = list(swatches)
    more = [Swatch(f"and {len(listed) - _MAX_CLASSES} more")] if len(listed) > _MAX_CLASSES else []
    return [Swatch(name), *listed[:_MAX_CLASSES], *more] if listed else []
