"""The sites of some maps side by side: each opened in its turn, with its neighbours' maps where they overlap it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from terrablink.cache import Cache
from terrablink.errors import Cancelled, Error, WouldOverwrite
from terrablink.imagery.acquisitions import Acquisition
from terrablink.mapping import periods
from terrablink.mapping.area.neighbours import Neighbours
from terrablink.mapping.area.pixel_areas import PixelAreas
from terrablink.mapping.area.shared_ground import Border, MapSource, SharedGround
from terrablink.mapping.periods import Days, Period
from terrablink.progress import Progress, report_part
from terrablink.project.maps.maps_by_site import MapsBySite
from terrablink.project.storage import relocation

_BORDER_CACHE_BYTES = 64 << 20


class Mosaic:
    """Making one reads nothing. Any thread may use it."""

    def __init__(self, sites: MapsBySite) -> None:
        self._sites = sites
        self.surveys = {site: detection.survey for site, detection in sites.detections.items()}
        self.areas = {site: PixelAreas(one.survey.grid, one.pixel_size_m) for site, one in sites.detections.items()}
        self.grids = {site: survey.grid for site, survey in self.surveys.items()}
        self.neighbours = Neighbours(self.grids)
        self._borders: Cache[Border] = Cache(_BORDER_CACHE_BYTES)

    @property
    def acquisitions(self) -> dict[str, tuple[Acquisition, ...]]:
        return {site: survey.acquisitions for site, survey in self.surveys.items()}

    def select_periods(self, days: Days | None) -> dict[str, Period]:
        return periods.select_periods(self.acquisitions, days)

    def require_imagery(self, sites: Iterable[str]) -> None:
        for site in sites:
            with self.name_failures(site):
                relocation.require_imagery(self.surveys[site])

    def list_gaps(self) -> list[str]:
        return self._sites.list_gaps()

    def open(self, site: str) -> MapSource:
        """Refuse if its imagery is missing, or is not what was scored."""
        maps = self._sites[site]
        maps.require_unchanged()
        counted = {at: one.counted for at, one in enumerate(self._sites.groups, 1) if one.counted is not None}
        return MapSource(site, maps.survey, maps.areas, maps.class_map, maps.segments, counted)

    def make_blank(self, site: str) -> MapSource:
        """The site as if none of it had been seen. It needs no imagery."""
        return MapSource(site, self.surveys[site], self.areas[site])

    def read_border(self, site: str, progress: Progress) -> Border:
        return self._borders.get(site, lambda: self.cut_border(self.open(site), progress))

    def cut_border(self, source: MapSource, progress: Progress) -> Border:
        return Border(source, [self.grids[other] for other in self.neighbours.of(source.site)], progress)

    def share_ground(self, site: str, progress: Progress) -> SharedGround:
        """Open a site, once its neighbours have been read and let go."""
        borders = []
        for other in self.neighbours.of(site):
            with self.name_failures(other):
                borders.append(self.read_border(other, hold_still(progress)))
        with self.name_failures(site):
            return SharedGround(self.open(site), borders)

    @contextmanager
    def name_failures(self, site: str) -> Iterator[None]:
        """Say at which site an `Error` arose, if the project has several."""
        try:
            yield
        except (Cancelled, WouldOverwrite):
            raise
        except Error as error:
            if len(self._sites.all_detections) == 1:
                raise
            raise Error(f"The site {site} cannot be mapped. {error}") from error


def walk_sites(sites: Sequence[str], progress: Progress) -> Iterator[tuple[str, Progress]]:
    """Each site, with a callback for its own work that reports the progress of all."""
    return ((site, report_part(progress, done, len(sites))) for done, site in enumerate(sites))


def hold_still(progress: Progress) -> Progress:
    """For work that comes before a site's own. It can be cancelled, and does not move the bar."""
    return lambda stage, _: progress(stage, 0)
