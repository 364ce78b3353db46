"""Cutting a cue out of a pair: its peak pixel, outline, features and chips."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import msgspec
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from terrablink.arrays import Array
from terrablink.change import features
from terrablink.change.features import PATCH
from terrablink.change.objects import REACH_CELLS, Peak, outline_of
from terrablink.change.pair import CELL, Pair, Radiometry
from terrablink.imagery.grid import Box
from terrablink.imagery.masks import NODATA

_SMALL_CELLS = 40
_NEAR = 8  # pixels from the peak within which a small object is traced
_JPEG = [cv2.IMWRITE_JPEG_QUALITY, 90, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]


class Change(msgspec.Struct, array_like=True):
    """A changed object, in pixels of the grid. `before` and `after` are frame ids."""

    before: str
    after: str
    row: int
    col: int
    pair_score: float
    outline: bytes  # int32 (column, row) corners
    features: bytes  # float32
    chips: bytes  # a JPEG of before beside after
    chip_span_px: int
    open: bool = False  # it reaches further than its tile could follow
    lasted: bool | None = None
    weight: float = 1.0  # by how well it lasted

    @property
    def score(self) -> float:
        return self.pair_score * self.weight

    @property
    def corners(self) -> Array:
        return np.frombuffer(self.outline, np.int32).reshape(-1, 2)


class Cutting(NamedTuple):
    """A pair to cut cues from: the box of the grid that it holds, and its two frames' statistics and ids."""

    pair: Pair
    dates: tuple[Radiometry, Radiometry]
    ids: tuple[str, str]
    box: Box
    grid: Box


def _patches(values: Array, rows: Array, cols: Array, side: int) -> Array:
    """(planes, cues, side, side), with each cue's pixel at (side // 2, side // 2)."""
    windows = sliding_window_view(values, (side, side), axis=(1, 2))
    result = np.empty((len(values), len(rows), side, side), values.dtype)
    for plane, out in zip(windows, result, strict=True):
        out[:] = plane[rows - side // 2, cols - side // 2]
    return result


def _change_size(pair: Pair, dates: tuple[Radiometry, Radiometry], rows: Array, cols: Array) -> Array:
    """(cues, side, side): how much more each pixel near a peak changed than the ground around did."""
    side, sides = 2 * _NEAR + CELL, []
    for values, date, other in zip(pair[:2], dates, pair[1::-1], strict=True):
        patch = _patches(values, rows + 1, cols + 1, side)
        mix = features.slot_mixing(len(values), len(other))
        sides.append(np.tensordot(mix[mix.any(axis=1)] / date.spread, patch, 1))
    change = sides[1] - sides[0]
    change -= np.median(change[..., :: side - 1, ::2].reshape(*change.shape[:2], -1), axis=2)[..., None, None]
    return np.sqrt(np.einsum("p...,p...->...", change, change))


def _chips(cutting: Cutting, rows: Array, cols: Array, side: int) -> list[bytes]:
    """Each date has its own stretch, so that they look alike. Where there are no pixels a chip is dark."""
    grid, box, steps = cutting.grid, cutting.box, np.arange(side) - side // 2
    down, across = rows[:, None] + steps + box.top, cols[:, None] + steps + box.left
    outside = ((down < 0) | (down >= grid.bottom))[:, :, None] | ((across < 0) | (across >= grid.right))[:, None]
    halves = []
    for pixels, date in zip(cutting.pair.observed, cutting.dates, strict=True):
        planes = (_patches(pixels.values[at : at + 1], rows, cols, side).reshape(-1, side) for at in date.colours)
        half = cv2.cvtColor(date.stretch.colours(planes), cv2.COLOR_RGB2BGR)
        if (blank := outside | (_patches(pixels.state[None], rows, cols, side)[0] == NODATA)).any():
            half[blank.reshape(-1, side)] = 24
        halves.append(half)
    tall = cv2.hconcat(halves)
    if side != PATCH:
        tall = cv2.resize(tall, (2 * PATCH, len(rows) * PATCH), interpolation=cv2.INTER_AREA)
    return [cv2.imencode(".jpg", chip, _JPEG)[1].tobytes() for chip in tall.reshape(len(rows), PATCH, -1, 3)]


def describe(
    cutting: Cutting, rows: Array, cols: Array, outlines: Sequence[Array], scores: Sequence[float]
) -> list[Change]:
    """Changes at the given rows and columns of the cutting's box, with outlines in the same frame."""
    pair, dates, ids, box, _ = cutting
    shapes = np.empty((len(rows), 2))
    for shape, outline in zip(shapes, outlines, strict=True):
        m = cv2.moments(outline)
        stretch = np.hypot(m["mu20"] - m["mu02"], 2 * m["mu11"]) / (m["mu20"] + m["mu02"] + 1e-9)
        shape[:] = max(m["m00"], 1), stretch
    patches = _patches(pair.x, rows, cols, PATCH), _patches(pair.y, rows, cols, PATCH)
    measured, chips = features.measure(patches, dates, shapes), _chips(cutting, rows, cols, PATCH)
    spans = np.where(shapes[:, 0] > PATCH**2 / 4, 2 * PATCH, PATCH)
    if len(large := np.flatnonzero(spans > PATCH)):
        for at, chip in zip(large, _chips(cutting, rows[large], cols[large], 2 * PATCH), strict=True):
            chips[at] = chip
    origin = np.array([box.left, box.top], np.int32)
    return [
        Change(*ids, row + box.top, col + box.left, score, (outline + origin).tobytes(), vector.tobytes(), chip, span)
        for row, col, score, outline, vector, chip, span in zip(
            rows.tolist(), cols.tolist(), scores, outlines, measured, chips, spans.tolist(), strict=True
        )
    ]


def cut_changes(cutting: Cutting, peaks: Sequence[Peak]) -> list[Change]:
    """Scores are pooled, so the peak pixel and a small object's edge are taken from the pixels themselves."""
    rows, cols = (CELL * np.array(axis) for axis in zip(*[(p.row, p.col) for p in peaks], strict=True))
    size = _change_size(cutting.pair, cutting.dates, rows, cols)
    middle = size[:, _NEAR - 1 : _NEAR + CELL + 1, _NEAR - 1 : _NEAR + CELL + 1].copy()
    middle[:, 1:-1, 1:-1] *= 1.5  # the peak's own cell, unless a neighbour changed far more
    down, across = np.divmod(middle.reshape(len(peaks), -1).argmax(axis=1), CELL + 2)
    near = slice(REACH_CELLS - _NEAR // CELL, REACH_CELLS + _NEAR // CELL + 1)
    regions = np.stack([peak.region for peak in peaks])
    inner = regions[:, near, near]
    small = (inner.sum(axis=(1, 2)) == (cells := regions.sum(axis=(1, 2)))) & (cells <= _SMALL_CELLS)
    strongest = size[np.arange(len(peaks)), _NEAR - 1 + down, _NEAR - 1 + across]
    changed = inner.repeat(CELL, axis=1).repeat(CELL, axis=2) & (size >= 0.45 * strongest[:, None, None])
    changed[np.arange(len(peaks)), _NEAR - 1 + down, _NEAR - 1 + across] = True
    corners = np.pad(changed, [(0, 0), (0, 1), (0, 1)])
    corners[:, 1:] |= corners[:, :-1].copy()
    corners[:, :, 1:] |= corners[:, :, :-1].copy()
    outlines = []
    for at, corner in enumerate(np.c_[cols, rows].astype(np.int32)):
        if small[at]:
            outlines.append(cv2.convexHull(cv2.findNonZero(corners[at].view(np.uint8))).reshape(-1, 2) - _NEAR + corner)
        else:
            outlines.append((outline_of(regions[at]) - REACH_CELLS) * CELL + corner)
    box, grid = cutting.box, cutting.grid  # a peak on the last cell may have picked a mirrored pixel
    rows = np.clip(rows - 1 + down, -box.top, grid.bottom - 1 - box.top)
    cols = np.clip(cols - 1 + across, -box.left, grid.right - 1 - box.left)
    changes = describe(cutting, rows, cols, outlines, [peak.score for peak in peaks])
    for change, peak, is_small in zip(changes, peaks, small, strict=True):
        change.open = not is_small and peak.open
    return changes
