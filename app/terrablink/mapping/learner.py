"""A Gaussian process for each group, whose margin is positive where the group is.

    margin = prior + sum_i weight_i * (likeness(f, f_i) + nearness(x, x_i))

Instances are positive for their own group and negative for every other. Likeness is 1 / (1 + |f - f_i|^2)^2 on the
features; it carries a click across the scene. Nearness is a Gaussian on position; it lets a click mend one
place. Likeness goes through at most `_MOST_CENTRES` instances (the Nystrom method), which bounds a tile's cost.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.mapping import training
from terrablink.mapping.describing.description import FEATURE_STEP, Description
from terrablink.mapping.describing.scenery import Scenery
from terrablink.mapping.lessons import Lessons
from terrablink.mapping.painting import UNPAINTED, outlines_of
from terrablink.mapping.training import Instance

_MOST_CENTRES = 80
_EXPLAINED = 1e-4  # an instance whose likeness the centres give to within this is no centre
_KERNEL_VALUES_AT_ONCE = 100_000  # so that they stay in the processor's cache
_MOST_SIDE_PX = 1024  # a larger scene does not make a click reach farther
_REACH_SIGMAS = 4.5
_VANISHING_SIGMAS = 6.0  # smaller values would multiply to subnormal floats, which are slow
_UNEXPLAINED_AS_NOISE = 0.2  # or the centres would be bent to fit what they cannot show


class Learner:
    def __init__(self, scenery: Scenery, lessons: Lessons) -> None:
        self.groups = lessons.taught_groups
        """The numbers of the groups that `margins` gives."""
        self._tuning = scenery.prepare().tuning
        side_px = np.sqrt(scenery.grid.width * scenery.grid.height)
        self._reach_px = self._tuning.reach * min(side_px, _MOST_SIDE_PX)
        self._outlines = outlines_of(lessons.examples, in_series=len(scenery.imagery.times) > 2)
        instances = training.instances(lessons, scenery) if len(self.groups) else []
        self._positions = np.array([(one.spot.row, one.spot.col) for one in instances]).reshape(-1, 2) + 0.5
        if instances:
            self._fit(instances)

    def _fit(self, instances: Sequence[Instance]) -> None:
        features = np.array([instance.point.features for instance in instances], float)
        noise = np.array([instance.noise for instance in instances])
        centres, basis = _centres(features)
        unexplained = np.maximum(1 - (basis**2).sum(axis=0), 0) * _UNEXPLAINED_AS_NOISE
        covariance = basis.T @ basis
        covariance += self._nearness_among_instances()
        covariance[np.diag_indices_from(covariance)] += noise + unexplained
        # The noise makes it positive definite. SciPy's solver is no quicker, and its import stays in memory.
        _, weights = cv2.solve(covariance, self._residuals(instances), flags=cv2.DECOMP_CHOLESKY)
        self._centre_factors = _factors(features[centres])
        self._centre_weights = np.linalg.solve(np.triu(basis[:, centres]), basis @ weights).T.astype(np.float32)
        self._local_weights = (self._tuning.nearness * weights.T).astype(np.float32)

    def _nearness_among_instances(self) -> Array:
        """With its weight. In a large scene few pairs are near, so only those are worked out."""
        rows, cols = (self._positions / self._reach_px).T
        squares = np.subtract.outer(rows, rows) ** 2 + np.subtract.outer(cols, cols) ** 2
        near = squares < _VANISHING_SIGMAS**2
        return self._tuning.nearness * np.exp(-0.5 * squares, out=np.zeros(near.shape), where=near)

    def _residuals(self, instances: Sequence[Instance]) -> Array:
        """(instances, groups). A click must overcome a cue's outline; a cue's own spots teach as if it had none."""
        targets = np.where(np.array([[one.spot.group] for one in instances]) == self.groups, 1.0, -1.0)
        outlined = [self._outlines.group_at(*one.spot[:2]) if one.clicked else UNPAINTED for one in instances]
        prior = self._prior(np.array([one.point.magnitude for one in instances]))
        return targets - prior[:, None] - self._outline_lift(np.array(outlined)).T

    def margins(self, described: Description) -> Array:
        """(groups, rows, columns) by cell."""
        margins = np.empty((len(self.groups), *described.cells.shape), np.float32)
        margins[:] = self._prior(described.magnitude)
        if len(self._positions):
            self._add_likeness(margins.reshape(len(margins), -1), described)
            self._add_nearness(margins, described)
        outlined = self._outlines.painted(described.cells, described.cell_px, least_px=described.cell_px**2)
        if outlined is not None:
            margins += self._outline_lift(outlined)
        return margins

    def _outline_lift(self, outlined: Array) -> Array:
        own = np.equal.outer(self.groups, outlined)
        lift = np.float32(self._tuning.outline)
        return np.where(own, lift, -lift * (outlined != UNPAINTED))

    def _add_likeness(self, margins: Array, described: Description) -> None:
        steps, squared_length = described.steps.reshape(len(described.steps), -1), described.squared_length.ravel()
        at_once = _KERNEL_VALUES_AT_ONCE // max(self._centre_factors.shape)
        terms = np.ones((len(steps) + 2, at_once), np.float32)
        for start in range(0, len(squared_length), at_once):
            some = slice(start, start + at_once)
            filled = terms[:, : len(squared_length[some])]
            filled[:-2] = steps[:, some]
            filled[-2] = squared_length[some]
            margins[:, some] += self._centre_weights @ _likeness(self._centre_factors @ filled)

    def _add_nearness(self, margins: Array, described: Description) -> None:
        cells, cell_px = described.cells, described.cell_px
        reached = cells.scaled(cell_px).grown(round(_REACH_SIGMAS * self._reach_px))
        near = ((self._positions > reached[:2]) & (self._positions < reached[2:])).all(axis=1)
        if not near.any():
            return
        rows = (np.arange(cells.top, cells.bottom) + 0.5) * cell_px
        cols = (np.arange(cells.left, cells.right) + 0.5) * cell_px
        down = self._nearness(rows, self._positions[near, 0]).astype(np.float32)
        across = self._nearness(self._positions[near, 1], cols).astype(np.float32)
        for margin, weights in zip(margins, self._local_weights[:, near], strict=True):
            margin += (down * weights) @ across

    def _nearness(self, these: Array, those: Array) -> Array:
        """Along one axis."""
        sigmas = np.minimum(abs(these[:, None] - those) / self._reach_px, _VANISHING_SIGMAS)
        return np.exp(-0.5 * sigmas**2)

    def _prior(self, magnitude: Array) -> Array:
        tuning = self._tuning
        return np.clip(tuning.prior_slope * magnitude + tuning.prior_offset, -1, tuning.prior_top)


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
