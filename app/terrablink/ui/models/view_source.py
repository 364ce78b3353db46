"""What the view draws from at each site, and how each site was left."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np
from cachetools import LRUCache

from terrablink.imagery.acquisitions import Survey
from terrablink.imagery.clouds.cloud_mask import CloudMask
from terrablink.imagery.grid import Box
from terrablink.project import Coverage, Cue, Project, Site
from terrablink.view.style import Style

USUAL_THRESHOLD = 3.0

# Heat first shows from a little under the score that one cue in so many reaches, suspected cloud apart.
_HOT_CUES_ONE_IN = 25
_HEAT_MARGIN = 0.7
_HEAT_THRESHOLD_RANGE = (1, 8)
_MAX_KEPT_SOURCES = 12


@dataclass(frozen=True, eq=False)
class ViewSource:
    """A survey and, if it is a site's, what the project knew of that site. Replace it when it is `outdated`."""

    survey: Survey
    overview_file: Path | None = None
    site: Site | None = None
    coverage: Coverage | None = None
    score_maps: dict[str, Path] = field(default_factory=dict)
    suspected_clouds: dict[str, CloudMask] = field(default_factory=dict)
    has_imagery: bool = True

    @classmethod
    def of(cls, site: Site) -> "ViewSource":
        return cls(
            site.survey,
            site.overview_file,
            site,
            site.coverage(),
            site.score_maps(),
            site.suspected_clouds(),
            has_imagery=not site.missing_imagery(),
        )

    @property
    def outdated(self) -> bool:
        """Whether its site has been detected again, or has found its imagery."""
        site = self.site
        return site is not None and (site.survey, site.score_maps()) != (self.survey, self.score_maps)

    @cached_property
    def band_names(self) -> frozenset[str]:
        return frozenset(name for acquisition in self.survey.acquisitions for name in acquisition.band_names)

    def dates_of(self, cue: Cue) -> tuple[int, int] | None:
        """The indexes of a cue's two dates. None if they are not among these."""
        index_of = self.survey.index_of
        elsewhere = self.site is not None and self.site.name != cue.site
        if elsewhere or cue.before_frame not in index_of or cue.after_frame not in index_of:
            return None
        return index_of[cue.before_frame], index_of[cue.after_frame]


class SiteSettings(msgspec.Struct, frozen=True):
    """The settings that mean something at one site only. The others go with the analyst from site to site."""

    date: int
    other: int
    threshold: float
    region: tuple[Box, int] | None = None


def choose_first_settings(project: Project, site: Site) -> SiteSettings:
    """The second date, with heat on the site's strongest changes."""
    cues = project.all_cues().at_site(site.name)
    scores = np.sort(cues.pair_scores[~cues.suspected])[::-1]
    if not len(scores):
        return SiteSettings(1, 0, USUAL_THRESHOLD)
    threshold = _HEAT_MARGIN * scores[len(scores) // _HOT_CUES_ONE_IN]
    return SiteSettings(1, 0, round(float(np.clip(threshold, *_HEAT_THRESHOLD_RANGE)), 1))


class SiteMemory:
    """The settings of the sites that have been left, and the sources of the last few that were wanted."""

    def __init__(self) -> None:
        self.settings: dict[str, SiteSettings] = {}
        self._styles: dict[frozenset[str], Style] = {}
        """Sites that have the same bands share a style."""
        self._sources: LRUCache[str, ViewSource] = LRUCache(_MAX_KEPT_SOURCES)

    def forget(self) -> None:
        """Another project is about to open."""
        self.settings = {}
        self._styles = {}

    def start_from(self, source: ViewSource) -> None:
        """Keep this source alone, so that the others are read afresh."""
        self._sources.clear()
        if source.site:
            self._sources[source.site.name] = source

    def find_source(self, site: Site) -> ViewSource:
        """The same one for as long as the site stays as it is, since scenes are kept by it."""
        if site.name not in self._sources or self._sources[site.name].outdated:
            self._sources[site.name] = ViewSource.of(site)
        return self._sources[site.name]

    def remember(self, source: ViewSource, settings: SiteSettings, style: Style) -> None:
        if source.site:
            self.settings[source.site.name] = settings
            self._styles[source.band_names] = style

    def choose_style(self, source: ViewSource, carried: Style | None) -> Style:
        """The one that is `carried` from a site of the same bands, or else their last, with the site's own stretch."""
        own = self.settings.get(source.site.name) if source.site else None
        style = carried or self._styles.get(source.band_names, Style())
        return msgspec.structs.replace(style, region=own.region if own else None)
