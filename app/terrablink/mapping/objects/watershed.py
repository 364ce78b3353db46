"""Splitting a mask into the things that touch in it, by a watershed of its distance transform.

Each pixel climbs to a peak of the distance. The basins are then joined again, across the widest necks first, unless the
neck is narrow, or is a slight one along which the imagery has an edge.
"""

from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from terrablink.arrays import Array


@dataclass(frozen=True)
class WatershedParams:
    narrow_neck: float = 0.65
    slight_neck: float = 0.95
    """A neck's width, as a share of that of the thinner of the two things."""
    min_edge: float = 0.65
    """The gradient along a slight neck, where the mean nearby is 1."""


PARAMS = WatershedParams()


def split_mask(mask: Array, height: Array, gradient: Array) -> Array:
    """int32 labels from 1, with none left out. `height` is the smoothed distance from the mask's edge."""
    basins, peaks = _find_basins(mask, height)
    things, peak_of = DisjointSet(range(len(peaks))), peaks.tolist()
    for one, other, neck, edge in _list_necks(basins, height, gradient):
        lower, higher = sorted([peak_of[things[one]], peak_of[things[other]]])
        if neck > lower * (PARAMS.slight_neck if edge >= PARAMS.min_edge else PARAMS.narrow_neck):
            things.merge(one, other)
            peak_of[things[one]] = higher
    _, labels = np.unique([things[basin] for basin in range(len(peaks))], return_inverse=True)
    return labels.astype(np.int32)[basins]


def _find_basins(mask: Array, height: Array) -> tuple[Array, Array]:
    """Labels from 1 for the pixels that climb to one peak, and by label the height of that."""
    padded = np.pad(np.where(mask, height, -np.inf), 1, constant_values=-np.inf)
    heights, at = padded.ravel(), np.flatnonzero(np.pad(mask, 1))
    steps = np.array([0, -1, 1, -padded.shape[1], padded.shape[1]])
    uphill = np.searchsorted(at, at + steps[heights[at + steps[:, None]].argmax(axis=0)])
    while not np.array_equal(further := uphill[uphill], uphill):
        uphill = further
    peaks, basin_of = np.unique(uphill, return_inverse=True)
    basins = np.zeros(mask.shape, np.int32)
    basins[mask] = basin_of + 1
    return basins, np.r_[0, heights[at[peaks]]]


def _list_necks(basins: Array, height: Array, gradient: Array) -> list[tuple[int, int, float, float]]:
    """For each two basins that touch: their labels, and the greatest height and mean gradient of their border."""
    borders = []
    for here, there in (np.s_[:-1], np.s_[1:]), (np.s_[:, :-1], np.s_[:, 1:]):
        meet = (basins[here] != basins[there]) & (basins[here] > 0) & (basins[there] > 0)
        labels = np.sort([basins[here][meet], basins[there][meet]], axis=0)
        borders.append((labels, np.minimum(height[here][meet], height[there][meet]), gradient[here][meet]))
    labels, heights, gradients = (np.concatenate(columns, axis=-1) for columns in zip(*borders, strict=True))
    pairs, pair_of = np.unique(labels, axis=1, return_inverse=True)
    necks = np.zeros(pairs.shape[1])
    np.maximum.at(necks, pair_of, heights)
    weights = heights**4  # the middle of a border counts, since its ends lie on the things' own edges
    edges = np.bincount(pair_of, weights * gradients) / np.bincount(pair_of, weights)
    order = np.argsort(-necks, kind="stable")
    return list(zip(*pairs[:, order].tolist(), necks[order].tolist(), edges[order].tolist(), strict=True))
