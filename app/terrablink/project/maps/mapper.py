"""Keeping a project's maps up to date with its log, and keeping all of their work that is still good."""

from functools import partial

from terrablink.imagery.reader import Reader
from terrablink.mapping.features.feature_cache import FeatureCache
from terrablink.project.log.journal import Journal
from terrablink.project.maps.group_maps import Maps
from terrablink.project.maps.least_sure import LeastSureSearch
from terrablink.project.maps.logged_segments import SegmentReader
from terrablink.project.maps.maps_by_site import MapsBySite, SiteRecords
from terrablink.project.maps.open_sites import OpenSites, SiteImagery
from terrablink.project.maps.site_maps import SiteMaps
from terrablink.project.maps.site_training import TrainingReader
from terrablink.project.storage.records import Detection


class Mapper:
    """From the journal, as it was last refreshed, to the `Maps` of all sites. It reads no imagery."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.open_sites = OpenSites(journal.path)
        self._records, self._training = SiteRecords(journal), TrainingReader(journal)
        self._segments, self._least_sure = SegmentReader(journal), LeastSureSearch()
        self._maps: Maps | None = None
        self._version: int | None = None

    def close(self) -> None:
        self.open_sites.close()

    def at(self, site: str | None = None) -> "SiteMapper":
        return SiteMapper(self, self.journal.get_detection(site).site)

    def get_maps(self) -> Maps:
        """The same object for as long as nothing that it depends on changes.

        With one site there is no map without its imagery, so that is checked at once.
        """
        if len(self.journal.detections) == 1:
            self.at().get_maps()
        return self._follow_journal()

    @property
    def sites(self) -> MapsBySite:
        return self._follow_journal().sites

    def _follow_journal(self) -> Maps:
        journal = self.journal
        if self._maps is not None and self._version == journal.version:
            return self._maps
        if self._records.detections is not journal.detections:
            self._records = SiteRecords(journal, self._records)
        training = self._training.read()
        sites = MapsBySite(
            self._records, training, self._segments.read(training.groups), self.open_sites, self._least_sure
        )
        if self._maps is None or sites != self._maps.sites:
            self._maps = Maps(training.groups, sites)
        self._version = journal.version
        return self._maps


class SiteMapper:
    """A `Mapper` at one site. It holds nothing itself, and is for the journal's own thread."""

    def __init__(self, mapper: Mapper, site: str) -> None:
        self._mapper, self.journal, self.site = mapper, mapper.journal, site

    @property
    def detection(self) -> Detection:
        return self.journal.detections[self.site]

    def get_maps(self) -> SiteMaps:
        return self._mapper.sites.open(self._imagery)

    @property
    def features(self) -> FeatureCache:
        return self.get_maps().class_map.features

    @property
    def reader(self) -> Reader:
        """It masks the suspected cloud that no analyst has overruled."""
        self.get_maps()  # which holds it open
        return self._mapper.open_sites.open_source(self._imagery).reader

    @property
    def _imagery(self) -> SiteImagery:
        read_cloud_masks = partial(self.journal.store.suspected_clouds, self.site)
        return self._mapper.sites.get_imagery(self.site)._replace(read_cloud_masks=read_cloud_masks)
