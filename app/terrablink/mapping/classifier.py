"""A Gaussian process for each group, whose margin is positive where the group is.

Each place's weight is shared among its four nodes, the nodes are blurred, and the sum is read back in the same way
(structured kernel interpolation). Rows and columns of nodes that no Gaussian reaches are left out.

    margin = prior + sum_i weight_i * (likeness(f, f_i) + nearness(x, x_i))

Instances are positive for their own group and negative for every other. Likeness is 1 / (1 + |f - f_i|^2)^2 on the
features; it carries a click across the scene. Nearness is a Gaussian on position; it lets a click mend one
place. Likeness goes through at most `_MAX_CENTRES` instances (the Nystrom method) and nearness through a lattice.
So a tile's cost is bounded, and conjugate gradients find the weights even of many thousands of instances.
"""

from collections.abc import Callable

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.mapping.features.feature_cache import FeatureCache
from terrablink.mapping.features.feature_tile import FEATURE_STEP, EpisodeLayer, FeatureTile
from terrablink.mapping.training_set import Instances, TrainingSet

_NODES_IN_A_SIGMA = 2
_REACH_NODES = 9
_GAUSSIAN = np.exp(-0.5 * (np.arange(-_REACH_NODES, _REACH_NODES + 1) / _NODES_IN_A_SIGMA) ** 2)


class KernelLattice:
    """A *field* is (rows, columns) of its nodes."""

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

    def field(self, weights: Array) -> Array:
        """The sum of a Gaussian at each place, as high as its weight."""
        shape = len(self._rows), len(self._cols)
        on_nodes = np.bincount(self._nodes.ravel(), (self._shares * weights).ravel(), shape[0] * shape[1])
        return cv2.sepFilter2D(on_nodes.reshape(shape), -1, _GAUSSIAN, _GAUSSIAN, borderType=cv2.BORDER_CONSTANT)

    def at_places(self, field: Array) -> Array:
        return np.einsum("np,np->p", field.ravel()[self._nodes], self._shares)

    def on_grid(self, fields: Array, rows_px: Array, cols_px: Array) -> Array | None:
        """(fields, rows, columns), for ascending rows and columns. None if it is 0 all over."""
        (rows, down), (cols, across) = self._between(self._rows, rows_px), self._between(self._cols, cols_px)
        near = fields[:, rows, cols]
        return down @ near @ across.T if near.any() else None

    def _between(self, nodes: Array, places_px: Array) -> tuple[slice, Array]:
        """Along one axis: the nodes around some places, and the (places, nodes) shares of those."""
        places = places_px / self._spacing_px
        around = slice(*np.searchsorted(nodes, [places[0] - 1, places[-1] + 1]))
        return around, np.maximum(1 - abs(np.subtract.outer(places, nodes[around])), 0).astype(np.float32)


_MAX_CENTRES = 80
_EXPLAINED = 1e-4  # an instance whose likeness the centres give to within this is no centre
_KERNEL_VALUES_AT_ONCE = 100_000  # so that they stay in the processor's cache
_MAX_SIDE_PX = 1024  # a larger scene does not make a click reach farther
_MAX_ITERATIONS, _TOLERANCE = 100, 0.005  # the root mean square of what the weights leave of the margins
_UNEXPLAINED_AS_NOISE = 0.2  # or the centres would be bent to fit what they cannot show
_SAME_LOOK = 0.3  # of a look's length
_CLAIMING_LIKENESS = 0.25


class Classifier:
    def __init__(
        self, scenery: FeatureCache, groups: Array, taught: TrainingSet, lift: Callable[[Instances], Array]
    ) -> None:
        """`groups` are the numbers of those that have margins. `lift` gives what cues' outlines add to some clicks'."""
        self.groups, self._tuning, self._looks = groups, scenery.prepare().tuning, taught.looks
        side_px = np.sqrt(scenery.grid.width * scenery.grid.height)
        self._lattice: KernelLattice | None = None
        self._centre_factors = np.zeros((0, 0), np.float32)
        if len(groups) and len(taught.clicks.group) + len(taught.recent_of_cues.group):
            self._fit(taught, lift, reach_px=self._tuning.reach * min(side_px, _MAX_SIDE_PX))

    def _fit(self, taught: TrainingSet, lift: Callable[[Instances], Array], reach_px: float) -> None:
        """A click must overcome a cue's outline; a cue's own spots teach as if it had none."""
        placed, older = Instances.joined([taught.clicks, taught.recent_of_cues]), taught.older_of_cues
        count, nearness = len(placed.group), self._tuning.nearness
        residuals = self._residuals(np.r_[placed.group, older.group], np.r_[placed.magnitude, older.magnitude]).T
        residuals[:, : len(taught.clicks.group)] -= lift(taught.clicks)
        features = np.r_[placed.features, older.features].astype(float)
        centres, basis = _centres(features)
        unexplained = np.maximum(1 - (basis**2).sum(axis=0), 0) * _UNEXPLAINED_AS_NOISE
        noise = np.r_[placed.noise, older.noise + nearness / older.members] + unexplained
        lattice = self._lattice = KernelLattice(placed.place + 0.5, reach_px)

        def covariance_times(weights: Array) -> Array:
            product = weights @ basis.T @ basis + noise * weights
            product[:count] += nearness * lattice.at_places(lattice.field(weights[:count]))
            return product

        roughly_solved = _woodbury(basis, noise + nearness * (np.arange(len(noise)) < count))
        weights = np.array([_solved(covariance_times, roughly_solved, its) for its in residuals])
        self._centre_factors = _factors(features[centres])
        self._centre_weights = np.linalg.solve(np.triu(basis[:, centres]), basis @ weights.T).T.astype(np.float32)
        self._fields = np.array([nearness * lattice.field(its[:count]) for its in weights], np.float32)

    def _residuals(self, group: Array, magnitude: Array) -> Array:
        """(instances, groups)."""
        return np.where(group[:, None] == self.groups, 1.0, -1.0) - self._prior(magnitude)[:, None]

    def margins(self, described: FeatureTile) -> list[Array]:
        """For each layer, (groups, its cells). Where nearness lifts a cell, it lifts only its likeliest episode."""
        margins = [self._by_likeness(layer) for layer in described.layers]
        if (near := self._by_nearness(described)) is None:
            return margins
        if len(margins) == 1:
            return [margins[0] + near]
        best = margins[0].copy()
        for layer, its in zip(described.layers, margins, strict=True):
            best[:, layer.at] = np.maximum(best[:, layer.at], its)
        for layer, its in zip(described.layers, margins, strict=True):
            its += np.where(its == best[:, layer.at], near[:, layer.at], np.minimum(near[:, layer.at], 0))
        return margins

    def _by_likeness(self, layer: EpisodeLayer) -> Array:
        margins = self._likeness_sum(layer.steps, layer.squared_length)
        margins += self._prior(layer.magnitude)
        return margins

    def _likeness_sum(self, steps: Array, squared_length: Array) -> Array:
        sums = np.zeros((len(self.groups), len(squared_length)), np.float32)
        if not len(self._centre_factors):
            return sums
        at_once = _KERNEL_VALUES_AT_ONCE // max(self._centre_factors.shape)
        terms = np.ones((len(steps) + 2, at_once), np.float32)
        for start in range(0, len(squared_length), at_once):
            some = slice(start, start + at_once)
            filled = terms[:, : len(squared_length[some])]
            filled[:-2] = steps[:, some]
            filled[-2] = squared_length[some]
            sums[:, some] = self._centre_weights @ _likeness(self._centre_factors @ filled)
        return sums

    def _by_nearness(self, described: FeatureTile) -> Array | None:
        cells, cell_px = described.cells, described.cell_px
        rows = (np.arange(cells.top, cells.bottom) + 0.5) * cell_px
        cols = (np.arange(cells.left, cells.right) + 0.5) * cell_px
        near = self._lattice.on_grid(self._fields, rows, cols) if self._lattice else None
        return None if near is None else near.reshape(len(near), -1)

    def claims(self, looks: Array) -> Array | None:
        """(groups, pixels) for the looks of pixels inside sharp changes: above 0 where only that group has the look.

        A sharp change is alike whatever its size and surroundings, which make up most of a small one's features.
        """
        taught = self._looks
        if not np.isin(taught.group, self.groups).any():
            return None
        looks, lengths = looks.astype(np.float32), (taught.features**2).sum(axis=1, keepdims=True)
        squares = lengths + np.einsum("dp,dp->p", looks, looks) - 2 * (taught.features @ looks)
        likeness = _likeness(1 + squares / (_SAME_LOOK**2 * lengths + np.float32(1e-9)))
        own = [likeness[taught.group == group].max(axis=0, initial=0) for group in self.groups]
        others = [likeness[taught.group != group].max(axis=0, initial=0) for group in self.groups]
        return np.subtract(own, others) - np.float32(_CLAIMING_LIKENESS)

    def _prior(self, magnitude: Array) -> Array:
        tuning = self._tuning
        return np.clip(tuning.prior_slope * magnitude + tuning.prior_offset, -1, tuning.prior_top)


def _woodbury(basis: Array, diagonal: Array) -> Callable[[Array], Array]:
    """What solves (basis' basis + diag(diagonal)) x = values."""
    scaled = basis / diagonal
    inner = np.linalg.inv(np.eye(len(basis)) + scaled @ basis.T)
    return lambda values: values / diagonal - inner @ (scaled @ values) @ scaled


def _solved(times: Callable[[Array], Array], roughly_solved: Callable[[Array], Array], values: Array) -> Array:
    """Preconditioned conjugate gradients. SciPy's would add a second BLAS to the window's memory."""
    solution, left = np.zeros(len(values)), values.copy()
    direction = guess = roughly_solved(left)
    for _ in range(_MAX_ITERATIONS):
        if left @ left <= _TOLERANCE**2 * len(left):
            break
        moved, agreement = times(direction), left @ guess
        step = agreement / (direction @ moved)
        solution += step * direction
        left -= step * moved
        guess = roughly_solved(left)
        direction = guess + (left @ guess) / agreement * direction
    return solution


def _likeness(one_plus_squared_distance: Array) -> Array:
    """It overwrites what it is given."""
    root = np.reciprocal(one_plus_squared_distance, out=one_plus_squared_distance)
    return np.square(root, out=root)


def _factors(centres: Array) -> Array:
    """For each centre c, the row whose product with a cell's steps, its |f|^2 and 1 gives 1 + |f - c|^2."""
    return np.c_[-2 * FEATURE_STEP * centres, np.ones(len(centres)), 1 + (centres**2).sum(axis=1)].astype(np.float32)


def _centres(features: Array) -> tuple[list[int], Array]:
    """A pivoted Cholesky factor of the instances' likeness: each centre is the one least like those before it."""
    basis = np.zeros((min(_MAX_CENTRES, len(features)), len(features)))
    squared_lengths = (features**2).sum(axis=1)
    unexplained, centres = np.ones(len(features)), list[int]()
    while len(centres) < len(basis) and unexplained.max() > _EXPLAINED:
        centre = int(unexplained.argmax())
        likeness = _likeness(1 + squared_lengths + squared_lengths[centre] - 2 * (features @ features[centre]))
        basis[len(centres)] = (likeness - basis[:, centre] @ basis) / np.sqrt(unexplained[centre])
        unexplained -= basis[len(centres)] ** 2
        centres.append(centre)
    return centres, basis[: len(centres)]
