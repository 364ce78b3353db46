"""An image model's tokens, beside the other features of each cell."""

from functools import cached_property

import numpy as np

from terrablink.arrays import Array
from terrablink.change.vision import comparing
from terrablink.change.vision.archive import Archive
from terrablink.change.vision.token_file import FACTORS
from terrablink.imagery.grid import Box
from terrablink.mapping.describing.features import Features
from terrablink.mapping.tuning import FOR_TOKENS

_MOST_SAMPLED_TOKENS = 20_000  # of a pair of dates
_MOST_SAMPLED_PAIRS = 6


class TokenRecipe:
    """Any thread may use it. Making one reads nothing."""

    def __init__(self, archive: Archive) -> None:
        self._archive = archive

    def beside(self, features: Features, cells: Box, cell_px: int, first: Array) -> Features:
        """With more dimensions. `first` has the date of each cell's change."""
        own = len(features.values) - 1
        joined = np.empty((own + FOR_TOKENS.dimensions + 1, first.size), np.float32)
        np.multiply(features.values[:own], np.float32(FOR_TOKENS.other_features), out=joined[:own])
        planes = joined[own:-1].reshape(-1, *cells.shape)
        for date in np.unique(first).tolist():
            np.copyto(planes, self._planes(date, cells, cell_px), where=first == date)
        joined[-1] = np.einsum("dc,dc->c", joined[:-1], joined[:-1])
        return features._replace(values=joined)

    def _planes(self, date: int, cells: Box, cell_px: int) -> Array:
        """(dimensions, rows, columns) of the change onto a date, from tokens that are no finer than need be."""
        factor = max(one for one in FACTORS if one == 1 or one * self._archive.lattice.patch_px <= 2 * cell_px)
        lattice = self._archive.lattice.coarser(factor)
        rows_px = (np.arange(cells.top, cells.bottom) + 0.5) * cell_px
        cols_px = (np.arange(cells.left, cells.right) + 0.5) * cell_px
        box, (mean, projection) = lattice.around(rows_px, cols_px), self._projection
        signatures = comparing.signature(self._archive.sides(date - 1, date, box, factor))
        planes = np.ascontiguousarray(((signatures - mean) @ projection).transpose(2, 0, 1))
        return lattice.interpolated(planes, box, rows_px, cols_px)

    @cached_property
    def _projection(self) -> tuple[Array, Array]:
        """The signatures' mean, and the matrix that gives their principal components their weight."""
        samples = self._samples()
        count, mean = max(len(samples), 1), samples.sum(axis=0) / max(len(samples), 1)
        variances, axes = np.linalg.eigh((samples - mean).T @ (samples - mean) / count)
        kept = slice(-FOR_TOKENS.dimensions, None)
        scale = FOR_TOKENS.length / np.sqrt(max(variances[kept].sum(), 1e-2))
        return mean, (axes[:, kept] * scale).astype(np.float32)

    def _samples(self) -> Array:
        archive = self._archive
        boxes = {factor: archive.lattice.coarser(factor).box for factor in FACTORS}
        factor = next((one for one, box in boxes.items() if np.prod(box.shape) <= _MOST_SAMPLED_TOKENS), FACTORS[-1])
        dates = np.unique(np.linspace(1, len(archive.index_of) - 1, _MOST_SAMPLED_PAIRS).round().astype(int))
        pairs = (archive.sides(date - 1, date, boxes[factor], factor) for date in dates.tolist())
        return np.concatenate([comparing.signature(sides)[comparing.on_the_ground(sides)] for sides in pairs])
