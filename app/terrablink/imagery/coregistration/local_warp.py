"""Local warps: telling whether there is one, and measuring it over the whole scene."""

from collections import defaultdict
from functools import partial

import cv2
import numpy as np
from msgspec.structs import replace

from terrablink.arrays import Array
from terrablink.imagery.coregistration.params import PARAMS
from terrablink.imagery.coregistration.tie_points import NO_TIE_POINTS, DatePair, TiePoints
from terrablink.imagery.grid import Box, Grid
from terrablink.imagery.raster.stack import chunk_size
from terrablink.imagery.shift import LocalWarp, Shift

_MAX_SMALL_PIXELS = 4_000_000
_NEIGHBOUR_PX = 1.5 * PARAMS.patch_px  # takes in the diagonal neighbours
_MAX_NODES = 40_000
_PASSES = 2
_SMOOTHINGS = 4


def is_large(grid: Grid) -> bool:
    """Whether measuring a warp takes seconds, and as long as a good part of the scoring."""
    return grid.width * grid.height > _MAX_SMALL_PIXELS


def is_warped(ties: TiePoints, shift: Shift, grid: Grid) -> bool:
    """Whether many patches share a residual from `shift` with a neighbour. Noise and things that moved do not."""
    residuals = ties.residuals_px(shift, grid) @ [1, 1j]
    places = ties.places_px @ [1, 1j]
    far = abs(residuals) > PARAMS.min_warp_px
    if is_large(grid) and far.any():
        far &= abs(residuals - residuals.mean()) > PARAMS.min_large_scene_warp_px
    beside = abs(places[far, None] - places) <= _NEIGHBOUR_PX
    alike = abs(residuals[far, None] - residuals) < PARAMS.alike_share * abs(residuals[far, None])
    alike_neighbours = (beside & alike).sum(axis=1) - 1  # less the patch itself
    return bool(np.count_nonzero(alike_neighbours) >= max(PARAMS.min_warped_ties, PARAMS.min_warped_share * ties.size))


def add_warp(pair: DatePair, smooth: Shift) -> Shift:
    """`smooth`, with the warp that patches all over the scene call for."""
    grid, shift = pair.grid, smooth
    step_px = _node_step_px(grid)
    cols, rows = (np.linspace(0, side, max(round(side / step_px), 1) + 1) for side in (grid.width, grid.height))
    patches = _group_patches_by_chunk(grid, cols, rows, chunk_size(pair.max_bands))
    nodes_px = np.zeros((len(rows), len(cols), 2), np.float32)
    for _ in range(_PASSES):  # a patch averages the warp within it, so one pass falls short
        ties = TiePoints.concatenate(pair.pool.map(partial(_match_patches, pair, shift), patches))
        near = ties.distances_px(smooth, grid) <= PARAMS.max_warp_px
        ties = TiePoints(ties.places_px[near], ties.shifts_px[near])
        nodes_px += _smooth_residuals(*_place_on_nodes(ties, shift, grid, nodes_px.shape), step_px)
        shift = replace(shift, warp=LocalWarp.of(nodes_px))
    return shift


def _node_step_px(grid: Grid) -> float:
    """On a small scene the patches overlap."""
    if not is_large(grid):
        return PARAMS.patch_px / 2
    return float(max(PARAMS.patch_px, np.sqrt(grid.width * grid.height / _MAX_NODES)))


def _group_patches_by_chunk(grid: Grid, cols: Array, rows: Array, chunk_px: int) -> list[list[Box]]:
    """A patch around each node, grouped so that a group is read as one window."""
    chunks = defaultdict(list)
    for row in rows.astype(int).tolist():
        for col in cols.astype(int).tolist():
            chunk = min(row, grid.height - 1) // chunk_px, min(col, grid.width - 1) // chunk_px
            chunks[chunk].append(Box(row, col, row, col).grow(PARAMS.patch_px // 2).intersect(grid.box))
    return list(chunks.values())


def _match_patches(pair: DatePair, shift: Shift, patches: list[Box]) -> TiePoints:
    first, last = patches[0], patches[-1]
    window = pair.read_window(Box(first.top, first.left, last.bottom, last.right), shift)
    return window.match_patches(patches) if window else NO_TIE_POINTS


def _place_on_nodes(ties: TiePoints, shift: Shift, grid: Grid, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """The residual of `shift` at each node, and (rows, cols, 1) whether that was measured."""
    spans = np.array([shape[1], shape[0]]) - 1
    col, row = np.round(ties.places_px / (grid.width, grid.height) * spans).astype(int).T
    residuals_px, known = np.zeros(shape, np.float32), np.zeros((*shape[:2], 1), np.float32)
    residuals_px[row, col], known[row, col] = ties.residuals_px(shift, grid), 1
    return residuals_px, known


def _smooth_residuals(residuals_px: Array, known: Array, step_px: float) -> Array:
    """A smooth field through the residuals that their neighbours share. It fades to none where nothing is known."""
    sigma = max(PARAMS.warp_smoothing_px / step_px, PARAMS.min_warp_smoothing_nodes)

    def blur_nodes(planes: Array) -> Array:
        return cv2.GaussianBlur(planes, (0, 0), sigma, borderType=cv2.BORDER_CONSTANT).reshape(planes.shape)

    weights = known * _has_alike_neighbours(residuals_px, known)
    field_px = np.zeros_like(residuals_px)
    for _ in range(_SMOOTHINGS):  # each gives back some of what the blur before it flattened
        field_px += blur_nodes(weights * (residuals_px - field_px)) / (blur_nodes(weights) + PARAMS.warp_stiffness)
        off_px = np.linalg.norm(residuals_px - field_px, axis=-1, keepdims=True)
        weights = np.minimum(weights, 1 / (1 + (off_px / (2 * PARAMS.warp_outlier_px)) ** 2))
    return field_px


def _has_alike_neighbours(residuals_px: Array, known: Array) -> Array:
    """Whether enough of the eight nodes around each were measured, and have a residual like its own."""
    rows, cols, _ = known.shape
    around = np.pad(np.where(known, residuals_px, np.nan), [(1, 1), (1, 1), (0, 0)], constant_values=np.nan)
    allowed_px = PARAMS.warp_outlier_px + np.linalg.norm(residuals_px, axis=-1) / 4
    alike = sum(
        np.linalg.norm(around[down : down + rows, right : right + cols] - residuals_px, axis=-1) < allowed_px
        for down in range(3)
        for right in range(3)
    )
    return np.asarray(alike - 1 >= PARAMS.min_alike_nodes)[..., None]
