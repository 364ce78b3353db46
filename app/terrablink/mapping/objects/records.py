"""What tracing a map's objects takes and gives."""

from dataclasses import dataclass
from typing import NamedTuple

import shapely

Outline = shapely.Polygon | shapely.MultiPolygon


class Segment(NamedTuple):
    """An outline that a segmenting model gave one thing of a group. It is an object while the map bears it out."""

    group: int
    shape_px: Outline


@dataclass(frozen=True, eq=False)
class Segments:
    """A site's. While the log's stay as they are, so does this object. It is the key to what was traced with them."""

    all: tuple[Segment, ...] = ()


NO_SEGMENTS = Segments()


class TracedObject(NamedTuple):
    """One thing of a group, with the numbers of the first and last dates that show it. The last may be `STILL`."""

    group: int
    first: int
    last: int
    shape_px: Outline
    area_m2: float
    origin: str
    """A finding has that of its cue. Otherwise it is "proposed" by the map, "segmented" by a model, or "forced"."""
    cue_id: str = ""
    """Of a finding."""

    @property
    def confirmed(self) -> bool:
        return bool(self.cue_id) or self.origin == "forced"
