"""The features by which cells are alike, with an image model's embeddings if there are any.

They are the principal components of the before, the after and their difference, each at four scales; each
date's roughness; how well the dates' detail agrees; and the size of the change. All are standardised,
weighted, and reduced to `DIMENSIONS`.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from terrablink.arrays import Array
from terrablink.embeddings import embedding_store
from terrablink.embeddings.embedding_store import FACTORS, EmbeddingStore
from terrablink.imagery.filters import blur_at_scales, blur_wide, fill_masked
from terrablink.imagery.grid import Box
from terrablink.mapping.features.cells import Change
from terrablink.mapping.params import COMPONENTS, FOR_EMBEDDINGS, MapParams

DIMENSIONS = 24

_FILL_SIGMA = 6.0
_DETAIL_PX = 2.5
_DIFFERENCE_PX = 1.5
_ROUGHNESS_PX = (3.0, 8.0)
_AGREEMENT_PX = 5.0
_MAGNITUDE_PX = (2.0, 8.0)
_ROUGHNESS_FLOOR, _AGREEMENT_FLOOR, _MAGNITUDE_FLOOR = 0.02, 0.05, 0.1  # of the scene's mean energy
_SATURATION_SIGMAS = 5.0  # beyond which a component grows no more, so that a blur does not widen a stark object
_MIN_VARIANCE = 1e-4  # of the first component's
_TINY = 1e-6
_MIN_SPREAD = 1e-3  # of a feature, which a flat image leaves constant
_GUESSING_RIDGE = 0.1
_MAX_SAMPLES = 40_000
_TEXTURES = slice(-7, -2)
_FINE_MAGNITUDE = -2


class CellFeatures(NamedTuple):
    values: Array
    """(dimensions + 1, cells). The last is the squared length of the others."""
    magnitude: Array
    """The standardised logarithm of the change's size."""
    guides: Array
    """(2, rows, columns): the after and the difference, whose edges a map should follow."""

    def with_dimension(self, plane: Array) -> "CellFeatures":
        extra = plane.reshape(1, -1).astype(np.float32)
        return self._replace(values=np.vstack([self.values[:-1], extra, self.values[-1] + extra**2]))


class _Whitening(NamedTuple):
    matrix: Array
    offset: Array

    @classmethod
    def of(cls, samples: Array) -> "_Whitening":
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(samples, bias=True)))
        largest = slice(-1, -COMPONENTS - 1, -1)
        matrix = (axes[:, largest] / np.sqrt(variances[largest] + _MIN_VARIANCE * variances[-1] + _TINY)).T
        return cls(matrix.astype(np.float32), (matrix @ samples.mean(axis=1)).astype(np.float32))

    def __call__(self, planes: Array) -> Array:
        components = _projected(self.matrix, self.offset, planes)
        _saturate(components.reshape(len(components), -1), _SATURATION_SIGMAS)
        return components


class FeatureModel:
    """Fitted to a sample of one scene. `cell_px` is always the side of a cell in the grid's own pixels."""

    def __init__(self, samples: Sequence[tuple[Change, Array]], cell_px: int, tuning: MapParams) -> None:
        """Each sample is a window, and a mask of the cells in it that count."""
        self._cell_px, self._tuning = cell_px, tuning
        changes = [change for change, _ in samples]
        step = (sum(mask.sum() for _, mask in samples) // _MAX_SAMPLES) | 1
        picks = [np.flatnonzero(mask)[::step] for _, mask in samples]

        def gathered(stacks: Iterable[Array]) -> Array:
            return np.hstack([s.reshape(len(s), -1)[:, at] for s, at in zip(stacks, picks, strict=True)])

        self._whitenings = [_Whitening.of(gathered(_parts(change)[at] for change in changes)) for at in range(3)]
        energies = gathered(np.stack(_energies(self._components(change), cell_px)) for change in changes)
        self._mean_energy = (energies.mean(axis=1) + _TINY).tolist()
        self._fit_projections(gathered(self._raw(self._components(one), cell_px) for one in changes).astype(float))

    @property
    def dimensions(self) -> int:
        return len(self._fine) - 1

    def describe(self, change: Change, cell_px: int, kept: tuple[slice, slice]) -> CellFeatures:
        """Of the `kept` cells, which lie far enough inside for every blur."""
        components = self._components(change)
        raw = self._raw(components, cell_px)[:, *kept]
        matrix = self._fine if cell_px == self._cell_px else self._coarse
        projected = _projected(matrix, matrix @ self._mean, raw)
        before_planes, after_planes = (len(part) * len(self._tuning.scales_px) for part in components[:2])
        guides = raw[[before_planes, before_planes + after_planes]]  # each part's first component, at the finest scale
        magnitude, values = projected[-1].copy(), projected.reshape(len(projected), -1)
        values[-1] = _saturate(values[:-1], self._tuning.most_length)
        return CellFeatures(values, magnitude, guides)

    def _components(self, change: Change) -> list[Array]:
        parts = zip(self._whitenings, _parts(change), strict=True)
        return [
            fill_masked(whitening(part), change.seen, _FILL_SIGMA, blur_plane=blur_wide) for whitening, part in parts
        ]

    def _raw(self, components: Sequence[Array], cell_px: int) -> Array:
        """(features, rows, columns), in the order of `_weights`."""
        raw = np.empty((len(self._weights()), *components[0].shape[1:]), np.float32)
        slots = iter(raw)

        def pooled(plane: Array, scales_px: Sequence[float]) -> list[Array]:
            blur_at_scales(plane, [scale / cell_px for scale in scales_px], outs := list(islice(slots, len(scales_px))))
            return outs

        def log_pooled(energy: Array, scales_px: Sequence[float], floor: float) -> None:
            for plane in pooled(energy, scales_px):
                plane += np.float32(floor)
                np.log(plane, out=plane)

        for plane in chain(*components):
            pooled(plane, self._tuning.scales_px)
        before, after, product, magnitude = _energies(components, cell_px)
        mean_before, mean_after, _, mean_magnitude = self._mean_energy
        log_pooled(before, _ROUGHNESS_PX, _ROUGHNESS_FLOOR * mean_before)
        log_pooled(after, _ROUGHNESS_PX, _ROUGHNESS_FLOOR * mean_after)
        variances = blur_wide(before, _AGREEMENT_PX / cell_px) + _AGREEMENT_FLOOR * mean_before
        variances *= blur_wide(after, _AGREEMENT_PX / cell_px) + _AGREEMENT_FLOOR * mean_after
        (agreement,) = pooled(product, [_AGREEMENT_PX])
        agreement /= np.sqrt(variances)
        log_pooled(magnitude, _MAGNITUDE_PX, _MAGNITUDE_FLOOR * mean_magnitude)
        return raw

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
        mean, spread = raw.mean(axis=1), raw.std(axis=1) + _MIN_SPREAD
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


def _energies(components: Sequence[Array], cell_px: int) -> list[Array]:
    """The squares of each date's detail, their product, and the square of the change's size."""
    before, after, difference = components
    old, new = (part[0] - blur_wide(part[0], _DETAIL_PX / cell_px) for part in (before, after))
    magnitude = sum(blur_wide(plane, _DIFFERENCE_PX / cell_px) ** 2 for plane in difference)
    return [old * old, new * new, old * new, np.asarray(magnitude)]


def _projected(matrix: Array, offset: Array, planes: Array) -> Array:
    result = np.tensordot(matrix, planes.astype(np.float32, copy=False), 1)
    result -= offset[:, None, None]
    return result


def _saturate(vectors: Array, max_length: float) -> Array:
    """Shorten (axes, count) vectors in place: short ones hardly, all to under `max_length`. Returns squared lengths."""
    squared = np.einsum("ac,ac->c", vectors, vectors)
    stretch = 1 + squared / np.float32(max_length**2)
    vectors /= np.sqrt(stretch)
    return squared / stretch


_MAX_SAMPLED_EMBEDDINGS = 20_000  # of a pair of dates
_MAX_SAMPLED_PAIRS = 6


class EmbeddingFeatures:
    """Any thread may use it. Making one reads nothing."""

    def __init__(self, archive: EmbeddingStore) -> None:
        self._archive = archive

    def beside(self, features: CellFeatures, cells: Box, cell_px: int, first: Array) -> CellFeatures:
        """With more dimensions. `first` has the date of each cell's change."""
        own = len(features.values) - 1
        joined = np.empty((own + FOR_EMBEDDINGS.dimensions + 1, first.size), np.float32)
        np.multiply(features.values[:own], np.float32(FOR_EMBEDDINGS.other_features), out=joined[:own])
        planes = joined[own:-1].reshape(-1, *cells.shape)
        for date in np.unique(first).tolist():
            np.copyto(planes, self._planes(date, cells, cell_px), where=first == date)
        joined[-1] = np.einsum("dc,dc->c", joined[:-1], joined[:-1])
        return features._replace(values=joined)

    def _planes(self, date: int, cells: Box, cell_px: int) -> Array:
        """(dimensions, rows, columns) of the change onto a date, from embeddings that are no finer than need be."""
        factor = max(one for one in FACTORS if one == 1 or one * self._archive.lattice.patch_px <= 2 * cell_px)
        lattice = self._archive.lattice.coarser(factor)
        rows_px = (np.arange(cells.top, cells.bottom) + 0.5) * cell_px
        cols_px = (np.arange(cells.left, cells.right) + 0.5) * cell_px
        box, (mean, projection) = lattice.around(rows_px, cols_px), self._projection
        signatures = embedding_store.signature(self._archive.sides(date - 1, date, box, factor))
        planes = np.ascontiguousarray(((signatures - mean) @ projection).transpose(2, 0, 1))
        return lattice.interpolated(planes, box, rows_px, cols_px)

    @cached_property
    def _projection(self) -> tuple[Array, Array]:
        """The signatures' mean, and the matrix that gives their principal components their weight."""
        samples = self._samples()
        count, mean = max(len(samples), 1), samples.sum(axis=0) / max(len(samples), 1)
        variances, axes = np.linalg.eigh((samples - mean).T @ (samples - mean) / count)
        kept = slice(-FOR_EMBEDDINGS.dimensions, None)
        scale = FOR_EMBEDDINGS.length / np.sqrt(max(variances[kept].sum(), 1e-2))
        return mean, (axes[:, kept] * scale).astype(np.float32)

    def _samples(self) -> Array:
        archive = self._archive
        boxes = {factor: archive.lattice.coarser(factor).box for factor in FACTORS}
        factor = next((one for one, box in boxes.items() if np.prod(box.shape) <= _MAX_SAMPLED_EMBEDDINGS), FACTORS[-1])
        dates = np.unique(np.linspace(1, len(archive.index_of) - 1, _MAX_SAMPLED_PAIRS).round().astype(int))
        pairs = (archive.sides(date - 1, date, boxes[factor], factor) for date in dates.tolist())
        return np.concatenate(
            [embedding_store.signature(sides)[embedding_store.on_the_ground(sides)] for sides in pairs]
        )
