"""Spots and labelled cues on shared ground, as a neighbouring site borrows them, so that they hold there too.

A borrowed sample speaks only of the time that the lender's images span. It overrules no cloud and teaches no third
site. Forced polygons are not borrowed, since `shared_ground` lets them overrule a neighbour's map.
"""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import shapely

from terrablink.change.series.dating import STILL
from terrablink.imagery.acquisitions import Survey
from terrablink.mapping.area.neighbours import move_shapes, outline_overlap
from terrablink.mapping.periods import SAME_TIME, Calendar
from terrablink.mapping.training_samples import ANY_DATE, CueSample, CueSamples, PointSample
from terrablink.project.maps.open_sites import digest_facts
from terrablink.project.maps.site_training import SiteTraining

_HELD_SITES = 32


class Lender(NamedTuple):
    """A taught neighbour."""

    survey: Survey
    training: SiteTraining


class _DateMap:
    """From the numbers of a lender's dates to those of the borrower's. Undated images may be of any time."""

    def __init__(self, lender: Survey, borrower: Survey) -> None:
        self._is_dated = all(one.when for one in (*lender.acquisitions, *borrower.acquisitions))
        self._theirs, self._own = (Calendar.of(survey.acquisitions).latest for survey in (lender, borrower))

    def convert_spot(self, on: int, until: int) -> tuple[int, int, int] | None:
        """Its `on`, `until` and `since` at the borrower. None if that has no comparable dates."""
        if not self._is_dated:
            return ANY_DATE, STILL, 1
        theirs = self._theirs
        start, end = theirs[0], theirs[min(until, len(theirs) - 1)]
        if not (covered := self._list_steps_within(start, end)):
            return None
        since, last = covered[0], covered[-1]
        if on == ANY_DATE and len(theirs) > 2:
            return ANY_DATE, last, since
        looked_at = end if on == ANY_DATE else theirs[on]
        own_on = int(np.clip(np.searchsorted(self._own, looked_at), since, last))
        is_near = abs(self._own[own_on] - looked_at) <= (1 - SAME_TIME) * (end - start)
        return (own_on, last, since) if is_near else None

    def convert_cue(self, first: int, grew_until: int) -> tuple[int, int] | None:
        """The borrower's dates on which the same change may be first present. None if the lender saw none of them."""
        if not self._is_dated:
            return 1, len(self._own) - 1
        absent, present = self._theirs[first - 1], self._theirs[grew_until]
        covered = self._list_steps_within(self._theirs[0], self._theirs[-1])
        meeting = [date for date in covered if self._own[date - 1] < present and absent < self._own[date]]
        return (meeting[0], meeting[-1]) if meeting else None

    def _list_steps_within(self, start: float, end: float) -> list[int]:
        """The borrower's dates for which nearly all the time since the date before lies in a stretch of time."""
        before, after = self._own[:-1], self._own[1:]
        common = np.minimum(after, end) - np.maximum(before, start)
        return (1 + np.flatnonzero(common >= SAME_TIME * (after - before))).tolist()


def add_borrowed(own: SiteTraining, survey: Survey, lenders: Sequence[Lender]) -> SiteTraining:
    """A site's training with its neighbours' samples on its ground. Of two spots, the later in the log still holds."""
    spots = sorted(chain(*(_borrow_spots(lender, survey) for lender in lenders)))
    lent_cues = tuple((lender.survey, lender.training.samples.teaching_cues) for lender in lenders)
    cues, cues_digest = _join_cues(own.samples.cues, survey, lent_cues)
    if not spots and cues is own.samples.cues:
        return own
    own_spots = zip(own.spot_turns, own.samples.spots, strict=True)
    in_order = tuple(spot for _, spot in sorted([*own_spots, *spots], key=itemgetter(0)))
    samples = replace(own.samples, spots=in_order, cues=cues)
    return own._replace(samples=samples, digest=digest_facts(own.digest, in_order, cues_digest))


def _borrow_spots(lender: Lender, survey: Survey) -> Iterator[tuple[int, PointSample]]:
    """Each with its turn in the log."""
    taught, grid, dates = lender.training, lender.survey.grid, _DateMap(lender.survey, survey)
    if not taught.samples.spots:
        return
    places = np.c_[survey.grid.to_pixel(*grid.to_xy(*np.transpose(taught.spot_places_px)), grid.crs)]
    is_shared = ((places >= 0) & (places < (survey.grid.width, survey.grid.height))).all(axis=1)
    convert = lru_cache(dates.convert_spot)
    for at in np.flatnonzero(is_shared).tolist():
        spot, (col, row) = taught.samples.spots[at], places[at]
        if own_dates := convert(spot.on, spot.until):
            yield taught.spot_turns[at], PointSample(int(row), int(col), spot.group, *own_dates)


@lru_cache(maxsize=_HELD_SITES)
def _join_cues(own: CueSamples, survey: Survey, lent: tuple[tuple[Survey, CueSamples], ...]) -> tuple[CueSamples, str]:
    """With the digest of those that are borrowed. The result is kept, since it is the key to what a click reuses."""
    borrowed = [cue for lender, cues in lent for cue in _borrow_cues(cues.all, lender, survey)]
    digest = hashlib.sha256()
    for cue in borrowed:
        digest.update(cue.outline.wkb + repr(cue[1:]).encode())
    positions = np.r_[np.full(len(borrowed), -1), np.arange(len(own))]
    return own.gather(positions, borrowed) if borrowed else own, digest.hexdigest()


def _borrow_cues(cues: Sequence[CueSample], lender: Survey, survey: Survey) -> Iterator[CueSample]:
    """The part of each that lies on the borrower's grid."""
    outlines = np.array([cue.outline for cue in cues], object)
    near = np.flatnonzero(shapely.intersects(outline_overlap(lender.grid, survey.grid), outlines)).tolist()
    peaks = shapely.points(np.reshape([(cues[at].peak.col, cues[at].peak.row) for at in near], (-1, 2)) + 0.5)
    parts = shapely.intersection(
        move_shapes(outlines[near], lender.grid, survey.grid), shapely.box(*survey.grid.box.bounds)
    )
    dates = _DateMap(lender, survey)
    for at, part, peak in zip(near, parts, move_shapes(peaks, lender.grid, survey.grid), strict=True):
        cue = cues[at]
        if part.area and (own_dates := dates.convert_cue(*cue.dates)):
            inside = peak if part.contains(peak) else part.point_on_surface()
            own_peak = PointSample(int(inside.y), int(inside.x), cue.group, since=own_dates[0])
            yield CueSample(part, own_peak, own_dates, STILL if cue.last == STILL else own_dates[1])
