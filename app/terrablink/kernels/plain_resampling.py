"""The kernel that makes a box of an acquisition from its decoded chunks, in numpy and OpenCV."""

from collections.abc import Sequence

import cv2
import numpy as np

from terrablink.arrays import Array

STEPS_PER_PX = 32
"""A shift is rounded to these, so that a pixel's value does not depend on the box it was read in."""

CHUNK_TYPES = np.uint8, np.uint16, np.int16, np.float32

WARY_PX = 2
"""The reach of the cubic kernel. Within it of nodata, no values are mixed."""


def resample(
    nodata: int,
    chunks: Sequence[tuple[Array, Array]],
    corners: Array,
    scales: Array,
    limits_px: Array,
    by_row: Array,
    by_col: Array,
    values: Array,
    state: Array,
) -> None:
    """Fills (planes, rows, columns) `values` and their uint8 `state` from chunks of both, shifted.

    `corners` has each chunk's (top, left), counted from the result's. Beyond the chunks the state is `nodata`, the
    highest, and in that state values are 0. `scales` has the planes' gains above their offsets.

    The steps by which each pixel's source lies across and down are `by_row @ by_col`, from (2, rows, terms) and
    (2, terms, columns or 1). They are kept within each axis's (least, most) whole pixels. With no terms, nothing moves.

    Values are mixed by Keys' cubic kernel with a = -0.75. The state is the nearest pixel's, of two the lower, and so
    is the value if there is nodata within `WARY_PX` of that pixel.
    """
    if not by_col.shape[1]:
        _paste(nodata, chunks, corners, scales, values, state)
        return
    origin = limits_px[::-1, 0] - WARY_PX
    shape = np.add(state.shape, np.diff(limits_px[::-1]).ravel() + 2 * WARY_PX + 1)
    source, source_state = np.empty((len(values), *shape), np.float32), np.empty(shape, np.uint8)
    _paste(nodata, chunks, corners - origin, scales, source, source_state)
    across, down = map(_steps_from_the_corner, by_row, by_col, limits_px.tolist())
    _mix(source, across, down, values)
    state[:] = _nearest(source_state, across, down, state.shape) if source_state.any() else 0
    if (lacking := source_state == nodata).any():
        beside = cv2.dilate(lacking.view(np.uint8), np.ones((2 * WARY_PX + 1,) * 2, np.uint8))
        spoilt = _nearest(beside, across, down, state.shape) > 0
        for plane, result in zip(source, values, strict=True):
            np.copyto(result, _nearest(plane, across, down, state.shape), where=spoilt)


def _paste(
    nodata: int, chunks: Sequence[tuple[Array, Array]], corners: Array, scales: Array, values: Array, state: Array
) -> None:
    state[:] = nodata
    for (its_values, its_state), corner in zip(chunks, corners, strict=True):
        start = np.maximum(corner, 0)
        end = np.maximum(np.minimum(corner + its_state.shape, state.shape), start)
        here, there = tuple(map(slice, start, end)), tuple(map(slice, start - corner, end - corner))
        values[:, *here], state[here] = its_values[:, *there], its_state[there]
    lacking = state == nodata
    for plane, gain, offset in zip(values, *scales, strict=True):
        if lacking.any():
            np.copyto(plane, 0, where=lacking)
        if (gain, offset) != (1, 0):
            plane *= gain
            np.add(plane, offset, out=plane, where=~lacking)


def _steps_from_the_corner(by_row: Array, by_col: Array, limits_px: list[int]) -> Array:
    """Of the source, which starts `WARY_PX` before the least. (1, 1) if they are all alike."""
    least, most = limits_px
    by_row = by_row[:1] if by_col.shape[1] == 1 and (by_row == by_row[:1]).all() else by_row
    steps = np.rint(np.einsum("rt,tc->rc", by_row, by_col)).clip(least * STEPS_PER_PX, (most + 1) * STEPS_PER_PX - 1)
    return steps.astype(np.int32) - (least - WARY_PX) * STEPS_PER_PX


def _places(across_px: Array, down_px: Array, shape: tuple[int, ...]) -> list[Array]:
    """As OpenCV's `remap` takes them."""
    places = np.arange(shape[1]) + across_px, np.arange(shape[0])[:, None] + down_px
    return [np.broadcast_to(axis, shape).astype(np.float32) for axis in places]


def _mix(source: Array, across: Array, down: Array, out: Array) -> None:
    _, rows, cols = out.shape
    if across.size == down.size == 1:
        (left, along), (top, upright) = _cubic(across.item()), _cubic(down.item())
        for plane, result in zip(source, out, strict=True):
            result[:] = cv2.sepFilter2D(plane, -1, along, upright, anchor=(1, 1))[top : top + rows, left : left + cols]
        return
    map_col, map_row = _places(across / STEPS_PER_PX, down / STEPS_PER_PX, (rows, cols))
    for plane, result in zip(source, out, strict=True):
        result[:] = cv2.remap(plane, map_col, map_row, cv2.INTER_CUBIC)


def _cubic(steps: int) -> tuple[int, Array]:
    """The whole pixels, and the weights of the samples at -1, 0, 1 and 2 from there."""
    whole, rest = divmod(steps, STEPS_PER_PX)
    d = abs(np.arange(-1, 3) - rest / STEPS_PER_PX)
    return whole, np.where(d <= 1, (1.25 * d - 2.25) * d * d + 1, ((-0.75 * d + 3.75) * d - 6) * d + 3)


def _nearest(plane: Array, across: Array, down: Array, shape: tuple[int, ...]) -> Array:
    right, lower = ((steps + STEPS_PER_PX // 2 - 1) // STEPS_PER_PX for steps in (across, down))
    if right.size == lower.size == 1:
        return plane[lower.item() :, right.item() :][: shape[0], : shape[1]]
    map_col, map_row = _places(right, lower, shape)
    return cv2.remap(plane, map_col, map_row, cv2.INTER_NEAREST)
