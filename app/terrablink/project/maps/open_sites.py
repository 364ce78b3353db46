"""The readers, features and class maps of the few sites that are in use. Any thread may open one."""

import hashlib
import threading
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import msgspec

from terrablink.cache import Cache
from terrablink.imagery.acquisitions import Survey
from terrablink.imagery.reader import Reader
from terrablink.mapping.area.pixel_areas import PixelAreas
from terrablink.mapping.class_map import ClassMap
from terrablink.mapping.distillation import distil
from terrablink.mapping.features.cell_features import EmbeddingFeatures
from terrablink.mapping.features.episode_reader import NothingSeen
from terrablink.mapping.features.feature_cache import FeatureCache
from terrablink.mapping.objects.records import Segmentation
from terrablink.mapping.shared_classifier import SharedClassifier, SiteRows
from terrablink.mapping.training_samples import TrainingSamples
from terrablink.mapping.training_set import TrainingSetBuilder
from terrablink.project.log.groups import Group
from terrablink.project.maps import stored_rows, training_log
from terrablink.project.maps.site_maps import SiteMaps
from terrablink.project.maps.training_log import ClearGround, CloudMasks
from terrablink.project.storage import embedding_files, fingerprints, folder, relocation
from terrablink.project.storage.records import Detection

_READER_CACHE_BYTES = 208 << 20  # the chunks of a pair that one row of a map's blocks shares with the next
_DIGEST_DIGITS = 16
_MIN_HELD_SITES, _MAX_HELD_SITES = 2, 32
_HELD_TEACHERS = 128
_MAX_HELD_PIXELS = 3_000_000  # over all dates: small sites are cheap to hold, and dear to fit again


class SiteImagery(NamedTuple):
    """A site's imagery, with what analysts have said of its suspected cloud."""

    detection: Detection
    clear_ground: tuple[ClearGround, ...] | None
    """None if all suspected cloud has been brought back."""
    read_cloud_masks: Callable[[], CloudMasks]
    shares: bool
    """Whether it may teach other sites or learn from them, which takes more features."""

    @property
    def key(self) -> object:
        """Features last for as long as this stays the same."""
        detection = self.detection
        return detection.site, detection.time, detection.survey, detection.settings, self.clear_ground, self.shares

    def find_cloud_masks(self) -> CloudMasks:
        """The suspected cloud that no analyst has overruled."""
        if self.clear_ground is None:
            return {}
        return training_log.overrule_cloud(self.read_cloud_masks(), self.clear_ground, self.detection.survey.grid)


class SiteSource(NamedTuple):
    """A site's imagery and its features."""

    key: object
    reader: Reader
    builder: TrainingSetBuilder


class _Opened(NamedTuple):
    source: SiteSource
    key: object
    """Of all else that its class map depends on."""


class MapRecipe(NamedTuple):
    """All that a site's maps are made from."""

    imagery: SiteImagery
    groups: tuple[Group, ...]
    samples: TrainingSamples
    fit_shared: Callable[[], SharedClassifier | None] | None
    digest: str
    teacher_surveys: tuple[Survey, ...]
    """So that a map which failed on a teacher's imagery is made anew once that has been located."""
    segments: Segmentation


class OpenSites:
    """It holds the sites that were used last, and finds again any other whose maps someone still holds.

    A site's reader is closed when the last of its maps is let go.
    """

    def __init__(self, project: Path) -> None:
        self._project = project
        self._held: dict[str, SiteMaps] = {}  # the last used is last
        self._opened: weakref.WeakKeyDictionary[ClassMap, _Opened] = weakref.WeakKeyDictionary()
        self._rows: Cache[SiteRows] = Cache.counting(_HELD_TEACHERS)
        self._lock = threading.RLock()

    def close(self) -> None:
        with self._lock:
            for opened in list(self._opened.values()):
                opened.source.reader.close()
            self._held.clear()
            self._opened.clear()

    def open_maps(self, recipe: MapRecipe) -> SiteMaps:
        """The same object while it is held and nothing that it depends on changes. It reads no imagery."""
        detection, groups, digest = recipe.imagery.detection, recipe.groups, recipe.digest
        with self._lock:
            source = self.open_source(recipe.imagery)
            opened = _Opened(source, (digest, recipe.teacher_surveys))
            class_map = next((one for one, known in list(self._opened.items()) if known == opened), None)
            if class_map is None:
                areas = PixelAreas(detection.survey.grid, detection.pixel_size_m)
                class_map = ClassMap(source.builder, recipe.samples, areas, recipe.fit_shared)
                self._opened[class_map] = opened
            maps = SiteMaps(
                detection.site, groups, detection.survey, class_map, detection.fingerprints, digest, recipe.segments
            )
            return self._hold(maps)

    def _hold(self, maps: SiteMaps) -> SiteMaps:
        held = self._held
        earlier = held.pop(maps.site, None)
        held[maps.site] = earlier if earlier == maps else maps
        while len(held) > _MIN_HELD_SITES and (len(held) > _MAX_HELD_SITES or self._held_pixels > _MAX_HELD_PIXELS):
            del held[next(iter(held))]
        return held[maps.site]

    @property
    def _held_pixels(self) -> int:
        surveys = (maps.survey for maps in self._held.values())
        return sum(survey.grid.width * survey.grid.height * len(survey.acquisitions) for survey in surveys)

    def get_rows(self, imagery: SiteImagery, samples: TrainingSamples, digest: str) -> SiteRows:
        """What a site teaches the others. They are small and are kept, so its imagery is read once for a `digest`."""

        def load() -> SiteRows:
            site_folder = imagery.detection.find_folder(self._project)
            rows = stored_rows.read_cached(site_folder, digest)
            if rows is None:
                rows = self._distil(imagery, samples)
                stored_rows.write_cached(site_folder, digest, rows)
            return rows

        return self._rows.get(digest, load)

    def _distil(self, imagery: SiteImagery, samples: TrainingSamples) -> SiteRows:
        builder = self.open_source(imagery).builder
        fingerprints.require_unchanged(imagery.detection.survey, imagery.detection.fingerprints)
        try:
            return distil(builder, samples)
        except NothingSeen:
            return ()

    def can_get_rows(self, detection: Detection, digest: str) -> bool:
        """Whether they are kept or cached, or else the imagery is at hand. It reads no imagery."""
        if digest in self._rows or not relocation.list_missing(detection.survey):
            return True
        if (rows := stored_rows.read_cached(detection.find_folder(self._project), digest)) is not None:
            self._rows.put(digest, rows)
        return rows is not None

    def open_source(self, imagery: SiteImagery) -> SiteSource:
        """That of a site's open maps, or else a new one, which lasts only while the caller holds it."""
        with self._lock:
            key, sources = imagery.key, (opened.source for opened in list(self._opened.values()))
            return next((source for source in sources if source.key == key), None) or self._make_source(imagery)

    def _make_source(self, imagery: SiteImagery) -> SiteSource:
        detection = imagery.detection
        survey, settings = detection.survey, detection.settings
        relocation.require_imagery(survey)
        reader = Reader(
            survey,
            imagery.find_cloud_masks(),
            folder.overview_file(detection.find_folder(self._project)),
            bands=settings.bands,
            use_quality=settings.cloud_masks,
            cache_bytes=_READER_CACHE_BYTES,
            shared_cache=len(survey.acquisitions) == 2,  # a series' dates would push each other out of that
        )
        store = embedding_files.open_store(detection, self._project)
        embeddings = EmbeddingFeatures(store) if store and store.is_complete else None
        features = FeatureCache(
            reader, reader.area_px, embeddings, shares=imagery.shares, shared_bands=detection.shared_bands
        )
        weakref.finalize(features, reader.close)
        return SiteSource(imagery.key, reader, TrainingSetBuilder(features))


# Digests


def digest_visibility(detection: Detection, cloud_masks: CloudMasks) -> list[str]:
    """For each date, of all that decides which ground is seen up to then. Reference samples store them."""
    digests = []
    digest = digest_facts(detection.survey.grid, detection.survey.area_wkt, detection.settings.cloud_masks)
    for date in detection.survey.acquisitions:
        files = [fingerprint.digest for fingerprint in detection.fingerprints.get(date.id, ())]
        digest = digest_facts(digest, date.id, len(date.granules), files, date.shift, cloud_masks.get(date.id))
        digests.append(digest)
    return digests


def digest_imagery(detection: Detection, project: Path) -> str:
    """Of the images, the settings and the image model, which between them also decide the suspected cloud."""
    store = embedding_files.open_store(detection, project)
    model = detection.pin.digest if detection.pin and store and store.is_complete else None
    return digest_facts(digest_visibility(detection, {})[-1], detection.settings.bands, detection.pixel_size_m, model)


def digest_facts(*facts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(facts)).hexdigest()[:_DIGEST_DIGITS]
