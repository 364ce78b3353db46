"""Each site's maps as of one moment, of which none is opened until it is asked for."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path

from terrablink.errors import Error
from terrablink.project.log.journal import Journal
from terrablink.project.maps.open_sites import OpenSites, SiteImagery, digest_facts, digest_imagery, digest_visibility
from terrablink.project.maps.site_maps import SiteMaps
from terrablink.project.maps.site_training import Training
from terrablink.project.maps.training_log import CloudMasks
from terrablink.project.storage import folder
from terrablink.project.storage.store import Store


class SiteRecords:
    """The sites at one revision of a project, and what follows from their records alone. Any thread may use it."""

    def __init__(self, journal: Journal) -> None:
        self.project: Path = journal.path
        self.revision, self.detections = journal.revision, journal.detections
        self._imagery_digests: dict[str, str] = {}

    def digest_imagery(self, site: str) -> str:
        if site not in self._imagery_digests:
            self._imagery_digests[site] = digest_imagery(self.detections[site], self.project)
        return self._imagery_digests[site]

    def read_cloud_masks(self, site: str) -> CloudMasks:
        """Through a connection of its own, since the project's belongs to one thread and may have been closed."""
        with closing(Store(self.project / folder.DATABASE, "read")) as store, store.transaction(write=False):
            if store.revision != self.revision and store.detections()[site].time != self.detections[site].time:
                raise Error(f"{site} has been detected again since this map was made. Ask for the map again.")
            return store.suspected_clouds(site)


class MapsBySite(Mapping[str, SiteMaps]):
    """By name. It never changes, and any thread may use it.

    Looking a site up opens it, or raises `Error` if its imagery is missing. It stays open while its maps are held.
    """

    def __init__(self, records: SiteRecords, training: Training, open_sites: OpenSites) -> None:
        self.all_detections = records.detections
        self.detections = records.detections
        """Of the selected sites."""
        self._records, self._training, self._open_sites = records, training, open_sites

    def __eq__(self, other: object) -> bool:
        """Without opening any site, as a `Mapping` would."""
        return isinstance(other, MapsBySite) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    @property
    def _identity(self) -> tuple[object, ...]:
        training = self._training
        lessons = tuple((site, taught.digest) for site, taught in training.by_site.items())
        state = training.groups, training.untaught.digest, training.cloud_brought_back
        return self._records, tuple(self), lessons, state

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
        site = imagery.detection.site
        samples = self._training.at(site).samples
        return self._open_sites.open_maps(imagery, self._training.groups, samples, self.digest_at(site))

    def get_imagery(self, site: str) -> SiteImagery:
        training = self._training
        clear_ground = None if training.cloud_brought_back else training.at(site).clear_ground
        if site in training.cloud_masks:
            return SiteImagery(self.all_detections[site], clear_ground, lambda: training.cloud_masks[site])
        return SiteImagery(self.all_detections[site], clear_ground, partial(self._records.read_cloud_masks, site))

    def select(self, sites: Iterable[str]) -> "MapsBySite":
        """The same maps, at some of the sites only."""
        selected = copy.copy(self)
        selected.detections = {site: self.all_detections[site] for site in sites}
        return selected

    # These open no site

    @property
    def taught(self) -> list[str]:
        """The sites that have training samples of their own."""
        return [site for site in self._training.by_site if site in self]

    @property
    def is_empty(self) -> bool:
        """Whether nothing has been taught that could put ground in a group."""
        return all(map(self.is_empty_at, self))

    def is_empty_at(self, site: str) -> bool:
        return self._training.at(site).samples.is_empty

    @property
    def digest(self) -> str:
        """Of the imagery, the settings and all that is taught. The sites' names and order play no part."""
        return _join_digests(map(self.digest_at, self))

    def digest_at(self, site: str) -> str:
        """Of all that a site's map depends on."""
        lessons = self.digest_training_at(site)
        return digest_facts(self._records.digest_imagery(site), self._training.cloud_brought_back, lessons)

    def digest_training_at(self, site: str) -> str:
        """Of all that teaches a site's map."""
        return self._training.at(site).digest

    @property
    def training_digest(self) -> str:
        """Of all that is taught at any site. A site with nothing taught plays no part."""
        training = self._training
        return _join_digests(taught.digest for taught in training.by_site.values()) or training.untaught.digest

    def digest_visibility_at(self, site: str) -> list[str]:
        """For each date, of all that decides which ground is seen up to then."""
        return digest_visibility(self.all_detections[site], self.get_imagery(site).find_cloud_masks())


def _join_digests(digests: Iterable[str]) -> str:
    """In any order. One alone stays as it is."""
    first, *others = sorted(digests) or [""]
    return digest_facts(first, *others) if others else first
