"""What the log teaches at each site, on that site's grid. It is read step by step, and needs no imagery."""

import hashlib
import itertools
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec
import numpy as np

from terrablink.arrays import Array
from terrablink.errors import Error
from terrablink.mapping.families import Family, find_families
from terrablink.mapping.features.shared_features import FEATURE_VERSION
from terrablink.mapping.map_tiles import MAX_GROUPS, NO_GROUP
from terrablink.mapping.shared_classifier import SiteRows
from terrablink.mapping.training_samples import MinPatch, TrainingSamples
from terrablink.project.log.event_log import Log
from terrablink.project.log.groups import TOO_MANY_GROUPS, Group
from terrablink.project.log.journal import Journal
from terrablink.project.maps import training_log
from terrablink.project.maps.placed_cues import CuePlacer, CueStates, PlacedCues, find_reopened, find_restated
from terrablink.project.maps.stored_rows import SAVED_KEY, SavedRows
from terrablink.project.maps.training_log import ClearGround, CloudMasks, PlacedRecords, TrainingRecord
from terrablink.project.storage.records import Detection
from terrablink.project.storage.stored_events import IN_NO_GROUP, EditValue


class SiteTraining(NamedTuple):
    """All that is taught at one site."""

    samples: TrainingSamples
    clear_ground: tuple[ClearGround, ...]
    digest: str
    """It is the same in every copy of the project that was taught the same."""
    samples_digest: str
    """Of its samples alone, so that another group or least patch leaves it as it is."""
    spot_places_px: tuple[tuple[float, float], ...]
    spot_turns: tuple[int, ...]
    """For each of the site's own spots: its exact column and row, and its turn among the records of all sites."""


class SavedTeacher(NamedTuple):
    """A site of another project, whose rows came with saved groups."""

    source: str
    bands: tuple[str, ...]
    rows: SiteRows
    digest: str


class Training(NamedTuple):
    """All that is taught, at one version of the journal."""

    groups: tuple[Group, ...]
    by_site: dict[str, SiteTraining]
    """Of the sites that have samples."""
    untaught: SiteTraining
    """That of every other site."""
    cloud_masks: dict[str, CloudMasks]
    """As detection found them, at the sites that have samples."""
    cloud_brought_back: bool
    saved: tuple[SavedTeacher, ...]
    """Oldest first."""

    def at(self, site: str) -> SiteTraining:
        return self.by_site.get(site, self.untaught)


@dataclass
class _RecordsRead:
    """A site's training records so far, which one more only adds to."""

    placed: PlacedRecords = field(default_factory=PlacedRecords)
    digest: Any = field(default_factory=hashlib.sha256)
    spot_turns: tuple[int, ...] = ()


@dataclass
class _Placements:
    """What has been placed on a site's grid. Its next revision may have another grid, other masks and other cues."""

    detection: Detection
    cloud_masks: CloudMasks
    cues: CuePlacer
    records: dict[tuple[str, int], PlacedRecords] = field(default_factory=dict)
    """By key in the log, and group."""


class TrainingReader:
    """Each step is done again only if its input has changed. So a click places one more record, at one site."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self._placed: dict[str, _Placements] = {}
        self._saved_groups: dict[str, int] = {}  # by key in the log
        self._saved: tuple[SavedTeacher, ...] = ()
        self._records: dict[str, _RecordsRead] = {}
        self._records_basis: object = None
        self._event_count = 0
        self._turns = itertools.count()
        self._cues: dict[str, PlacedCues] = {}
        self._families: tuple[Family, ...] = ()
        self._training: Training | None = None
        self._version: int | None = None

    def read(self) -> Training:
        journal = self.journal
        if self._training is None or self._version != journal.version:
            groups = list_mapped_groups(journal)
            numbers = {group.key: number for number, group in enumerate(groups, 1)}
            self._read_records(numbers)
            self._read_cues(numbers)
            min_patch = training_log.read_min_patch(journal.log)
            taught = sorted({*self._records, *self._cues})
            self._training = Training(
                groups,
                by_site={site: self._assemble(site, numbers, min_patch) for site in taught},
                untaught=self._assemble(None, numbers, min_patch),
                cloud_masks={site: self._get_placements(site).cloud_masks for site in taught},
                cloud_brought_back=journal.cue_labels.cloud_brought_back,
                saved=self._saved,
            )
            self._version = journal.version
        return self._training

    def _assemble(self, site: str | None, numbers: dict[str, int], min_patch: MinPatch) -> SiteTraining:
        records = self._records[site] if site in self._records else _RecordsRead()
        cues, log = self._cues[site] if site in self._cues else PlacedCues(), self.journal.log
        samples = TrainingSamples(
            len(numbers),
            records.placed.spots,
            cues.labelled,
            records.placed.forced,
            min_patch,
            erased=cues.erased,
            restated=find_restated(log, cues, records.placed),
            reopened=find_reopened(log, cues, records.placed),
            families=self._families,
        )
        precedence = " ".join([*(cue.id for cue in samples.restated.all), *sorted(samples.reopened)]).encode()
        facts = msgspec.json.encode([list(numbers), min_patch, records.digest.hexdigest(), *self._families])
        digest = hashlib.sha256(facts + cues.digest + precedence).hexdigest()
        families = b"".join(map(msgspec.json.encode, self._families))
        samples_digest = hashlib.sha256(records.digest.digest() + cues.outlines_digest + families).hexdigest()
        clear_ground, places_px = records.placed.clear_ground + cues.clear_ground, records.placed.spot_places_px
        return SiteTraining(samples, clear_ground, digest, samples_digest, places_px, records.spot_turns)

    def _get_placements(self, site: str) -> _Placements:
        detection = self.journal.detections[site]
        if site not in self._placed or self._placed[site].detection is not detection:
            cloud_masks = self.journal.store.suspected_clouds(site)
            self._placed[site] = _Placements(detection, cloud_masks, CuePlacer(self.journal, detection, cloud_masks))
        return self._placed[site]

    # Spots and polygons

    def _read_records(self, numbers: dict[str, int]) -> None:
        """Only what has been appended to the log is read, unless that takes something back or regroups it."""
        log, groups = self.journal.log, self.journal.groups
        number_of: dict[EditValue, int] = {
            key: numbers.get(groups.with_key(key).key, NO_GROUP) for key in log.registers["name"]
        }
        number_of[IN_NO_GROUP] = NO_GROUP
        appended = log.events[self._event_count :]
        values = [(edit.key, edit.value) for event in appended for edit in event.edits if edit.field == "lesson"]
        basis, earlier_basis = (log, log.replays, number_of), self._records_basis
        self._records_basis = None  # so that all is read again after a failure
        if earlier_basis != basis or not all(value for _, value in values):
            self._records, self._saved_groups, self._saved = {}, {}, ()
            values = list(training_log.read_values(log, "lesson"))
        new_by_site, new_saved = defaultdict(list), {}
        for key, value in values:
            if key.startswith(SAVED_KEY):
                new_saved[key] = number_of.get(value, NO_GROUP)
            elif (site := training_log.read_site(log, "lesson", key)) in self.journal.detections:
                new_by_site[site].append((key, number_of.get(value, NO_GROUP), next(self._turns)))
        for site, new in new_by_site.items():
            self._add_records(site, new)
        if new_saved:
            self._saved_groups |= new_saved
            self._saved = _read_saved_teachers(log, self._saved_groups)
        self._records_basis, self._event_count = basis, len(log.events)

    def _add_records(self, site: str, new: list[tuple[str, int, int]]) -> None:
        """Each is given as its key in the log, its group and its turn."""
        records = self._records.setdefault(site, _RecordsRead())
        placed = {turn: self._place_record(site, key, group) for key, group, turn in new}
        records.placed = PlacedRecords.concatenate([records.placed, *placed.values()])
        records.spot_turns += tuple(turn for turn, record in placed.items() for _ in record.spots)
        records.digest.update("".join(f"{key} {group} " for key, group, _ in new).encode())

    def _place_record(self, site: str, key: str, group: int) -> PlacedRecords:
        placed = self._get_placements(site)
        if (key, group) not in placed.records:
            record = training_log.read_detail(self.journal.log, "lesson", key, TrainingRecord)
            survey = placed.detection.survey
            time = self.journal.log.entries("lesson", key)[-1].event.time
            placed.records[key, group] = training_log.place_record(record, group, survey, placed.cloud_masks).stamp(
                time
            )
        return placed.records[key, group]

    # Labelled cues

    def _read_cues(self, numbers: dict[str, int]) -> None:
        """An ignored one is in no group."""
        table, verdicts = self.journal.table, self.journal.cue_labels
        number_by_position = np.array([numbers.get(group.key, NO_GROUP) for group in verdicts.groups.all], np.uint8)
        proposers = [numbers.get(verdicts.groups.with_key(key).key, NO_GROUP) for key in table.proposal_keys]
        self._families = find_families(
            np.array([*proposers, NO_GROUP], np.uint8)[table.proposal_key[verdicts.labelled]],
            number_by_position[verdicts.group[verdicts.labelled]],
        )
        labelled = self._sort_into_sites(verdicts.labelled)
        removed = self._sort_into_sites(np.flatnonzero(verdicts.removed & (verdicts.group < 0)))
        self._cues = {}
        for site in {*labelled, *removed, *self._placed} & self.journal.detections.keys():
            rows, removed_rows = (by_site.get(site, np.zeros(0, int)) for by_site in (labelled, removed))
            states = CueStates(
                rows, number_by_position[verdicts.group[rows]], table.outline_versions[rows], removed_rows
            )
            placed = self._get_placements(site).cues.place(states)
            if len(rows) or len(removed_rows):
                self._cues[site] = placed

    def _sort_into_sites(self, rows: Array) -> dict[str, Array]:
        """Those of the table's rows that lie on their site's grid, in their order."""
        table, by_site = self.journal.table, {}
        numbers = table.site_number[rows]
        for number in np.flatnonzero(np.bincount(numbers)):
            own = rows[numbers == number]
            site = str(table.site[own[0]])
            by_site[site] = own[self.journal.detections[site].survey.grid.holds(*table.pixels.take(own, axis=0).T)]
        return by_site


def _read_saved_teachers(log: Log, group_of_key: dict[str, int]) -> tuple[SavedTeacher, ...]:
    """Rows whose features another version of Terrablink defined are left out."""
    by_source: dict[tuple[str, tuple[str, ...]], list[tuple[int, SavedRows]]] = defaultdict(list)
    for key, group in group_of_key.items():
        saved = training_log.read_detail(log, "lesson", key, SavedRows)
        if saved.feature_version == FEATURE_VERSION:
            by_source[saved.source, saved.bands].append((group, saved))
    return tuple(
        SavedTeacher(
            source,
            bands,
            rows=tuple(saved.rows.unpack(group) for group, saved in parts),
            digest=hashlib.sha256(msgspec.json.encode(parts)).hexdigest(),
        )
        for (source, bands), parts in by_source.items()
    )


def list_mapped_groups(journal: Journal) -> tuple[Group, ...]:
    """Merging projects can bring more than one of them may have."""
    groups = tuple(group for group in journal.groups.all if group.interest != "ignore")
    if len(groups) > MAX_GROUPS:
        raise Error(TOO_MANY_GROUPS)
    return groups
