"""The features by which cells are alike.

They are the principal components of the before, the after and their difference, each at four scales; each
date's roughness; how well the dates' detail agrees; and the size of the change. All are standardised,
weighted, and reduced to `DIMENSIONS`.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from terrablink.arrays import Array
from terrablink.mapping.describing.imagery import Change
from terrablink.mapping.describing.smoothing import filled, smooth
from terrablink.mapping.tuning import COMPONENTS, Tuning

DIMENSIONS = 24

_DETAIL_PX = 2.5
_DIFFERENCE_PX = 1.5
_ROUGHNESS_PX = (3.0, 8.0)
_AGREEMENT_PX = 5.0
_MAGNITUDE_PX = (2.0, 8.0)
_ROUGHNESS_FLOOR, _AGREEMENT_FLOOR, _MAGNITUDE_FLOOR = 0.02, 0.05, 0.1  # of the scene's mean energy
_SATURATION_SIGMAS = 5.0  # beyond which a component grows no more, so that a blur does not widen a stark object
_LEAST_VARIANCE = 1e-4  # of the first component's
_TINY = 1e-6
_LEAST_SPREAD = 1e-3  # of a feature, which a flat image leaves constant
_GUESSING_RIDGE = 0.1
_MOST_SAMPLES = 40_000
_TEXTURES = slice(-7, -2)
_FINE_MAGNITUDE = -2


class Features(NamedTuple):
    values: Array
    """(dimensions + 1, cells). The last is the squared length of the others."""
    magnitude: Array
    """The standardised logarithm of the change's size."""
    guides: Array
    """(2, rows, columns): the after and the difference, whose edges a map should follow."""


class _Whitening(NamedTuple):
    matrix: Array
    offset: Array

    @classmethod
    def of(cls, samples: Array) -> "_Whitening":
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(samples, bias=True)))
        largest = slice(-1, -COMPONENTS - 1, -1)
        matrix = (axes[:, largest] / np.sqrt(variances[largest] + _LEAST_VARIANCE * variances[-1] + _TINY)).T
        return cls(matrix.astype(np.float32), (matrix @ samples.mean(axis=1)).astype(np.float32))

    def __call__(self, planes: Array) -> Array:
        components = _projected(self.matrix, self.offset, planes)
        stretch = np.einsum("p...,p...->...", components, components)
        stretch *= np.float32(_SATURATION_SIGMAS**-2)
        stretch += 1
        components /= np.sqrt(stretch, out=stretch)
        return components


class Recipe:
    """Fitted to a sample of one scene. `cell_px` is always the side of a cell in the grid's own pixels."""

    def __init__(self, samples: Sequence[tuple[Change, Array]], cell_px: int, tuning: Tuning) -> None:
        """Each sample is a window, and a mask of the cells in it that count."""
        self._cell_px, self._tuning = cell_px, tuning
        changes = [change for change, _ in samples]
        step = (sum(mask.sum() for _, mask in samples) // _MOST_SAMPLES) | 1
        picks = [np.flatnonzero(mask)[::step] for _, mask in samples]

        def gathered(stacks: Iterable[Array]) -> Array:
            return np.hstack([s.reshape(len(s), -1)[:, at] for s, at in zip(stacks, picks, strict=True)])

        self._whitenings = [_Whitening.of(gathered(_parts(change)[at] for change in changes)) for at in range(3)]
        energies = gathered(_energies(self._components(change), cell_px) for change in changes)
        self._mean_energy = (energies.mean(axis=1) + _TINY).tolist()
        self._fit_projections(gathered(self._raw(self._components(one), cell_px) for one in changes).astype(float))

    def describe(self, change: Change, cell_px: int, kept: tuple[slice, slice]) -> Features:
        """Of the `kept` cells, which lie far enough inside for every blur."""
        components = self._components(change)
        raw = self._raw(components, cell_px, kept)
        matrix = self._fine if cell_px == self._cell_px else self._coarse
        projected = _projected(matrix, matrix @ self._mean, raw)
        _, after, difference = components
        guides = np.stack([smooth(part[0], self._tuning.scales_px[0] / cell_px)[kept] for part in (after, difference)])
        magnitude = projected[-1].copy()
        squared_length = np.einsum("d...,d...->...", projected[:-1], projected[:-1])
        stretch = 1 + squared_length / self._tuning.most_length**2
        projected[:-1] /= np.sqrt(stretch)
        projected[-1] = squared_length / stretch
        return Features(projected.reshape(len(projected), -1), magnitude, guides)

    def _components(self, change: Change) -> list[Array]:
        parts = zip(self._whitenings, _parts(change), strict=True)
        return [filled(whitening(part), change.seen) for whitening, part in parts]

    def _raw(self, components: Sequence[Array], cell_px: int, kept: tuple[slice, slice] = np.s_[:, :]) -> Array:
        planes = self._raw_planes(components, cell_px, kept)
        raw = np.empty((len(self._weights()), *components[0][0][kept].shape), np.float32)
        for slot, plane in zip(raw, planes, strict=True):
            slot[:] = plane
        return raw

    def _raw_planes(self, components: Sequence[Array], cell_px: int, kept: tuple[slice, slice]) -> Iterator[Array]:
        """In the order of `_weights`."""
        before, after, product, magnitude = _energies(components, cell_px)
        mean_before, mean_after, _, mean_magnitude = self._mean_energy

        def pooled(plane: Array, sigma_px: float, floor: float = 0.0) -> Array:
            smoothed = smooth(plane, sigma_px / cell_px)[kept]
            return smoothed + floor if floor else smoothed

        yield from (pooled(plane, scale) for plane in chain(*components) for scale in self._tuning.scales_px)
        for energy, mean in ((before, mean_before), (after, mean_after)):
            yield from (np.log(pooled(energy, scale, _ROUGHNESS_FLOOR * mean)) for scale in _ROUGHNESS_PX)
        variances = pooled(before, _AGREEMENT_PX, _AGREEMENT_FLOOR * mean_before)
        variances *= pooled(after, _AGREEMENT_PX, _AGREEMENT_FLOOR * mean_after)
        yield pooled(product, _AGREEMENT_PX) / np.sqrt(variances)
        yield from (np.log(pooled(magnitude, scale, _MAGNITUDE_FLOOR * mean_magnitude)) for scale in _MAGNITUDE_PX)

    def _weights(self) -> Array:
        tuning = self._tuning
        counts = [len(whitening.matrix) for whitening in self._whitenings]
        smoothed = [
            part * component * scale
            for part, count in zip(tuning.parts, counts, strict=True)
            for component in tuning.components[:count]
            for scale in tuning.scales
        ]
        weights = np.array([*smoothed, *tuning.roughness, tuning.agreement, *tuning.magnitude])
        return weights * tuning.length / np.linalg.norm(weights)

    def _fit_projections(self, raw: Array) -> None:
        """Each gives the features, and then the magnitude."""
        mean, spread = raw.mean(axis=1), raw.std(axis=1) + _LEAST_SPREAD
        standard = (raw - mean[:, None]) / spread[:, None]
        covariance, weights = standard @ standard.T / standard.shape[1], self._weights()
        axes = np.linalg.eigh(covariance * np.outer(weights, weights))[1][:, -DIMENSIONS:]
        projection = np.vstack([axes.T * weights, np.eye(len(raw))[_FINE_MAGNITUDE]])
        self._mean = mean.astype(np.float32)
        self._fine = (projection / spread).astype(np.float32)
        self._coarse = (projection @ _guessing_textures(covariance) / spread).astype(np.float32)


def _guessing_textures(covariance: Array) -> Array:
    """The matrix that replaces the textures, which coarse pixels do not show, by their regression on the rest."""
    known = np.ones(len(covariance), bool)
    known[_TEXTURES] = False
    ridged = covariance[known][:, known] + _GUESSING_RIDGE * np.eye(known.sum())
    guessing = np.diag(known.astype(float))
    guessing[_TEXTURES, known] = np.linalg.solve(ridged, covariance[known, _TEXTURES]).T
    return guessing


def _parts(change: Change) -> tuple[Array, Array, Array]:
    """Dates with other bands are compared in their mean tone."""
    before, after = change.before, change.after
    if len(before) == len(after):
        return before, after, after - before
    return before, after, (after.mean(axis=0) - before.mean(axis=0))[None]


def _energies(components: Sequence[Array], cell_px: int) -> Array:
    """The squares of each date's detail, their product, and the square of the change's size."""
    before, after, difference = components
    old, new = (part[0] - smooth(part[0], _DETAIL_PX / cell_px) for part in (before, after))
    magnitude = sum(smooth(plane, _DIFFERENCE_PX / cell_px) ** 2 for plane in difference)
    return np.stack([old * old, new * new, old * new, magnitude])


def _projected(matrix: Array, offset: Array, planes: Array) -> Array:
    result = matrix @ planes.reshape(len(planes), -1)
    result -= offset[:, None]
    return result.reshape(-1, *planes.shape[1:])
