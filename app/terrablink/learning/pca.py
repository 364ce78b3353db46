"""Principal component analysis, and whitening by it."""

from typing import NamedTuple

import numpy as np

from terrablink.arrays import Array


class PrincipalComponents(NamedTuple):
    """Strongest first. The sign of each axis is arbitrary."""

    axes: Array
    """(columns, components), each of length 1."""
    variances: Array
    """(components,): the mean square of the rows along each axis."""


def fit_pca(centred: Array, count: int | None = None) -> PrincipalComponents:
    """The `count` strongest components of (rows, columns), or all that there are.

    The caller subtracts whichever mean suits it. With no rows, every variance is 0.
    """
    covariance = (centred.T @ centred).astype(float) / max(len(centred), 1)
    variances, axes = np.linalg.eigh(covariance)
    return PrincipalComponents(axes[:, ::-1][:, :count], np.maximum(variances[::-1][:count], 0))


def fit_whitening(rows: Array, ridge: float, count: int | None = None) -> Array:
    """The (columns, components) matrix that gives centred rows about unit variance along each component.

    Columns are standardised first. `ridge` is added to each variance, so that a flat direction is not blown up.
    """
    spread = rows.std(axis=0)
    spread = np.where(spread > 1e-9, spread, 1)
    axes, variances = fit_pca((rows - rows.mean(axis=0)) / spread, count)
    return axes / np.sqrt(variances + ridge) / spread[:, None]
