"""Choosing the pixels to learn from. Their number is bounded, however much has been taught."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, compress, zip_longest
from typing import NamedTuple

import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.mapping.describing.description import Point
from terrablink.mapping.describing.scenery import Scenery
from terrablink.mapping.lessons import NO_GROUP, Example, Lessons, Spot

_MOST_SPOTS = 400
_MOST_EXAMPLES = 60
_SPOT_NOISE, _INSIDE_NOISE, _OUTSIDE_NOISE = 0.02, 0.15, 0.6  # variances: how far the map may stray from each
_PX_FOR_AN_INSIDE_SPOT, _MOST_INSIDE_SPOTS = 50, 4
_INSET = 0.15  # of the side of a square of an outline's area; edges are mixed pixels
_OUTSIDE_SPOTS, _OUTSIDE_PX = 2, 6
_OVERRULING_PX = 16
_TRIES = 64
_DATES_SLACK = 1


class Instance(NamedTuple):
    spot: Spot
    point: Point
    noise: float
    clicked: bool


def instances(lessons: Lessons, scenery: Scenery) -> list[Instance]:
    """The newest spots and cues of each group, in equal shares. What lies on unseen ground teaches nothing."""
    latest = {(spot.row, spot.col): spot for spot in lessons.spots}
    spots = list(latest.values())
    found = [
        Instance(spots[at], scenery.point(spots[at].row, spots[at].col), _SPOT_NOISE, clicked=True)
        for at in _newest_in_turn([spot.group for spot in spots], _MOST_SPOTS)
    ]
    examples = lessons.examples.all
    newest = _newest_in_turn([example.peak.group for example in examples], _MOST_EXAMPLES)
    of_cues = [one for at in newest for one in _of_example(examples[at], scenery)]
    found += compress(of_cues, ~_overruled(of_cues, found))
    return [instance for instance in found if instance.point.seen]


def _overruled(instances: Sequence[Instance], clicks: Sequence[Instance]) -> Array:
    """For each, whether a click close by says otherwise. It knows better than a cue's outline."""
    theirs, clicked = (np.array([one.spot for one in some], np.int32).reshape(-1, 3) for some in (instances, clicks))
    rows, cols, groups = (np.subtract.outer(*pair) for pair in zip(theirs.T, clicked.T, strict=True))
    return ((abs(rows) <= _OVERRULING_PX) & (abs(cols) <= _OVERRULING_PX) & (groups != 0)).any(axis=1)


def _newest_in_turn(groups: Sequence[int], most: int) -> list[int]:
    members = defaultdict(list)
    for at in reversed(range(len(groups))):
        members[groups[at]].append(at)
    turns = zip_longest(*(members[group][:most] for group in sorted(members)))
    return [at for at in chain.from_iterable(turns) if at is not None][:most]


def _of_example(example: Example, scenery: Scenery) -> Iterator[Instance]:
    """An ignored cue says nothing of a change that its place shows on other dates."""
    before, after = example.dates
    for spot, noise in _example_spots(example):
        if 0 <= spot.row < scenery.grid.height and 0 <= spot.col < scenery.grid.width:
            point = scenery.point(spot.row, spot.col)
            same_change = before - _DATES_SLACK < point.first <= after + _DATES_SLACK
            if example.peak.group != NO_GROUP or same_change:
                yield Instance(spot, point, noise, clicked=False)


@lru_cache(maxsize=4 * _MOST_EXAMPLES)
def _example_spots(example: Example) -> list[tuple[Spot, float]]:
    """Its peak and some of its inside. What lies just outside a finding is, less surely, in no group."""
    outline, group = example.outline, example.peak.group
    inner = outline.buffer(-_INSET * np.sqrt(outline.area), quad_segs=2)
    count = min(int(outline.area // _PX_FOR_AN_INSIDE_SPOT), _MOST_INSIDE_SPOTS)
    inside = _scattered(outline if inner.is_empty else inner, count)
    spots = [(example.peak, _INSIDE_NOISE), *((Spot(row, col, group), _INSIDE_NOISE) for row, col in inside)]
    if group != NO_GROUP:
        around = outline.buffer(_OUTSIDE_PX, quad_segs=2).boundary
        shares = (np.arange(_OUTSIDE_SPOTS) + 0.5) / _OUTSIDE_SPOTS
        outside = shapely.get_coordinates(shapely.line_interpolate_point(around, shares, normalized=True))
        spots += [(Spot(row, col, NO_GROUP), _OUTSIDE_NOISE) for col, row in np.floor(outside).astype(int).tolist()]
    return spots


def _scattered(shape: shapely.Geometry, count: int) -> list[list[int]]:
    """Rows and columns of up to `count` pixels within a shape."""
    if not count:
        return []
    left, top, right, bottom = shape.bounds
    tries = np.random.default_rng(0).uniform((top, left), (bottom, right), (_TRIES, 2))
    within = shapely.contains_xy(shape, tries[:, 1], tries[:, 0])
    return np.floor(tries[within][:count]).astype(int).tolist()
