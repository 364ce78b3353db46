"""The kernels that cut cues out of a tile, in numpy and OpenCV."""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from terrablink.arrays import Array


def squares(values: Array, tops: Array, lefts: Array, out: Array) -> None:
    """(planes, squares, side, side) from (planes, rows, columns)."""
    every = sliding_window_view(values, out.shape[2:], axis=(1, 2))
    for plane, result in zip(every, out, strict=True):
        result[:] = plane[tops, lefts]


def flood(join: float, strong: float, score: Array, rows: Array, cols: Array, regions: Array, highest: Array) -> None:
    """For each summit, whether it is the `highest` that it joins above `join` of its height, and its region.

    That is the cells that it so joins and that stand no higher, in a (side, side) square around it. Of equal heights
    the first counts as the highest. A summit that is neither the highest nor `strong` is left without a region.
    """
    reach = regions.shape[1] // 2
    for at, (row, col) in enumerate(zip(rows.tolist(), cols.tolist(), strict=True)):
        window = score[row - reach : row + reach + 1, col - reach : col + reach + 1]
        height = window[reach, reach]
        region = _joined_to_the_middle(window >= np.float32(join) * height)
        highest[at] = (window * region).argmax() == window.size // 2
        if highest[at] or height >= strong:
            regions[at] = region if highest[at] else _joined_to_the_middle(region & (window <= height))


def _joined_to_the_middle(mask: Array) -> Array:
    marks, middle = mask.view(np.uint8), len(mask) // 2
    cv2.floodFill(marks, None, (middle, middle), 2, flags=8)
    return marks == 2


def departures(change: Array, ground: Array, direction: Array, size: Array, along: Array) -> None:
    """Of (channels, cues, pixels) less each cue's (channels, cues) ground: its length, and its part in a direction."""
    departure = change - ground[..., None]
    np.sqrt(np.einsum("pci,pci->ci", departure, departure), out=size)
    np.einsum("pc,pci->ci", direction, departure, out=along)


def keep_parts(least: int, scored: Array, summits: Array, peaks: Array, changed: Array) -> None:
    """Clears some of the 8-connected parts of each `changed` square. All but `peaks` are (squares, side, side).

    The part with the peak, a place in the flattened square, stays. So do those that hold no summit, and at least
    `least` pixels that are `scored`.
    """
    tall = np.concatenate([changed, np.zeros_like(changed[:, :1])], axis=1)  # an empty line parts the squares
    count, labels = cv2.connectedComponents(tall.reshape(-1, tall.shape[2]).view(np.uint8))
    labels = labels.reshape(tall.shape)[:, :-1]
    stays = np.bincount(labels[scored], minlength=count) >= least
    stays[labels[summits]] = False
    stays[labels[np.arange(len(peaks)), *np.divmod(peaks, changed.shape[2])]], stays[0] = True, False
    changed[:] = stays.take(labels)
