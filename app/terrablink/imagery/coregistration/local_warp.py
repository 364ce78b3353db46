"""Local warps: telling whether there is one, and measuring it over the whole scene."""

from collections import defaultdict
from functools import partial

import cv2
import numpy as np
from msgspec.structs import replace

from terrablink.arrays import Array
from terrablink.imagery.coregistration.tie_points import NO_TIES, PATCH_PX, DatePair, TiePoints
from terrablink.imagery.grid import Box, Grid
from terrablink.imagery.raster.stack import chunk_size
from terrablink.imagery.shift import Shift, Warp

_MIN_BEND_PX = 0.6
_MIN_COSTLY_BEND_PX = 1.5  # from the mean; on a large scene, less is not worth two more readings of it all
_MAX_SMALL_PIXELS = 4_000_000
_NEIGHBOUR_PX = 1.5 * PATCH_PX
_ALIKE_SHARE = 0.8  # of a miss, by which a neighbour's may differ from it
_MIN_BENT_TIES = 3
_MIN_BENT_SHARE = 0.08

_MAX_NODES = 40_000
_MAX_WARP_PX = 6  # what lies further from the smooth shift is tall, or has moved
_PASSES = 2
_SMOOTHING_PX = 40
_SMOOTHINGS = 4
_MIN_SMOOTHING_NODES = 0.7
_STIFFNESS = 0.05  # the density of ties at which half of what they ask for is granted
_OUTLIER_PX = 1.0
_MIN_ALIKE_NODES = 2


def is_large(grid: Grid) -> bool:
    """Whether measuring a warp takes seconds, and as long as a good part of the scoring."""
    return grid.width * grid.height > _MAX_SMALL_PIXELS


def is_bent(ties: TiePoints, shift: Shift, grid: Grid) -> bool:
    """Whether many patches miss `shift` as their neighbours do. Noise and things that moved do not."""
    misses = ties.misses_px(shift, grid) @ [1, 1j]
    places = ties.places_px @ [1, 1j]
    far = abs(misses) > _MIN_BEND_PX
    if is_large(grid) and far.any():
        far &= abs(misses - misses.mean()) > _MIN_COSTLY_BEND_PX
    beside = abs(places[far, None] - places) <= _NEIGHBOUR_PX
    alike = abs(misses[far, None] - misses) < _ALIKE_SHARE * abs(misses[far, None])
    echoes = (beside & alike).sum(axis=1) - 1
    return bool(np.count_nonzero(echoes) >= max(_MIN_BENT_TIES, _MIN_BENT_SHARE * ties.size))


def warped(pair: DatePair, smooth: Shift) -> Shift:
    """`smooth`, with the warp that patches all over the scene call for."""
    grid, shift = pair.grid, smooth
    step_px = _node_step_px(grid)
    cols, rows = (np.linspace(0, side, max(round(side / step_px), 1) + 1) for side in (grid.width, grid.height))
    patches = _patches_by_chunk(grid, cols, rows, chunk_size(pair.most_bands))
    nodes_px = np.zeros((len(rows), len(cols), 2), np.float32)
    for _ in range(_PASSES):  # a patch averages the warp within it, so one pass falls short
        ties = TiePoints.joined(pair.pool.map(partial(_ties_at, pair, shift), patches))
        near = ties.distances_px(smooth, grid) <= _MAX_WARP_PX
        ties = TiePoints(ties.places_px[near], ties.shifts_px[near])
        nodes_px += _smoothed(*_on_nodes(ties, shift, grid, nodes_px.shape), step_px)
        shift = replace(shift, warp=Warp.of(nodes_px))
    return shift


def _node_step_px(grid: Grid) -> float:
    """On a small scene the patches overlap."""
    if not is_large(grid):
        return PATCH_PX / 2
    return float(max(PATCH_PX, np.sqrt(grid.width * grid.height / _MAX_NODES)))


def _patches_by_chunk(grid: Grid, cols: Array, rows: Array, chunk_px: int) -> list[list[Box]]:
    chunks = defaultdict(list)
    for row in rows.astype(int).tolist():
        for col in cols.astype(int).tolist():
            chunk = min(row, grid.height - 1) // chunk_px, min(col, grid.width - 1) // chunk_px
            chunks[chunk].append(Box(row, col, row, col).grown(PATCH_PX // 2).within(grid.box))
    return list(chunks.values())


def _ties_at(pair: DatePair, shift: Shift, patches: list[Box]) -> TiePoints:
    first, last = patches[0], patches[-1]
    window = pair.window(Box(first.top, first.left, last.bottom, last.right), shift)
    return window.patch_ties(patches) if window else NO_TIES


def _on_nodes(ties: TiePoints, shift: Shift, grid: Grid, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """What `shift` misses at each node, and (rows, cols, 1) whether that was measured."""
    spans = np.array([shape[1], shape[0]]) - 1
    col, row = np.round(ties.places_px / (grid.width, grid.height) * spans).astype(int).T
    misses_px, known = np.zeros(shape, np.float32), np.zeros((*shape[:2], 1), np.float32)
    misses_px[row, col], known[row, col] = ties.misses_px(shift, grid), 1
    return misses_px, known


def _smoothed(misses_px: Array, known: Array, step_px: float) -> Array:
    """A smooth field through the misses that their neighbours share. It fades to none where nothing is known."""
    sigma = max(_SMOOTHING_PX / step_px, _MIN_SMOOTHING_NODES)

    def blurred(planes: Array) -> Array:
        return cv2.GaussianBlur(planes, (0, 0), sigma, borderType=cv2.BORDER_CONSTANT).reshape(planes.shape)

    weights = known * _shared_by_neighbours(misses_px, known)
    field_px = np.zeros_like(misses_px)
    for _ in range(_SMOOTHINGS):  # each gives back some of what the blur before it flattened
        field_px += blurred(weights * (misses_px - field_px)) / (blurred(weights) + _STIFFNESS)
        off_px = np.linalg.norm(misses_px - field_px, axis=-1, keepdims=True)
        weights = np.minimum(weights, 1 / (1 + (off_px / (2 * _OUTLIER_PX)) ** 2))
    return field_px


def _shared_by_neighbours(misses_px: Array, known: Array) -> Array:
    """Whether at least two of the eight nodes around each were measured to miss alike."""
    rows, cols, _ = known.shape
    around = np.pad(np.where(known, misses_px, np.nan), [(1, 1), (1, 1), (0, 0)], constant_values=np.nan)
    allowed_px = _OUTLIER_PX + np.linalg.norm(misses_px, axis=-1) / 4
    alike = sum(
        np.linalg.norm(around[down : down + rows, right : right + cols] - misses_px, axis=-1) < allowed_px
        for down in range(3)
        for right in range(3)
    )
    return np.asarray(alike - 1 >= _MIN_ALIKE_NODES)[..., None]
