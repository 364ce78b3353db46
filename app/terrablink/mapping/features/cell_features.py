"""The feature vector of each cell's episode. Episodes of one kind lie close together in it.

The raw features are, in this order:

- up to four principal components of the before, the after and their difference, each blurred at four scales;
- three textures: each date's roughness at two scales, and how well the two dates' detail agrees;
- the size of the change, at two scales.

They are standardised, weighted, and reduced to 24 principal components. An image model adds 16 more, from its
embeddings. The weights were searched for by simulated clicks on two thirds of the labelled pairs, and those for yearly
means on one forest and one burn. docs/results.md has the results.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from terrablink.arrays import Array
from terrablink.embeddings import embedding_store
from terrablink.embeddings.embedding_store import FACTORS, EmbeddingStore
from terrablink.imagery.filters import blur_at_scales, blur_wide, fill_masked
from terrablink.imagery.grid import Box
from terrablink.learning.pca import fit_pca
from terrablink.learning.tables import choose_stride, space_evenly
from terrablink.mapping.features.time_series import EpisodeLayer

_TEXTURES, _FINE_MAGNITUDE = slice(-7, -2), -2  # their places among the raw features

_MAX_SAMPLES = 40_000
_MAX_SAMPLED_EMBEDDINGS = 20_000  # of a pair of dates
_MAX_SAMPLED_PAIRS = 6
_MIN_VARIANCE = 1e-4  # of the first component's
_MIN_SPREAD = 1e-3  # of a feature, which a flat image leaves constant
_TINY = 1e-6


@dataclass(frozen=True)
class FeatureParams:
    """A `_px` is the sigma of a Gaussian blur. A floor is a share of the scene's mean energy."""

    image_weights: tuple[float, float, float] = (0.88, 1.65, 0.72)
    """Of the before, the after and their difference."""
    component_weights: tuple[float, ...] = (1.38, 1.0, 1.05, 0.76)
    saturation_sigmas: float = 5.0
    """Beyond this a component grows no more, so that a blur does not widen a very bright or dark object."""
    fill_cells: float = 6.0
    scales_px: tuple[float, ...] = (1.0, 2.5, 6.0, 16.0)
    scale_weights: tuple[float, ...] = (0.92, 0.86, 0.52, 0.45)

    detail_px: float = 2.5
    """Detail is what this blur removes from a date's first component."""
    roughness_px: tuple[float, float] = (3.0, 8.0)
    roughness_floor: float = 0.02
    roughness_weights: tuple[float, ...] = (0.95, 0.62, 1.25, 0.82)
    """Of the before at both scales, and then of the after."""
    agreement_px: float = 5.0
    agreement_floor: float = 0.05
    agreement_weight: float = 0.95
    texture_ridge: float = 0.1
    """Of the regression that predicts the textures in coarse views."""

    difference_px: float = 1.5
    magnitude_px: tuple[float, float] = (2.0, 8.0)
    magnitude_floor: float = 0.1
    magnitude_weights: tuple[float, float] = (1.4, 1.1)

    dimensions: int = 24
    max_length: float = 2.5
    """Vectors have a mean square length of 1. All are kept under this, or no two extreme changes would match."""
    suddenness: float = 0.0
    """How far a step onto one date lies from a change between two years, in a dimension of its own."""

    embedding_dimensions: int = 16
    embedding_length: float = 0.7
    """The root mean square length of an image model's dimensions."""
    length_beside_embeddings: float = 0.7
    """That of the others then, so that all together keep a length of about 1."""


PARAMS = FeatureParams()

PARAMS_FOR_YEARLY_MEANS = replace(
    PARAMS,
    image_weights=(0.6, 0.8, 1.4),
    scales_px=(0.0, 2.5, 6.0, 16.0),
    scale_weights=(1.5, 0.4, 0.15, 0.1),
    roughness_weights=(0.3, 0.3, 0.3, 0.3),
    agreement_weight=0.4,
    magnitude_weights=(1.4, 0.3),
    suddenness=1.0,
)
"""A year's mean has little noise, so single pixels and the difference can be trusted further."""


class CellFeatures(NamedTuple):
    vectors: Array
    """(dimensions, cells), row by row."""
    squared_length: Array
    """Of each vector."""
    magnitude: Array
    """The standardised logarithm of the change's size."""
    guides: Array
    """(2, rows, columns): the after and the difference, whose edges a map should follow."""


class _Whitening(NamedTuple):
    """From an image's planes to its principal components, each with a variance of about 1."""

    matrix: Array
    offset: Array

    @classmethod
    def fit(cls, samples: Array, count: int) -> "_Whitening":
        """To (planes, cells)."""
        mean = samples.mean(axis=1, dtype=float)
        axes, variances = fit_pca(samples.T - mean, count)
        matrix = (axes / np.sqrt(variances + _MIN_VARIANCE * variances[0] + _TINY)).T
        return cls(matrix.astype(np.float32), (matrix @ mean).astype(np.float32))


class _Energies(NamedTuple):
    """Planes that are blurred into the textures and the size of the change."""

    before: Array
    after: Array
    """The square of each date's detail."""
    product: Array
    """Of the two dates' detail."""
    change: Array
    """The squared length of the difference."""


class CellFeatureModel:
    """Fitted to a sample of one scene. `cell_px` is always the side of a cell in the grid's own pixels."""

    def __init__(self, samples: Sequence[tuple[EpisodeLayer, Array]], cell_px: int, params: FeatureParams) -> None:
        """Each sample is a window, and a mask of the cells in it that count."""
        self._cell_px, self._params = cell_px, params
        layers = [layer for layer, _ in samples]
        stride = choose_stride(sum(mask.sum() for _, mask in samples), _MAX_SAMPLES)
        picks = [np.flatnonzero(mask)[::stride] for _, mask in samples]

        def gather(windows: Iterable[Array]) -> Array:
            """(planes, cells) from each window's (planes, rows, columns)."""
            flat = (planes.reshape(len(planes), -1) for planes in windows)
            return np.hstack([planes[:, at] for planes, at in zip(flat, picks, strict=True)])

        self._whitenings = [
            _Whitening.fit(gather(_images(layer)[image] for layer in layers), len(params.component_weights))
            for image in range(len(params.image_weights))
        ]
        self._weights = self._weigh_raw_features()
        energies = gather(np.stack(self._measure_energies(self._whiten(layer), cell_px)) for layer in layers)
        self._mean_energy = _Energies(*(energies.mean(axis=1) + _TINY).tolist())
        self._fit_projections(gather(self._compute_raw(self._whiten(layer), cell_px) for layer in layers))
        self.dimensions = len(self._fine_projection) - 1 + bool(params.suddenness)

    def _weigh_raw_features(self) -> Array:
        params = self._params
        of_components = [
            image_weight * component_weight * scale_weight
            for image_weight, whitening in zip(params.image_weights, self._whitenings, strict=True)
            for component_weight in params.component_weights[: len(whitening.matrix)]
            for scale_weight in params.scale_weights
        ]
        weights = [*of_components, *params.roughness_weights, params.agreement_weight, *params.magnitude_weights]
        return np.divide(weights, np.linalg.norm(weights))

    def _fit_projections(self, raw: Array) -> None:
        """To (raw features, cells). Each projection gives the feature vector, and then the magnitude."""
        raw = raw.astype(float)
        mean, spread = raw.mean(axis=1), raw.std(axis=1) + _MIN_SPREAD
        standardised = (raw.T - mean) / spread
        axes = fit_pca(standardised * self._weights, self._params.dimensions).axes
        projection = np.vstack([axes.T * self._weights, np.eye(len(raw))[_FINE_MAGNITUDE]])
        without_textures = _regress_textures(standardised, self._params.texture_ridge)
        self._mean = mean.astype(np.float32)
        self._fine_projection = (projection / spread).astype(np.float32)
        self._coarse_projection = (projection @ without_textures / spread).astype(np.float32)

    def compute(self, layer: EpisodeLayer, cell_px: int, kept: tuple[slice, slice]) -> CellFeatures:
        """The features of the `kept` cells, which lie far enough inside the layer for every blur."""
        params = self._params
        components = self._whiten(layer)
        raw = self._compute_raw(components, cell_px)[:, *kept]
        projection = self._fine_projection if cell_px == self._cell_px else self._coarse_projection
        projected = _project(projection, projection @ self._mean, raw)
        vectors, magnitude = projected[:-1].reshape(len(projected) - 1, -1), projected[-1].copy()
        squared_length = _saturate(vectors, params.max_length)
        if params.suddenness:
            suddenness = np.float32(params.suddenness) * layer.sudden[kept].ravel()
            vectors, squared_length = np.vstack([vectors, suddenness]), squared_length + suddenness**2
        before_count, after_count = (len(image) * len(params.scales_px) for image in components[:2])
        guides = raw[[before_count, before_count + after_count]]  # the first components, at the finest scale
        return CellFeatures(vectors, squared_length, magnitude, guides)

    def _whiten(self, layer: EpisodeLayer) -> list[Array]:
        """The principal components of the before, the after and the difference, with masked cells filled."""
        images = []
        for whitening, image in zip(self._whitenings, _images(layer), strict=True):
            components = _project(whitening.matrix, whitening.offset, image)
            _saturate(components.reshape(len(components), -1), self._params.saturation_sigmas)
            images.append(fill_masked(components, layer.seen, self._params.fill_cells, blur_plane=blur_wide))
        return images

    def _measure_energies(self, components: Sequence[Array], cell_px: int) -> _Energies:
        before, after, difference = components
        old, new = (image[0] - blur_wide(image[0], self._params.detail_px / cell_px) for image in (before, after))
        change = sum(blur_wide(plane, self._params.difference_px / cell_px) ** 2 for plane in difference)
        return _Energies(old * old, new * new, old * new, np.asarray(change))

    def _compute_raw(self, components: Sequence[Array], cell_px: int) -> Array:
        """(raw features, rows, columns). Each blur writes straight into its plane, which saves a copy of them all."""
        params, mean = self._params, self._mean_energy
        raw = np.empty((len(self._weights), *components[0].shape[1:]), np.float32)
        unwritten = iter(raw)

        def add_blurs(plane: Array, scales_px: Sequence[float]) -> list[Array]:
            outs = list(islice(unwritten, len(scales_px)))
            blur_at_scales(plane, [scale / cell_px for scale in scales_px], outs)
            return outs

        def add_log_blurs(energy: Array, scales_px: Sequence[float], floor: Array) -> None:
            for plane in add_blurs(energy, scales_px):
                plane += floor
                np.log(plane, out=plane)

        for plane in chain(*components):
            add_blurs(plane, params.scales_px)
        energy = self._measure_energies(components, cell_px)
        add_log_blurs(energy.before, params.roughness_px, params.roughness_floor * mean.before)
        add_log_blurs(energy.after, params.roughness_px, params.roughness_floor * mean.after)
        variances = blur_wide(energy.before, params.agreement_px / cell_px) + params.agreement_floor * mean.before
        variances *= blur_wide(energy.after, params.agreement_px / cell_px) + params.agreement_floor * mean.after
        (agreement,) = add_blurs(energy.product, [params.agreement_px])
        agreement /= np.sqrt(variances)
        add_log_blurs(energy.change, params.magnitude_px, params.magnitude_floor * mean.change)
        return raw


def _images(layer: EpisodeLayer) -> tuple[Array, Array, Array]:
    """The before, the after and their difference. Dates with other bands are compared by their mean."""
    before, after = layer.before, layer.after
    if len(before) == len(after):
        return before, after, after - before
    return before, after, (after.mean(axis=0) - before.mean(axis=0))[None]


def _regress_textures(standardised: Array, ridge: float) -> Array:
    """The matrix that replaces the textures, which coarse pixels do not show, by their regression on the rest."""
    covariance = standardised.T @ standardised / len(standardised)
    known = np.ones(len(covariance), bool)
    known[_TEXTURES] = False
    of_known = covariance[known][:, known] + ridge * np.eye(known.sum())
    matrix = np.diag(known.astype(float))
    matrix[_TEXTURES, known] = np.linalg.solve(of_known, covariance[known, _TEXTURES]).T
    return matrix


def _project(matrix: Array, offset: Array, planes: Array) -> Array:
    """matrix @ cell - offset, for each cell of (planes, rows, columns)."""
    result = np.tensordot(matrix, planes.astype(np.float32, copy=False), 1)
    result -= offset[:, None, None]
    return result


def _saturate(vectors: Array, max_length: float) -> Array:
    """Shorten (axes, count) vectors in place: short ones hardly, all to under `max_length`. Return squared lengths."""
    squared = np.einsum("ac,ac->c", vectors, vectors)
    shortening = 1 / (1 + squared / np.float32(max_length**2))
    vectors *= np.sqrt(shortening)
    return squared * shortening


class EmbeddingFeatures:
    """The dimensions that an image model adds. Any thread may use it. Making one reads nothing."""

    dimensions = PARAMS.embedding_dimensions

    def __init__(self, store: EmbeddingStore) -> None:
        self._store = store

    def append_to(self, features: CellFeatures, cells: Box, cell_px: int, first: Array) -> CellFeatures:
        """`first` has the date of each cell's change."""
        own = len(features.vectors)
        vectors = np.empty((own + self.dimensions, first.size), np.float32)
        np.multiply(features.vectors, np.float32(PARAMS.length_beside_embeddings), out=vectors[:own])
        planes = vectors[own:].reshape(-1, *cells.shape)
        for date in np.unique(first).tolist():
            np.copyto(planes, self._compute(date, cells, cell_px), where=first == date)
        return features._replace(vectors=vectors, squared_length=np.einsum("dc,dc->c", vectors, vectors))

    def _compute(self, date: int, cells: Box, cell_px: int) -> Array:
        """(dimensions, rows, columns) of the change onto a date, from embeddings that are no finer than need be."""
        factor = max(one for one in FACTORS if one == 1 or one * self._store.patch_grid.patch_px <= 2 * cell_px)
        lattice = self._store.patch_grid.coarsen(factor)
        rows_px, cols_px = cells.centres(cell_px)
        box = lattice.around(rows_px, cols_px)
        signatures = embedding_store.signature(self._store.read_sides(date - 1, date, box, factor))
        mean, projection = self._projection
        planes = np.ascontiguousarray(((signatures - mean) @ projection).transpose(2, 0, 1))
        return lattice.interpolate(planes, box, rows_px, cols_px)

    @cached_property
    def _projection(self) -> tuple[Array, Array]:
        """The mean signature, and the matrix that gives the signatures' principal components their weight."""
        samples = self._sample_signatures()
        mean = samples.sum(axis=0) / max(len(samples), 1)
        axes, variances = fit_pca(samples - mean, self.dimensions)
        scale = PARAMS.embedding_length / np.sqrt(max(variances.sum(), 1e-2))
        return mean, (axes * scale).astype(np.float32)

    def _sample_signatures(self) -> Array:
        store = self._store
        boxes = {factor: store.patch_grid.coarsen(factor).box for factor in FACTORS}
        factor = next((one for one, box in boxes.items() if np.prod(box.shape) <= _MAX_SAMPLED_EMBEDDINGS), FACTORS[-1])
        dates = space_evenly(1, len(store.index_of) - 1, _MAX_SAMPLED_PAIRS)
        pairs = (store.read_sides(date - 1, date, boxes[factor], factor) for date in dates)
        return np.concatenate(
            [embedding_store.signature(sides)[embedding_store.on_the_ground(sides)] for sides in pairs]
        )
