"""Each site's maps as of one moment, of which none is opened until it is asked for."""

import copy
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from terrablink.errors import Error
from terrablink.imagery.acquisitions import Survey
from terrablink.imagery.delivery.ignored_files import join_names
from terrablink.mapping.area.neighbours import Neighbours
from terrablink.mapping.features.shared_features import FEATURE_VERSION
from terrablink.mapping.map_tiles import NO_GROUP
from terrablink.mapping.objects.records import Segmentation
from terrablink.progress import Progress, silent
from terrablink.project.log.journal import Journal
from terrablink.project.maps.borrowed_samples import Lender, add_borrowed
from terrablink.project.maps.least_sure import LeastSureSearch, UnsureSpot
from terrablink.project.maps.logged_segments import SiteSegments
from terrablink.project.maps.open_sites import (
    MapRecipe,
    OpenSites,
    SiteImagery,
    digest_facts,
    digest_imagery,
    digest_visibility,
)
from terrablink.project.maps.site_maps import SiteMaps
from terrablink.project.maps.site_training import SiteTraining, Training
from terrablink.project.maps.teachers import MAX_SAVED_TEACHERS, Teacher, Teachers, choose_sites
from terrablink.project.maps.training_log import CloudMasks
from terrablink.project.storage import folder
from terrablink.project.storage.records import Detection
from terrablink.project.storage.store import Store


class SiteRecords:
    """The sites at one revision of a project, and what follows from their records alone. Any thread may use it."""

    def __init__(self, journal: Journal, earlier: "SiteRecords | None" = None) -> None:
        self.project: Path = journal.path
        self.detections = journal.detections
        self.site_counts = {self.detections[sites[0]].bands: len(sites) for sites in journal.band_groups}
        """By their bands."""
        self.neighbours = Neighbours({site: detection.survey.grid for site, detection in self.detections.items()})
        self._imagery_digests = earlier.list_digests_of(self.detections) if earlier else {}

    def list_digests_of(self, detections: Mapping[str, Detection]) -> dict[str, str]:
        """The imagery digests that are known, of the sites that are unchanged among some later detections."""
        known = self._imagery_digests.copy()
        return {site: digest for site, digest in known.items() if detections.get(site) is self.detections[site]}

    def digest_imagery(self, site: str) -> str:
        if site not in self._imagery_digests:
            self._imagery_digests[site] = digest_imagery(self.detections[site], self.project)
        return self._imagery_digests[site]

    def read_cloud_masks(self, site: str) -> CloudMasks:
        """Through a connection of its own, since the project's belongs to one thread and may have been closed."""
        with closing(Store(self.project / folder.DATABASE, "read")) as store, store.transaction(write=False):
            stored = store.detection(site)
            if stored is None or stored.time != self.detections[site].time:
                raise Error(f"{site} has been detected again since this map was made. Ask for the map again.")
            return store.suspected_clouds(site)


class MapsBySite(Mapping[str, SiteMaps]):
    """By name. It never changes, and any thread may use it.

    Looking a site up opens it, or raises `Error` if its imagery is missing. It stays open while its maps are held.
    """

    def __init__(
        self,
        records: SiteRecords,
        training: Training,
        segments: Mapping[str, SiteSegments],
        open_sites: OpenSites,
        least_sure: LeastSureSearch,
    ) -> None:
        self.groups = training.groups
        self.all_detections = records.detections
        self.detections = records.detections
        """Of the selected sites."""
        self._records, self._training, self._open_sites = records, training, open_sites
        self.segments, self._least_sure = segments, least_sure
        self._teachers: dict[tuple[str, ...], Teachers] = {}
        self._with_borrowed: dict[str, SiteTraining] = {}

    def __eq__(self, other: object) -> bool:
        """Without opening any site, as a `Mapping` would."""
        return isinstance(other, MapsBySite) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    @property
    def _identity(self) -> tuple[object, ...]:
        training = self._training
        lessons = tuple((site, taught.digest) for site, taught in training.by_site.items())
        state = (
            training.groups,
            training.untaught.digest,
            training.cloud_brought_back,
            frozenset(self.segments.items()),
        )
        return self._records, tuple(self), lessons, tuple(saved.digest for saved in training.saved), state

    def __iter__(self) -> Iterator[str]:
        return iter(self.detections)

    def __len__(self) -> int:
        return len(self.detections)

    def __contains__(self, site: object) -> bool:
        return site in self.detections

    def __getitem__(self, site: str) -> SiteMaps:
        if site not in self:
            raise KeyError(site)
        return self.open(self.get_imagery(site))

    def open(self, imagery: SiteImagery) -> SiteMaps:
        """A site's maps, from its `get_imagery`."""
        site = imagery.detection.site
        samples, teachers = self._get_training(site).samples, self._get_teachers_of(site)
        fit_shared, surveys = None, tuple[Survey, ...]()
        if groups := teachers.list_groups_for(site):
            samples, fit_shared = replace(samples, taught_elsewhere=groups), teachers.fit
            surveys = tuple(self.all_detections[one.site].survey for one in teachers.all if one.site is not None)
        recipe = MapRecipe(
            imagery, self.groups, samples, fit_shared, self.digest_at(site), surveys, self.get_segments(site)
        )
        return self._open_sites.open_maps(recipe)

    def get_segments(self, site: str) -> Segmentation:
        return self.segments.get(site, SiteSegments()).segments

    def digest_imagery(self, site: str) -> str:
        return self._records.digest_imagery(site)

    def _get_training(self, site: str) -> SiteTraining:
        """With what its neighbours were taught on its ground."""
        training, detections = self._training, self.all_detections
        if training.by_site.keys() <= {site}:
            return training.at(site)
        if site not in self._with_borrowed:
            taught = [other for other in self._records.neighbours.of(site) if other in training.by_site]
            lenders = [Lender(detections[other].survey, training.at(other)) for other in taught]
            lenders.sort(key=lambda lender: lender.training.samples_digest)  # the same in any copy
            own = training.at(site)
            joined = add_borrowed(own, detections[site].survey, lenders) if lenders else own
            self._with_borrowed.setdefault(site, joined)
        return self._with_borrowed[site]

    def get_imagery(self, site: str) -> SiteImagery:
        has_peers = self._records.site_counts[self.all_detections[site].bands] > 1
        is_taught_elsewhere = bool(self._get_teachers_of(site).list_groups_for(site))
        return self._describe_imagery(site, shares=has_peers or is_taught_elsewhere)

    def _describe_imagery(self, site: str, *, shares: bool) -> SiteImagery:
        training, detection = self._training, self.all_detections[site]
        clear_ground = None if training.cloud_brought_back else training.at(site).clear_ground
        if site in training.cloud_masks:
            return SiteImagery(detection, clear_ground, partial(training.cloud_masks.__getitem__, site), shares)
        return SiteImagery(detection, clear_ground, partial(self._records.read_cloud_masks, site), shares)

    def select(self, sites: Iterable[str]) -> "MapsBySite":
        """The same maps, at some of the sites only."""
        selected = copy.copy(self)
        selected.detections = {site: self.all_detections[site] for site in sites}
        return selected

    def swap_segments(self, site: str, segments: SiteSegments) -> "MapsBySite":
        """The same maps, with other outlines of a segmenting model at one site."""
        swapped = copy.copy(self)
        swapped.segments = {**self.segments, site: segments}
        return swapped

    def find_least_sure(self, count: int = 1, *, progress: Progress = silent) -> list[UnsureSpot]:
        """Up to `count` spots, at the sites that need a click most. It opens only a few sites."""
        mapped = [site for site in self if not self.is_empty_at(site)]
        return self._least_sure.find(self, mapped or list(self), count, progress)

    # Teachers

    def get_teachers(self, bands: tuple[str, ...]) -> Teachers:
        """Those of all the project's sites with these bands."""
        if bands not in self._teachers:
            chosen = [*self._choose_own(bands), *self._choose_saved(bands)]
            self._teachers.setdefault(bands, Teachers(chosen, self._training.untaught.samples.families))
        return self._teachers[bands]

    def _get_teachers_of(self, site: str) -> Teachers:
        return self.get_teachers(self.all_detections[site].bands)

    def _choose_own(self, bands: tuple[str, ...]) -> Iterator[Teacher]:
        training = self._training
        sites = (site for site in training.by_site if self.all_detections[site].bands == bands)
        in_any_copy = sorted(sites, key=lambda site: training.at(site).samples_digest)
        for site in choose_sites([(site, training.at(site).samples) for site in in_any_copy]):
            taught, source = training.at(site), self._records.digest_imagery(site)
            digest = digest_facts(source, training.cloud_brought_back, taught.samples_digest, FEATURE_VERSION)
            load = partial(self._open_sites.get_rows, self._describe_imagery(site, shares=True), taught.samples, digest)
            is_at_hand = cache(partial(self._open_sites.can_get_rows, self.all_detections[site], digest))
            yield Teacher(site, source, digest, frozenset(taught.samples.taught_groups.tolist()), load, is_at_hand)

    def _choose_saved(self, bands: tuple[str, ...]) -> Iterator[Teacher]:
        with_bands = [saved for saved in self._training.saved if saved.bands == bands]
        for saved in with_bands[-MAX_SAVED_TEACHERS:]:
            groups = frozenset(part.group for part in saved.rows) - {NO_GROUP}
            yield Teacher(None, saved.source, saved.digest, groups, partial(tuple, saved.rows), lambda: True)

    # These open no site

    @property
    def is_empty(self) -> bool:
        """Whether nothing has been taught that could put ground in a group."""
        return all(map(self.is_empty_at, self))

    def list_taught(self) -> list[str]:
        """The sites that have training samples of their own."""
        return [site for site in self if site in self._training.by_site]

    def is_empty_at(self, site: str) -> bool:
        return not self._get_teachers_of(site).list_groups_for(site) and self._get_training(site).samples.is_empty

    def describe_lost_teachers(self) -> str:
        """A sentence that names the taught sites without whose rows these maps have to do. Empty if there are none."""
        if not (lost := {lost for site in self for lost in self._get_teachers_of(site).list_lost_for(site)}):
            return ""
        return f"The maps lack what was taught at {join_names(sorted(lost))}, since that imagery is not at hand."

    def list_gaps(self) -> list[str]:
        """Sentences on where these maps lack lessons, so that a small total there does not mean little change."""
        gaps = [self.describe_lost_teachers()]
        untaught = [site for site in self if self.is_empty_at(site)]
        if untaught and not all(map(self.is_empty_at, self.all_detections)):
            names = join_names(untaught)
            gaps.append(f"Nothing that was taught applies at {names}, so the totals lack whatever changed there.")
        return [gap for gap in gaps if gap]

    def list_dependents(self, sources: Collection[str]) -> list[str]:
        """The other mapped sites whose totals depend on some sites' imagery: they learn from them, or share ground."""
        neighbours = {other for source in sources for other in self._records.neighbours.of(source)}

        def depends(site: str) -> bool:
            teachers = self._get_teachers_of(site)
            learns = teachers.list_groups_for(site) and any(teacher.site in sources for teacher in teachers.all)
            return bool(learns) or (site in neighbours and not self.is_empty_at(site))

        return [site for site in self if site not in sources and depends(site)]

    @property
    def digest(self) -> str:
        """Of all that the maps and their objects depend on. The sites' names and order play no part."""
        segments = sorted(self.segments[site].digest for site in self if site in self.segments)
        return digest_facts(self.class_digest, segments) if segments else self.class_digest

    @property
    def class_digest(self) -> str:
        """Of the imagery, the settings and all that is taught, which between them decide each pixel's class."""
        return _join_digests(map(self.digest_at, self))

    def digest_at(self, site: str) -> str:
        """Of all that a site's map depends on."""
        training, teachers = self._training, self._get_teachers_of(site)
        lessons = self._get_training(site).digest, teachers.digests if teachers.list_groups_for(site) else []
        return digest_facts(self._records.digest_imagery(site), training.cloud_brought_back, lessons)

    @property
    def training_digest(self) -> str:
        """Of all that is taught at any site. A site with nothing taught plays no part."""
        training = self._training
        own = [taught.digest for taught in training.by_site.values()] or [training.untaught.digest]
        return _join_digests([*own, *(saved.digest for saved in training.saved)])

    def digest_visibility_at(self, site: str) -> list[str]:
        """For each date, of all that decides which ground is seen up to then."""
        return digest_visibility(self.all_detections[site], self.get_imagery(site).find_cloud_masks())


def _join_digests(digests: Iterable[str]) -> str:
    """In any order. One alone stays as it is."""
    first, *others = sorted(digests) or [""]
    return digest_facts(first, *others) if others else first
