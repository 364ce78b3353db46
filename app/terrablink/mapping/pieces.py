"""A box of the map of all groups."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from terrablink.arrays import Array
from terrablink.imagery.grid import Box
from terrablink.mapping.lessons import NO_GROUP
from terrablink.mapping.periods import Period, no_dates_clear

NOT_SEEN = 255
SURE = 100
"""The sureness of a margin of 1, as at a taught spot."""


class Piece(NamedTuple):
    """The first three are (episodes, rows, columns): each pixel's mapped episodes in time order. `NO_GROUP` is none.

    The arrays are shared, so nobody may write to them.
    """

    group: Array
    """uint8: a group's number."""
    first: Array
    last: Array
    """int16: the numbers of the first and last dates on which it is present. The last may be `STILL`."""
    sureness: Array
    """(rows, columns) uint8: by how much the answer leads the next best."""
    clear: Array
    """(bytes, rows, columns): the clear dates, as `periods` reads them. Outside the area of interest, none."""

    @classmethod
    def unseen(cls, shape: tuple[int, int], date_count: int, episodes: int = 1) -> "Piece":
        first, last = np.zeros((2, episodes, *shape), np.int16)
        group, sureness = np.zeros((episodes, *shape), np.uint8), np.zeros(shape, np.uint8)
        return cls(group, first, last, sureness, no_dates_clear(date_count, shape))

    @classmethod
    def joined(cls, box: Box, parts: Sequence[tuple[Box, "Piece"]], date_count: int) -> "Piece":
        """Of what some others, each with its own box, share with `box`."""
        whole = cls.unseen(box.shape, date_count, max(len(part.group) for _, part in parts))
        for its_box, part in parts:
            shared = its_box.within(box)
            for here, there in zip(
                whole.part(shared.slices_in(box)), part.part(shared.slices_in(its_box)), strict=True
            ):
                here[: len(there)] = there
        return whole

    @property
    def nbytes(self) -> int:
        return sum(planes.nbytes for planes in self if any(planes.strides))

    def each(self, change: Callable[[Array], Array]) -> "Piece":
        return Piece(*map(change, self))

    def part(self, where: tuple[slice, slice]) -> "Piece":
        return self.each(lambda planes: planes[..., *where])

    def picked(self, rows: Array, cols: Array) -> "Piece":
        return self.each(lambda planes: planes[..., rows, :][..., cols])

    def began(self, period: Period, group: int) -> Array:
        """The pixels on which an episode of a group began in a period."""
        return ((self.group == group) & period.holds(self.first)).any(axis=0)

    def classes(self, period: Period, groups: Sequence[int] | None = None) -> Array:
        """Each pixel's group, `NO_GROUP` or `NOT_SEEN` in a period. Of several, it is the last that began."""
        classes = np.where(period.seen(self.clear), np.uint8(NO_GROUP), np.uint8(NOT_SEEN))
        for group, first in zip(self.group, self.first, strict=True):
            wanted = group != NO_GROUP if groups is None else np.isin(group, groups, kind="table")
            np.copyto(classes, group, where=wanted & period.holds(first))
        return classes


class Runs(NamedTuple):
    """A box as runs of like pixels, row by row. It is small enough to keep, and quick to add up."""

    box: Box
    lengths: Array
    piece: Piece
    """With the runs in place of rows and columns, and no sureness."""
    wanted: Array
    """Whether each lies in the area of interest."""

    @classmethod
    def of(cls, box: Box, piece: Piece, wanted: Array) -> "Runs":
        flat = piece.each(lambda planes: planes.reshape(*planes.shape[:-2], -1))
        starts = np.r_[True, np.diff(wanted.ravel())]
        for plane in (*flat.group, *flat.clear):
            starts[1:] |= plane[1:] != plane[:-1]
        for group, first, last in zip(flat.group, flat.first, flat.last, strict=True):
            at = np.flatnonzero(group)
            starts[at] |= (first[at] != first[at - 1]) | (last[at] != last[at - 1])
        at = np.flatnonzero(starts)
        lengths = np.diff(at, append=wanted.size).astype(np.int32)
        return cls(box, lengths, flat.each(lambda planes: planes[..., at]), wanted.ravel()[at])

    @property
    def nbytes(self) -> int:
        return self.lengths.nbytes + self.piece.nbytes + self.wanted.nbytes

    def spread(self, values: Array) -> Array:
        """(rows, columns), from a value for each run."""
        return np.repeat(values, self.lengths).reshape(self.box.shape)

    def summed(self, plane: Array) -> Array:
        """For each run, from (rows, columns)."""
        return np.add.reduceat(plane.ravel(), np.cumsum(self.lengths) - self.lengths)
