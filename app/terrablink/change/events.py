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

WINDOW = 32
"""How many dates on each side of a change tell whether it lasted."""

_SURROUND_PX = 24
_CACHE_BYTES = 96 << 20  # each date is read just once here
_LATER_LOOKS = 5
_LEAST_WEIGHT = 0.15  # a ship is a change too, so what passes is moved down and not dropped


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
                t[rows + r + 1, cols + r + 1]
                - t[rows - r, cols + r + 1]
                - t[rows + r + 1, cols - r]
                + t[rows - r, cols - r]
                for r in (1, _SURROUND_PX)
            ]
        )
    counts, totals = np.array(sums[0]), np.array(sums[1:])
    means = totals / np.where(counts[0] > 3.5, counts, np.nan)
    most = min(MOST_PLANES, max(len(other.bands) for other in planner.looks))
    return (features.slot_mixing(len(means), most) @ (means[:, 0] - means[:, 1])).T


def follow(planner: Planner, changes: Sequence[Change], progress: Progress) -> None:
    """Look at each change's place on the dates around it, and set `lasted` and `weight`."""
    if len(planner.looks) < 3 or not changes:
        return
    planner.stack.cache.resize(_CACHE_BYTES)
    order = {look.frame.id: index for index, look in enumerate(planner.looks)}
    before, after = (np.array([order[getattr(c, side)] for c in changes]) for side in ("before", "after"))
    points = np.array([(change.row, change.col) for change in changes])
    side = 1024 if len(planner.looks[0].bands) <= 16 else 256
    tile = points[:, 0] // side * 100_000 + points[:, 1] // side
    # Slot 0 is the change's own date on that side, and the rest run away from it in time.
    earlier, later = np.full((2, len(changes), WINDOW, features.SLOTS), np.nan, np.float16)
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
    for change, lasted, evidence in zip(changes, *(v.tolist() for v in _persistence(earlier, later)), strict=True):
        change.lasted = None if np.isnan(lasted) else bool(lasted)
        change.weight = _LEAST_WEIGHT + (1 - _LEAST_WEIGHT) * evidence
        vector = np.frombuffer(change.features, np.float32).copy()
        vector[features.PERSISTENCE] = 0 if np.isnan(lasted) else 2 * lasted - 1
        change.features = vector.tobytes()


def _persistence(earlier: Array, later: Array) -> tuple[Array, Array]:
    """Whether each change lasted (1, 0, or NaN for unknown), and the evidence for a real event, from 0 to 1.

    The evidence is the gap between the next few clear looks and nearly all earlier ones, along
    the change's own direction, against how much the place used to vary. Cloud leaves no gap, and
    neither does what the seasons have brought before.
    """
    with warnings.catch_warnings(action="ignore"):  # of places that were never clear
        jump = later[:, 0].astype(np.float32) - earlier[:, 0]
        direction = jump / np.linalg.norm(jump, axis=1, keepdims=True)
        was, became = (np.einsum("cts,cs->ct", trace, direction) for trace in (earlier, later))
        next_clear = np.argsort(np.isnan(became[:, 1:]), axis=1, kind="stable")[:, :_LATER_LOOKS]
        since = np.take_along_axis(became[:, 1:], next_clear, axis=1)
        looks_before, looks_since = np.isfinite(was).sum(axis=1), np.isfinite(since).sum(axis=1)
        # It lasted if the next two looks keep a good part of it, and it was no return to the usual. Cuts regrow.
        kept = np.fmin(since[:, 0], since[:, 1]) > 0.65 * was[:, 0] + 0.35 * became[:, 0]
        lasted = np.where(looks_since > 0, kept & (_quantile(was, 0.5) < (was[:, 0] + became[:, 0]) / 2), np.nan)
        gap = np.where(looks_since > 0, _quantile(since, 0.25), became[:, 0]) - _quantile(was, 0.85)
        evidence = np.nan_to_num(np.clip(gap / (np.nanstd(was, axis=1) + 0.05) / 3, 0, 1))
    # Few looks are weak evidence, but only against what the rest of this series offers.
    for sureness, least in ((looks_before / (looks_before + 4), 0), (looks_since / (looks_since + 2), 0.4)):
        evidence *= np.clip(sureness / max(np.quantile(sureness, 0.75), 1e-6), least, 1)
    return lasted, evidence


def _quantile(rows: Array, share: float) -> Array:
    """Of each row's known values. numpy's own loops over the rows."""
    ordered, at = np.sort(rows, axis=1), share * np.maximum(np.isfinite(rows).sum(axis=1) - 1, 0)
    low, high = (ordered[np.arange(len(rows)), pick(at).astype(int)] for pick in (np.floor, np.ceil))
    return low + (high - low) * (at % 1)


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
        one_step = lasted[near] & lasted[at] & (abs(after[near] - after[at]) <= WINDOW // 2) & (alike > 0)
        # What lasted is no return; and two changes that each lasted, in opposite directions, are two events.
        same = (adjoining & ((alike > 0) | ~(lasted[near] & lasted[at]))) | one_step
        arrivals = near[same & (alike < -0.5) & (after[near] < after[at]) & (scores[near] > 0.4 * scores[at])]
        chosen = arrivals[scores[arrivals].argmax()] if len(arrivals) and not lasted[at] else at
        settled[near[same]] = settled[at] = True
        kept.append(changes[chosen])
    return kept
