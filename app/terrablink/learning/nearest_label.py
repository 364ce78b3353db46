"""Each row's nearest labelled row, and how firmly that label silences it."""

import numpy as np

from terrablink.arrays import Array

_DOUBT_AFTER_LABELS = 30  # an unconfirmed label fades between half this many later labels and this many
_WANTED_OUTWEIGHS = 3  # one wanted row cancels this many ignored ones like it
_FAR_SQUARED = 60  # exp is slow where its result underflows
_STRIP = 512  # rows that are compared at a time


class NearestLabel:
    """Rows are scaled so that likeness falls as a unit Gaussian."""

    def __init__(self, rows: Array) -> None:
        self._columns = np.ascontiguousarray(rows.T, np.float32)
        self._labelled = np.zeros(0, int)
        self.nearest = np.zeros(len(rows), int)
        """Positions in the last list of labelled rows."""
        self._squared = np.full(len(rows), np.inf, np.float32)

    def add_rows(self, rows: Array) -> None:
        added = len(self.nearest) + np.arange(len(rows))
        self._columns = np.hstack([self._columns, np.ascontiguousarray(rows.T, np.float32)])
        self.nearest = np.pad(self.nearest, (0, len(rows)))
        self._squared = np.pad(self._squared, (0, len(rows)), constant_values=np.inf)
        for start in range(0, len(added) if len(self._labelled) else 0, _STRIP):
            self._reassign(added[start : start + _STRIP], self._labelled)

    def _square_distances(self, row: int, among: Array) -> Array:
        gap = among - self._columns[:, row, None]
        return np.einsum("ij,ij->j", gap, gap)

    def update(self, labelled: Array) -> None:
        """After an undo, only the rows that belonged to the removed labels are searched again."""
        shared = min(len(labelled), len(self._labelled))
        differ = np.flatnonzero(labelled[:shared] != self._labelled[:shared])
        kept = int(differ[0]) if len(differ) else shared
        if kept < len(self._labelled):
            orphans = np.flatnonzero(self.nearest >= kept)
            self._squared[orphans], self.nearest[orphans] = np.inf, 0
            for start in range(0, len(orphans) if kept else 0, _STRIP):
                self._reassign(orphans[start : start + _STRIP], labelled[:kept])
        for position in range(kept, len(labelled)):
            squared = self._square_distances(labelled[position], self._columns)
            np.copyto(self.nearest, position, where=squared < self._squared)
            np.minimum(self._squared, squared, out=self._squared)
        self._labelled = labelled.copy()

    def _reassign(self, rows: Array, labelled: Array) -> None:
        own, theirs = self._columns[:, rows], self._columns[:, labelled]
        # Less each row's own square, which is the same for all of them. Far places need the precision.
        self.nearest[rows] = ((theirs.astype(float) ** 2).sum(axis=0) - 2 * own.T.astype(float) @ theirs).argmin(axis=1)
        gap = own - theirs[:, self.nearest[rows]]
        self._squared[rows] = np.einsum("ij,ij->j", gap, gap)

    @property
    def likeness(self) -> Array:
        """From 0 to 1, to the nearest labelled row."""
        return np.exp(-0.5 * np.minimum(self._squared, _FAR_SQUARED))

    def compare_with_labelled(self, row: int) -> Array:
        return np.exp(-0.5 * self._square_distances(row, self._columns[:, self._labelled]))

    def spread(self, values: Array) -> Array:
        """Give each row the value of its nearest labelled row, times their likeness."""
        if not values.any():
            return np.zeros(len(self.nearest), np.float32)
        return values.astype(np.float32)[self.nearest] * self.likeness


class Silence:
    """Keeps, for each labelled row, how many ignored and how many wanted rows are like it.

    The sums are updated label by label, so one more label costs one pass over the others.
    """

    def __init__(self, rows: Array) -> None:
        self._rows = rows.astype(float)
        self._side = np.full(len(rows), -1)
        """The row of `_alike` that a labelled row counts in: 0 wanted, 1 ignored."""
        self._alike = np.zeros((2, len(rows)))

    def add_rows(self, rows: Array) -> None:
        self._rows = np.r_[self._rows, rows]
        self._side = np.pad(self._side, (0, len(rows)), constant_values=-1)
        self._alike = np.pad(self._alike, [(0, 0), (0, len(rows))])

    def weigh(self, labelled: Array, *, ignored: Array) -> Array:
        """How firmly, from 0 to 1, each labelled row silences its kind. They come oldest first.

        A label counts for less where wanted rows lie near it. One that no other confirms fades as
        more are given, so that its kind comes up once more and a slip cannot bury it for good.
        """
        self._update_sums(labelled, ignored)
        wanted, against = self._alike[:, labelled].round(9)  # so that the way to a sum leaves no trace in it
        age = np.arange(len(labelled))[::-1]
        fresh = np.clip(2 - 2 * age / _DOUBT_AFTER_LABELS, 0, 1)
        confirmed = np.clip(2 * (against - 1), 0, 1)
        undisputed = np.clip((against - _WANTED_OUTWEIGHS * wanted) / (against + wanted), 0, 1)
        return ignored * np.maximum(fresh, confirmed) * undisputed

    def _update_sums(self, labelled: Array, ignored: Array) -> None:
        side = np.full(len(self._side), -1)
        side[labelled] = ignored
        changed = side != self._side
        unchanged = np.flatnonzero(~changed & (side >= 0))
        removed, added = np.flatnonzero(changed & (self._side >= 0)), np.flatnonzero(changed & (side >= 0))
        self._alike[:, unchanged] += self._sum_likeness(unchanged, added, side) - self._sum_likeness(
            unchanged, removed, self._side
        )
        self._alike[:, added] = self._sum_likeness(added, labelled, side)
        self._side = side

    def _sum_likeness(self, rows: Array, others: Array, side: Array) -> Array:
        """(2, rows): each row's likeness to the wanted and to the ignored among `others`."""
        theirs, sums = self._rows[others], np.zeros((2, len(rows)))
        their_squares, counts_in = (theirs**2).sum(axis=1), np.array([side[others] == 0, side[others] == 1], float)
        step = _STRIP**2 // max(len(others), 1) + 1
        for start in range(0, len(rows) if len(others) else 0, step):
            own = self._rows[rows[start : start + step]]
            squared = their_squares[:, None] - 2 * theirs @ own.T + (own**2).sum(axis=1)
            sums[:, start : start + step] = counts_in @ np.exp(-0.5 * np.minimum(squared, _FAR_SQUARED))
        return sums
