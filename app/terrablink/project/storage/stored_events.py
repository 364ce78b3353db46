"""The events of the log, as they are stored. `log/event_log.py` explains registers and edits."""

import hashlib
import math
from datetime import datetime
from typing import Literal

import msgspec
import shapely
from shapely.affinity import translate

from terrablink.imagery.acquisitions import Survey
from terrablink.mapping.area.pixel_areas import PixelAreas
from terrablink.mapping.area.stratified_sample import Population, Stratum

CueField = Literal["label", "note", "later", "shown", "outline", "removed"]
GroupField = Literal["name", "colour", "interest", "merged", "deleted", "counted"]
MapField = Literal["lesson", "segments", "sample", "verdict"]
EditField = CueField | GroupField | MapField | Literal["choice", "update", "reviewed"]
EditValue = str | bool | None

CLOUD_BROUGHT_BACK = "suspected cloud brought back"
MIN_PATCH = "least patch"
"""The keys of choices that hold for the whole project."""

UPDATE = "update"
"""The action of adding dates. It is in the log to be seen, and cannot be undone."""

IN_NO_GROUP = True
"""The value of a training sample that is in no group. The log's field for training samples is "lesson"."""

VERDICTS = {"yes": True, "no": False}
CANNOT_TELL = "cannot tell"
CONFIRM = "confirm"
"""The action of giving a verdict a second time."""

ACCEPT_GRADES = "accept grades"
"""The action of taking predicted grades without looking at them."""

CUE_FIELDS: tuple[CueField, ...] = ("label", "note", "later", "shown", "outline", "removed")


class Edit(msgspec.Struct, frozen=True, omit_defaults=True):
    """A new value for the register (`field`, `key`). `replaces` are the ids of the events that it supersedes."""

    field: EditField
    key: str
    value: EditValue
    replaces: tuple[str, ...] = ()
    place: tuple[float | None, float | None, str | None, str | None] | None = None  # x, y, before, after
    detail: str = ""  # the JSON of a training sample, a stratified sample or an update
    site: str = ""  # of such a detail


class Event(msgspec.Struct, frozen=True, omit_defaults=True):
    """One action of one analyst, which is undone as a whole."""

    id: str
    time: datetime
    analyst: str
    action: str
    edits: tuple[Edit, ...] = ()
    target: str = ""  # the event that an undo or redo refers to


class StoredSample(msgspec.Struct, frozen=True, omit_defaults=True):
    """One site's part of a stratified sample, stored as the detail of an edit. One event holds all the parts."""

    round: str
    builds_on: str
    """The round that it extends, if any."""
    members: tuple[str, ...]
    """The keys of its group, and of those that had been merged into it."""
    since: str
    until: str
    """The ids of the first and last acquisitions that it is about."""
    images: tuple[str, ...]
    """The digests of their files."""
    area_wkt: str | None
    ground: Population | None
    """None in one that was drawn in format 2."""
    sight: str
    lessons: str
    """Digests of what decided which ground was seen, and of what had been taught."""
    strata: tuple[Stratum, ...]
    spots: tuple[tuple[float, float, int], ...]
    """x, y and stratum."""
    turns: tuple[int, ...] = ()
    """The spots' places in the order of the whole sample. One that was drawn in format 2 has no other part."""
    weight: float = 1.0
    """See `SiteStrata`."""
    follows: str = ""
    """The latest round that had asked about this site, if this part adds to that. Otherwise it takes its place."""
    maps: str = ""
    """The digest of the maps that it was drawn from."""

    @property
    def kept_ground(self) -> Population | None:
        """Its population, if that is known to the pixel."""
        return self.ground if self.ground and self.ground.gaps is not None else None

    @property
    def population_px(self) -> int:
        return sum(stratum.area_px for stratum in self.strata)

    @staticmethod
    def round_of(*facts: str) -> str:
        """The id of a round, from facts that are the same in every copy that samples the same dates and ground."""
        return hashlib.sha256(" ".join(facts).encode()).hexdigest()[:16]

    def lies_in(self, survey: Survey) -> bool:
        """Whether all of its ground is still part of the project."""
        if self.ground is None:
            xs, ys, _ = zip(*self.spots, strict=True)
            return self.area_wkt == survey.area_wkt and bool(survey.grid.holds(*survey.grid.to_pixel(xs, ys)).all())
        if (box := self.ground.box_in(survey.grid)) is None:
            return False
        if survey.area_wkt is None:
            return True
        own = shapely.from_wkt(self.area_wkt) if self.area_wkt else shapely.box(0, 0, *box.shape[::-1])
        return (translate(own, box.left, box.top) - shapely.from_wkt(survey.area_wkt)).area < 1


def format_min_patch(area_px: float, area_m2: float, areas: PixelAreas | None) -> str:
    """The stored text of a least patch. It is in square metres if pixels have one size, so that it outlives a grid."""
    if area_m2 := area_m2 or math.ceil(area_px) * (areas.middle_pixel_m2 if areas else 0):
        return f"{area_m2:.6g} m²"
    return f"{math.ceil(area_px)} px" if area_px else "0"
