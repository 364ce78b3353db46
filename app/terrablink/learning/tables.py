"""Tables with a row for each item: checking, scaling, ranking and sampling them, and finding neighbours."""

import numpy as np
from numpy.typing import ArrayLike

from terrablink.arrays import Array
from terrablink.errors import Error

MAX_ROWS = 2_000_000

SIGMAS_FROM_10_TO_90_PERCENT = 2.56
"""In a Gaussian. The range between those percentiles, over this, is a robust standard deviation."""

_CROWDING_NEIGHBOURS = 12
_SINGLE_KD_TREE = 4  # FLANN's number for it


def to_table(rows: ArrayLike) -> Array:
    """(rows, columns) finite floats. A flat list is one column."""
    try:
        table = np.asarray(rows, float)
    except (TypeError, ValueError) as error:
        raise Error(f"The rows must be a table of numbers, all of one length ({error}).") from error
    if table.ndim == 1:
        table = table[:, None]
    if table.ndim != 2 or not table.shape[1]:
        raise Error(f"The rows must be a table of numbers, not an array of shape {table.shape}.")
    if len(table) > MAX_ROWS:
        raise Error(f"There are {len(table):,} rows, past the limit of {MAX_ROWS:,}. Take a sample.")
    if not np.isfinite(table).all():
        row = int(np.flatnonzero(~np.isfinite(table).all(axis=1))[0])
        raise Error(f"Row {row} holds a missing or infinite value. Fill it in, or leave the row out.")
    return table


def standardise(rows: Array) -> Array:
    """Each column gets a mean of 0 and, unless it is constant, a variance of 1."""
    spread = rows.std(axis=0)
    return (rows - rows.mean(axis=0)) / np.where(spread > 0, spread, 1)


def scale_to_unit_length(vectors: Array) -> Array:
    """Along the last axis. 0 stays 0."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), np.float32(1e-9))


def find_neighbour_distances(rows: Array, count: int) -> Array:
    """(rows, count + 1): column k is the distance to the k-th nearest other row, or the farthest."""
    from scipy.spatial import KDTree

    known = min(count + 1, len(rows))
    # Exact searches stall in many dimensions, and ratios of distances do not need them.
    slack = 0.0 if rows.shape[1] <= 4 else 0.5 if rows.shape[1] <= 10 else 2.0
    found = KDTree(rows).query(rows, list(range(1, known + 1)), eps=slack, workers=-1)[0]
    return np.pad(found, [(0, 0), (0, count + 1 - known)], "edge")


def find_nearest_rows(rows: Array, count: int) -> tuple[Array, Array]:
    """(rows, count) distances and numbers of the nearest rows, each row itself among them; fewer if there are fewer.

    It is exact, and so for a few columns only. OpenCV's tree spares every detection the loading of SciPy's.
    """
    import cv2

    rows = np.ascontiguousarray(rows - rows.mean(axis=0), np.float32)
    index = cv2.flann_Index(rows, {"algorithm": _SINGLE_KD_TREE})
    numbers, squares = index.knnSearch(rows, min(count, len(rows)), params={"checks": -1})
    return np.sqrt(squares, dtype=float), numbers


def measure_crowding(places: Array, precedence: Array, radius: float) -> Array:
    """From 0 to 1: how close to each place lies one of higher precedence. It falls as a Gaussian of that radius."""
    distances, near = find_nearest_rows(places, _CROWDING_NEIGHBOURS)
    closeness = np.exp(-0.5 * (distances / radius) ** 2)
    return np.where(precedence[near] > precedence[:, None], closeness, 0).max(axis=1)


def rank_descending(values: Array) -> Array:
    """1 for the highest value. Ties go to the earlier row."""
    result = np.empty(len(values))
    result[np.argsort(-values, kind="stable")] = np.arange(1, len(values) + 1)
    return result


def rank_within(values: Array, group: Array, tier: Array | None = None) -> Array:
    """As `rank_descending`, among the rows of each group. With `tier`, the lowest tier comes first."""
    order = np.lexsort((-values, group) if tier is None else (-values, tier, group))
    result = np.empty(len(values))
    result[order] = np.arange(1, len(values) + 1) - np.searchsorted(group[order], group[order])
    return result


def choose_stride(count: int, wanted: int) -> int:
    """The step that takes roughly `wanted` of `count` items. It is odd, so as not to follow an image's columns."""
    return int(count // wanted) | 1


def space_evenly(first: int, last: int, max_count: int) -> list[int]:
    """Up to `max_count` whole numbers from `first` to `last`, both included."""
    return np.unique(np.linspace(first, last, max_count).round().astype(int)).tolist()
