"""The kernel that traces masks, in numpy, OpenCV and shapely."""

import cv2
import numpy as np
import shapely

from terrablink.arrays import Array


def outlines(step_px: int, masks: Array, corners: Array) -> list[bytes]:
    """The WKB of a valid polygon or multipolygon along the pixels' edges, for each of (masks, rows, columns).

    No mask may be empty. `corners` has the (column, row) at which each starts, and its pixels are `step_px` wide.
    """
    count, height, width = masks.shape
    pitch = height + 1
    tall = np.zeros((count * pitch + 1, width + 2), bool)  # with an empty line around each
    tall[1:].reshape(count, pitch, -1)[:, :-1, 1:-1] = masks
    points, ring_of_point, part_of_ring = _unpinched(*_rings(tall), tall.shape)
    points -= 1
    starts = np.flatnonzero(np.diff(ring_of_point, prepend=-1))
    is_hole, mask_of_ring = _doubled_areas(points, starts) < 0, points[starts, 1] // pitch
    mask_of_point = mask_of_ring[ring_of_point]
    points[:, 1] -= mask_of_point * pitch
    rings = shapely.linearrings((points * step_px + corners[mask_of_point]).astype(float), indices=ring_of_point)

    order = np.lexsort((is_hole, part_of_ring, mask_of_ring))
    parts = shapely.polygons(rings[order], indices=np.cumsum(~is_hole[order]) - 1)
    return list(shapely.to_wkb(_gathered(parts, mask_of_ring[order[~is_hole[order]]])))


def _rings(mask: Array) -> tuple[Array, Array, Array]:
    """The corners of all rings, the ring of each corner, and the part that each ring bounds.

    OpenCV traces the centres of edge pixels. At twice the size, each of those lies nearest to a pixel's corner.
    It also joins pixels that meet at a corner, which no valid polygon does, so it is given the ground around the mask.
    """
    doubled = cv2.resize((~mask).view(np.uint8), None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
    (_, *contours), hierarchy = cv2.findContours(
        doubled, cv2.RETR_TREE, cv2.CHAIN_APPROX_SIMPLE
    )  # less the acquisition
    points = (np.concatenate(contours).reshape(-1, 2).astype(np.int64) + 1) // 2
    lengths = np.array([len(contour) for contour in contours])
    ring_of_point, starts = np.repeat(np.arange(len(contours)), lengths), np.cumsum(lengths) - lengths
    fresh = (points != points[_previous(starts, len(points))]).any(axis=1)
    parents = hierarchy.reshape(-1, 4)[1:, 3] - 1
    part_of_ring = np.where(_doubled_areas(points, starts) > 0, np.arange(len(contours)), parents)
    return points[fresh], ring_of_point[fresh], part_of_ring


def _previous(starts: Array, count: int) -> Array:
    """The corner before each, in rings that begin at `starts`."""
    previous = np.arange(count) - 1
    previous[starts] = np.append(starts[1:], count) - 1
    return previous


def _doubled_areas(points: Array, starts: Array) -> Array:
    """Above 0 for a shell, and below for a hole."""
    earlier = points[_previous(starts, len(points))]
    return np.add.reduceat(earlier[:, 0] * points[:, 1] - earlier[:, 1] * points[:, 0], starts)


def _unpinched(
    points: Array, ring_of_point: Array, part_of_ring: Array, shape: tuple[int, ...]
) -> tuple[Array, Array, Array]:
    """A ring that passes a corner twice, as where a hole meets the outside, is cut there into two."""
    passes = (ring_of_point * (shape[0] + 1) + points[:, 1]) * (shape[1] + 1) + points[:, 0]
    order = np.argsort(passes, kind="stable")
    twice = np.flatnonzero(np.diff(passes[order]) == 0)
    outermost_first = twice[np.argsort(order[twice])]
    firsts, seconds = order[outermost_first], order[outermost_first + 1]
    parts_of_loops = part_of_ring[ring_of_point[firsts]]
    ring_of_point = ring_of_point.copy()
    for loop, (first, second) in enumerate(zip(firsts.tolist(), seconds.tolist(), strict=True), len(part_of_ring)):
        ring_of_point[first:second] = loop
    order = np.argsort(ring_of_point, kind="stable")
    return points[order], ring_of_point[order], np.r_[part_of_ring, parts_of_loops]


def _gathered(parts: Array, mask_of_part: Array) -> Array:
    """A shape of one part stays a plain polygon."""
    shapes = shapely.multipolygons(parts, indices=mask_of_part)
    alone = np.bincount(mask_of_part)[mask_of_part] == 1
    shapes[mask_of_part[alone]] = parts[alone]
    return shapes
