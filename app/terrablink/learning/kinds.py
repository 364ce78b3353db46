"""Each row's nearest labelled row, and how firmly that label silences it."""

import numpy as np

from terrablink.arrays import Array

RADIUS = 0.3
_DOUBT_AFTER_LABELS = 30
_STRIP = 512


class Kinds:
    def __init__(self, rows: Array, radius: float = RADIUS) -> None:
        self._columns = np.ascontiguousarray(rows.T / radius, np.float32)
        self._labelled = np.zeros(0, int)
        self.nearest = np.zeros(len(rows), int)
        """Positions in the last list of labelled rows."""
        self._squared = np.full(len(rows), np.inf, np.float32)

    def _distances(self, row: int, among: Array) -> Array:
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
            squared = self._distances(labelled[position], self._columns)
            np.copyto(self.nearest, position, where=squared < self._squared)
            np.minimum(self._squared, squared, out=self._squared)
        self._labelled = labelled.copy()

    def _reassign(self, rows: Array, labelled: Array) -> None:
        own, theirs = self._columns[:, rows], self._columns[:, labelled]
        # Less each row's own square, which is the same for all of them. Far places need the precision.
        self.nearest[rows] = ((theirs.astype(float) ** 2).sum(axis=0) - 2 * own.T.astype(float) @ theirs).argmin(axis=1)
        gap = own - theirs[:, self.nearest[rows]]
        self._squared[rows] = np.einsum("ij,ij->j", gap, gap)

    def likeness(self) -> Array:
        """From 0 to 1, to the nearest labelled row."""
        return np.exp(-0.5 * np.minimum(self._squared, 60))

    def likeness_to_labelled(self, row: int) -> Array:
        return np.exp(-0.5 * self._distances(row, self._columns[:, self._labelled]))

    def silence(self, ignored: Array) -> Array:
        """From 0 to 1 for each row, given which of the labelled rows are ignored.

        A label counts for less where wanted rows lie near it. One that no other confirms fades as
        more are given, so that its kind comes up once more and a slip cannot bury it for good.
        """
        if not ignored.any():
            return np.zeros(len(self.nearest), np.float32)
        own = self._columns[:, self._labelled]
        squares = (own**2).sum(axis=0)
        against, wanted = np.zeros((2, len(ignored)), np.float32)
        for start in range(0, len(ignored), _STRIP):
            part = slice(start, start + _STRIP)
            alike = np.exp(np.maximum(own[:, part].T @ own - 0.5 * (squares + squares[part, None]), -30))
            against[part], wanted[part] = (alike @ np.c_[ignored, ~ignored].astype(np.float32)).T
        age = np.arange(len(ignored))[::-1]
        trust = np.maximum(np.clip(2 - 2 * age / _DOUBT_AFTER_LABELS, 0, 1), np.clip(2 * (against - 1), 0, 1))
        firmness = ignored * trust * np.clip((against - 3 * wanted) / (against + wanted), 0, 1)
        return firmness.astype(np.float32)[self.nearest] * self.likeness()
