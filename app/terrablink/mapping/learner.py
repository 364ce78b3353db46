"""A Gaussian process for each group, whose margin is positive where the group is.

    margin = prior + sum_i weight_i * (likeness(f, f_i) + nearness(x, x_i))

Instances are positive for their own group and negative for every other. Likeness is 1 / (1 + |f - f_i|^2)^2 on the
features; it carries a click across the scene. Nearness is a Gaussian on position; it lets a click mend one
place. Likeness goes through at most `_MOST_CENTRES` instances (the Nystrom method) and nearness through a lattice.
So a tile's cost is bounded, and conjugate gradients find the weights even of many thousands of instances.
"""

from collections.abc import Callable

import numpy as np

from terrablink.arrays import Array
from terrablink.mapping.describing.description import FEATURE_STEP, Description, Layer
from terrablink.mapping.describing.scenery import Scenery
from terrablink.mapping.lattice import Lattice
from terrablink.mapping.training import Instances, TrainingSet

_MOST_CENTRES = 80
_EXPLAINED = 1e-4  # an instance whose likeness the centres give to within this is no centre
_KERNEL_VALUES_AT_ONCE = 100_000  # so that they stay in the processor's cache
_MOST_SIDE_PX = 1024  # a larger scene does not make a click reach farther
_MOST_ITERATIONS, _TOLERANCE = 100, 0.005  # the root mean square of what the weights leave of the margins
_UNEXPLAINED_AS_NOISE = 0.2  # or the centres would be bent to fit what they cannot show
_SAME_LOOK = 0.3  # of a look's length
_CLAIMING_LIKENESS = 0.25


class Learner:
    def __init__(
        self, scenery: Scenery, groups: Array, taught: TrainingSet, lift: Callable[[Instances], Array]
    ) -> None:
        """`groups` are the numbers of those that have margins. `lift` gives what cues' outlines add to some clicks'."""
        self.groups, self._tuning, self._looks = groups, scenery.prepare().tuning, taught.looks
        side_px = np.sqrt(scenery.grid.width * scenery.grid.height)
        self._lattice: Lattice | None = None
        self._centre_factors = np.zeros((0, 0), np.float32)
        if len(groups) and len(taught.clicks.group) + len(taught.recent_of_cues.group):
            self._fit(taught, lift, reach_px=self._tuning.reach * min(side_px, _MOST_SIDE_PX))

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
        lattice = self._lattice = Lattice(placed.place + 0.5, reach_px)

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

    def margins(self, described: Description) -> list[Array]:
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

    def _by_likeness(self, layer: Layer) -> Array:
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

    def _by_nearness(self, described: Description) -> Array | None:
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
    for _ in range(_MOST_ITERATIONS):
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
    basis = np.zeros((min(_MOST_CENTRES, len(features)), len(features)))
    squared_lengths = (features**2).sum(axis=1)
    unexplained, centres = np.ones(len(features)), list[int]()
    while len(centres) < len(basis) and unexplained.max() > _EXPLAINED:
        centre = int(unexplained.argmax())
        likeness = _likeness(1 + squared_lengths + squared_lengths[centre] - 2 * (features @ features[centre]))
        basis[len(centres)] = (likeness - basis[:, centre] @ basis) / np.sqrt(unexplained[centre])
        unexplained -= basis[len(centres)] ** 2
        centres.append(centre)
    return centres, basis[: len(centres)]
