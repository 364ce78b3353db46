"""Changes through a series: whether each lasted, and one cue for each event."""

import warnings
from collections.abc import Sequence
from functools import partial

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.change import features
from terrablink.change.cues import Change
from terrablink.change.pair import MOST_PLANES, planes_of
from terrablink.change.planning import Planner
from terrablink.imagery.grid import Box
from terrablink.progress import Progress

WINDOW = 16
"""How many dates on each side of a change tell whether it lasted."""

_SURROUND_PX = 24
_PASSING_WEIGHT = 0.25  # a ship is a change too, so what passes is moved down and not dropped
_UNKNOWN = 0.5


def _contrasts(planner: Planner, index: int, points: Array) -> Array:
    """(points, SLOTS): how each point's 3 x 3 pixels differ from their surroundings. NaN where hidden."""
    look, found = planner.looks[index], planner.radiometry(index)
    if found is None:
        return np.full((len(points), features.SLOTS), np.nan)
    low, high = points.min(axis=0).tolist(), (points.max(axis=0) + 1).tolist()
    box = Box(*low, *high).grown(_SURROUND_PX)
    pixels = planner.stack.read(look.frame, box, look.bands)
    rows, cols = (points - box[:2]).T
    clear, logs = pixels.clear.astype(np.float32), found[0].logarithm(planes_of(pixels.values))
    sums = []
    for plane in [clear, *(logs * clear)]:
        t = cv2.integral(plane, sdepth=cv2.CV_64F)
        sums.append(
            [
                t[rows + r + 1, cols + r + 1] - t[rows - r, cols + r + 1] - t[rows + r + 1, cols - r] + t[rows - r, cols - r]
                for r in (1, _SURROUND_PX)
            ]
        )
    counts, totals = np.array(sums[0]), np.array(sums[1:])
    means = totals / np.where(counts[0] > 8.5, counts, np.nan)
    most = min(MOST_PLANES, max(len(other.bands) for other in planner.looks))
    return (features.slot_mixing(len(means), most) @ (means[:, 0] - means[:, 1])).T


def follow(planner: Planner, changes: Sequence[Change], progress: Progress) -> None:
    """Look at each change's place on the dates around it, and set `lasted` and `weight`."""
    if len(planner.looks) < 3 or not changes:
        return
    order = {look.frame.id: index for index, look in enumerate(planner.looks)}
    before, after = (np.array([order[getattr(c, side)] for c in changes]) for side in ("before", "after"))
    points = np.array([(change.row, change.col) for change in changes])
    side = 1024 if len(planner.looks[0].bands) <= 16 else 256
    tile = points[:, 0] // side * 100_000 + points[:, 1] // side
    # Slot 0 is the change's own date on that side, and the rest run away from it in time.
    earlier, later = np.full((2, len(changes), WINDOW, features.SLOTS), np.nan, np.float32)
    for index in range(len(planner.looks)):
        progress("Following changes through time", index / len(planner.looks))
        back, forward = before - index, index - after
        wanted = np.flatnonzero(((back >= 0) & (back < WINDOW)) | ((forward >= 0) & (forward < WINDOW)))
        if not len(wanted):
            continue
        planner.radiometry(index)  # it uses the pool, so not from within it
        parts = [wanted[tile[wanted] == one] for one in np.unique(tile[wanted])]
        found = planner.each(partial(_contrasts, planner, index), [points[part] for part in parts])
        at, values = np.concatenate(parts), np.concatenate(found)
        for trace, steps in ((earlier, back[at]), (later, forward[at])):
            trace[at[steps >= 0], steps[steps >= 0]] = values[steps >= 0]
    for change, persistence in zip(changes, _persistence(earlier, later).tolist(), strict=True):
        known = not np.isnan(persistence)
        change.lasted = persistence > 0.5 if known else None
        change.weight = _PASSING_WEIGHT + (1 - _PASSING_WEIGHT) * (persistence if known else _UNKNOWN)
        vector = np.frombuffer(change.features, np.float32).copy()
        vector[features.PERSISTENCE] = 2 * persistence - 1 if known else 0
        change.features = vector.tobytes()


def _persistence(earlier: Array, later: Array) -> Array:
    """From 0 to 1: how cleanly the change parts all the looks before it from all those after.

    NaN where no later look has been clear, unless the earlier ones show it to be a return to the usual.
    """
    jump = later[:, 0] - earlier[:, 0]
    with warnings.catch_warnings(action="ignore"):  # of places that were never clear
        direction = jump / (jump**2).sum(axis=1, keepdims=True)
        # 0 is like the date before the change, and 1 like the date after.
        was, became = (np.einsum("cts,cs->ct", trace - earlier[:, :1], direction) for trace in (earlier, later))
        usual, since = np.nanmedian(was, axis=1), np.nanmedian(became[:, 1:], axis=1)
        middle = (usual + since)[:, None] / 2
        sides = np.c_[np.where(np.isnan(was), np.nan, was < middle), np.where(np.isnan(became), np.nan, became > middle)]
        agreement = np.nanmean(sides, axis=1)
    persistence = np.clip((since - usual - 0.2) / 0.5, 0, 1) * np.clip((agreement - 0.6) / 0.3, 0, 1)
    return np.where(usual > 0.7, 0, persistence)


def one_per_event(changes: Sequence[Change], order: dict[str, int]) -> list[Change]:
    """Drop what another cue at the same place already stands for.

    That is the return after a passing change, the next stage of a gradual one, and the part that
    cloud hid until a later date. `order` gives each frame's place in time.
    """
    import shapely

    if len({change.after for change in changes}) < 2:
        return list(changes)
    shapes = shapely.buffer(shapely.convex_hull([shapely.MultiPoint(c.corners) for c in changes]), 1, quad_segs=1)
    peaks = shapely.STRtree(shapely.points([(change.col + 0.5, change.row + 0.5) for change in changes]))
    before, after = (np.array([order[getattr(c, side)] for c in changes]) for side in ("before", "after"))
    scores = np.array([change.score for change in changes])
    lasted = np.array([bool(change.lasted) for change in changes])
    direction = features.directions(np.stack([np.frombuffer(c.features, np.float32) for c in changes]))
    settled, kept = np.zeros(len(changes), bool), []
    for at in np.argsort(-scores, kind="stable"):
        if settled[at]:
            continue
        near = peaks.query(shapes[at], "intersects")
        near = near[~settled[near] & (after[near] != after[at])]
        alike = direction[near] @ direction[at]
        adjoining = (before[near] <= after[at]) & (after[near] >= before[at])
        one_step = lasted[near] & lasted[at] & (abs(after[near] - after[at]) <= WINDOW) & (alike > 0)
        # What lasted is no return; and two changes that each lasted, in opposite directions, are two events.
        same = (adjoining & ((alike > 0) | ~(lasted[near] & lasted[at]))) | one_step
        arrivals = near[same & (alike < -0.5) & (after[near] < after[at]) & (scores[near] > 0.4 * scores[at])]
        chosen = arrivals[scores[arrivals].argmax()] if len(arrivals) and not lasted[at] else at
        settled[near[same]] = settled[at] = True
        kept.append(changes[chosen])
    return kept
