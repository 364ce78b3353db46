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
from terrablink.project.storage.stored_events import CueField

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

    rows: Array
    groups: Array
    outline_versions: Array
    """Of the labelled ones, oldest first."""
    removed_rows: Array


class CuePlacer:
    """For one detection of one site."""

    def __init__(self, journal: Journal, detection: Detection, cloud_masks: CloudMasks) -> None:
        self._journal, self._survey, self._cloud_masks = journal, detection.survey, cloud_masks
        self._start_over()

    def _start_over(self) -> None:
        self._table = self._journal.table
        self._states = CueStates(*np.zeros((4, 0), int))
        self._placed = PlacedCues()
        self._erased_rows = np.zeros(0, int)
        self._clear_ground: dict[int, tuple[ClearGround, ...]] = {}
        """By row, of the few that lie on suspected cloud."""

    def place(self, states: CueStates) -> PlacedCues:
        """The same object for as long as the states and the journal's table stay the same."""
        if self._table is not self._journal.table:
            self._start_over()
        if not all(map(np.array_equal, states, self._states)):
            labelled, erased = self._follow_labels(states), self._place_erased(states)
            ids = list(map(self._table.ids.__getitem__, states.rows.tolist()))
            digests = _digest(ids, states.groups, labelled, erased)
            self._placed, self._states = PlacedCues(labelled, erased, self._list_clear_ground(states), *digests), states
        return self._placed

    def _locate(self, rows: Array, among: Array) -> Array:
        """The position of each row among others, or -1."""
        positions = np.full(len(self._table), -1)
        positions[among] = np.arange(len(among))
        return positions[rows]

    def _follow_labels(self, states: CueStates) -> CueSamples:
        """Only the cues that are new, regraded or reshaped are placed."""
        earlier, labelled = self._states, self._placed.labelled
        if all(map(np.array_equal, states[:3], earlier[:3])):
            return labelled
        positions = self._locate(states.rows, earlier.rows)
        is_new = positions < 0
        is_new |= np.r_[earlier.groups, 0][positions] != states.groups
        is_new |= np.r_[earlier.outline_versions, 0][positions] != states.outline_versions
        new_rows, positions[is_new] = states.rows[is_new].tolist(), -1
        new_ids = [self._table.ids[row] for row in new_rows]
        samples = self._to_samples(new_ids, self._journal.read_outlines(new_ids))
        self._note_clear_ground(new_rows, samples)
        return labelled.gather(positions, list(map(CueSample.relabel, samples, states.groups[is_new].tolist())))

    def _note_clear_ground(self, rows: Sequence[int], samples: Sequence[CueSample]) -> None:
        for row, sample in zip(rows, samples, strict=True) if self._cloud_masks else ():
            seen_on = self._table.before_frame[row], self._table.after_frame[row]
            self._clear_ground.pop(row, None)
            if clear_ground := find_clear_ground(sample.outline, seen_on, self._survey.grid, self._cloud_masks):
                self._clear_ground[row] = clear_ground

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

    def _list_clear_ground(self, states: CueStates) -> tuple[ClearGround, ...]:
        rows = np.array([*self._clear_ground], int)
        is_finding = self._locate(rows, states.rows[states.groups != NO_GROUP]) >= 0
        in_order = sorted(rows[is_finding].tolist(), key=self._table.ids.__getitem__)
        return tuple(ground for row in in_order for ground in self._clear_ground[row])

    def _place_erased(self, states: CueStates) -> CueSamples:
        """The outlines with which the reshaped and the removed cues were measured. Footprints were never the map's."""
        table = self._table
        rows = np.r_[states.removed_rows, states.rows[table.reshaped[states.rows]]]
        rows = np.array(sorted(rows[~table.imported[rows]].tolist(), key=table.ids.__getitem__), int)
        if np.array_equal(rows, self._erased_rows):
            return self._placed.erased
        positions = self._locate(rows, self._erased_rows)
        new_ids = [table.ids[row] for row in rows[positions < 0]]
        measured = self._journal.store.outlines(new_ids)
        samples = self._to_samples(new_ids, shapely.from_wkb([measured[cue_id] for cue_id in new_ids]))
        self._erased_rows = rows
        return self._placed.erased.gather(positions, [sample._replace(exact=True) for sample in samples])


def _digest(ids: Sequence[str], groups: Array, labelled: CueSamples, erased: CueSamples) -> tuple[bytes, bytes]:
    checksums = labelled.table["checksum"]
    own_outlines = checksums[labelled.table["exact"]].tobytes() + erased.table["checksum"].tobytes()
    labels = " ".join(ids).encode() + groups.tobytes()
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
