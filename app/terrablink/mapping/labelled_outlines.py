"""What the analyst outlined, laid over what the learner made of a box: cues, drawn polygons and forced ones."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import groupby
from typing import NamedTuple

import numpy as np
import shapely
from affine import Affine
from rasterio.features import rasterize

from terrablink.arrays import Array
from terrablink.budget import CACHES, Worth
from terrablink.cache import Cache
from terrablink.change.change_dates import STILL
from terrablink.imagery.grid import Box
from terrablink.mapping.features.feature_cache import FeatureCache
from terrablink.mapping.training_samples import ANY_DATE, NO_GROUP, CueSample, CueSamples, ForcedPolygon
from terrablink.mapping.training_set import EpisodeLookup, Instances, meant, scattered

UNPAINTED = 255

_CACHE_BYTES = 16 << 20
_DATING_SPOTS = 9


class When(NamedTuple):
    """The dates of a painted episode. A pixel keeps its own first date if that lies from `first` to `grew_until`."""

    first: int
    grew_until: int
    last: int
    on: int = ANY_DATE
    until: int = STILL
    """Those of a forced polygon's lesson."""

    @classmethod
    def of_cue(cls, example: CueSample) -> "When":
        return cls(*example.dates, STILL if example.lasted else example.dates[1])


class LabelledOutline(NamedTuple):
    shape: shapely.Geometry
    group: int
    when: When


class LabelledOutlines:
    """Outlines to paint, in order, of which a box's can be found at once."""

    def __init__(self, outlines: Sequence[LabelledOutline]) -> None:
        self.all = outlines
        self._painted: Cache[Array] = CACHES.admit(Cache(_CACHE_BYTES), Worth.COSTLY)
        shapes = np.array([one.shape for one in outlines], object)
        self._bounds, self._sizes_px = shapely.bounds(shapes).reshape(-1, 4), shapely.area(shapes)
        self._tree = shapely.STRtree(shapes)

    def painted(self, box: Box, side_px: int, least_px: float = 0.0) -> list[tuple[When, Array]]:
        """For each run of outlines with the same dates, the group of each square of `side_px`, or `UNPAINTED`."""
        if not self.all:
            return []
        (left, top, right, bottom), box_px = self._bounds.T, box.scaled(side_px)
        near = (left < box_px.right) & (right > box_px.left) & (top < box_px.bottom) & (bottom > box_px.top)
        outlines = (self.all[at] for at in np.flatnonzero(near & (self._sizes_px >= least_px)).tolist())
        return [
            (when, self._painted.get((box, side_px, least_px, number), partial(_rasterized, list(run), box, side_px)))
            for number, (when, run) in enumerate(groupby(outlines, lambda one: one.when))
        ]

    def holding(self, clicks: Instances, timeline: EpisodeLookup) -> list[tuple[int, int]]:
        """The numbers of a click and of a cue's outline, wherever the one is on the change of the other. In order."""
        if not (self.all and len(clicks.group)):
            return []
        pairs = self._tree.query(shapely.points(clicks.place[:, ::-1] + 0.5), "intersects").T.tolist()
        first, last = clicks.first, clicks.last
        return sorted(
            (click, at)
            for click, at in pairs
            if not clicks.distinct[click] or timeline.of_cue(self.all[at].when[:2], first[click], last[click])
        )


def _rasterized(outlines: Sequence[LabelledOutline], box: Box, side_px: int) -> Array:
    to_grid = Affine(side_px, 0, side_px * box.left, 0, side_px, side_px * box.top)
    shapes = [(one.shape, one.group) for one in outlines]
    return rasterize(shapes, box.shape, fill=UNPAINTED, transform=to_grid, dtype="uint8")


def _of_cues(examples: Sequence[CueSample]) -> LabelledOutlines:
    """Small ones lie on large ones."""
    outlines = [LabelledOutline(one.outline, one.peak.group, When.of_cue(one)) for one in examples]
    sizes = shapely.area(np.array([one.shape for one in outlines], object)).tolist()
    return LabelledOutlines(
        [outlines[at] for at in sorted(range(len(outlines)), key=lambda at: (outlines[at].when, -sizes[at]))]
    )


@lru_cache(maxsize=2)
def cue_outlines(examples: CueSamples) -> LabelledOutlines:
    """They are kept, since a click leaves the labels as they were."""
    return _of_cues(examples.all)


@lru_cache(maxsize=2)
def drawn_outlines(examples: CueSamples) -> LabelledOutlines:
    return _of_cues([one for one in examples.all if one.drawn and one.peak.group != NO_GROUP])


def confirmed_outlines(examples: CueSamples, clicks: Instances, timeline: EpisodeLookup) -> LabelledOutlines:
    """Of the findings within which no click says otherwise. The others' edges are the learner's to mend."""
    outlines = cue_outlines(examples)
    held = outlines.holding(clicks, timeline)
    return _findings_but(examples, frozenset(at for click, at in held if clicks.group[click] != outlines.all[at].group))


@lru_cache(maxsize=2)
def _findings_but(examples: CueSamples, overruled: frozenset[int]) -> LabelledOutlines:
    outlines = enumerate(cue_outlines(examples).all)
    return LabelledOutlines([one for at, one in outlines if one.group != NO_GROUP and at not in overruled])


def forced_outlines(areas: Sequence[ForcedPolygon], scenery: FeatureCache) -> LabelledOutlines:
    return LabelledOutlines([LabelledOutline(area.shape, area.group, _when_forced(area, scenery)) for area in areas])


def _when_forced(area: ForcedPolygon, scenery: FeatureCache) -> When:
    """The dates that most of its ground has, for those pixels that show no distinct change of their own."""
    last_date = len(scenery.imagery.times) - 1
    if area.group == NO_GROUP or last_date == 1:
        return When(1, 1, STILL, area.on, area.until)
    on_the_grid = shapely.clip_by_rect(area.shape, 0, 0, scenery.grid.width, scenery.grid.height)
    spots = [(row, col) for row, col in scattered(on_the_grid, _DATING_SPOTS * (not on_the_grid.is_empty))]
    found = [one for its in scenery.episodes_at(spots).values() for one in meant(its, area.on, area.until)[:1]]
    found = [one for one in found if area.on == ANY_DATE or one.first <= area.on <= one.last]
    dates = Counter((one.first, one.last) for one in [one for one in found if one.distinct] or found)
    unknown = max(min(area.until, last_date) if area.on == ANY_DATE else area.on, 1), STILL
    first, last = dates.most_common(1)[0][0] if dates else unknown
    return When(first, first, last if any(one.distinct for one in found) else STILL, area.on, area.until)
