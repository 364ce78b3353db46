"""What the analyst has stated of a site's objects: the confirmed ones, and the ground that proposals must leave."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.change.series.dating import STILL
from terrablink.mapping.area.patches import TracedPatch
from terrablink.mapping.class_map import ClassMap
from terrablink.mapping.map_tiles import NO_GROUP
from terrablink.mapping.objects.episodes import are_concurrent, date_objects
from terrablink.mapping.objects.records import Outline, TracedObject, list_shapes, measure_radii
from terrablink.mapping.training_samples import ANY_DATE, CueSample, EpisodeMatcher, ForcedPolygon, TrainingSamples

_TOUCH_PX = 1e-6  # outlines that share less area only touch


@dataclass(frozen=True)
class FindingParams:
    same_thing: float = 0.5
    """Two findings are of one thing if they share so much of the smaller; or of the larger, if both are exact."""
    fringe: float = 0.6
    min_fringe_px: float = 2.0
    """The map's fringe round a stated outline reaches the larger of these, the first being in radii of that."""
    min_kept_share: float = 0.6
    """A proposal that would keep less of its ground is of the same thing as what takes the rest."""


PARAMS = FindingParams()


# Confirmed objects


def list_findings(
    class_map: ClassMap, group: int, patches: Sequence[TracedPatch], matcher: EpisodeMatcher, *, counted: bool
) -> list[TracedObject]:
    """A group's labelled cues and forced polygons, one for each thing. Its `patches` date them, if any are given."""
    training, table = class_map.training, class_map.training.cues.table
    labelled = training.cues.take(np.flatnonzero((table["group"] == group) & ~table["borrowed"])).all
    remains, widen = _find_remains(labelled, training), cache(matcher.widen)
    cues = [cue for cue in labelled if cue.id not in remains or not _is_sliver(remains[cue.id])]
    forced = _list_forced(training, group, shapely.box(*class_map.grid.box.bounds))
    found = [*(_convert_cue(cue, remains.get(cue.id)) for cue in cues), *map(_convert_polygon, forced)]
    onsets = [*(widen(*cue.dates) for cue in cues), *(_span_polygon(polygon)[:2] for polygon in forced)]
    is_exact = [cue.exact for cue in cues] + [True] * len(forced)
    return _drop_repeats(date_objects(found, onsets, patches), is_exact, counted=counted)


def _convert_cue(cue: CueSample, remains: Outline | None) -> TracedObject:
    whole = TracedObject(cue.group, cue.dates[0], cue.last, cue.outline, 0.0, cue.origin, cue.id)
    is_whole = remains is None or remains.area > cue.outline.area - _TOUCH_PX
    return whole if is_whole else whole._replace(shape_px=remains, is_trimmed=True)


def _convert_polygon(polygon: ForcedPolygon) -> TracedObject:
    return TracedObject(polygon.group, max(polygon.on, 1), STILL, polygon.shape, 0.0, "forced")


def _find_remains(cues: Sequence[CueSample], training: TrainingSamples) -> dict[str, Outline]:
    """By id, what the map has left of those whose ground a forced polygon puts elsewhere."""
    restated = {cue.id for cue in training.restated.all}
    outlines, polygons = np.array([cue.outline for cue in cues], object), training.forced
    remains: dict[str, Outline] = {}
    for at, number in shapely.STRtree([one.shape for one in polygons]).query(outlines, "intersects").T.tolist():
        cue, polygon = cues[at], polygons[number]
        since, until, on = _span_polygon(polygon)
        is_meant = since <= cue.dates[0] <= until and on <= cue.last
        if is_meant and polygon.group != cue.group and cue.id not in restated:
            remains[cue.id] = remains.get(cue.id, cue.outline) - polygon.shape
    return remains


def _list_forced(training: TrainingSamples, group: int, grid_px: Outline) -> list[ForcedPolygon]:
    """Each polygon's part of the grid, without what later ones, the group's exact findings and any later ones take."""
    polygons, table = training.forced, training.cues.table
    tree, found = shapely.STRtree([one.shape for one in polygons]), []
    for at, polygon in enumerate(polygons):
        if polygon.group != group:
            continue
        later = [polygons[other] for other in tree.query(polygon.shape, "intersects") if other > at]
        taken = [one.shape for one in later if ANY_DATE in (one.on, polygon.on) or one.on == polygon.on]
        for cues, among in (
            (training.cues, table["exact"] & (table["group"] == group) & ~table["borrowed"]),
            (training.restated, training.restated.table["exact"]),
        ):
            taken += [cues.all[number].outline for _, number in cues.find_overlaps([polygon.shape], among)]
        remains = polygon.shape if grid_px.covers(polygon.shape) else (polygon.shape & grid_px).buffer(0)
        remains = remains - shapely.union_all(taken) if taken else remains
        if remains.area and not (taken and _is_sliver(remains)):
            found.append(polygon._replace(shape=remains))
    return found


def _is_sliver(shape_px: Outline) -> bool:
    return bool(shape_px.buffer(-0.5).is_empty)


def _drop_repeats(found: Sequence[TracedObject], is_exact: Sequence[bool], *, counted: bool) -> list[TracedObject]:
    """Of two on one thing, the larger stays. Among counted things, an exact outline goes before a detected one.

    The analyst's own footprints all stay, since their count is the file's.
    """
    shapes = list_shapes(found)
    areas_px = shapely.area(shapes).tolist()

    def rank(at: int) -> tuple[bool, bool, float, str]:
        return found[at].origin != "imported", counted and not is_exact[at], -areas_px[at], found[at].cue_id

    ahead: dict[int, list[int]] = defaultdict(list)
    for one, other, shared_px in _find_overlaps(shapes, shapes):
        smaller_px, larger_px = sorted([areas_px[one], areas_px[other]])
        whole_px = larger_px if is_exact[one] and is_exact[other] else smaller_px
        is_same = shared_px >= PARAMS.same_thing * whole_px and are_concurrent(found[one], found[other])
        if is_same and (rank(other), other) < (rank(one), one) and found[one].origin != "imported":
            ahead[one].append(other)
    dropped: set[int] = set()
    for at in sorted(ahead, key=lambda at: (rank(at), at)):
        if not dropped.issuperset(ahead[at]):
            dropped.add(at)
    return [one for at, one in enumerate(found) if at not in dropped]


def _find_overlaps(shapes: Array, others: Array) -> list[tuple[int, int, float]]:
    """The positions of each two that share ground, and its area. A shape is not paired with itself."""
    at, other = shapely.STRtree(others).query(shapes, "intersects")
    if shapes is others:
        at, other = at[at != other], other[at != other]
    shared_px = shapely.area(shapely.intersection(shapes[at], others[other]))
    pairs = zip(at.tolist(), other.tolist(), shared_px.tolist(), strict=True)
    return sorted(pair for pair in pairs if pair[2] > _TOUCH_PX)


# The ground that is spoken for


def _span_polygon(polygon: ForcedPolygon) -> tuple[int, int, int]:
    """It is about the episodes that began from the first of these dates to the second, and last until the third."""
    return (0, polygon.until, 0) if polygon.on == ANY_DATE else (0, min(polygon.on, polygon.until), polygon.on)


class Statements:
    """The outlines that a group's proposals may not enter: findings, forced polygons, and rejected or erased ones."""

    def __init__(
        self, training: TrainingSamples, group: int, findings: Sequence[TracedObject], matcher: EpisodeMatcher
    ) -> None:
        """`findings` are the group's own."""
        widen = cache(matcher.widen)

        def span_cue(cue: CueSample) -> tuple[int, int, int]:
            earliest, latest = widen(*cue.dates)
            return earliest, latest if cue.last == STILL else cue.last, cue.dates[0]

        cues = _list_stated_cues(training, group, {one.cue_id for one in findings})
        self._shapes = np.array([*(cue.outline for cue in cues), *(one.shape for one in training.forced)], object)
        spans = [*map(span_cue, cues), *map(_span_polygon, training.forced)]
        self._since, self._until, self._on = np.reshape(spans, (-1, 3)).T

    def _find_meant(self, things: Sequence[TracedPatch | TracedObject], shapes: Array, reach_px: float) -> Array:
        """(2, pairs): the positions of a thing and of an outline that is near it and about its episode."""
        at, stated = pairs = shapely.STRtree(self._shapes).query(shapes, "dwithin", distance=reach_px)
        first, last = np.reshape([(one.first, one.last) for one in things], (-1, 2))[at].T
        return pairs[:, (self._since[stated] <= first) & (first <= self._until[stated]) & (self._on[stated] <= last)]

    def cut_out(self, patches: Sequence[TracedPatch], max_fringe_px: float) -> list[TracedPatch]:
        """What the outlines leave of some patches, without their fringes. A change that runs on beyond one stays."""
        shapes = list_shapes(patches)
        at, stated = self._find_meant(patches, shapes, reach_px=1)
        near, stated = np.unique(stated, return_inverse=True)
        outlines = self._shapes[near]
        fringes_px = np.maximum(
            np.minimum(PARAMS.fringe * measure_radii(outlines), max_fringe_px), PARAMS.min_fringe_px
        )
        with_fringes = shapely.buffer(outlines, fringes_px, join_style="mitre", mitre_limit=2)
        covered = set(at[shapely.covers(with_fringes[stated], shapes[at])].tolist())
        touching = _group_pairs(at, stated)

        remains = []
        for number, patch in enumerate(patches):
            if number not in touching:
                remains.append(patch)
            elif number not in covered:
                own = touching[number]
                beyond = patch.shape_px - shapely.union_all(with_fringes[own])
                reach = beyond.buffer(fringes_px[own].max(), join_style="mitre", mitre_limit=2)
                parts = shapely.get_parts((patch.shape_px - shapely.union_all(outlines[own])) & reach)
                is_kept = (shapely.area(parts) > 0) & shapely.intersects(parts, beyond)
                remains += [patch._replace(shape_px=part) for part in parts[is_kept]]
        return remains

    def trim(self, proposals: Sequence[TracedObject]) -> list[TracedObject]:
        """Without the outlines' ground, and without those that lose too much by that."""
        touching = _group_pairs(*self._find_meant(proposals, list_shapes(proposals), reach_px=0))
        trimmed = (_trim(one, self._shapes[touching.get(at, [])]) for at, one in enumerate(proposals))
        return [one for one in trimmed if one]


def _list_stated_cues(training: TrainingSamples, group: int, listed_ids: set[str]) -> list[CueSample]:
    """A detected finding of another group yields if a spot of this group is taught within it."""
    cues, table = training.cues, training.cues.table
    is_elsewhere = ~np.isin(table["group"], [group, NO_GROUP]) & ~table["borrowed"]
    spots = [shapely.Point(spot.col + 0.5, spot.row + 0.5) for spot in training.spots if spot.group == group]
    is_elsewhere[[at for _, at in cues.find_overlaps(spots, ~table["exact"])]] = False
    refused = [*cues.take(np.flatnonzero(cues.mask_rejected())).all, *training.erased.all]
    return [
        *(cue for cue in cues.all if cue.id and cue.id in listed_ids),
        *cues.take(np.flatnonzero(is_elsewhere)).all,
        *(cue for cue in refused if cue.id not in training.reopened),
    ]


def _group_pairs(keys: Array, values: Array) -> dict[int, list[int]]:
    grouped = defaultdict(list)
    for key, value in zip(keys.tolist(), values.tolist(), strict=True):
        grouped[key].append(value)
    return dict(grouped)


def _trim(proposal: TracedObject, taken: Sequence[Outline] | Array) -> TracedObject | None:
    if not len(taken):
        return proposal
    whole_px = proposal.shape_px.area
    largest = max(shapely.get_parts(proposal.shape_px - shapely.union_all(taken)), key=shapely.area)
    if largest.area > whole_px - _TOUCH_PX:
        return proposal
    return proposal._replace(shape_px=largest) if largest.area >= PARAMS.min_kept_share * whole_px else None


def settle_overlaps(proposals: Sequence[TracedObject], preferred: Sequence[TracedObject] = ()) -> list[TracedObject]:
    """Ground that two share on some date goes to the first of those that are `preferred`, or else to the surer one."""
    ranked = [*preferred, *sorted(proposals, key=lambda one: -one.confidence)]
    shapes, ahead = list_shapes(ranked), defaultdict(list)
    for at, other, _ in _find_overlaps(shapes, shapes):
        if other < at and are_concurrent(ranked[at], ranked[other]):
            ahead[at].append(other)
    settled: list[TracedObject | None] = []
    for at, proposal in enumerate(ranked):
        settled.append(_trim(proposal, [one.shape_px for other in ahead.get(at, ()) if (one := settled[other])]))
    return [one for one in settled if one]
