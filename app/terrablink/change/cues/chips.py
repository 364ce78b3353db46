"""A cue's chips: a small picture of its place before, beside one of it after."""

import math
import re
from collections.abc import Sequence

import cv2
import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.change.cues.pair_window import PairWindow, cut_patches
from terrablink.change.pair import Radiometry
from terrablink.imagery.grid import Box
from terrablink.imagery.masks import NODATA
from terrablink.imagery.pixels import Pixels

CHIP_PX = 40
BLANK_GREY = 44
"""Where a chip has no imagery. It is lighter than a panel, so that every chip shows its whole square."""

_SPANS_PX = CHIP_PX, 2 * CHIP_PX  # how much ground a chip shows, for a small change and for a larger one
_EXTENT_MARGIN = 1.15

_JPEG_OPTIONS = [cv2.IMWRITE_JPEG_QUALITY, 90, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
_JPEG_BLOCK_PX = 8
_ENCODED_AT_ONCE = 512  # more would be taller than a JPEG can be
_RESTART = re.compile(b"\xff[\xd0-\xd7]")
_START_OF_SCAN, _SCAN_HEADER_BYTES = b"\xff\xda", 14
_END = b"\xff\xd9"


def cut_chips(window: PairWindow, rows: Array, cols: Array, outlines: Array) -> tuple[list[bytes], Array]:
    """JPEGs for peaks at rows and columns of the window, and how many pixels each shows from side to side.

    An outline that reaches further than `_SPANS_PX` allow gets new chips later, from the whole scene.
    """
    peaks = np.c_[cols + window.box.left, rows + window.box.top] + 0.5
    reach_px = abs(shapely.bounds(outlines) - np.tile(peaks, 2)).max(axis=1)
    spans_px = np.where(reach_px <= _SPANS_PX[0] / 2, *_SPANS_PX)
    chips = [b""] * len(rows)
    for span in np.unique(spans_px).tolist():
        of_span = np.flatnonzero(spans_px == span)
        for chosen in np.split(of_span, range(_ENCODED_AT_ONCE, len(of_span), _ENCODED_AT_ONCE)):
            jpegs = encode_jpegs(_draw_chips(window, rows[chosen], cols[chosen], span))
            for at, jpeg in zip(chosen, jpegs, strict=True):
                chips[at] = jpeg
    return chips, spans_px


def find_wide_extents(outlines: Array, spans_px: Array, grid_box: Box) -> dict[int, Box]:
    """For each outline that is wider than its chips, by position: the square that holds all its part of the grid."""
    corners = shapely.bounds(outlines).reshape(-1, 2, 2).clip(grid_box.bounds[:2], grid_box.bounds[2:])
    left, top, right, bottom = corners.reshape(-1, 4).T
    extent_px, extents = np.maximum(right - left, bottom - top), {}
    for at in np.flatnonzero(extent_px > spans_px).tolist():
        row, col = round((top[at] + bottom[at]) / 2), round((left[at] + right[at]) / 2)
        extents[at] = Box(row, col, row, col).grow(math.ceil(_EXTENT_MARGIN * extent_px[at] / 2))
    return extents


def draw_wide_chips(both: Sequence[Pixels], dates: Sequence[Radiometry]) -> bytes:
    """The JPEG of a wide cue, from both dates' planes of its extent at any resolution."""
    halves = []
    for pixels, date in zip(both, dates, strict=True):
        half = cv2.cvtColor(date.chip_stretch.colours(pixels.values[at] for at in date.colours), cv2.COLOR_RGB2BGR)
        half[pixels.state == NODATA] = BLANK_GREY
        halves.append(cv2.resize(half, (CHIP_PX, CHIP_PX), interpolation=cv2.INTER_AREA))
    return encode_jpegs(cv2.hconcat(halves)[None])[0]


def _draw_chips(window: PairWindow, rows: Array, cols: Array, span: int) -> Array:
    """(cues, CHIP_PX, 2 * CHIP_PX, 3), blue first. Each date has its own stretch, so that they look alike.

    The cues are coloured together, as one tall image.
    """
    halves = []
    for pixels, date in zip(window.pair.observed, window.dates, strict=True):
        planes = (cut_patches(pixels.values[at : at + 1], rows, cols, span).reshape(-1, span) for at in date.colours)
        half = cv2.cvtColor(date.chip_stretch.colours(planes), cv2.COLOR_RGB2BGR)
        if window.at_the_edge or not pixels.all_clear:
            state, inside = (cut_patches(plane[None], rows, cols, span) for plane in (pixels.state, window.on_the_grid))
            blank = (state == NODATA) | ~inside
            cv2.copyTo(np.full_like(half, BLANK_GREY), blank.reshape(-1, span).view(np.uint8), half)
        halves.append(half)
    tall = cv2.hconcat(halves)
    if span != CHIP_PX:
        tall = cv2.resize(tall, (2 * CHIP_PX, len(rows) * CHIP_PX), interpolation=cv2.INTER_AREA)
    return tall.reshape(len(rows), CHIP_PX, -1, 3)


def encode_jpegs(pictures: Array) -> list[bytes]:
    """Of (pictures, rows, columns, 3), blue first, whose sides are multiples of 8 and rows add up to under 65,500.

    A call to the encoder costs more than a chip does. So they are encoded as one tall picture with a restart marker
    after each, and what lies between two markers is just what that picture's own file would hold after its header.
    """
    count, rows, cols, _ = pictures.shape
    first = cv2.imencode(".jpg", pictures[0], _JPEG_OPTIONS)[1].tobytes()
    if count == 1:
        return [first]
    restarting = [*_JPEG_OPTIONS, cv2.IMWRITE_JPEG_RST_INTERVAL, rows * cols // _JPEG_BLOCK_PX**2]
    tall = cv2.imencode(".jpg", pictures[1:].reshape(-1, cols, 3), restarting)[1].tobytes()
    header, scans = first[: _find_scan_data(first)], _RESTART.split(tall[_find_scan_data(tall) : -len(_END)])
    return [first, *(header + scan + _END for scan in scans)]


def _find_scan_data(jpeg: bytes) -> int:
    return jpeg.index(_START_OF_SCAN) + _SCAN_HEADER_BYTES
