"""A Gaussian process for each group, whose margin is positive where the group is.

    margin = prior + sum_i weight_i * (likeness(f, f_i) + nearness(x, x_i))

Instances are positive for their own group and negative for every other. Likeness is 1 / (1 + |f - f_i|^2)^2 on the
features; it carries a click across the scene. Nearness is a Gaussian on position; it lets a click mend one
place. Likeness goes through at most `_MOST_CENTRES` instances (the Nystrom method), which bounds a tile's cost.

Older instances come condensed, and so have no place. What likeness leaves wrong at each older click is mended by
nearness alone, on a lattice, which bounds that cost too.
"""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.change.pair import blur
from terrablink.mapping.describing.description import FEATURE_STEP, Description, Layer
from terrablink.mapping.describing.scenery import Scenery
from terrablink.mapping.training import Instances, TrainingSet

_MOST_CENTRES = 80
_EXPLAINED = 1e-4  # an instance whose likeness the centres give to within this is no centre
_KERNEL_VALUES_AT_ONCE = 100_000  # so that they stay in the processor's cache
_MOST_SIDE_PX = 1024  # a larger scene does not make a click reach farther
_REACH_SIGMAS = 4.5
_VANISHING_SIGMAS = 6.0  # smaller values would multiply to subnormal floats, which are slow
_UNEXPLAINED_AS_NOISE = 0.2  # or the centres would be bent to fit what they cannot show
_NODES_IN_A_REACH = 2
_SAME_LOOK = 0.3  # of a look's length
_CLAIMING_LIKENESS = 0.25


class _Mends(NamedTuple):
    """The terms of nearness."""

    positions: Array
    weights: Array
    """(groups, positions)."""


class Learner:
    def __init__(
        self, scenery: Scenery, groups: Array, taught: TrainingSet, lift: Callable[[Instances], Array]
    ) -> None:
        """`groups` are the numbers of those that have margins. `lift` gives what cues' outlines add to some clicks'."""
        self.groups, self._tuning, self._looks = groups, scenery.prepare().tuning, taught.looks
        side_px = np.sqrt(scenery.grid.width * scenery.grid.height)
        self._reach_px = self._tuning.reach * min(side_px, _MOST_SIDE_PX)
        self._mends = _Mends(np.zeros((0, 2)), np.zeros((len(groups), 0), np.float32))
        self._centre_factors = np.zeros((0, 0), np.float32)
        if len(groups) and len(taught.recent_clicks.group) + len(taught.recent_of_cues.group):
            self._fit(taught, lift)

    def _fit(self, taught: TrainingSet, lift: Callable[[Instances], Array]) -> None:
        """A click must overcome a cue's outline; a cue's own spots teach as if it had none."""
        recent, older = Instances.joined([taught.recent_clicks, taught.recent_of_cues]), taught.older
        placed, positions = slice(len(recent.group)), recent.place + 0.5
        residuals = self._residuals(np.r_[recent.group, older.group], np.r_[recent.magnitude, older.magnitude])
        residuals[: len(taught.recent_clicks.group)] -= lift(taught.recent_clicks).T
        features = np.r_[recent.features, older.features].astype(float)
        centres, basis = _centres(features)
        unexplained = np.maximum(1 - (basis**2).sum(axis=0), 0) * _UNEXPLAINED_AS_NOISE
        nearness = self._tuning.nearness * self._nearness_between(positions, positions)
        noise = np.r_[recent.noise, older.noise + self._tuning.nearness / older.members] + unexplained
        covariance = basis.T @ basis + np.diag(noise)
        covariance[placed, placed] += nearness
        weights = _solved(covariance, residuals)
        self._centre_factors = _factors(features[centres])
        self._centre_weights = np.linalg.solve(np.triu(basis[:, centres]), basis @ weights).T.astype(np.float32)
        self._mends = _Mends(positions, (self._tuning.nearness * weights[placed].T).astype(np.float32))
        if len(taught.older_clicks.group):
            self._mend_older(taught.older_clicks, lift(taught.older_clicks), nearness + np.diag(noise[placed]))

    def _mend_older(self, clicks: Instances, lift: Array, covariance: Array) -> None:
        """The recent instances, whose `covariance` is given, then take back whatever that does at their places."""
        left = self._residuals(clicks.group, clicks.magnitude).T - lift
        left -= self._likeness_sum(clicks.features.T / FEATURE_STEP, (clicks.features**2).sum(axis=1))
        older, recent = self._on_a_lattice(clicks, left), self._mends
        disturbed = self._nearness_between(recent.positions, older.positions) @ older.weights.T
        weights = np.c_[recent.weights - self._tuning.nearness * _solved(covariance, disturbed).T, older.weights]
        self._mends = _Mends(np.r_[recent.positions, older.positions], weights.astype(np.float32))

    def _on_a_lattice(self, clicks: Instances, residuals: Array) -> _Mends:
        """Terms whose sum is about the mean of the residuals nearby: one for each square that holds a click."""
        squares = (clicks.place * (_NODES_IN_A_REACH / self._reach_px)).astype(int) + 3 * _NODES_IN_A_REACH
        shape = squares.max(axis=0) + 3 * _NODES_IN_A_REACH + 1
        nodes, node_of, counts = np.unique(np.ravel_multi_index(squares.T, shape), False, True, True)
        positions = np.stack([np.bincount(node_of, axis + 0.5) / counts for axis in clicks.place.T], axis=1)
        crowd = np.zeros(shape, np.float32)
        crowd.flat[nodes] = counts
        density = blur(crowd, _NODES_IN_A_REACH).flat[nodes] * 2 * np.pi * _NODES_IN_A_REACH**2
        return _Mends(positions, np.stack([np.bincount(node_of, one) for one in residuals]) / density)

    def _nearness_between(self, these: Array, those: Array) -> Array:
        """In a large scene few pairs are near, so only those are worked out."""
        (rows, cols), (other_rows, other_cols) = ((some / self._reach_px).T for some in (these, those))
        squares = np.subtract.outer(rows, other_rows) ** 2 + np.subtract.outer(cols, other_cols) ** 2
        return np.exp(-0.5 * squares, out=np.zeros(squares.shape), where=squares < _VANISHING_SIGMAS**2)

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
        cells, cell_px, (positions, weights) = described.cells, described.cell_px, self._mends
        reached = cells.scaled(cell_px).grown(round(_REACH_SIGMAS * self._reach_px))
        near = ((positions > reached[:2]) & (positions < reached[2:])).all(axis=1)
        if not near.any():
            return None
        rows = (np.arange(cells.top, cells.bottom) + 0.5) * cell_px
        cols = (np.arange(cells.left, cells.right) + 0.5) * cell_px
        down, across = self._nearness(rows, positions[near, 0]), self._nearness(positions[near, 1], cols)
        return np.stack([((down * its) @ across).ravel() for its in weights[:, near]])

    def _nearness(self, these: Array, those: Array) -> Array:
        """Along one axis."""
        sigmas = np.minimum(
            abs(these[:, None] - those).astype(np.float32) / np.float32(self._reach_px), _VANISHING_SIGMAS
        )
        return np.exp(-0.5 * sigmas**2)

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


def _solved(covariance: Array, values: Array) -> Array:
    """The noise makes it positive definite. SciPy's solver is no quicker, and its import stays in memory."""
    return cv2.solve(covariance, values.astype(float), flags=cv2.DECOMP_CHOLESKY)[1]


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
