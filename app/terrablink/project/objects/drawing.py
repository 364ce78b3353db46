"""Dating and measuring an outline that an analyst has drawn."""

from dataclasses import dataclass

import shapely

from terrablink.change.cue_evidence import DatedOutline
from terrablink.change.series.dating import STILL
from terrablink.change.similarity_search import outline_mark
from terrablink.mapping.overrides import date_polygon
from terrablink.mapping.training_samples import ForcedPolygon
from terrablink.progress import Progress, silent
from terrablink.project.log.marked_cues import Searcher
from terrablink.project.maps.site_maps import SiteMaps
from terrablink.project.storage.records import StoredCue


@dataclass(frozen=True)
class Drawing:
    """A point or polygon in grid pixels. It only reads imagery, so any thread may measure it."""

    searcher: Searcher
    maps: SiteMaps | None
    """Those of its site, if that has more than two dates."""
    shape_px: shapely.Geometry
    dates: tuple[int, int]
    """The numbers of the later date on view, and of the one that it is compared with or follows. Earlier first."""
    is_compared: bool
    """Whether both were on view, and so the analyst has said that it came between them."""
    origin: str

    def measure(self, progress: Progress = silent) -> StoredCue:
        """A cue for `Project.store_mark`."""
        shape_px = outline_mark(self.shape_px, self.searcher.detection.survey.grid)
        return self.searcher.measure([self._date(shape_px)], self.origin, progress)[0]

    def _date(self, shape_px: shapely.Geometry) -> DatedOutline:
        """In a series, it may have come before the date on view, and gone since. Its ground tells, as for `force`."""
        before, after = self.dates
        if self.maps is None:
            return DatedOutline(shape_px, before, after)
        voted = date_polygon(ForcedPolygon(shape_px, 1, on=after), self.maps.class_map.features)
        last = None if voted.last == STILL else voted.last
        if self.is_compared:
            return DatedOutline(shape_px, before, after, last if voted.first > before else None)
        return DatedOutline(shape_px, voted.first - 1, voted.first, last)
