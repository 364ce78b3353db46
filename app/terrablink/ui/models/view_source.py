"""What the view draws from: a survey and, if it is a site's, all that the project knows of that site."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from terrablink.imagery.acquisitions import Survey
from terrablink.imagery.clouds.cloud_mask import CloudMask
from terrablink.project import Coverage, Cue, Site


@dataclass(frozen=True, eq=False)
class ViewSource:
    """It is read from the project once, so it must be replaced when it is `outdated`."""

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
