"""A site's labelled cues on its grid, as its map learns from them. A label or an edit places only its own cue."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np
import shapely
from xxhash import xxh3_128_digest

from terrablink.arrays import Array
from terrablink.imagery import vectors
from terrablink.mapping.map_tiles import NO_GROUP
from terrablink.mapping.training_samples import NO_CUES, CueSample, CueSamples, PointSample
from terrablink.project.log.event_log import Log
from terrablink.project.log.journal import Journal
from terrablink.project.maps.training_log import ClearGround, CloudMasks, PlacedRecords, find_clear_ground
from terrablink.project.storage.coordinates import peaks_px
from terrablink.project.storage.records import OWN_OUTLINES, Detection
from terrablink.project.storage.stored_events import CueField, EditValue

_STATING_FIELDS: tuple[CueField, ...] = ("label", "outline", "removed")


class PlacedCues(NamedTuple):
    labelled: CueSamples = NO_CUES
    erased: CueSamples = NO_CUES
    clear_ground: tuple[ClearGround, ...] = ()
    digest: bytes = b""
    """Of the cues' ids and groups, and of the outlines that are the analysts' own."""
    outlines_digest: bytes = b""
    """The same, with every outline. A cue keeps its id when its site is detected again, and may get another outline."""


class CueStates(NamedTuple):
    """What the log says of a site's cues."""

    ids: list[str]
    groups: Array
    """Of the labelled ones, oldest first."""
    outlines: dict[str, EditValue]
    """Of the reshaped ones."""
    removed: list[str]


class CuePlacer:
    """For one detection of one site."""

    def __init__(self, journal: Journal, detection: Detection, cloud_masks: CloudMasks) -> None:
        self._journal, self._survey, self._cloud_masks = journal, detection.survey, cloud_masks
        self._states = CueStates([], np.zeros(0, np.uint8), {}, [])
        self._placed = PlacedCues()
        self._samples: dict[str, CueSample] = {}
        self._measured_outlines: dict[str, CueSample] = {}
        """Of the cues that were reshaped or removed."""
        self._clear_ground: dict[str, tuple[ClearGround, ...]] = {}
        """Of the few that lie on suspected cloud."""

    def place(self, states: CueStates) -> PlacedCues:
        """The same object for as long as the states stay the same."""
        earlier = self._states
        reshaped = {cue_id for cue_id, _ in states.outlines.items() ^ earlier.outlines.items()}
        for cue_id in reshaped:
            self._samples.pop(cue_id, None)
        labelled = self._follow_labels(states, reshaped)
        if labelled is not self._placed.labelled or states.removed != earlier.removed:
            erased = self._place_erased(states)
            self._placed = PlacedCues(labelled, erased, self._list_clear_ground(), *_digest(states, labelled, erased))
        self._states = states
        return self._placed

    def _follow_labels(self, states: CueStates, reshaped: set[str]) -> CueSamples:
        """Only the run between the first difference and the last is made anew."""
        earlier, labelled = self._states, self._placed.labelled
        if reshaped or states.ids != earlier.ids or not np.array_equal(states.groups, earlier.groups):
            start, stop, earlier_stop = _find_changed_run(states, earlier, reshaped)
            ids = states.ids[start:stop]
            for cue_id in set(earlier.ids[start:earlier_stop]).difference(ids):
                self._forget(cue_id)
            self._read_samples([cue_id for cue_id in ids if cue_id not in self._samples])
            for cue_id, group in zip(ids, states.groups[start:stop].tolist(), strict=True):
                if self._samples[cue_id].group != group:
                    self._samples[cue_id] = self._samples[cue_id].relabel(group)
            return labelled.splice(start, earlier_stop, [self._samples[cue_id] for cue_id in ids])
        return labelled

    def _forget(self, cue_id: str) -> None:
        """A proposal that waits again may be given another outline under its id."""
        for by_id in (self._samples, self._measured_outlines, self._clear_ground):
            by_id.pop(cue_id, None)

    def _read_samples(self, ids: Sequence[str]) -> None:
        samples = self._to_samples(ids, self._journal.read_outlines(ids))
        self._samples |= zip(ids, samples, strict=True)
        for sample in samples if self._cloud_masks else ():
            cue = self._journal.get_cue(sample.id)
            seen_on = cue.before_frame, cue.after_frame
            self._clear_ground.pop(cue.id, None)
            if clear_ground := find_clear_ground(sample.outline, seen_on, self._survey.grid, self._cloud_masks):
                self._clear_ground[cue.id] = clear_ground

    def _to_samples(self, ids: Sequence[str], outlines: Array) -> list[CueSample]:
        """They are in no group yet."""
        grid, cues = self._survey.grid, [self._journal.get_cue(cue_id) for cue_id in ids]
        peaks = np.clip(peaks_px(cues, grid), 0, (grid.width - 1, grid.height - 1)).astype(int).tolist()
        return [
            CueSample(
                outline,
                peak=PointSample(row, col, NO_GROUP),
                dates=cue.first_dates(self._survey.index_of),
                last=cue.last_date(self._survey.index_of),
                exact=cue.origin in OWN_OUTLINES or bool(self._journal.log.value("outline", cue.id)),
                id=cue.id,
                origin=cue.origin,
            )
            for cue, outline, (col, row) in zip(cues, vectors.to_pixels(outlines, None, grid), peaks, strict=True)
        ]

    def _list_clear_ground(self) -> tuple[ClearGround, ...]:
        findings = sorted(one for one in self._clear_ground if self._samples[one].group != NO_GROUP)
        return tuple(ground for cue_id in findings for ground in self._clear_ground[cue_id])

    def _place_erased(self, states: CueStates) -> CueSamples:
        """The outlines with which the reshaped and the removed cues were measured. Footprints were never the map's."""
        ids = sorted({*states.removed, *(cue_id for cue_id in states.outlines if cue_id in self._samples)})
        if new := [cue_id for cue_id in ids if cue_id not in self._measured_outlines]:
            measured = self._journal.store.outlines(new)
            samples = self._to_samples(new, shapely.from_wkb([measured[cue_id] for cue_id in new]))
            self._measured_outlines |= {sample.id: sample._replace(exact=True) for sample in samples}
        self._measured_outlines = {cue_id: self._measured_outlines[cue_id] for cue_id in ids}
        erased = tuple(sample for sample in self._measured_outlines.values() if sample.origin != "imported")
        return self._placed.erased if erased == self._placed.erased.all else CueSamples(erased)


def _find_changed_run(states: CueStates, earlier: CueStates, reshaped: set[str]) -> tuple[int, int, int]:
    """Its start, its stop, and its stop among the earlier cues."""
    ids, earlier_ids = np.array(states.ids, object), np.array(earlier.ids, object)
    is_reshaped = np.fromiter(map(reshaped.__contains__, states.ids), bool) if reshaped else np.zeros(len(ids), bool)

    def count_same(own: slice, others: slice) -> int:
        same = (ids[own] == earlier_ids[others]) & (states.groups[own] == earlier.groups[others]) & ~is_reshaped[own]
        return int(np.argmin(np.r_[same, False]))

    shared = min(len(ids), len(earlier_ids))
    start = count_same(slice(shared), slice(shared))
    backwards = slice(-1, start - shared - 1, -1)
    at_the_end = count_same(backwards, backwards)
    return start, len(ids) - at_the_end, len(earlier_ids) - at_the_end


def _digest(states: CueStates, labelled: CueSamples, erased: CueSamples) -> tuple[bytes, bytes]:
    checksums = labelled.table["checksum"]
    own_outlines = checksums[labelled.table["exact"]].tobytes() + erased.table["checksum"].tobytes()
    labels = " ".join(states.ids).encode() + states.groups.tobytes()
    return labels + own_outlines, xxh3_128_digest(labels + checksums.tobytes())


# Where two statements contradict each other, the later holds


def _find_time_stated(log: Log, cue_id: str) -> datetime:
    return max(entry.event.time for field in _STATING_FIELDS for entry in log.entries(field, cue_id))


def find_restated(log: Log, cues: PlacedCues, records: PlacedRecords) -> CueSamples:
    """The exact outlines that were given after a forced polygon which they overlap. Findings come last."""
    polygons, labelled = [polygon.shape for polygon in records.forced], cues.labelled
    is_finding = labelled.table["exact"] & (labelled.table["group"] != NO_GROUP)
    restated = []
    for samples, among in (*_list_blanks(cues), (labelled, is_finding)):
        latest = {at: records.forced_times[polygon] for polygon, at in samples.find_overlaps(polygons, among)}
        restated += [
            samples.all[at] for at in sorted(latest) if _find_time_stated(log, samples.all[at].id) > latest[at]
        ]
    return CueSamples(restated) if restated else NO_CUES


def find_reopened(log: Log, cues: PlacedCues, records: PlacedRecords) -> frozenset[str]:
    """The ids of the rejected or erased outlines in which a spot was later taught to be in a group."""
    blanks = [(samples, among) for samples, among in _list_blanks(cues) if among.any()]
    taught = [at for at, spot in enumerate(records.spots) if spot.group != NO_GROUP] if blanks else []
    spots = shapely.points(np.reshape([records.spot_places_px[at] for at in taught], (-1, 2)))
    findings = cues.labelled.table["group"] != NO_GROUP
    in_findings = {spot for spot, _ in cues.labelled.find_overlaps(spots, findings & cues.labelled.table["exact"])}
    return frozenset(
        samples.all[at].id
        for samples, among in blanks
        for spot, at in samples.find_overlaps(spots, among)
        if spot not in in_findings and records.spot_times[taught[spot]] > _find_time_stated(log, samples.all[at].id)
    )


def _list_blanks(cues: PlacedCues) -> list[tuple[CueSamples, Array]]:
    """The outlines that are exactly in no group, as masks."""
    return [(cues.erased, cues.erased.table["exact"]), (cues.labelled, cues.labelled.mask_rejected())]
