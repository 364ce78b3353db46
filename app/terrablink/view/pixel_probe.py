"""One place through all the dates: its chips and its values."""

import math
from typing import NamedTuple

import numpy as np

from terrablink.arrays import Array
from terrablink.change.cues.chips import BLANK_GREY
from terrablink.errors import Error
from terrablink.imagery import band_roles, indexes
from terrablink.imagery.acquisitions import Acquisition
from terrablink.imagery.grid import Box
from terrablink.imagery.masks import NODATA
from terrablink.imagery.reader import Reader
from terrablink.view.index_colours import write_formula
from terrablink.view.style import Style
from terrablink.view.textures import LayerStyle, Textures

_MAX_VALUES = 6
_MAX_CHIP_PX = 255  # wider ground is read at a coarser level
_MAX_NAME_LETTERS = 30


class Probe(NamedTuple):
    """One pixel on one date."""

    acquisition: Acquisition
    values: dict[str, float]
    """Of the bands that see the ground. Empty where there is no data."""
    clear: bool
    """Neither masked by the provider nor under suspected cloud."""
    formula_value: float
    """NaN where it has none."""


def probe_pixel(reader: Reader, acquisition: Acquisition, formula: str, row: int, col: int) -> Probe:
    """The file's own values at a place, and those of an index or a formula unless it is empty."""
    bands = band_roles.choose_compared_bands([acquisition.band_names])[0]
    pixel = reader.read_pixel(acquisition, bands, row, col)
    if pixel.state.item() == NODATA:
        return Probe(acquisition, {}, False, math.nan)
    names = [acquisition.band_names[band] for band in bands]
    values = dict(zip(names, pixel.values.ravel().tolist(), strict=True))
    cloud_mask = reader.cloud_masks.get(acquisition.id)
    is_suspected = bool(cloud_mask and cloud_mask.read_at(np.array(row), np.array(col)))
    formula_value = _compute_formula(reader, acquisition, formula, row, col) if formula else math.nan
    return Probe(acquisition, values, pixel.all_clear and not is_suspected, formula_value)


def _compute_formula(reader: Reader, acquisition: Acquisition, text: str, row: int, col: int) -> float:
    try:
        formula = indexes.bind(text, acquisition)
        pixel = reader.read_pixel(acquisition, formula.bands, row, col)
        return math.nan if pixel.state.item() == NODATA else formula.compute(reader, pixel.values).item()
    except Error:
        return math.nan


def format_pixel(reader: Reader, layer: LayerStyle, row: int, col: int) -> str:
    """What a layer shows at a pixel, for the status bar."""
    if (quantity := layer.quantity) and quantity.pair:
        earlier, later = (probe_pixel(reader, one, write_formula(one, layer.style), row, col) for one in quantity.pair)
        change = quantity.subtract(np.array(earlier.formula_value), np.array(later.formula_value)).item()
        steps = " → ".join(format_value(probe.formula_value) for probe in (earlier, later))
        text = f"{_shorten(quantity.name)} {format_value(change, '+')}  ({steps})"
        return text if earlier.clear and later.clear else f"{text}  (masked)"
    probe = probe_pixel(reader, layer.acquisition, layer.style.index, row, col)
    if not probe.values:
        return f"{layer.acquisition.title}:  no data"
    parts = [f"{name} {value:.5g}" for name, value in list(probe.values.items())[:_MAX_VALUES]]
    if len(probe.values) > _MAX_VALUES:
        parts.append("…")
    if layer.style.index:
        parts.insert(0, f"{_shorten(layer.style.index)} {format_value(probe.formula_value)}")
    return "  ".join([f"{layer.acquisition.title}:", *parts, *([] if probe.clear else ["(masked)"])])


def _shorten(name: str) -> str:
    return name if len(name) <= _MAX_NAME_LETTERS else f"{name[:_MAX_NAME_LETTERS]}…"


def format_value(value: float, sign: str = "") -> str:
    if math.isnan(value):
        return "no value"
    return f"{value:{sign}.3f}" if 0.01 <= abs(value) < 10 else f"{value:{sign}.5g}"


def paint_chip(textures: Textures, acquisition: Acquisition, style: Style, square: Box) -> Array:
    """(rows, columns, 3) of a square of the grid, as the view colours it."""
    level = max(0, math.ceil(math.log2(square.shape[0] / _MAX_CHIP_PX)))
    pixels = textures.read(acquisition, style, square.coarsen(2**level), level)
    chip = textures.to_colours(acquisition, pixels, style)
    chip[pixels.state == NODATA] = BLANK_GREY
    return chip
