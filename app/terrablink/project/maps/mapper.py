"""Keeping a project's maps up to date with its log, and all of their work that is still good."""

import hashlib
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import msgspec
import numpy as np
import shapely

from terrablink.change.change_dates import STILL
from terrablink.errors import Error
from terrablink.imagery import vectors
from terrablink.imagery.clouds.cloud_mask import CloudMask
from terrablink.mapping.area.pixel_areas import PixelAreas
from terrablink.mapping.class_map import ClassMap
from terrablink.mapping.features.cell_features import EmbeddingFeatures
from terrablink.mapping.features.feature_cache import FeatureCache
from terrablink.mapping.training_samples import (
    ANY_DATE,
    MAX_GROUPS,
    NO_GROUP,
    CueSample,
    CueSamples,
    ForcedPolygon,
    PointSample,
    TrainingSamples,
)
from terrablink.mapping.training_set import Training
from terrablink.project.log.groups import TOO_MANY_GROUPS, Group
from terrablink.project.log.journal import Journal
from terrablink.project.maps import training_edits
from terrablink.project.maps.group_maps import Maps
from terrablink.project.maps.survey_imagery import Clearing, SurveyImagery, overruled, touches
from terrablink.project.maps.training_edits import Sight, TrainingSample
from terrablink.project.storage import embedding_files, folder, relocation
from terrablink.project.storage.events import IN_NO_GROUP, Value


def mapped_groups(journal: Journal) -> tuple[Group, ...]:
    """Merging projects can bring more than one of them may have."""
    if len(groups := tuple(group for group in journal.groups.all if group.interest != "ignore")) > MAX_GROUPS:
        raise Error(TOO_MANY_GROUPS)
    return groups


class _Placed(NamedTuple):
    """A lesson."""

    spots: tuple[PointSample, ...] = ()
    forced: tuple[ForcedPolygon, ...] = ()
    clearings: tuple[Clearing, ...] = ()


class Gathered(NamedTuple):
    lessons: TrainingSamples
    clearings: tuple[Clearing, ...]
    digest: str
    """Of all that is taught. It is the same in every copy of the project that has the same lessons."""


class _Run:
    """The lessons so far, which one more only adds to."""

    def __init__(self, basis: object) -> None:
        self.basis, self.events_read = basis, 0
        self.placed, self.digest = _Placed(), hashlib.sha256()


class Gathering:
    """For one revision of a project. Each outline and lesson is placed on the grid once."""

    def __init__(self, journal: Journal) -> None:
        self._journal, self._grid = journal, journal.detection.survey.grid
        self.revision = journal.revision
        self.suspected_clouds: Mapping[str, CloudMask] = journal.store.suspected_clouds()
        self._index_of = journal.detection.survey.index_of
        self._placed: dict[tuple[str, int], _Placed] = {}
        self._run = _Run(None)
        self._examples: dict[int, CueSample] = {}
        self._under_cloud: dict[int, Clearing] = {}
        self._labels: tuple[bytes, CueSamples, tuple[Clearing, ...]] = b"", CueSamples(), ()
        self._gathered: tuple[int, Gathered] | None = None

    def gathered(self) -> Gathered:
        journal = self._journal
        if self._gathered is None or self._gathered[0] != journal.version:
            numbers = {group.key: number for number, group in enumerate(mapped_groups(journal), 1)}
            run, (labels, examples, clearings) = self._lessons(numbers), self._labelled(numbers)
            least_patch = training_edits.least_patch(journal)
            lessons = TrainingSamples(len(numbers), run.placed.spots, examples, run.placed.forced, least_patch)
            facts = [list(numbers), least_patch, run.digest.hexdigest()]
            digest = hashlib.sha256(msgspec.json.encode(facts) + labels).hexdigest()
            self._gathered = journal.version, Gathered(lessons, run.placed.clearings + clearings, digest)
        return self._gathered[1]

    def _lessons(self, numbers: dict[str, int]) -> _Run:
        """Only what has been appended to the log is read, unless that takes something back or regroups it."""
        log, groups = self._journal.log, self._journal.groups
        number_of: dict[Value, int] = {
            key: numbers.get(groups.with_key(key).key, NO_GROUP) for key in log.registers["name"]
        }
        number_of[IN_NO_GROUP] = NO_GROUP
        run, basis = self._run, (log, log.replays, number_of)
        edits = [edit for event in log.events[run.events_read :] for edit in event.edits if edit.field == "lesson"]
        if run.basis != basis or not all(edit.value for edit in edits):
            run = self._run = _Run(basis)
            values = [(key, log.value("lesson", key)) for key in log.registers["lesson"]]
        else:
            values = [(edit.key, edit.value) for edit in edits]
        new = [(key, number_of.get(value, NO_GROUP)) for key, value in values if value]
        placed = [self._place_lesson(key, number) for key, number in new]
        run.placed = _Placed(*(tuple(chain(*kind)) for kind in zip(run.placed, *placed, strict=True)))
        run.digest.update("".join(f"{key} {number} " for key, number in new).encode())
        run.events_read = len(log.events)
        return run

    def _place_lesson(self, key: str, number: int) -> _Placed:
        if (key, number) not in self._placed:
            lesson: TrainingSample = training_edits.detail_of(self._journal.log, "lesson", key, TrainingSample)
            dates = self._index_of.get(lesson.on, ANY_DATE), self._index_of.get(lesson.until, STILL)
            place = self._place_spots if lesson.kind == "spots" else self._place_forced
            self._placed[key, number] = place(lesson, lesson.shape_px(self._grid), number, dates)
        return self._placed[key, number]

    def _place_spots(
        self, lesson: TrainingSample, shape: shapely.Geometry, number: int, dates: tuple[int, int]
    ) -> _Placed:
        """Those on the grid, which may have been cut down since."""
        pixels = np.floor(shapely.get_coordinates(shape)[:, ::-1])
        on_the_grid = ((pixels >= 0) & (pixels < self._grid.box.shape)).all(axis=1)
        spots = tuple(PointSample(int(row), int(col), number, *dates) for row, col in pixels[on_the_grid])
        acquisition_ids = (lesson.cloud_on,) if lesson.cloud_on else None
        clearings = (
            Clearing(shapely.Point(spot.col, spot.row), acquisition_ids) for spot in spots if lesson.overrules_cloud
        )
        return _Placed(spots, (), tuple(clearings))

    def _place_forced(
        self, lesson: TrainingSample, shape: shapely.Geometry, number: int, dates: tuple[int, int]
    ) -> _Placed:
        """Ground that is forced into a group was seen: in a pair on both dates, and in a series on its own."""
        if not np.isfinite(shape.bounds).all():
            return _Placed()
        acquisition_ids = tuple(self._index_of) if len(self._index_of) == 2 else (lesson.on or lesson.until,)
        return _Placed(
            (), (ForcedPolygon(shape, number, *dates),), self._clearing(shape, acquisition_ids) if number else ()
        )

    def _clearing(self, shape: shapely.Geometry, acquisition_ids: tuple[str, ...]) -> tuple[Clearing, ...]:
        on_the_grid = (
            shapely.clip_by_rect(shape, 0, 0, self._grid.width, self._grid.height) if self.suspected_clouds else None
        )
        hidden = tuple(
            one for one in acquisition_ids if on_the_grid and touches(self.suspected_clouds.get(one), on_the_grid)
        )
        return (Clearing(shape, hidden),) if hidden else ()

    def _labelled(self, numbers: dict[str, int]) -> tuple[bytes, CueSamples, tuple[Clearing, ...]]:
        """What the labels are, the cues, and the suspected cloud that the findings among them overrule."""
        table, verdicts = self._journal.table, self._journal.verdicts
        rows = verdicts.labelled[self._grid.holds(*table.pixels[verdicts.labelled].T)].tolist()
        by_position = np.array([numbers.get(group.key, NO_GROUP) for group in verdicts.groups.all], np.uint8)
        groups = by_position[verdicts.group[rows]]
        if (labels := " ".join(map(table.ids.__getitem__, rows)).encode() + groups.tobytes()) != self._labels[0]:
            self._place_cues([row for row in rows if row not in self._examples])
            for row, number in zip(rows, groups.tolist(), strict=True):
                if (example := self._examples[row]).peak.group != number:
                    self._examples[row] = example._replace(peak=example.peak._replace(group=number))
            findings = (row for row, number in zip(rows, groups.tolist(), strict=True) if number)
            clearings = tuple(self._under_cloud[row] for row in findings if row in self._under_cloud)
            self._labels = labels, CueSamples(tuple(self._examples[row] for row in rows)), clearings
        return self._labels

    def _place_cues(self, rows: Sequence[int]) -> None:
        table, store = self._journal.table, self._journal.store
        stored = np.array([store.picture("outline", table.ids[row]) for row in rows], object)
        for row, outline in zip(rows, vectors.to_pixels(shapely.from_wkb(stored), None, self._grid), strict=True):
            cue, (peak_col, peak_row) = table.stored(row), table.pixels[row]
            peak, lasted = PointSample(int(peak_row), int(peak_col), NO_GROUP), cue.lasted is None or bool(cue.lasted)
            self._examples[row] = CueSample(
                outline, peak, cue.first_dates(self._index_of), lasted, drawn=cue.origin == "marked"
            )
            for clearing in self._clearing(outline, (cue.before_frame, cue.after_frame)):
                self._under_cloud[row] = clearing


_DIGEST_DIGITS = 16


class _Seeing(NamedTuple):
    key: object
    imagery: SurveyImagery
    training: Training
    sights: list[str]
    """For each date, a digest of it and those before it, as they are read."""
    digest: str


class Mapper:
    """Its methods go by the journal as it was last refreshed, and read no imagery."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self._gathering: Gathering | None = None
        self._seeing: _Seeing | None = None
        self._maps: Maps | None = None
        self._maps_key: object = None
        self._version: int | None = None

    def close(self) -> None:
        if self._seeing:
            self._seeing.imagery.close()
        self._seeing = self._maps = None

    def imagery(self) -> Sight:
        seeing = self._see()
        return Sight(seeing.imagery, seeing.training.scenery)

    def digest(self) -> str:
        """Of all that is taught."""
        return self._gathered().digest

    def sight(self, last_date: int) -> str:
        """A digest of all that decides which ground is seen up to a date."""
        return self._see().sights[last_date]

    def maps(self) -> Maps:
        """The same object for as long as nothing that it depends on changes."""
        journal, detection = self.journal, self.journal.detection
        if self._maps and self._version == journal.version:
            return self._maps
        seeing, gathered = self._see(), self._gathered()
        areas = PixelAreas(detection.survey.grid, detection.pixel_size_m)
        key = seeing.training, journal.revision, gathered.digest
        atlas = (
            self._maps.atlas
            if self._maps and key == self._maps_key
            else ClassMap(seeing.training, gathered.lessons, areas)
        )
        digest = _digest(seeing.digest, gathered.digest, detection.pixel_size_m)
        maps = Maps(mapped_groups(journal), detection.survey, atlas, detection.fingerprints, digest)
        if self._maps is None or maps != self._maps:
            self._maps = maps
        self._maps_key, self._version = key, journal.version
        return self._maps

    def _gatherer(self) -> Gathering:
        if self._gathering is None or self._gathering.revision != self.journal.revision:
            self._gathering = Gathering(self.journal)
        return self._gathering

    def _gathered(self) -> Gathered:
        return self._gatherer().gathered()

    def _see(self) -> _Seeing:
        journal, detection = self.journal, self.journal.detection
        survey, settings = detection.survey, detection.settings
        clearings = None if journal.verdicts.cloud_brought_back else self._gathered().clearings
        key = survey, settings, detection.time, clearings
        if self._seeing is None or key != self._seeing.key:
            relocation.require(survey)
            self.close()
            suspected_clouds = (
                {} if clearings is None else overruled(self._gatherer().suspected_clouds, survey.grid, clearings)
            )
            imagery = SurveyImagery(survey, settings, suspected_clouds, folder.overview_file(journal.path))
            archive = embedding_files.archive_of(detection, journal.path)
            recipe = EmbeddingFeatures(archive) if archive and archive.whole else None
            sights = self._sights(suspected_clouds)
            model = detection.pin.digest if recipe and detection.pin else None
            training = Training(FeatureCache(imagery, imagery.area_px, recipe))
            self._seeing = _Seeing(key, imagery, training, sights, _digest(sights[-1], settings.bands, model))
        return self._seeing

    def _sights(self, suspected_clouds: dict[str, CloudMask]) -> list[str]:
        detection = self.journal.detection
        survey = detection.survey
        sights = [_digest(survey.grid, survey.area_wkt, detection.settings.cloud_masks)]
        for acquisition in survey.acquisitions:
            files = [one.digest for one in detection.fingerprints.get(acquisition.id, ())]
            sights.append(
                _digest(
                    sights[-1],
                    acquisition.id,
                    len(acquisition.granules),
                    files,
                    acquisition.shift,
                    suspected_clouds.get(acquisition.id),
                )
            )
        return sights[1:]


def _digest(*facts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(facts)).hexdigest()[:_DIGEST_DIGITS]
