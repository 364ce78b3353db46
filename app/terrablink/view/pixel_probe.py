"""One place through all the dates: its chips and its values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from terrablink.arrays import Array
from terrablink.imagery import band_roles
from terrablink.imagery.acquisitions import Acquisition
from terrablink.imagery.grid import Box
from terrablink.imagery.masks import CLEAR, NODATA
from terrablink.imagery.pixels import Pixels
from terrablink.imagery.shift import Shift
from terrablink.view.style import Style, band_names, bands_for, normalised_difference
from terrablink.view.textures import Textures

_MAX_VALUES = 6
_MAX_CHIP_PX = 255  # wider ground is read at a coarser level


class Glimpse(NamedTuple):
    acquisition: Acquisition
    chip: Array
    values: dict[str, float]
    """Empty where there is no data."""
    clear: bool
    indexes: dict[str, float]
    """The index on display, by its name. Empty if there is none, or it cannot be had here."""


def _pixel(textures: Textures, acquisition: Acquisition, row: int, col: int, bands: Sequence[int]) -> Pixels:
    # The file's own nearest pixel, and not a value resampled between its pixels.
    grid = textures.survey.grid
    moved = np.round(
        acquisition.shift.at(np.array(2 * col / grid.width - 1), np.array(2 * row / grid.height - 1))
    ).tolist()
    return textures.stack.read(
        replace(acquisition, shift=Shift(terms=(tuple(moved),))), Box(row, col, row + 1, col + 1), bands
    )


def _index(textures: Textures, acquisition: Acquisition, style: Style, row: int, col: int) -> dict[str, float]:
    if not (style.index and set(style.channels) <= set(band_names(acquisition))):
        return {}
    pixel = _pixel(textures, acquisition, row, col, bands_for(acquisition, style))
    return {} if pixel.state[0, 0] == NODATA else {style.index: normalised_difference(*pixel.values).item()}


def _values(textures: Textures, acquisition: Acquisition, row: int, col: int) -> tuple[dict[str, float], int]:
    bands = band_roles.compared_bands([acquisition.band_names])[0]
    pixel = _pixel(textures, acquisition, row, col, bands)
    state = int(pixel.state[0, 0])
    names = [acquisition.band_names[band] for band in bands]
    return {} if state == NODATA else dict(zip(names, pixel.values[:, 0, 0].tolist(), strict=True)), state


def value_text(textures: Textures, acquisition: Acquisition, style: Style, row: int, col: int) -> str:
    values, state = _values(textures, acquisition, row, col)
    if not values:
        return "no data"
    text = "  ".join(f"{name} {value:.5g}" for name, value in list(values.items())[:_MAX_VALUES])
    if len(values) > _MAX_VALUES:
        text += " …"
    for name, value in _index(textures, acquisition, style, row, col).items():
        text = f"{name} {value:.3f}  {text}"
    return text if state == CLEAR else f"{text}  (masked)"


def glimpse(
    textures: Textures, acquisition: Acquisition, style: Style, pixel: Array, middle: Array, span_px: int
) -> Glimpse:
    """The values at `pixel`, and a chip round `middle`. Both are (column, row)."""
    level = max(0, int(np.ceil(np.log2(span_px / _MAX_CHIP_PX))))
    col, row = (int(axis) >> level for axis in middle)
    box = Box(row, col, row + 1, col + 1).grown((span_px >> level) // 2)
    pixels = textures.read(acquisition, box, bands_for(acquisition, style), level)
    values, state = _values(textures, acquisition, int(pixel[1]), int(pixel[0]))
    index = _index(textures, acquisition, style, int(pixel[1]), int(pixel[0]))
    chip = np.ascontiguousarray(textures.colourist.colours(acquisition, pixels, style))
    return Glimpse(acquisition, chip, values, state == CLEAR, index)
