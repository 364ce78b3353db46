"""The classifier: a Gaussian process for each group, whose *margin* is positive where the group is.

    margin = prior + sum_i weight_i * (feature_kernel(f, f_i) + spatial_weight * spatial_kernel(x, x_i))

A training row has the target 1 for its group, and -1 for every other. The feature kernel is the rational quadratic
1 / (1 + |f - f_i|^2)^2, and carries a sample across the scene. The spatial kernel is a Gaussian on position, and lets a
sample mend one place. The first goes through a few inducing points (the Nystrom method), and the second through a
lattice. So a tile's cost is bounded, and conjugate gradients find the weights even of many thousands of rows.

The prior rises with the size of the change, and `shared_classifier` lifts it where other sites have taught the like.
Groups that are grades of one thing also have a process in common: see `families`.
"""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.imagery.grid import Grid
from terrablink.mapping.families import FamilyRows
from terrablink.mapping.features.feature_cache import FEATURE_STEP, CellSample, FeatureLayer, FeatureTile
from terrablink.mapping.kernel import KernelSums, apply_kernel, choose_inducing_points
from terrablink.mapping.map_tiles import NO_GROUP
from terrablink.mapping.shared_classifier import SharedPrior
from terrablink.mapping.training_set import Prototypes, TrainingRows, TrainingSet

_MAX_ITERATIONS = 100
_TOLERANCE = 0.005  # the root mean square of what the weights may leave of the targets


@dataclass(frozen=True)
class ClassifierParams:
    """Chosen with the features' weights."""

    spatial_weight: float = 0.23
    """Beside 1 for the feature kernel."""
    spatial_sigma: float = 0.047
    """As a share of the scene's side."""
    max_side_px: int = 1024
    """A larger scene does not make a sample reach farther."""
    prior_slope: float = 0.21
    """On the change's standardised magnitude."""
    prior_offset: float = -0.6
    max_prior: float = -0.1
    """Below 0, so that no change is mapped for its size alone."""
    max_inducing_points: int = 80
    unexplained_as_noise: float = 0.2
    """The share of the variance that they leave which counts as noise, lest they be bent to fit it."""
    signature_width: float = 0.3
    """Of the kernel on the signatures of sharp changes, as a share of a signature's length."""
    min_signature_lead: float = 0.25


PARAMS = ClassifierParams()


class Classifier:
    """Making one fits it. After that any thread may use it."""

    def __init__(self, training: TrainingSet, grid: Grid, spot_bias: Array, shared: SharedPrior | None = None) -> None:
        """`spot_bias` is (groups, spots): what will be added to the margins there, and so must be overcome."""
        self.groups, self._signatures, self._shared = training.groups, training.signatures, shared
        self._rows = FamilyRows(training.groups, training.families)
        self._feature_sums: KernelSums | None = None
        self._lattice: KernelLattice | None = None
        placed = TrainingRows.concatenate([training.spots, training.recent_cues])
        if len(placed.group):
            side_px = min(np.sqrt(grid.width * grid.height), PARAMS.max_side_px)
            self._lattice = KernelLattice(placed.row_col + 0.5, PARAMS.spatial_sigma * side_px)
            self._fit(placed, training.older_cues, spot_bias, self._lattice)

    def _fit(self, placed: TrainingRows, older: Prototypes, spot_bias: Array, lattice: "KernelLattice") -> None:
        """The `older` rows have no place, so the spatial kernel is only noise to them."""
        targets = self._rows.extend(np.where(self.groups[:, None] == np.r_[placed.group, older.group], 1.0, -1.0))
        shared = np.r_[placed.shared, older.shared].T / np.float32(FEATURE_STEP)
        targets -= self._compute_prior(np.r_[placed.magnitude, older.magnitude], shared)
        targets[:, : spot_bias.shape[1]] -= self._rows.extend(spot_bias)

        features = np.r_[placed.features, older.features].astype(float)
        inducing, basis = choose_inducing_points(features, PARAMS.max_inducing_points)
        noise = np.r_[placed.noise, older.noise + PARAMS.spatial_weight / older.members]
        noise = noise + PARAMS.unexplained_as_noise * np.maximum(1 - (basis**2).sum(axis=0), 0)
        placed_count = len(placed.group)

        def multiply_by_covariance(weights: Array) -> Array:
            product = weights @ basis.T @ basis + noise * weights
            product[:placed_count] += PARAMS.spatial_weight * lattice.at_places(lattice.spread(weights[:placed_count]))
            return product

        is_placed = np.arange(len(noise)) < placed_count
        precondition = _invert_by_woodbury(basis, noise + PARAMS.spatial_weight * is_placed)
        weights = np.array([_solve(multiply_by_covariance, precondition, of_group) for of_group in targets])
        weights = weights.reshape(targets.shape)  # there may be no group

        self._feature_sums = KernelSums(features[inducing], basis[:, inducing], basis @ weights.T)
        fields = [PARAMS.spatial_weight * lattice.spread(of_group[:placed_count]) for of_group in weights]
        self._spatial_fields = np.array(fields, np.float32)

    def compute_margins(self, tile: FeatureTile) -> list[Array]:
        """For each layer, (groups, its cells)."""
        return list(map(self._rows.raise_groups, self._sum_kernels(tile)))

    def _sum_kernels(self, tile: FeatureTile) -> list[Array]:
        """The spatial kernel raises only a cell's likeliest episode."""
        margins = [self._sum_feature_kernel(layer) for layer in tile.layers]
        for layer, of_layer in zip(tile.layers, margins, strict=True):
            of_layer += self._compute_prior(layer.magnitude, layer.shared)
        if (spatial := self._sum_spatial_kernel(tile)) is None:
            return margins
        if len(margins) == 1:
            return [margins[0] + spatial]
        best = margins[0].copy()
        for layer, of_layer in zip(tile.layers, margins, strict=True):
            best[:, layer.at] = np.maximum(best[:, layer.at], of_layer)
        for layer, of_layer in zip(tile.layers, margins, strict=True):
            added = spatial[:, layer.at]
            of_layer += np.where(of_layer == best[:, layer.at], added, np.minimum(added, 0))
        return margins

    def classify_sample(self, sample: CellSample) -> tuple[Array, Array]:
        """Each cell's group, wherever it lies, and how like it is to the nearest training row."""
        margins = self._sum_feature_kernel(sample) + self._compute_prior(sample.magnitude, sample.shared)
        winners = np.vstack([np.zeros(len(sample.magnitude)), self._rows.raise_groups(margins)]).argmax(axis=0)
        likeness = np.zeros(len(winners))
        if self._feature_sums:
            likeness = self._feature_sums.measure_likeness(sample.quantised, sample.squared_length)
        return np.r_[NO_GROUP, self.groups][winners], likeness

    def _compute_prior(self, magnitude: Array, shared: Array) -> Array:
        """(cells), or (groups and families, cells) where other sites teach. `shared` is as in a `FeatureLayer`."""
        prior = np.clip(PARAMS.prior_slope * magnitude + PARAMS.prior_offset, -1, PARAMS.max_prior)
        return self._rows.extend(self._shared.lift(prior, shared)) if self._shared else prior

    def _sum_feature_kernel(self, cells: FeatureLayer | CellSample) -> Array:
        if self._feature_sums is None:
            return np.zeros((self._rows.count, len(cells.magnitude)), np.float32)
        return self._feature_sums.evaluate(cells.quantised, cells.squared_length)

    def _sum_spatial_kernel(self, tile: FeatureTile) -> Array | None:
        """(groups and families, cells), or None if no sample is near."""
        sums = self._lattice.on_grid(self._spatial_fields, *tile.cells.centres(tile.cell_px)) if self._lattice else None
        return None if sums is None else sums.reshape(len(sums), -1)

    def match_signatures(self, signatures: Array) -> Array | None:
        """(groups, pixels): margins for pixels inside sharp changes, above 0 where only that group has the signature.

        A sharp change is alike whatever its size and surroundings, which make up most of a small one's features.
        Those of other sites count as far as a pixel is like none of this site's. None if no group has a sharp change.
        """
        own, shared = self._signatures, self._shared
        is_taught_elsewhere = shared is not None and np.isin(shared.signatures.group, shared.groups).any()
        if not (is_taught_elsewhere or np.isin(own.group, self.groups).any()):
            return None
        signatures = signatures.astype(np.float32)
        leads, likeness = _compare_signatures(signatures, own, self.groups)
        if shared and is_taught_elsewhere:
            leads_elsewhere, _ = _compare_signatures(
                shared.share_signatures(signatures), shared.signatures, self.groups
            )
            leads += (1 - likeness) * leads_elsewhere * np.isin(self.groups, shared.groups)[:, None]
        return leads - np.float32(PARAMS.min_signature_lead)


def _compare_signatures(signatures: Array, taught: Prototypes, groups: Array) -> tuple[Array, Array]:
    """(groups, pixels): how much more each is like that group than like any other. And how like it is to any at all."""
    taught_squares = (taught.features**2).sum(axis=1, keepdims=True)
    squares = np.einsum("dp,dp->p", signatures, signatures)
    distances = taught_squares + squares - 2 * (taught.features @ signatures)
    similarity = apply_kernel(1 + distances / (PARAMS.signature_width**2 * taught_squares + np.float32(1e-9)))
    own = [similarity[taught.group == group].max(axis=0, initial=0) for group in groups]
    others = [similarity[taught.group != group].max(axis=0, initial=0) for group in groups]
    return np.subtract(own, others), similarity.max(axis=0, initial=0)


def _invert_by_woodbury(basis: Array, diagonal: Array) -> Callable[[Array], Array]:
    """Return what solves (basis' basis + diag(diagonal)) x = values."""
    scaled = basis / diagonal
    inner = np.linalg.inv(np.eye(len(basis)) + scaled @ basis.T)
    return lambda values: values / diagonal - inner @ (scaled @ values) @ scaled


def _solve(multiply: Callable[[Array], Array], precondition: Callable[[Array], Array], targets: Array) -> Array:
    """Preconditioned conjugate gradients. SciPy's would add a second BLAS to the window's memory."""
    solution, residual = np.zeros(len(targets)), targets.copy()
    direction = preconditioned = precondition(residual)
    for _ in range(_MAX_ITERATIONS):
        if residual @ residual <= _TOLERANCE**2 * len(residual):
            break
        product, alignment = multiply(direction), residual @ preconditioned
        step = alignment / (direction @ product)
        solution += step * direction
        residual -= step * product
        preconditioned = precondition(residual)
        direction = preconditioned + (residual @ preconditioned) / alignment * direction
    return solution


_NODES_IN_A_SIGMA = 2
_REACH_NODES = 9
_GAUSSIAN = np.exp(-0.5 * (np.arange(-_REACH_NODES, _REACH_NODES + 1) / _NODES_IN_A_SIGMA) ** 2)


class KernelLattice:
    """Sums of Gaussians around many places, by structured kernel interpolation.

    Each place's weight is shared among its four nodes, the nodes are blurred, and the sum is read back in the same way.
    Rows and columns of nodes that no Gaussian reaches are left out. A *field* has a value for each of the others.
    """

    def __init__(self, places_px: Array, sigma_px: float) -> None:
        """`places_px` are (places, 2) rows and columns. There is at least one."""
        self._spacing_px = sigma_px / _NODES_IN_A_SIGMA
        corners, fractions = np.divmod(places_px.T / self._spacing_px, 1)
        reach = np.arange(-_REACH_NODES, _REACH_NODES + 2)
        self._rows, self._cols = (np.unique(np.add.outer(np.unique(axis), reach)) for axis in corners)
        width = len(self._cols)
        upper_left = np.searchsorted(self._rows, corners[0]) * width + np.searchsorted(self._cols, corners[1])
        self._nodes = np.add.outer([0, 1, width, width + 1], upper_left)
        down, across = (np.array([1 - fraction, fraction]) for fraction in fractions)
        self._shares = (down[:, None] * across).reshape(4, -1)

    def spread(self, weights: Array) -> Array:
        """The field of a Gaussian at each place, as high as its weight."""
        shape = len(self._rows), len(self._cols)
        on_nodes = np.bincount(self._nodes.ravel(), (self._shares * weights).ravel(), shape[0] * shape[1])
        return cv2.sepFilter2D(on_nodes.reshape(shape), -1, _GAUSSIAN, _GAUSSIAN, borderType=cv2.BORDER_CONSTANT)

    def at_places(self, field: Array) -> Array:
        return np.einsum("np,np->p", field.ravel()[self._nodes], self._shares)

    def on_grid(self, fields: Array, rows_px: Array, cols_px: Array) -> Array | None:
        """(fields, rows, columns), for ascending rows and columns. None if it is 0 all over."""
        rows, down = self._interpolate(self._rows, rows_px)
        cols, across = self._interpolate(self._cols, cols_px)
        near = fields[:, rows, cols]
        return down @ near @ across.T if near.any() else None

    def _interpolate(self, nodes: Array, places_px: Array) -> tuple[slice, Array]:
        """Along one axis: the nodes around some places, and the (places, nodes) shares of those."""
        places = places_px / self._spacing_px
        around = slice(*np.searchsorted(nodes, [places[0] - 1, places[-1] + 1]))
        return around, np.maximum(1 - abs(np.subtract.outer(places, nodes[around])), 0).astype(np.float32)
