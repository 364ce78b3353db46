"""What an analyst has taught, in the grid's pixels. Groups have numbers from 1, and dates from 0."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.change.change_dates import STILL

NO_GROUP = 0
MAX_GROUPS = 254
ANY_DATE = -1


class PointSample(NamedTuple):
    row: int
    col: int
    group: int
    on: int = ANY_DATE
    """The date that the analyst was looking at, which says which of the pixel's episodes is meant."""
    until: int = STILL
    """The last date that there was. A lesson says nothing of what began later."""


class ForcedPolygon(NamedTuple):
    """A forced polygon. Its dates are as a spot's."""

    shape: shapely.Geometry
    group: int
    on: int = ANY_DATE
    until: int = STILL


class CueSample(NamedTuple):
    """A labelled cue."""

    outline: shapely.Geometry
    peak: PointSample
    dates: tuple[int, int]
    """Its first date and the last on which it grew. Between two periods, the first and last on which it may begin."""
    lasted: bool = True
    drawn: bool = False
    """Its outline is the analyst's own."""


@dataclass(frozen=True, eq=False)
class CueSamples:
    """While the labels stay as they are, so does this object, and what was worked out from it is used again."""

    all: tuple[CueSample, ...] = ()


NO_EXAMPLES = CueSamples()


class MinPatch(NamedTuple):
    amount: float = 0.0
    in_metres: bool = False
    """Square metres, or else pixels."""


@dataclass(frozen=True, eq=False)
class TrainingSamples:
    """Each kind is listed oldest first. Where two contradict each other, the later holds."""

    group_count: int
    spots: tuple[PointSample, ...] = ()
    examples: CueSamples = NO_EXAMPLES
    forced: tuple[ForcedPolygon, ...] = ()
    least_patch: MinPatch = MinPatch()  # noqa: RUF009 (a tuple)

    @cached_property
    def spot_table(self) -> Array:
        """(spots, fields)."""
        return np.fromiter(chain.from_iterable(self.spots), int).reshape(-1, len(PointSample._fields))

    @cached_property
    def taught_groups(self) -> Array:
        """Those of which a spot or a cue shows an instance. The others hold only what is forced."""
        groups = {spot.group for spot in self.spots} | {example.peak.group for example in self.examples.all}
        return np.array(sorted(groups - {NO_GROUP}), np.uint8)
