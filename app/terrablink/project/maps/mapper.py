"""Keeping a project's maps up to date with its log, and keeping all of their work that is still good."""

import hashlib
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec
import numpy as np

from terrablink.errors import Cancelled, Error
from terrablink.imagery.reader import Reader
from terrablink.mapping.area.pixel_areas import PixelAreas
from terrablink.mapping.area.totals import Total
from terrablink.mapping.class_map import ClassMap
from terrablink.mapping.features.cell_features import EmbeddingFeatures
from terrablink.mapping.features.feature_cache import FeatureCache
from terrablink.mapping.map_tiles import MAX_GROUPS, NO_GROUP
from terrablink.mapping.training_samples import CueSamples, TrainingSamples
from terrablink.mapping.training_set import TrainingSetBuilder
from terrablink.progress import Progress
from terrablink.project.log.groups import TOO_MANY_GROUPS, Group
from terrablink.project.log.journal import Journal
from terrablink.project.log.updates import RevisedTotal
from terrablink.project.maps import training_log
from terrablink.project.maps.group_maps import Maps
from terrablink.project.maps.site_maps import SiteMaps
from terrablink.project.maps.training_log import ClearGround, CloudMasks, PlacedCue, PlacedRecords, TrainingRecord
from terrablink.project.storage import embedding_files, folder, relocation
from terrablink.project.storage.records import Detection
from terrablink.project.storage.stored_events import IN_NO_GROUP, EditValue

_READER_CACHE_BYTES = 208 << 20  # the chunks of a pair that one row of a map's blocks shares with the next
_DIGEST_DIGITS = 16


class _Training(NamedTuple):
    """All that is taught, at one version of the journal."""

    version: int
    groups: tuple[Group, ...]
    samples: TrainingSamples
    clear_ground: tuple[ClearGround, ...]
    digest: str


class _Source(NamedTuple):
    """The imagery and its features, which last for as long as `key` stays the same."""

    key: object
    reader: Reader
    builder: TrainingSetBuilder
    visibility_digests: list[str]
    digest: str


@dataclass
class _RecordsRead:
    """The log's training records so far, which one more only adds to. They last while `key` stays the same."""

    key: object = None
    event_count: int = 0
    placed: PlacedRecords = field(default_factory=PlacedRecords)
    digest: Any = field(default_factory=hashlib.sha256)


class _CuesRead(NamedTuple):
    labels: bytes = b""
    """The cues' ids and groups."""
    samples: CueSamples = CueSamples()
    clear_ground: tuple[ClearGround, ...] = ()


@dataclass
class _Placements:
    """What has been placed on the grid. A new revision of the detection may have another grid and other masks."""

    revision: int | None = None
    cloud_masks: CloudMasks = field(default_factory=dict)
    records: dict[tuple[str, int], PlacedRecords] = field(default_factory=dict)
    """By key in the log, and group."""
    cues: dict[int, PlacedCue] = field(default_factory=dict)
    """By row in the table of cues."""


class Mapper:
    """From the journal, as it was last refreshed, to the `Maps` of all sites."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self._sites: dict[str, SiteMapper] = {}
        self._maps: Maps | None = None

    def close(self) -> None:
        for mapper in self._sites.values():
            mapper.close()

    def at(self, site: str | None = None) -> "SiteMapper":
        name = self.journal.get_detection(site).site
        if name not in self._sites:
            self._sites[name] = SiteMapper(self.journal, name)
        return self._sites[name]

    def get_maps(self) -> Maps:
        sites = {site: self.at(site).get_maps() for site in self.journal.detections}
        first, *others = sorted(maps.digest for maps in sites.values())
        maps = Maps(_list_mapped_groups(self.journal), sites, _digest(first, *others) if others else first)
        if self._maps is None or maps != self._maps:
            self._maps = maps
        return self._maps


class SiteMapper:
    """From the journal, as it was last refreshed, to one site's maps. It reads no imagery.

    Each step is done again only if its input has changed. So a click places one more record, and keeps the features.
    """

    def __init__(self, journal: Journal, site: str) -> None:
        self.journal, self.site = journal, site
        self._placed = _Placements()
        self._records, self._cues = _RecordsRead(), _CuesRead()
        self._training: _Training | None = None
        self._source: _Source | None = None
        self._maps: SiteMaps | None = None
        self._maps_version: int | None = None
        self._class_map_key: object = None

    def close(self) -> None:
        if self._source:
            self._source.reader.close()
        self._source = self._maps = None

    @property
    def detection(self) -> Detection:
        return self.journal.detections[self.site]

    def get_maps(self) -> SiteMaps:
        """The same object for as long as nothing that it depends on changes."""
        journal, detection = self.journal, self.detection
        if self._maps and self._maps_version == journal.version:
            return self._maps
        source, training = self._open_source(), self._read_training()
        key = source.builder, journal.revision, training.digest
        if self._maps and key == self._class_map_key:
            class_map = self._maps.class_map
        else:
            areas = PixelAreas(detection.survey.grid, detection.pixel_size_m)
            class_map = ClassMap(source.builder, training.samples, areas)
        digest = _digest(source.digest, training.digest, detection.pixel_size_m)
        maps = SiteMaps(self.site, training.groups, detection.survey, class_map, detection.fingerprints, digest)
        if self._maps is None or maps != self._maps:
            self._maps = maps
        self._class_map_key, self._maps_version = key, journal.version
        return self._maps

    @property
    def reader(self) -> Reader:
        """It masks the suspected cloud that no analyst has overruled."""
        return self._open_source().reader

    @property
    def features(self) -> FeatureCache:
        return self._open_source().builder.features

    @property
    def training_digest(self) -> str:
        """Of all that is taught. It is the same in every copy of the project that was taught the same."""
        return self._read_training().digest

    @property
    def visibility_digests(self) -> list[str]:
        """For each date, of all that decides which ground is seen up to then."""
        return self._open_source().visibility_digests

    # The training samples

    def _read_training(self) -> _Training:
        journal = self.journal
        if self._placed.revision != journal.revision:
            self._placed = _Placements(journal.revision, journal.store.suspected_clouds(self.site))
            self._records, self._cues, self._training = _RecordsRead(), _CuesRead(), None
        if self._training is None or self._training.version != journal.version:
            groups = _list_mapped_groups(journal)
            numbers = {group.key: number for number, group in enumerate(groups, 1)}
            records, cues = self._read_records(numbers), self._read_cues(numbers)
            min_patch = training_log.read_min_patch(journal.log)
            samples = TrainingSamples(len(groups), records.placed.spots, cues.samples, records.placed.forced, min_patch)
            facts = msgspec.json.encode([list(numbers), min_patch, records.digest.hexdigest()])
            digest = hashlib.sha256(facts + cues.labels).hexdigest()
            clear_ground = records.placed.clear_ground + cues.clear_ground
            self._training = _Training(journal.version, groups, samples, clear_ground, digest)
        return self._training

    def _read_records(self, numbers: dict[str, int]) -> _RecordsRead:
        """Only what has been appended to the log is read, unless that takes something back or regroups it."""
        log, groups = self.journal.log, self.journal.groups
        number_of: dict[EditValue, int] = {
            key: numbers.get(groups.with_key(key).key, NO_GROUP) for key in log.registers["name"]
        }
        number_of[IN_NO_GROUP] = NO_GROUP
        appended = log.events[self._records.event_count :]
        values = [(edit.key, edit.value) for event in appended for edit in event.edits if edit.field == "lesson"]
        basis = log, log.replays, number_of
        if self._records.key != basis or not all(value for _, value in values):
            self._records = _RecordsRead(basis)
            values = list(training_log.read_values(log, "lesson"))
        own = [(key, value) for key, value in values if training_log.read_site(log, "lesson", key) == self.site]
        new = [(key, number_of.get(value, NO_GROUP)) for key, value in own]
        records = self._records
        records.placed = PlacedRecords.concatenate([records.placed, *(self._place_record(*one) for one in new)])
        records.digest.update("".join(f"{key} {number} " for key, number in new).encode())
        records.event_count = len(log.events)
        return records

    def _place_record(self, key: str, group: int) -> PlacedRecords:
        placed = self._placed
        if (key, group) not in placed.records:
            record = training_log.read_detail(self.journal.log, "lesson", key, TrainingRecord)
            survey = self.detection.survey
            placed.records[key, group] = training_log.place_record(record, group, survey, placed.cloud_masks)
        return placed.records[key, group]

    def _read_cues(self, numbers: dict[str, int]) -> _CuesRead:
        """The labelled cues on the grid. An ignored one is in no group."""
        journal, placed = self.journal, self._placed.cues
        table, verdicts = journal.table, journal.cue_labels
        own = verdicts.labelled[table.site[verdicts.labelled] == self.site]
        rows = own[self.detection.survey.grid.holds(*table.pixels[own].T)].tolist()
        number_by_position = np.array([numbers.get(group.key, NO_GROUP) for group in verdicts.groups.all], np.uint8)
        groups = number_by_position[verdicts.group[rows]]
        labels = " ".join(table.ids[row] for row in rows).encode() + groups.tobytes()
        if labels != self._cues.labels:
            new_rows = [row for row in rows if row not in placed]
            placed |= training_log.place_cues(journal, self.detection.survey, new_rows, self._placed.cloud_masks)
            for row, group in zip(rows, groups.tolist(), strict=True):
                if placed[row].sample.group != group:
                    placed[row] = placed[row]._replace(sample=placed[row].sample.relabel(group))
            cues = [placed[row] for row in rows]
            clear_ground = (ground for cue in cues if cue.sample.group != NO_GROUP for ground in cue.clear_ground)
            self._cues = _CuesRead(labels, CueSamples(tuple(cue.sample for cue in cues)), tuple(clear_ground))
        return self._cues

    # The imagery

    def _open_source(self) -> _Source:
        journal, detection = self.journal, self.detection
        survey, settings = detection.survey, detection.settings
        clear_ground = None if journal.cue_labels.cloud_brought_back else self._read_training().clear_ground
        key = survey, settings, detection.time, clear_ground
        if self._source is None or key != self._source.key:
            relocation.require_imagery(survey)
            self.close()
            cloud_masks = {}
            if clear_ground is not None:
                cloud_masks = training_log.overrule_cloud(self._placed.cloud_masks, clear_ground, survey.grid)
            reader = Reader(
                survey,
                cloud_masks,
                folder.overview_file(detection.find_folder(journal.path)),
                bands=settings.bands,
                use_quality=settings.cloud_masks,
                cache_bytes=_READER_CACHE_BYTES,
                shared_cache=len(survey.acquisitions) == 2,  # a series' dates would push each other out of that
            )
            store = embedding_files.open_store(detection, journal.path)
            embeddings = EmbeddingFeatures(store) if store and store.is_complete else None
            builder = TrainingSetBuilder(FeatureCache(reader, reader.area_px, embeddings))
            visibility = _digest_visibility(detection, cloud_masks)
            model = detection.pin.digest if embeddings and detection.pin else None
            self._source = _Source(key, reader, builder, visibility, _digest(visibility[-1], settings.bands, model))
        return self._source


def _list_mapped_groups(journal: Journal) -> tuple[Group, ...]:
    """Merging projects can bring more than one of them may have."""
    groups = tuple(group for group in journal.groups.all if group.interest != "ignore")
    if len(groups) > MAX_GROUPS:
        raise Error(TOO_MANY_GROUPS)
    return groups


def _digest_visibility(detection: Detection, cloud_masks: CloudMasks) -> list[str]:
    """Each date's digest takes in that of the date before. Reference samples store them."""
    digests = []
    digest = _digest(detection.survey.grid, detection.survey.area_wkt, detection.settings.cloud_masks)
    for date in detection.survey.acquisitions:
        files = [fingerprint.digest for fingerprint in detection.fingerprints.get(date.id, ())]
        digest = _digest(digest, date.id, len(date.granules), files, date.shift, cloud_masks.get(date.id))
        digests.append(digest)
    return digests


def _digest(*facts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(facts)).hexdigest()[:_DIGEST_DIGITS]


# The earlier totals that added dates revise


def total_by_year(journal: Journal, progress: Progress) -> tuple[Total, ...]:
    """None at all where there is no map, or it can give no figure."""
    journal.refresh()
    with closing(Mapper(journal)) as mapper:
        try:
            maps = mapper.get_maps()
            return () if maps.is_empty else maps.totals("year", progress=progress).rows
        except Cancelled:
            raise
        except Error:
            return ()


def find_revisions(before: tuple[Total, ...], after: tuple[Total, ...]) -> tuple[RevisedTotal, ...]:
    areas = {(row.group, row.part): row.area for row in after}
    compared = (
        RevisedTotal(row.group, row.part, row.area, areas.get((row.group, row.part), row.area)) for row in before
    )
    return tuple(revision for revision in compared if revision.after.px != revision.before.px)
