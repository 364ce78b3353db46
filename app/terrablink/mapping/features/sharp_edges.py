"""Finding sharp changes pixel by pixel: those that stand far above the noise, beside ground that did not change.

The features are smoothed, so a map made from them alone is too wide round a sharp change, and loses a small one.
Here the after is predicted from the before by a robust regression, and a pixel's change is its residual. A pixel at
the edge of a sharp change is unmixed between the object and the ground, and counts if it is half covered.

Values are normalised, and so are square roots. Their squares above the black level are in proportion to *radiance*,
which is what mixes within a pixel.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.imagery.filters import dilate, max_filter, remove_specks
from terrablink.imagery.grid import Box
from terrablink.learning.pca import fit_pca
from terrablink.learning.tables import choose_stride
from terrablink.mapping.features.shared_features import SharedPlanes

CHANGED, UNCHANGED, BESIDE, INSIDE = range(4)
"""A pixel changed in no sharp way, did not change, lies beside a sharp change, or is at least half inside one."""

_MAX_SAMPLES = 10_000
_MAX_VALUE = 1000.0  # one from a site of another value scale must still fit a signature's 16 bits
_FIT_STARTS, _FIT_JUDGING_SAMPLES, _FIT_ROUNDS = 150, 500, 5


@dataclass(frozen=True)
class SharpEdgeParams:
    """Thresholds are multiples of the scene's median residual."""

    sharp: float = 6.0
    changed: float = 3.0
    contrast: float = 5.0
    """A sharp change is also so many times the mean residual of the ground around it."""
    ground_px: int = 5
    """The radius of that ground."""
    beside_px: int = 3
    leak_share: float = 0.12
    """The share of a change that resampling and a slight shift may leave within `beside_px` of it."""
    min_noise: float = 0.02
    """In normalised units, for classified images, which have none."""
    extrapolation_error: float = 0.25
    """A pixel is predicted only to within this share of its distance from the typical ground."""
    signature_planes: int = 6
    ground_weight: float = 0.2
    """In a signature, beside 1 for the object."""


PARAMS = SharpEdgeParams()


class PixelPair(NamedTuple):
    """(planes, rows, columns) of normalised values by pixel, and where both are clear."""

    before: Array
    after: Array
    seen: Array


class SharpEdges(NamedTuple):
    box: Box
    side: Array
    """uint8 for each pixel: `CHANGED`, `UNCHANGED`, `BESIDE` or `INSIDE`."""
    signatures: Array
    """(dimensions, pixels inside) float16, row by row: the spectrum of what came or went, whatever the ground."""

    @property
    def nbytes(self) -> int:
        return self.side.nbytes + self.signatures.nbytes

    def signature_at(self, row: int, col: int) -> Array | None:
        """Of a pixel of the grid, if it is inside a sharp change."""
        at = (row - self.box.top) * self.side.shape[1] + col - self.box.left
        inside = self.side.ravel()[: at + 1] == INSIDE
        return self.signatures[:, np.count_nonzero(inside) - 1].astype(np.float32) if inside[-1] else None


class SharpEdgeFinder:
    """Fitted to a sample of one scene: what unchanged ground becomes, and how far it strays from that."""

    def __init__(self, samples: Sequence[PixelPair], black_levels: tuple[Array, Array], shared: SharedPlanes) -> None:
        """`black_levels` are the before's and the after's values for no light at all, in each plane.

        The after's `shared` planes are those in which signatures go to other sites and come from them.
        """
        self._shared, self.shared_plane_count = shared, len(shared.weights)
        stride = choose_stride(sum(one.seen.sum() for one in samples), _MAX_SAMPLES)
        before = np.hstack([one.before[:, one.seen][:, ::stride] for one in samples])
        after = np.hstack([one.after[:, one.seen][:, ::stride] for one in samples])
        self._black_before, self._black_after = black_levels
        predictors = np.vstack([_to_radiance(before, self._black_before), np.ones(before.shape[1])])
        targets = _to_radiance(after, self._black_after).astype(float)
        self._regression = _fit_trimmed(predictors, targets).astype(np.float32)
        residuals = np.linalg.norm(after - self._predict(before), axis=0)
        self._noise = max(float(np.median(residuals)), PARAMS.min_noise)
        self._typical_ground = after[:, residuals <= np.median(residuals)].mean(axis=1, keepdims=True)
        self._axes = fit_pca(after.T, PARAMS.signature_planes).axes.T.astype(np.float32)
        self.dimensions = 3 * len(self._axes)
        """Of a signature."""
        self._axes_in_shared = shared.weights @ self._axes.T
        self._shared_axes = np.linalg.qr(self._axes_in_shared).Q.T
        self._shared_ground = shared.weights @ self._typical_ground
        self.shared_dimensions = 3 * len(self._shared_axes)

    def find(self, pair: PixelPair, box: Box) -> SharpEdges:
        before, after = (planes.reshape(len(planes), -1) for planes in (pair.before, pair.after))
        expected = self._predict(before)
        size = self._measure_change(expected, after).reshape(box.shape)
        size *= pair.seen

        leak = PARAMS.leak_share * max_filter(size, PARAMS.beside_px)
        changed = size >= np.maximum(leak, PARAMS.changed)
        near_large = dilate(changed & (size > PARAMS.sharp), 1)
        is_unchanged = ~(changed & (near_large | remove_specks(changed)))
        side = is_unchanged * np.uint8(UNCHANGED)

        # Each candidate is judged by its purest neighbour, the one with the largest change.
        at = np.flatnonzero(near_large & changed)
        purest = _find_largest_neighbours(size, at)
        ground = _mean_around(size, ~near_large & pair.seen, PARAMS.ground_px)
        is_sharp = size.flat[purest] > PARAMS.contrast * ground.flat[at]
        at, purest = at[is_sharp], purest[is_sharp]

        at_an_edge = dilate(is_unchanged, 1).flat[at]
        covered = ~at_an_edge | (self._unmix(expected, after, at, purest) >= 0.5)
        inside = np.zeros(box.shape, bool)
        inside.flat[at[covered]] = True
        side[dilate(inside, PARAMS.beside_px) & is_unchanged] = BESIDE
        side.flat[at] = np.where(covered, INSIDE, BESIDE)
        pure = purest[covered]
        return SharpEdges(
            box, side, _make_signatures(expected[:, pure], after[:, pure], self._typical_ground, self._axes)
        )

    def _predict(self, before: Array) -> Array:
        """The after, had the ground stayed as it was. Sun and atmosphere act on radiance by a gain and an offset."""
        radiance = self._regression[:, :-1] @ _to_radiance(before, self._black_before)
        radiance += self._regression[:, -1:]
        return np.sqrt(np.maximum(radiance, 0, out=radiance), out=radiance) + self._black_after

    def _measure_change(self, expected: Array, after: Array) -> Array:
        """Each pixel's residual over the noise, or 0 where the error of extrapolation explains it."""
        residual = after - expected
        sizes = np.sqrt(np.einsum("pc,pc->c", residual, residual))
        at = np.flatnonzero(sizes > PARAMS.changed * self._noise)
        from_typical = np.linalg.norm(expected[:, at] - self._typical_ground, axis=0)
        sizes[at] *= sizes[at] > PARAMS.extrapolation_error * from_typical
        return sizes / np.float32(self._noise)

    def _unmix(self, expected: Array, after: Array, at: Array, purest: Array) -> Array:
        """The share of each pixel `at` that the object in its `purest` neighbour covers."""
        was, became = (_to_radiance(values[:, at], self._black_after) for values in (expected, after))
        pure_was, pure_became = (_to_radiance(values[:, purest], self._black_after) for values in (expected, after))
        appeared = _has_appeared(expected[:, purest], after[:, purest], self._typical_ground)
        if_covered = np.where(appeared, pure_became - was, became - pure_was)
        squared_length = np.einsum("pc,pc->c", if_covered, if_covered) + np.float32(1e-9)
        return np.einsum("pc,pc->c", became - was, if_covered) / squared_length

    # Signatures for other sites

    def to_spectra(self, signatures: Array) -> Array:
        """(rows, 2, 2, shared planes) from (rows, dimensions): the ground as expected and as it became, in two forms.

        Relative to the scene's typical ground they hold under other light, and as stored they hold on other ground.
        """
        came, went, ground = np.split(signatures.T, 3)
        ground, appeared = ground / PARAMS.ground_weight, (came**2).sum(axis=0) >= (went**2).sum(axis=0)
        relative = self._axes_in_shared @ np.array([np.where(appeared, ground, went), np.where(appeared, came, ground)])
        stored = (relative + self._shared_ground - self._shared.black_level) * self._shared.root_unit
        return np.array([relative, stored], np.float32).transpose(3, 0, 1, 2)

    def from_spectra(self, spectra: Array) -> Array:
        """(2 * rows, shared dimensions): the signatures that both forms of another site's spectra would have here."""
        relative, stored = spectra.transpose(1, 2, 3, 0)
        forms = relative + self._shared_ground, stored / self._shared.root_unit + self._shared.black_level
        expected, after = np.clip(np.concatenate(forms, axis=2), -_MAX_VALUE, _MAX_VALUE)
        return _make_signatures(expected, after, self._shared_ground, self._shared_axes).T.astype(np.float32)

    def to_shared(self, signatures: Array) -> Array:
        """(shared dimensions, pixels) from (dimensions, pixels), to be compared with those of `from_spectra`."""
        projection = self._shared_axes @ self._axes_in_shared
        return np.vstack([projection @ part for part in np.split(signatures, 3)])


def _has_appeared(expected: Array, after: Array, typical_ground: Array) -> Array:
    """Whether the object came, and did not go. It is on the date that is less like the typical ground."""
    after_gap, before_gap = (((values - typical_ground) ** 2).sum(axis=0) for values in (after, expected))
    return after_gap >= before_gap


def _make_signatures(expected: Array, after: Array, typical_ground: Array, axes: Array) -> Array:
    """The spectra of the object that came, of the one that went, and of the ground."""
    appeared = _has_appeared(expected, after, typical_ground)
    expected, after = (axes @ (values - typical_ground) for values in (expected, after))
    ground = np.where(appeared, expected, after)
    return np.vstack([after * appeared, expected * ~appeared, PARAMS.ground_weight * ground]).astype(np.float16)


def _to_radiance(values: Array, black_level: Array) -> Array:
    above_black = values - black_level
    return np.square(above_black, out=above_black)


def _fit_trimmed(predictors: Array, targets: Array) -> Array:
    """The linear map that fits half of the pixels best: least trimmed squares (Rousseeuw and Van Driessen).

    It starts from the best of many fits to a few pixels, since a fit to all is bent by a wide change. It ends by
    taking in the bright pixels that it nearly fits, which the quiet half would predict too dark.
    """

    def fit(pixels: Array | slice) -> Array:
        return np.linalg.lstsq(predictors[:, pixels].T, targets[:, pixels].T)[0].T

    pixel_count = predictors.shape[1]
    subsets = np.random.default_rng(0).integers(pixel_count, size=(_FIT_STARTS, len(predictors) + 2))
    starts = np.array([fit(slice(None)), *map(fit, subsets)])
    judges = slice(None, None, choose_stride(pixel_count, _FIT_JUDGING_SAMPLES))
    errors = np.linalg.norm(targets[:, judges] - starts @ predictors[:, judges], axis=1)
    line = starts[np.median(errors, axis=1).argmin()]
    for _ in range(_FIT_ROUNDS):
        residuals = np.linalg.norm(targets - line @ predictors, axis=0)
        line = fit(residuals <= np.median(residuals))
    from_typical = np.linalg.norm(targets - np.median(targets, axis=1)[:, None], axis=0)
    tolerance = PARAMS.changed * np.median(residuals) + PARAMS.extrapolation_error * from_typical
    return fit(np.linalg.norm(targets - line @ predictors, axis=0) <= tolerance)


def _find_largest_neighbours(size: Array, at: Array) -> Array:
    """For some pixels, counted row by row, the largest of the nine around each."""
    steps = np.add.outer(np.arange(-1, 2) * size.shape[1], np.arange(-1, 2)).reshape(-1, 1)
    around = np.clip(at + steps, 0, size.size - 1)
    return around[size.ravel()[around].argmax(axis=0), np.arange(len(at))]


def _mean_around(values: Array, where: Array, radius_px: int) -> Array:
    """Over those pixels of a square that are `where`. 0 if none is."""
    square = (2 * radius_px + 1,) * 2
    counts = cv2.boxFilter(where.view(np.uint8), cv2.CV_32F, square, normalize=False)
    return cv2.boxFilter(values * where, -1, square, normalize=False) / np.maximum(counts, 1)
