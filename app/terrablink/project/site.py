"""One site of an open project: its imagery, its grid, and how it was detected."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

import shapely
from rasterio.crs import CRS

from terrablink.change.settings import Settings
from terrablink.embeddings.model import ModelPin
from terrablink.imagery import footprints
from terrablink.imagery.acquisitions import Acquisition, Survey
from terrablink.imagery.clouds.cloud_mask import CloudMask
from terrablink.project import home
from terrablink.project.log.journal import Journal
from terrablink.project.log.marked_cues import Searcher
from terrablink.project.maps.site_maps import Location
from terrablink.project.queue.coverage import Coverage
from terrablink.project.storage import fingerprints, folder, relocation
from terrablink.project.storage.records import Detection
from terrablink.project.summary import has_met_cue_limit, list_notices


class Site:
    """It shows the site as of its project's last refresh, so it stays good while the project is open."""

    def __init__(self, journal: Journal, name: str) -> None:
        self._journal = journal
        self.name = name

    def __repr__(self) -> str:
        return f"Site({self.name!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Site) and (self._journal, self.name) == (other._journal, other.name)

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def _detection(self) -> Detection:
        return self._journal.detections[self.name]

    @property
    def revision(self) -> int:
        """Changes whenever its own cues or imagery do."""
        return self._journal.site_revisions[self.name]

    @property
    def survey(self) -> Survey:
        return self._detection.survey

    @property
    def settings(self) -> Settings:
        return self._detection.settings

    @property
    def model(self) -> ModelPin | None:
        return self._detection.pin

    @property
    def crs(self) -> CRS | None:
        return CRS.from_user_input(self.survey.grid.crs) if self.survey.grid.crs else None

    @property
    def pixel_size(self) -> float | None:
        """The side of a pixel in metres, if the user has given one to imagery with no CRS."""
        return self._detection.pixel_size_m

    @property
    def footprint(self) -> shapely.Geometry | None:
        """Its outline in longitude and latitude. None unless it is known to lie on the Earth."""
        return footprints.outline_on_earth(self.survey)

    @property
    def overview_file(self) -> Path:
        return folder.overview_file(self._detection.find_folder(self._journal.path))

    def notices(self) -> list[str]:
        """What was left out of its detection, or could not be done."""
        count_cues = partial(self._journal.store.count_cues, self.name)
        return list(list_notices(self._detection, self._journal.path, count_cues))

    def has_met_cue_limit(self) -> bool:
        """Whether its weakest cues were left out, since there were too many."""
        return has_met_cue_limit(self._detection, partial(self._journal.store.count_cues, self.name))

    def score_maps(self) -> dict[str, Path]:
        """The file of each scored date, by acquisition id. A copy of the project may have lost it."""
        return folder.find_score_maps(self._detection, self._journal.path)

    def suspected_clouds(self) -> dict[str, CloudMask]:
        """The cloud screen's masks, by acquisition id, for the dates that have any."""
        return self._journal.store.suspected_clouds(self.name)

    def coverage(self) -> Coverage:
        """The ground that analysts have looked at."""
        return Coverage(self._journal.store, self.name, self.survey.grid)

    def checksum(self, acquisitions: Iterable[Acquisition]) -> str:
        """A checksum of some dates' files as they were scored. Empty if that is not known."""
        return fingerprints.checksum(acquisitions, self._detection.fingerprints)

    def missing_imagery(self) -> list[str]:
        """Files that are gone, and web addresses that this user has not given."""
        return relocation.list_missing(self.survey)

    def require_imagery(self) -> None:
        """Raise `Error` if any imagery is missing."""
        relocation.require_imagery(self.survey)

    def searcher(self) -> Searcher:
        """An object that measures new cues from the imagery, on any thread or in another process."""
        self.require_imagery()
        return Searcher(self._detection, self.suspected_clouds(), self._journal.path)

    def set_dem(self, dem: Location) -> None:
        """Replace the DEM with a file, or a folder of tiles."""
        from terrablink.imagery.survey import replace_dem  # a review opens sooner without the providers

        survey = replace_dem(self.survey, dem)
        home.allow(survey.files() - self.survey.files())
        self._journal.change_detections({self.name: {"survey": survey}})
