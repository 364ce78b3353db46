"""Resampling an acquisition by its measured shift."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from terrablink import kernels
from terrablink.arrays import Array
from terrablink.imagery.grid import Box, Grid
from terrablink.imagery.masks import NODATA
from terrablink.imagery.pixels import Pixels
from terrablink.imagery.shift import Shift, across
from terrablink.kernels.plain_resampling import STEPS_PER_PX, WARY_PX

_PROBE_PX, _PROBE_SLACK_PX = 8, 1
"""A shift that varies is smooth. Its range in a box is taken at pixels this far apart, and widened by this much."""


class _Field(NamedTuple):
    """A shift at each pixel of a box, as `kernels.resample` takes it."""

    limits_px: Array
    by_row: Array
    by_col: Array

    def source_of(self, box: Box) -> Box:
        (left, right), (top, bottom) = self.limits_px.tolist()
        moved = Box(box.top + top, box.left + left, box.bottom + bottom, box.right + right)
        return moved.grown(WARY_PX + 1) if self.by_col.size else moved


def _even(steps: Array, rows: int) -> _Field:
    """The same (column, row) steps everywhere, which are less than a pixel."""
    terms = int(steps.any())
    by_col = steps.astype(np.float32).reshape(2, 1, 1)[:, :terms]
    return _Field(np.zeros((2, 2), np.int64), np.ones((2, rows, terms), np.float32), by_col)


def _varying(shift: Shift, grid: Grid, box: Box, zoom: float) -> _Field:
    u, v = across(grid, np.arange(box.left, box.right) + 0.5, np.arange(box.top, box.bottom) + 0.5)
    by_row, by_col = shift.factors(u, v)
    rows, cols = (np.r_[:length:_PROBE_PX, length - 1] for length in box.shape)
    probed_px = zoom * by_row[rows] @ by_col[..., cols]
    limits_px = np.c_[probed_px.min(axis=(1, 2)) - _PROBE_SLACK_PX, probed_px.max(axis=(1, 2)) + _PROBE_SLACK_PX]
    by_col = np.ascontiguousarray(zoom * STEPS_PER_PX * by_col, np.float32)
    return _Field(np.floor(limits_px).astype(np.int64), np.array([by_row, by_row], np.float32), by_col)


def read_shifted(
    chunks_in: Callable[[Box], dict[Box, Pixels]],
    box: Box,
    out: Pixels,
    *,
    scales: Array,
    shift: Shift,
    grid: Grid,
    zoom: float,
) -> None:
    """Fills `out` with a box of an acquisition, with the shift taken out. `scales` has the bands' gains above their
    offsets.

    `zoom` is the pixels of `grid` in one pixel of the shift's.
    """
    if shift.varies:
        field = _varying(shift, grid, box, zoom)
    else:
        steps = [round(zoom * STEPS_PER_PX * amount) for amount in shift.centre_px]
        whole_px, rest = np.divmod(steps, STEPS_PER_PX)
        box, field = box.moved(*whole_px.tolist()), _even(rest, box.shape[0])
    chunks = chunks_in(field.source_of(box))
    corners = np.array([(cell.top - box.top, cell.left - box.left) for cell in chunks], np.int64).reshape(-1, 2)
    kernels.resample(NODATA, list(chunks.values()), corners, scales, *field, *out)
