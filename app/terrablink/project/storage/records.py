"""A project's cues and its sites' detections, as they are stored."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import msgspec

from terrablink.change.channels import SharedBands
from terrablink.change.cues.features.layout import CueFeatures, FeatureLayout
from terrablink.change.large.large_changes import LargeChangeTraits
from terrablink.change.series.dating import STILL
from terrablink.change.settings import Settings, compared_acquisitions
from terrablink.embeddings.embedding_store import EmbeddingRecord
from terrablink.embeddings.model import ModelPin
from terrablink.imagery.acquisitions import Survey
from terrablink.project.storage.fingerprints import Fingerprint

SITES = "sites"

OWN_OUTLINES = ("marked", "proposed", "segmented", "forced", "imported")
"""The origins of the cues that were made from an outline: one that was drawn, traced round a part of a map, given by a
segmenting model, forced into a map, or read from a vector file. No detection changes such an outline."""


class StoredCue(NamedTuple):
    """A row of `cues`, then its row of `pictures`. A `frame` is the id of an acquisition."""

    id: str
    origin: str  # detected, similar, compared, one of `OWN_OUTLINES`, or example: from another project, with no place
    features: bytes
    before_frame: str = ""
    after_frame: str = ""
    before: str | None = None
    after: str | None = None
    x: float | None = None
    y: float | None = None
    score: float = 0.0
    pair_score: float = 0.0
    lasted: bool | None = None
    area_px: float = 0.0
    area_m2: float | None = None
    rarity: float = 0.0
    crowding: float = 0.0
    suspected: str = ""  # of being cloud, haze or shadow
    part: bool = False  # of a stronger or larger change
    large: bytes | None = None  # the JSON of a large change's traits
    seasonal: bool = False  # found between the same season of two years
    until_frame: str = ""  # the last on which it grew; of an object that has gone, the last that shows it
    site: str = ""  # an example has the layout of this site's features, and no place there
    repeated: bool = False  # a cue of a neighbouring site shows the same change
    depth: int = 0  # its place in the order in which its site's cues are read; 0 for one that was not detected
    proposed_as: str = ""  # the key of the group whose map proposes it as an object
    statistics: bytes = b""  # float32, of the bands within an imported feature
    outline: bytes | None = None
    chips: bytes = b""
    chip_span_px: int = 0

    @property
    def is_object(self) -> bool:
        """Whether it was made from an outline. Such a cue lies beside its site's head and tree."""
        return self.origin in OWN_OUTLINES

    @property
    def weight(self) -> float:
        """What its score was multiplied by, for how well it lasted."""
        return self.score / self.pair_score if self.pair_score else 1.0

    def first_dates(self, index_of: Mapping[str, int]) -> tuple[int, int]:
        """The numbers of the earliest and latest dates on which a part of it may be first present.

        A detected cue is between two dates in a row, and may have grown. Any other may span many.
        """
        after = max(index_of.get(self.after_frame, len(index_of) - 1), 1)
        earliest = after if self.origin == "detected" else min(index_of.get(self.before_frame, 0) + 1, after)
        return earliest, after if self.is_object else max(index_of.get(self.until_frame, after), after)

    def last_date(self, index_of: Mapping[str, int]) -> int:
        """The number of the last date that is known to show it, or `STILL` unless it is known to have gone."""
        if self.lasted is None or self.lasted:
            return STILL
        _, whole_by = self.first_dates(index_of)
        return max(index_of.get(self.until_frame, whole_by), whole_by)

    @property
    def traits(self) -> LargeChangeTraits | None:
        return msgspec.json.decode(self.large, type=LargeChangeTraits) if self.large else None

    @property
    def prominence(self) -> float:
        """Of a large change, weighted like its score by how well it lasted. 0 for any other."""
        return traits.prominence * self.weight if (traits := self.traits) else 0.0


CUE_COLUMNS = StoredCue._fields[: StoredCue._fields.index("outline")]
PICTURE_COLUMNS = StoredCue._fields[len(CUE_COLUMNS) :]


class Detection(msgspec.Struct, frozen=True, dict=True, rename={"embeddings": "tokens"}):
    """One site: what was compared there, how, and where its score maps are."""

    site: str  # its name
    survey: Survey
    settings: Settings
    score_maps: dict[str, str]  # by the id of the later acquisition
    layout: FeatureLayout
    folder: str  # where the project lay, to find imagery that has moved with it
    time: datetime
    strongest_dropped: float = 0.0  # the score of the strongest cue that a cap left out
    pixel_size_m: float | None = None  # as the user gave it, for imagery with no CRS
    embeddings: EmbeddingRecord | None = None  # those of an image model
    fingerprints: dict[str, tuple[Fingerprint, ...]] = {}  # of the images that were scored, by acquisition id
    subfolder: str = ""  # of the project, which holds the site's files
    is_merged: bool = False  # it was last scored in another project, where its imagery may have stayed

    def find_folder(self, project: Path) -> Path:
        """The folder of the site's score maps, embeddings and overviews."""
        return project / SITES / Path(self.subfolder).name if self.subfolder else project

    @property
    def pin(self) -> ModelPin | None:
        return self.embeddings.pin if self.embeddings else None

    @cached_property
    def shared_bands(self) -> SharedBands | None:
        return SharedBands.find([date.names for date in compared_acquisitions(self.survey, self.settings)])

    @property
    def bands(self) -> tuple[str, ...]:
        """The names of the bands in which it learns with other sites. Those that have the same can be compared."""
        return self.shared_bands.names if self.shared_bands else self.layout.channels


def group_by_bands(detections: Iterable[Detection]) -> list[list[str]]:
    """The names of the sites, in lists whose bands can be compared. What is learnt at a site holds within its list."""
    groups: dict[tuple[str, ...], list[str]] = {}
    for detection in detections:
        groups.setdefault(detection.bands, []).append(detection.site)
    return list(groups.values())


def unpack_features(cues: Sequence[StoredCue], layout: FeatureLayout) -> CueFeatures:
    return CueFeatures.unpack(layout, (cue.features for cue in cues))


def conform_cues(cues: Sequence[StoredCue], source: FeatureLayout, target: FeatureLayout) -> list[StoredCue]:
    """The cues with their features in another layout."""
    blobs = unpack_features(cues, source).conform(target).pack()
    return [cue._replace(features=blob) for cue, blob in zip(cues, blobs, strict=True)]
