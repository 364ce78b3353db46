"""Keeping a project's maps up to date, and all of their work that is still good."""

from terrablink.mapping.atlas import Atlas
from terrablink.mapping.describing.scenery import Scenery
from terrablink.mapping.describing.tokens import TokenRecipe
from terrablink.mapping.measuring.areas import PixelAreas
from terrablink.project.labels.journal import Journal
from terrablink.project.maps.gathering import Gathering, mapped_groups
from terrablink.project.maps.imagery import SurveyImagery, overruled
from terrablink.project.maps.sight import Sight
from terrablink.project.maps.snapshot import Maps
from terrablink.project.storage import folder, relinking, tokens


class Mapper:
    """Its methods go by the journal as it was last refreshed, and read no imagery."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self._gathering = Gathering(journal)
        self._seeing: tuple[SurveyImagery, Scenery] | None = None
        self._seeing_key: object = None
        self._maps: Maps | None = None
        self._maps_key: object = None
        self._version: int | None = None

    def close(self) -> None:
        if self._seeing:
            self._seeing[0].close()
        self._seeing = self._maps = None

    def imagery(self) -> Sight:
        return Sight(*self._see())

    def digest(self) -> str:
        """Of all that is taught."""
        return self._gathered().digest()

    def maps(self) -> Maps:
        """The same object for as long as nothing that it depends on changes."""
        journal, detection = self.journal, self.journal.detection
        if self._maps and self._version == journal.version:
            return self._maps
        scenery = self._see()[1]
        key = scenery, journal.revision, self.digest()
        atlas = self._maps.atlas if self._maps and key == self._maps_key else Atlas(scenery, self._gathered().lessons())
        maps = Maps(mapped_groups(journal), detection.survey, atlas, PixelAreas(scenery.grid, detection.pixel_size_m))
        if self._maps is None or maps != self._maps:
            self._maps = maps
        self._maps_key, self._version = key, journal.version
        return self._maps

    def _gathered(self) -> Gathering:
        if self._gathering.revision != self.journal.revision:
            self._gathering = Gathering(self.journal)
        return self._gathering

    def _see(self) -> tuple[SurveyImagery, Scenery]:
        journal = self.journal
        survey, settings = journal.detection.survey, journal.detection.settings
        brought_back, overruling = journal.verdicts.cloud_brought_back, self._gathered().overruling_cloud()
        key = survey, settings, journal.detection.time, brought_back, overruling
        if self._seeing is None or key != self._seeing_key:
            relinking.require(survey)
            self.close()
            suspicions = {} if brought_back else overruled(journal.store.suspicions(), survey.grid, overruling)
            imagery = SurveyImagery(survey, settings, suspicions, folder.overview_file(journal.path))
            archive = tokens.archive_of(journal.detection, journal.path)
            scenery = Scenery(imagery, imagery.area_px, TokenRecipe(archive) if archive and archive.whole else None)
            self._seeing, self._seeing_key = (imagery, scenery), key
        return self._seeing
