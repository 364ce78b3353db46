"""Splitting tiles by place, so that none that is held out touches one that is trained on."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from terrablink.arrays import Array
from terrablink.imagery.grid import Box, Grid

Half = Literal["train", "val", "buffer"]

VALIDATION_SHARE = 0.2

_TOUCH_SLACK = 1.05
_EARTH_RADIUS_M = 6_371_000
_SITES_APART = 1e9


class TilePlace(NamedTuple):
    """A ball round a tile, in a space that all sites share."""

    centre: tuple[float, ...]
    radius: float

    @classmethod
    def of(cls, box: Box, grid: Grid, site_number: int) -> "TilePlace":
        """A site that is not on the Earth lies far from every other."""
        cols, rows = np.array([box.middle_px, (box.left, box.top), (box.right, box.top)]).T
        if grid.on_earth:
            lon, lat = np.radians(grid.to_lon_lat(cols, rows))
            points = _EARTH_RADIUS_M * np.c_[np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]
        else:
            points = np.c_[cols, rows, np.full(len(cols), _SITES_APART * (1 + site_number))]
        return cls(tuple(points[0]), float(np.linalg.norm(points[1:] - points[0], axis=1).max()))


def split_by_place(places: Sequence[TilePlace]) -> list[Half]:
    """Whole clusters of touching tiles are held out if they can be, and otherwise one end of the largest.

    The tiles that then touch that end are a buffer, in neither half. Too few to part are all for training.
    """
    centres, radii = np.array([one.centre for one in places]), np.array([one.radius for one in places])
    touching = _find_touching(centres, radii)
    _, cluster = connected_components(touching, directed=False)
    wanted = max(round(VALIDATION_SHARE * len(places)), 1)
    held_out = _hold_out_clusters(cluster, wanted)
    if 2 * held_out.sum() < wanted:
        largest = np.flatnonzero(cluster == np.bincount(cluster).argmax())
        held_out[largest[_mask_end(centres[largest], wanted - int(held_out.sum()))]] = True
    is_buffer = (touching @ held_out > 0) & ~held_out
    if (held_out | is_buffer).all():
        return ["train"] * len(places)
    return np.select([held_out, is_buffer], ["val", "buffer"], "train").tolist()


def _find_touching(centres: Array, radii: Array) -> coo_array:
    pairs = KDTree(centres).query_pairs(2 * _TOUCH_SLACK * radii.max(), output_type="ndarray")
    one, other = pairs.T
    pairs = pairs[np.linalg.norm(centres[one] - centres[other], axis=1) <= _TOUCH_SLACK * (radii[one] + radii[other])]
    both_ways = np.r_[pairs, pairs[:, ::-1]]
    return coo_array((np.ones(len(both_ways)), tuple(both_ways.T)), shape=(len(centres), len(centres)))


def _hold_out_clusters(cluster: Array, wanted: int) -> Array:
    """In an order that looks random and is the same every time."""
    sizes, chosen = np.bincount(cluster), list[int]()
    for number in np.random.default_rng(0).permutation(len(sizes)):
        if sizes[number] <= 2 * wanted and wanted > 0 and sizes[number] < len(cluster) - sizes[chosen].sum():
            chosen.append(number)
            wanted -= sizes[number]
    return np.isin(cluster, chosen)


def _mask_end(centres: Array, count: int) -> Array:
    """At least `count` tiles at one end of a cluster's length. All dates of a square go together."""
    offsets = centres - centres.mean(axis=0)
    farthest = offsets[np.linalg.norm(offsets, axis=1).argmax()]
    along = (offsets * farthest).sum(axis=1)
    return np.asarray(along >= np.sort(along)[-min(count, len(along))])
