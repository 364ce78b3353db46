"""What tracing a map's objects takes and gives."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.change.series.dating import STILL

Outline: TypeAlias = shapely.Polygon | shapely.MultiPolygon


class Segment(NamedTuple):
    """An outline that a run of a segmenting model logged, with the first date that showed its change."""

    group: int
    first: int
    shape_px: Outline
    last: int = STILL

    @classmethod
    def of(cls, traced: "TracedObject") -> "Segment":
        return cls(traced.group, traced.first, traced.shape_px)


@dataclass(frozen=True, eq=False)
class Segmentation:
    """What a model's runs at a site came to, oldest first. While the log's stay as they are, so does this object."""

    outlined: tuple[Segment, ...] = ()
    """The things that it found."""
    examined: tuple[Segment, ...] = ()
    """The mapped ground that it was run on."""
    kept: tuple[Segment, ...] = ()
    """The plain objects on that ground which it left as they were."""

    def add(self, later: "Segmentation") -> "Segmentation":
        return Segmentation(self.outlined + later.outlined, self.examined + later.examined, self.kept + later.kept)

    @cached_property
    def groups(self) -> frozenset[int]:
        return frozenset(one.group for one in self.examined)


NO_SEGMENTS = Segmentation()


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
    confidence: float = 1.0
    """From 0 to 1: how well the map and the imagery bear a proposal out."""
    before: int = 0
    """The last date before `first` on which its middle was clear."""
    is_trimmed: bool = False
    """Whether it is a finding from which a later forced polygon has taken a part."""

    @property
    def confirmed(self) -> bool:
        return bool(self.cue_id) or self.origin == "forced"


def sort_objects(objects: Iterable[TracedObject]) -> list[TracedObject]:
    """By group and date, and then from the top of the grid down, so that a verdict moves none."""
    objects = list(objects)
    corners = shapely.bounds(list_shapes(objects))[:, [1, 0]].tolist()
    keys = [(one.group, one.first, corner, one.cue_id) for one, corner in zip(objects, corners, strict=True)]
    return [objects[at] for at in sorted(range(len(keys)), key=keys.__getitem__)]


class _HasShape(Protocol):
    @property
    def shape_px(self) -> Outline: ...


def list_shapes(things: Iterable[_HasShape]) -> Array:
    return np.array([one.shape_px for one in things], object)


def measure_radii(shapes: Array) -> Array:
    """Twice the area over the length of the edge: the radius of a disc, and half the side of a square."""
    return 2 * shapely.area(shapes) / np.maximum(shapely.length(shapes), np.finfo(float).tiny)


def count_alike(areas: Array) -> float:
    """How many shapes of one size these areas amount to, by Simpson's index. Specks add next to nothing."""
    return float(areas.sum() ** 2 / np.sum(areas**2))
