"""Cutting cues out of a window: each one's peak pixel, outline, features and chips."""

from typing import NamedTuple

import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.change.cues import chips, features, region_growing
from terrablink.change.cues.cue import GridCue
from terrablink.change.cues.features.group import Surroundings
from terrablink.change.cues.pair_window import PairWindow
from terrablink.change.cues.peaks import REACH_CELLS, Peaks
from terrablink.change.cues.region_growing import NEAR_PX, WIDE_PX, MembershipRule, ObjectFollower, Squares
from terrablink.imagery import polygons
from terrablink.imagery.grid import CELL

BESIDE_PX = 4
"""Pooling spreads a change's scores this far beyond its edge."""

_SMALL_CELLS = 40
_CUES_AT_ONCE = 256
_NEAR_CELLS = slice(REACH_CELLS - NEAR_PX // CELL, REACH_CELLS + NEAR_PX // CELL + 1)


class _Outlines(NamedTuple):
    """Arrays with an entry for each peak."""

    peak_pixels: Array
    """The window's (column, row)."""
    outlines: Array
    """In grid pixels. None where the peak lies on an object that a stronger one has been followed along."""
    diffuse: Array
    """Whether the pixels gave no distinct edge."""


def cut_cues(window: PairWindow, peaks: Peaks, follower: ObjectFollower) -> list[GridCue]:
    """A cue for each peak. A shoulder gets one only if no other outline is at its place."""
    strongest_first = np.argsort(-peaks.scores, kind="stable")
    is_shoulder, count = peaks.shoulder[strongest_first], len(strongest_first)
    traced = _Outlines(np.zeros((count, 2), int), np.empty(count, object), np.zeros(count, bool))
    summits, shoulders = strongest_first[~is_shoulder], strongest_first[is_shoulder]
    _trace_into(traced, summits, peaks, follower)
    uncovered = _are_uncovered(window, peaks.select(shoulders), traced.outlines)
    _trace_into(traced, shoulders[uncovered], peaks, follower)
    outlined = np.r_[summits, shoulders]
    outlined = outlined[~shapely.is_missing(traced.outlines[outlined])]
    batches = _split_into_batches(outlined)
    return [cue for some in batches for cue in _make_cues(window, peaks.select(some), traced, some)]


def _split_into_batches(indexes: Array) -> list[Array]:
    return [indexes[start : start + _CUES_AT_ONCE] for start in range(0, len(indexes), _CUES_AT_ONCE)]


def _origin(window: PairWindow) -> Array:
    return np.array([window.box.left, window.box.top])


def _are_uncovered(window: PairWindow, peaks: Peaks, outlines: Array) -> Array:
    """Whether each peak lies away from all the outlines."""
    places = shapely.points(CELL * (np.c_[peaks.cols, peaks.rows] + 0.5) + _origin(window))
    uncovered = np.ones(len(places), bool)
    uncovered[shapely.STRtree(outlines).query(places, "dwithin", distance=BESIDE_PX)[0]] = False
    return uncovered


def _trace_into(traced: _Outlines, chosen: Array, peaks: Peaks, follower: ObjectFollower) -> None:
    """Fill in the entries of the chosen peaks."""
    for some in _split_into_batches(chosen):
        for column, found in zip(traced, _trace(follower.window, peaks.select(some), follower), strict=True):
            column[some] = found


def _make_cues(window: PairWindow, peaks: Peaks, traced: _Outlines, at: Array) -> list[GridCue]:
    cols, rows = traced.peak_pixels[at].T
    cues = describe_cues(window, rows, cols, traced.outlines[at], peaks.scores)
    for cue, is_open, is_shoulder, is_diffuse in zip(cues, peaks.open, peaks.shoulder, traced.diffuse[at], strict=True):
        cue.open, cue.part, cue.diffuse = bool(is_open), bool(is_shoulder), bool(is_diffuse)
    return cues


def _are_small(peaks: Peaks) -> Array:
    """Whether each region is small, and lies within the near square."""
    cells = peaks.regions.sum(axis=(1, 2))
    all_near = peaks.regions[:, _NEAR_CELLS, _NEAR_CELLS].sum(axis=(1, 2)) == cells
    return all_near & (cells <= _SMALL_CELLS)


def _trace(window: PairWindow, peaks: Peaks, follower: ObjectFollower) -> _Outlines:
    """Each object is sought in a small square, then in a wide one if need be, and then beyond."""
    near, peak_pixels = region_growing.segment_near(Squares.around(window, peaks, NEAR_PX))
    outlines, diffuse = np.empty(len(peak_pixels), object), np.zeros(len(peak_pixels), bool)
    larger = ~_are_small(peaks) | near.runs_on
    if not larger.all():
        outlines[~larger] = polygons.trace_masks(near.masks[~larger], near.corners[~larger] + _origin(window))
    if larger.any():
        outlines[larger], diffuse[larger] = _trace_wide(follower, peaks.select(larger), peak_pixels[larger])
    return _Outlines(peak_pixels, outlines, diffuse)


def _trace_wide(follower: ObjectFollower, peaks: Peaks, peak_pixels: Array) -> tuple[Array, Array]:
    """The outlines of larger objects, and which of them are diffuse."""
    squares, origin = Squares.around(follower.window, peaks, WIDE_PX), _origin(follower.window)
    wide = region_growing.segment_wide(squares, peak_pixels)
    outlines, diffuse = polygons.trace_masks(wide.masks, wide.corners + origin), ~wide.distinct
    for at in np.flatnonzero(wide.runs_on):
        corner = wide.corners[at] + origin
        rule = MembershipRule(*(column[..., at] for column in wide.rule))
        if follower.has_passed(*(peak_pixels[at] + origin)):
            outlines[at] = None
        elif followed := follower.follow(wide.masks[at], corner, rule, peaks.scores[at]):
            outlines[at] = followed
        else:  # it has no edge, so it ends where its scores do
            scored = polygons.trace_mask(wide.masks[at] & squares.in_region[at], corner)
            outlines[at], diffuse[at] = scored or outlines[at], True
    return outlines, diffuse


def describe_cues(window: PairWindow, rows: Array, cols: Array, outlines: Array, scores: Array) -> list[GridCue]:
    """Cues at rows and columns of the window, with their outlines in grid pixels."""
    areas_px = np.maximum(shapely.area(outlines), 1)
    elongations = polygons.measure_elongations(outlines)
    measured = features.measure(Surroundings(window.pair[:2], (rows, cols), window.dates, areas_px, elongations))
    pictures, spans_px = chips.cut_chips(window, rows, cols, outlines)
    return [
        GridCue(
            *window.acquisition_ids,
            row=int(rows[at]) + window.box.top,
            col=int(cols[at]) + window.box.left,
            pair_score=float(scores[at]),
            outline=outline,
            features=measured[at].tobytes(),
            chips=pictures[at],
            chip_span_px=int(spans_px[at]),
        )
        for at, outline in enumerate(shapely.to_wkb(outlines))
    ]
