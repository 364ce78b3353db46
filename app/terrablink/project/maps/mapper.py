"""Keeping a project's maps up to date, and all of their work that is still good."""

import hashlib
from typing import NamedTuple

import msgspec

from terrablink.change.clouds.suspicion import Suspicion
from terrablink.mapping.atlas import Atlas
from terrablink.mapping.describing.scenery import Scenery
from terrablink.mapping.describing.tokens import TokenRecipe
from terrablink.mapping.measuring.areas import PixelAreas
from terrablink.mapping.training import Training
from terrablink.project.labels.journal import Journal
from terrablink.project.maps.gathering import Gathered, Gathering, mapped_groups
from terrablink.project.maps.imagery import SurveyImagery, overruled
from terrablink.project.maps.sight import Sight
from terrablink.project.maps.snapshot import Maps
from terrablink.project.storage import folder, relinking, tokens

_DIGEST_DIGITS = 16


class _Seeing(NamedTuple):
    key: object
    imagery: SurveyImagery
    training: Training
    sights: list[str]
    """For each date, a digest of it and those before it, as they are read."""
    digest: str


class Mapper:
    """Its methods go by the journal as it was last refreshed, and read no imagery."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self._gathering: Gathering | None = None
        self._seeing: _Seeing | None = None
        self._maps: Maps | None = None
        self._maps_key: object = None
        self._version: int | None = None

    def close(self) -> None:
        if self._seeing:
            self._seeing.imagery.close()
        self._seeing = self._maps = None

    def imagery(self) -> Sight:
        seeing = self._see()
        return Sight(seeing.imagery, seeing.training.scenery)

    def digest(self) -> str:
        """Of all that is taught."""
        return self._gathered().digest

    def sight(self, last_date: int) -> str:
        """A digest of all that decides which ground is seen up to a date."""
        return self._see().sights[last_date]

    def maps(self) -> Maps:
        """The same object for as long as nothing that it depends on changes."""
        journal, detection = self.journal, self.journal.detection
        if self._maps and self._version == journal.version:
            return self._maps
        seeing, gathered = self._see(), self._gathered()
        areas = PixelAreas(detection.survey.grid, detection.pixel_size_m)
        key = seeing.training, journal.revision, gathered.digest
        atlas = (
            self._maps.atlas
            if self._maps and key == self._maps_key
            else Atlas(seeing.training, gathered.lessons, areas)
        )
        digest = _digest(seeing.digest, gathered.digest, detection.pixel_size_m)
        maps = Maps(mapped_groups(journal), detection.survey, atlas, detection.fingerprints, digest)
        if self._maps is None or maps != self._maps:
            self._maps = maps
        self._maps_key, self._version = key, journal.version
        return self._maps

    def _gatherer(self) -> Gathering:
        if self._gathering is None or self._gathering.revision != self.journal.revision:
            self._gathering = Gathering(self.journal)
        return self._gathering

    def _gathered(self) -> Gathered:
        return self._gatherer().gathered()

    def _see(self) -> _Seeing:
        journal, detection = self.journal, self.journal.detection
        survey, settings = detection.survey, detection.settings
        clearings = None if journal.verdicts.cloud_brought_back else self._gathered().clearings
        key = survey, settings, detection.time, clearings
        if self._seeing is None or key != self._seeing.key:
            relinking.require(survey)
            self.close()
            suspicions = {} if clearings is None else overruled(self._gatherer().suspicions, survey.grid, clearings)
            imagery = SurveyImagery(survey, settings, suspicions, folder.overview_file(journal.path))
            archive = tokens.archive_of(detection, journal.path)
            recipe = TokenRecipe(archive) if archive and archive.whole else None
            sights = self._sights(suspicions)
            model = detection.pin.digest if recipe and detection.pin else None
            training = Training(Scenery(imagery, imagery.area_px, recipe))
            self._seeing = _Seeing(key, imagery, training, sights, _digest(sights[-1], settings.bands, model))
        return self._seeing

    def _sights(self, suspicions: dict[str, Suspicion]) -> list[str]:
        detection = self.journal.detection
        survey = detection.survey
        sights = [_digest(survey.grid, survey.area_wkt, detection.settings.cloud_masks)]
        for frame in survey.frames:
            files = [one.digest for one in detection.fingerprints.get(frame.id, ())]
            sights.append(
                _digest(sights[-1], frame.id, len(frame.pieces), files, frame.shift, suspicions.get(frame.id))
            )
        return sights[1:]


def _digest(*facts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(facts)).hexdigest()[:_DIGEST_DIGITS]
