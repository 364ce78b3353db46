"""Classing every row of a table from a few labelled ones, by kernel ridge regression on one-hot targets.

The Gaussian kernel is approximated on a fixed set of landmark rows (Nyström). So after the first fit, a new label costs
one small solve and one product, however many rows there are.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from terrablink.arrays import Array
from terrablink.learning.tables import space_evenly

_LEAST_EIGENVALUE = 1e-5


@dataclass(frozen=True)
class GraderParams:
    length_scale: float = 2
    """Of the kernel, as a root mean square over the standardised columns."""
    ridge: float = 0.1
    rarity_power: float = 0.25
    """A class's votes are divided by this power of its share of the labels. Otherwise rare ones are undercounted."""
    max_deviations: float = 4
    """A standardised value is clipped here, so that one odd row is not far from everything."""
    landmarks: int = 128


PARAMS = GraderParams()


class Grades(NamedTuple):
    classes: Array
    """Of every row."""
    margins: Array
    """By how much each row's class leads the next. It is about 1 where there is no doubt."""
    left_out_right: int
    """How many of the labelled rows get their own class from the others alone."""


class _Votes(NamedTuple):
    known: Array
    """The classes. The other arrays go by their positions here."""
    own: Array
    """Each labelled row's."""
    weights: Array
    of_all: Array
    """(classes, rows)"""
    left_out: Array
    """(labelled rows, classes), each from the others alone."""


class Grader:
    def __init__(self, rows: Array) -> None:
        standard = (rows - rows.mean(axis=0)) / (rows.std(axis=0) + 1e-6)
        scale = PARAMS.length_scale * rows.shape[1] ** 0.5
        points = (standard.clip(-PARAMS.max_deviations, PARAMS.max_deviations) / scale).astype(np.float32)
        landmarks = space_evenly(0, len(rows) - 1, PARAMS.landmarks)
        squares = (points**2).sum(axis=1)
        kernel = np.exp(points @ points[landmarks].T - (squares[:, None] + squares[landmarks]) / 2)
        values, vectors = np.linalg.eigh(kernel[landmarks].astype(float))
        kept = values > _LEAST_EIGENVALUE
        self._basis = kernel @ (vectors[:, kept] / np.sqrt(values[kept])).astype(np.float32)

    def _vote(self, labelled: Array, classes: Array) -> _Votes:
        known, own = np.unique(classes, return_inverse=True)
        targets, basis = np.eye(len(known))[own], self._basis[labelled].astype(float)
        solved = np.linalg.solve(basis.T @ basis + PARAMS.ridge * np.eye(basis.shape[1]), basis.T)
        votes = (solved @ targets).T.astype(np.float32) @ self._basis.T
        weights = targets.mean(axis=0) ** -PARAMS.rarity_power
        leverage = np.einsum("ij,ji->i", basis, solved)[:, None]
        left_out = weights * (votes[:, labelled].T - leverage * targets) / (1 - leverage)
        votes *= weights[:, None]
        return _Votes(known, own, weights, votes, left_out)

    def predict(self, labelled: Array, classes: Array) -> Grades:
        """From the positions of some rows, and their classes."""
        known, own, weights, votes, left_out = self._vote(labelled, classes)
        best, everyone = votes.argmax(axis=0), np.arange(len(self._basis))
        leading = votes[best, everyone]
        votes[best, everyone] = 0
        margins = (leading - votes.max(axis=0)) / weights[best]
        return Grades(known[best], margins, int((left_out.argmax(axis=1) == own).sum()))

    def find_rivals(self, labelled: Array, classes: Array) -> tuple[Array, Array]:
        """For each labelled row, from the others alone: its likeliest other class, and by how much that leads its own.

        With only one class there is no rival, which is -1, and the lead is greatest for the least typical row.
        """
        known, own, weights, _, left_out = self._vote(labelled, classes)
        everyone = np.arange(len(own))
        own_votes = left_out[everyone, own]
        if len(known) == 1:
            return np.full(len(own), -1), -own_votes
        left_out[everyone, own] = -np.inf
        rival = left_out.argmax(axis=1)
        return known[rival], (left_out[everyone, rival] - own_votes) / weights[rival]
