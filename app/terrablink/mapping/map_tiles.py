"""A box of the map of all groups, and which of its ground was seen in a period.

`clear` is (bytes, ...) uint8, with a bit for each date on which a pixel was clear. The first date is the lowest bit.
"""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np

from terrablink.arrays import Array
from terrablink.imagery.grid import Box
from terrablink.mapping.training_samples import NO_GROUP

_END_SHARE = 0.1  # of a period's length. In a dense series, one cloudy image at either end hides next to nothing.


class Period(NamedTuple):
    """Numbers of dates. A change belongs to it if it is first present from `start` to `end`."""

    start: int
    end: int
    opening: int
    closing: int
    """The last date of its first tenth, and the first of its last."""
    horizon: int
    """The last date that may be looked at."""

    @classmethod
    def of(cls, times: Sequence[datetime | None], start: int = 1, end: int | None = None) -> "Period":
        end = len(times) - 1 if end is None else end
        seconds = [time.timestamp() for time in times if time]
        moments = np.array(seconds if len(seconds) == len(times) else range(len(times)))[start - 1 : end + 1]
        slack = _END_SHARE * np.ptp(moments)
        opening = start - 2 + max(int(np.count_nonzero(moments < moments[0] + slack)), 1)
        closing = end + 1 - max(int(np.count_nonzero(moments > moments[-1] - slack)), 1)
        return cls(start, end, opening, closing, len(times) - 1)

    def as_of_its_end(self) -> "Period":
        """Dates that are added later do not change what this has seen."""
        return self._replace(horizon=self.end)

    def holds(self, first: Array) -> Array:
        return (first >= self.start) & (first <= self.end)

    def seen(self, clear: Array) -> Array:
        """Clear by its opening, on a later date of its own, and at its closing or since."""
        spanned = (_count(clear, 0, self.opening) > 0) & (_count(clear, self.closing, self.horizon) > 0)
        return spanned & (_count(clear, self.start, self.end) > 0) & (_count(clear, 0, self.end) > 1)


def no_dates_clear(date_count: int, shape: tuple[int, ...]) -> Array:
    return np.zeros((-(-date_count // 8), *shape), np.uint8)


def mark_clear(clear: Array, date: int, where: Array) -> None:
    clear[date // 8] |= where.view(np.uint8) << date % 8


def last_clear_before(clear: Array, dates: Array) -> Array:
    """For (bytes, pixels), and a date for each pixel. 0 where there is none."""
    earlier = np.zeros(len(dates), np.int16)
    for date in range(int(dates.max(initial=0))):
        earlier[(date < dates) & (_count(clear, date, date) > 0)] = date
    return earlier


def compared(clear: Array) -> Array:
    """Clear on any two dates."""
    return _count(clear, 0, 8 * len(clear) - 1) > 1


def _count(clear: Array, first: int, last: int) -> Array:
    """Of the clear dates from `first` to `last`."""
    count = np.zeros(clear.shape[1:], np.uint8 if last - first < 255 else np.uint16)
    for at in range(first // 8, last // 8 + 1):
        bits = sum(1 << date % 8 for date in range(max(first, 8 * at), min(last, 8 * at + 7) + 1))
        count += np.bitwise_count(clear[at] & np.uint8(bits))
    return count


NOT_SEEN = 255
SURE = 100
"""The sureness of a margin of 1, as at a taught spot."""


class MapTile(NamedTuple):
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
    def unseen(cls, shape: tuple[int, int], date_count: int, episodes: int = 1) -> "MapTile":
        first, last = np.zeros((2, episodes, *shape), np.int16)
        group, sureness = np.zeros((episodes, *shape), np.uint8), np.zeros(shape, np.uint8)
        return cls(group, first, last, sureness, no_dates_clear(date_count, shape))

    @classmethod
    def joined(cls, box: Box, parts: Sequence[tuple[Box, "MapTile"]], date_count: int) -> "MapTile":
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

    def each(self, change: Callable[[Array], Array]) -> "MapTile":
        return MapTile(*map(change, self))

    def part(self, where: tuple[slice, slice]) -> "MapTile":
        return self.each(lambda planes: planes[..., *where])

    def picked(self, rows: Array, cols: Array) -> "MapTile":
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
    piece: MapTile
    """With the runs in place of rows and columns, and no sureness."""
    wanted: Array
    """Whether each lies in the area of interest."""

    @classmethod
    def of(cls, box: Box, piece: MapTile, wanted: Array) -> "Runs":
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
