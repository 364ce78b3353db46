"""One place through all the dates: its chips and its values."""

from typing import NamedTuple

import numpy as np

from terrablink.arrays import Array
from terrablink.imagery import band_roles
from terrablink.imagery.acquisitions import Acquisition
from terrablink.imagery.grid import Box
from terrablink.imagery.masks import CLEAR, NODATA
from terrablink.view.style import Style, band_names, choose_bands, normalised_difference
from terrablink.view.textures import Textures

_MAX_VALUES = 6
_MAX_CHIP_PX = 255  # wider ground is read at a coarser level


class Probe(NamedTuple):
    """One place on one date."""

    acquisition: Acquisition
    chip: Array
    values: dict[str, float]
    """Empty where there is no data."""
    clear: bool
    indexes: dict[str, float]
    """The index on display, by its name. Empty if there is none, or it cannot be had here."""


def _read_index(textures: Textures, acquisition: Acquisition, style: Style, row: int, col: int) -> dict[str, float]:
    if not (style.index and set(style.channels) <= set(band_names(acquisition))):
        return {}
    pixel = textures.reader.read_pixel(acquisition, choose_bands(acquisition, style), row, col)
    return {} if pixel.state[0, 0] == NODATA else {style.index: normalised_difference(*pixel.values).item()}


def _read_values(textures: Textures, acquisition: Acquisition, row: int, col: int) -> tuple[dict[str, float], int]:
    bands = band_roles.choose_compared_bands([acquisition.band_names])[0]
    pixel = textures.reader.read_pixel(acquisition, bands, row, col)
    state = int(pixel.state[0, 0])
    names = [acquisition.band_names[band] for band in bands]
    return {} if state == NODATA else dict(zip(names, pixel.values[:, 0, 0].tolist(), strict=True)), state


def format_pixel(textures: Textures, acquisition: Acquisition, style: Style, row: int, col: int) -> str:
    """A pixel's values, for the status bar."""
    values, state = _read_values(textures, acquisition, row, col)
    if not values:
        return "no data"
    text = "  ".join(f"{name} {value:.5g}" for name, value in list(values.items())[:_MAX_VALUES])
    if len(values) > _MAX_VALUES:
        text += " …"
    for name, value in _read_index(textures, acquisition, style, row, col).items():
        text = f"{name} {value:.3f}  {text}"
    return text if state == CLEAR else f"{text}  (masked)"


def probe_date(
    textures: Textures, acquisition: Acquisition, style: Style, pixel: Array, middle: Array, span_px: int
) -> Probe:
    """The values at `pixel`, and a chip round `middle`. Both are (column, row)."""
    level = max(0, int(np.ceil(np.log2(span_px / _MAX_CHIP_PX))))
    col, row = (int(axis) >> level for axis in middle)
    box = Box.of_pixel(row, col).grow((span_px >> level) // 2)
    pixels = textures.reader.read_bands(acquisition, choose_bands(acquisition, style), box, level, screened=False)
    values, state = _read_values(textures, acquisition, int(pixel[1]), int(pixel[0]))
    index = _read_index(textures, acquisition, style, int(pixel[1]), int(pixel[0]))
    chip = np.ascontiguousarray(textures.colour_mapper.to_colours(acquisition, pixels, style))
    return Probe(acquisition, chip, values, state == CLEAR, index)
