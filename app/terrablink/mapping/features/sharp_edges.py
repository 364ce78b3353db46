"""Finding sharp changes pixel by pixel: those that stand far above the noise, beside ground that did not change.

The features are smoothed, so a map made from them alone is too wide round a sharp change and loses a small one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.imagery.filters import grown, without_specks
from terrablink.imagery.grid import Box

CHANGED, QUIET, BESIDE, INSIDE = range(4)
"""A pixel changed in no sharp way, did not change, lies beside a sharp change, or is at least half inside one."""

_STARK, _UNCHANGED = 6.0, 3.0  # times the usual size of a pixel's change
_CONTRAST = 5.0  # times that of the ground beside it
_STRAY_SHARE = 0.12  # of a change, which resampling and a slight shift may leave beside it
_BESIDE_PX, _GROUND_PX = 3, 5
_MIN_NOISE = 0.02  # in tones, for class maps, which have none
_STARTS, _JUDGING_SAMPLES, _FIT_ROUNDS = 150, 500, 5
_FAR_SHARE = 0.25
_MAX_SAMPLES = 10_000
_MAX_PLANES = 6
_OTHER_SIDE_WEIGHT = 0.2


class PixelPair(NamedTuple):
    """(planes, rows, columns) of tones by pixel, and where both are known."""

    before: Array
    after: Array
    seen: Array


class SharpEdges(NamedTuple):
    box: Box
    side: Array
    """uint8 for each pixel: one of the four above."""
    looks: Array
    """(dimensions, pixels inside) float16, row by row. A look says what came or went, whatever the ground."""

    @property
    def nbytes(self) -> int:
        return self.side.nbytes + self.looks.nbytes

    def look_at(self, row: int, col: int) -> Array | None:
        """Of a pixel of the grid, if it is inside a sharp change."""
        at = (row - self.box.top) * self.side.shape[1] + col - self.box.left
        inside = self.side.ravel()[: at + 1] == INSIDE
        return self.looks[:, np.count_nonzero(inside) - 1].astype(np.float32) if inside[-1] else None


class EdgeFinder:
    """Fitted to a sample of one scene: what unchanged ground becomes, and how far it strays from that."""

    def __init__(self, samples: Sequence[PixelPair], blacks: tuple[Array, Array]) -> None:
        """`blacks` are the before's and the after's tones for no light at all, in each plane."""
        step = (sum(np.count_nonzero(one.seen) for one in samples) // _MAX_SAMPLES) | 1
        before = np.hstack([one.before[:, one.seen][:, ::step] for one in samples])
        after = np.hstack([one.after[:, one.seen][:, ::step] for one in samples])
        self._black_before, self._black = blacks
        known = np.vstack([_light(before, self._black_before), np.ones(before.shape[1])])
        self._line = _trimmed_fit(known, _light(after, self._black).astype(float)).astype(np.float32)
        sizes = np.linalg.norm(after - self._expected(before), axis=0)
        self._noise = max(float(np.median(sizes)), _MIN_NOISE)
        self._usual = after[:, sizes <= np.median(sizes)].mean(axis=1, keepdims=True)
        self._axes = np.linalg.svd(after, full_matrices=False)[0].T[:_MAX_PLANES].astype(np.float32)
        self.dimensions = 3 * len(self._axes)

    def find(self, pair: PixelPair, box: Box) -> SharpEdges:
        before, after = (planes.reshape(len(planes), -1) for planes in pair[:2])
        expected = self._expected(before)
        size = self._sizes(expected, after).reshape(box.shape)
        size *= pair.seen
        stray = _STRAY_SHARE * cv2.dilate(size, np.ones((2 * _BESIDE_PX + 1,) * 2, np.uint8))
        changed = size >= np.maximum(stray, _UNCHANGED)
        near_stark = grown(changed & (size > _STARK), 1)
        at = np.flatnonzero(near_stark & changed)
        side = (~(changed & (near_stark | without_specks(changed)))).view(np.uint8)
        purest = _largest_neighbours(size, at)
        ground = _mean_around(size, ~near_stark & pair.seen, _GROUND_PX)
        sharp = size.flat[purest] > _CONTRAST * ground.flat[at]
        at, purest = at[sharp], purest[sharp]
        came = self._came(expected[:, purest], after[:, purest])
        at_an_edge = grown(side == QUIET, 1).flat[at]
        covered = ~at_an_edge | (self._shares(expected, after, at, purest, came) >= 0.5)
        inside = np.zeros(box.shape, bool)
        inside.flat[at[covered]] = True
        side[grown(inside, _BESIDE_PX) & (side == QUIET)] = BESIDE
        side.flat[at] = np.where(covered, INSIDE, BESIDE)
        return SharpEdges(box, side, self._looks(expected[:, purest[covered]], after[:, purest[covered]]))

    def _expected(self, before: Array) -> Array:
        """The after's tones, had the ground stayed as it was. Sun and air act on light by a gain and an offset."""
        light = self._line[:, :-1] @ _light(before, self._black_before)
        light += self._line[:, -1:]
        return np.sqrt(np.maximum(light, 0, out=light), out=light) + self._black

    def _sizes(self, expected: Array, after: Array) -> Array:
        """Of each pixel's change, against the usual. One that is far from all the rest is foretold less exactly."""
        departure = after - expected
        sizes = np.sqrt(np.einsum("pc,pc->c", departure, departure))
        at = np.flatnonzero(sizes > _UNCHANGED * self._noise)
        sizes[at] *= sizes[at] > _FAR_SHARE * np.linalg.norm(expected[:, at] - self._usual, axis=0)
        return sizes / np.float32(self._noise)

    def _shares(self, expected: Array, after: Array, at: Array, purest: Array, came: Array) -> Array:
        """How much of each pixel the object of its purest neighbour covers."""
        was, became, pure_was, pure_became = (
            _light(tones[:, which], self._black) for which in (at, purest) for tones in (expected, after)
        )
        whole = np.where(came, pure_became - was, became - pure_was)
        return np.einsum("pc,pc->c", became - was, whole) / (np.einsum("pc,pc->c", whole, whole) + np.float32(1e-9))

    def _came(self, expected: Array, after: Array) -> Array:
        """Of the two dates, the one that is less like the usual ground shows the object, and the other the ground."""
        return ((after - self._usual) ** 2).sum(axis=0) >= ((expected - self._usual) ** 2).sum(axis=0)

    def _looks(self, expected: Array, after: Array) -> Array:
        came = self._came(expected, after)
        expected, after = (self._axes @ (tones - self._usual) for tones in (expected, after))
        ground = np.where(came, expected, after)
        return np.vstack([after * came, expected * ~came, _OTHER_SIDE_WEIGHT * ground]).astype(np.float16)


def _light(tones: Array, black: Array) -> Array:
    """In proportion to the light, which is what mixes in a pixel. Tones are its square root."""
    above_black = tones - black
    return np.square(above_black, out=above_black)


def _trimmed_fit(known: Array, after: Array) -> Array:
    """The linear map that fits half of the pixels best (Rousseeuw and Van Driessen).

    It starts from the best of many fits to a few pixels, since a fit to all is bent by a wide change. It ends by
    taking in the bright pixels that it nearly fits, which the quiet half would foretell too dark.
    """
    rng, some = np.random.default_rng(0), np.s_[:, :: (known.shape[1] // _JUDGING_SAMPLES) | 1]
    few = [slice(None), *rng.integers(known.shape[1], size=(_STARTS, len(known) + 2))]
    lines = [np.linalg.lstsq(known[:, at].T, after[:, at].T)[0].T for at in few]
    line = lines[np.median(np.linalg.norm(after[some] - lines @ known[some], axis=1), axis=1).argmin()]
    for _ in range(_FIT_ROUNDS):
        sizes = np.linalg.norm(after - line @ known, axis=0)
        typical = sizes <= np.median(sizes)
        line = np.linalg.lstsq(known[:, typical].T, after[:, typical].T)[0].T
    from_the_usual = np.linalg.norm(after - np.median(after, axis=1)[:, None], axis=0)
    slack = _UNCHANGED * np.median(sizes) + _FAR_SHARE * from_the_usual
    near = np.linalg.norm(after - line @ known, axis=0) <= slack
    return np.linalg.lstsq(known[:, near].T, after[:, near].T)[0].T


def _largest_neighbours(size: Array, at: Array) -> Array:
    """For some pixels, counted row by row, the largest of the nine around each."""
    steps = np.add.outer(np.arange(-1, 2) * size.shape[1], np.arange(-1, 2)).reshape(-1, 1)
    around = np.clip(at + steps, 0, size.size - 1)
    return around[size.ravel()[around].argmax(axis=0), np.arange(len(at))]


def _mean_around(values: Array, where: Array, reach_px: int) -> Array:
    """Over those pixels of a square that are `where`. 0 if none is."""
    side = (2 * reach_px + 1,) * 2
    counts = cv2.boxFilter(where.view(np.uint8), cv2.CV_32F, side, normalize=False)
    return cv2.boxFilter(values * where, -1, side, normalize=False) / np.maximum(counts, 1)
