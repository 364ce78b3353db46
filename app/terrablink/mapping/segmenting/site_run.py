"""One run of a segmenting model at one site: from its objects, by way of candidates, to what is logged."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.imagery.reader import Reader
from terrablink.mapping.area.patches import trace_patches
from terrablink.mapping.area.shared_ground import SharedGround
from terrablink.mapping.objects import segments
from terrablink.mapping.objects.overlaps import DatedShapes, Overlaps
from terrablink.mapping.objects.records import Segment, Segmentation, TracedObject
from terrablink.mapping.objects.squaring import clean_outline
from terrablink.mapping.objects.tracing import judge_groups, trace_objects
from terrablink.mapping.segmenting import selection
from terrablink.mapping.segmenting.candidates import CandidateOutlines
from terrablink.mapping.segmenting.selection import Evidence, select_candidates
from terrablink.mapping.segmenting.shadows import ShadowTrimmer
from terrablink.mapping.training_samples import EpisodeMatcher
from terrablink.progress import Progress


@dataclass(frozen=True)
class RunParams:
    sure_merit: float = 0.8
    """A segment of less, such as the sunlit half of a roof, yields to a plain object that no surer segment takes."""
    taken: float = 0.25
    """A plain object is taken if segments cover so much of it."""
    min_size: float = 0.5
    """Of the segments' median area. A smaller plain object in which the model found nothing is a scrap."""
    confirming: float = 0.5
    """A candidate with this intersection over union with a finding counts as taught."""


PARAMS = RunParams()


class SiteRun:
    """It sees all counted groups, so that a thing which the map has in two becomes one object."""

    def __init__(self, ground: SharedGround, groups: Collection[int] | None, progress: Progress) -> None:
        """Groups that are named count as things, unless the analyst has said otherwise. None means all that do."""
        counted = dict.fromkeys(groups or (), True) | dict(ground.source.counted)
        self._ground, self._progress = replace(ground, source=replace(ground.source, counted=counted)), progress
        assert ground.source.class_map
        self.class_map, self._earlier = ground.source.class_map, ground.source.segments
        assert isinstance(self.class_map.features.imagery, Reader)
        self.reader = self.class_map.features.imagery
        self._matcher = EpisodeMatcher(self.class_map.times)
        self._counted = [group for group, one in judge_groups(self._ground, progress).items() if one.counted]
        self._groups = self._counted if groups is None else groups
        self.objects = self._trace_objects(self._earlier)
        self.wanted = self._list_unexamined(self.objects, self._earlier)
        """The positions of the objects that it is to outline."""

    def _trace_objects(self, segmentation: Segmentation) -> list[TracedObject]:
        ground = replace(self._ground, source=replace(self._ground.source, segments=segmentation))
        return trace_objects(ground, self._counted, self.class_map.all_dates, self._progress)

    def _list_unexamined(self, objects: list[TracedObject], segmentation: Segmentation) -> list[int]:
        is_kept = segments.mask_within(DatedShapes.of(objects), segmentation.kept, self._matcher)
        are_plain = (not one.confirmed and one.origin == "proposed" and one.group in self._groups for one in objects)
        return [at for at, is_plain in enumerate(are_plain) if is_plain and not is_kept[at]]

    def make_segments(self, batches: Iterable[CandidateOutlines]) -> Segmentation:
        """Each batch of neighbouring windows is classed by itself, so that only one is in memory."""
        dates = self.class_map.all_dates
        patches = DatedShapes.of(trace_patches(self._ground, self._counted, dates, self._progress, with_twins=True))
        chosen = [one for batch in batches for one in self._choose(batch, patches)]
        merit = np.array([one.confidence for one in chosen])
        distinct = DatedShapes.of(chosen).suppress_overlaps(merit, np.isfinite(merit), selection.PARAMS.max_overlap)
        outlined, kept = self._settle([chosen[at] for at in distinct])
        examined = tuple(self._outline_examined(patches))
        new = Segmentation(tuple(map(self._clean, outlined)), examined, tuple(map(Segment.of, kept)))
        # What else is left, such as a taught object that the model missed, must not be taken for new by the next run.
        left = self._trace_objects(whole := self._earlier.add(new))
        return new.add(Segmentation(kept=tuple(Segment.of(left[at]) for at in self._list_unexamined(left, whole))))

    def _choose(self, candidates: CandidateOutlines, patches: DatedShapes) -> Iterator[TracedObject]:
        """With merit for confidence. Each has the group and dates of the closest object."""
        objects = DatedShapes.of(self.objects)
        reach_px = segments.PARAMS.reach * segments.measure_sides(candidates.shapes)
        near = Overlaps.find(candidates.shapes, objects.shapes, reach_px)
        closest = near.select(candidates.first[near.at] == objects.first[near.other_at]).find_closest()
        is_wanted, shadows = np.isin(closest, self.wanted), ShadowTrimmer(self.reader, patches.shapes)
        for group in np.unique(objects.groups[closest[is_wanted]]):
            own = np.flatnonzero((closest >= 0) & (objects.groups[closest] == group))
            shapes = objects.take(closest[own])._replace(shapes=candidates.shapes[own])
            evidence = self._gather_evidence(shapes, objects, patches)
            chosen, merits = select_candidates(shapes, candidates.take(own), evidence)
            for at, merit in zip(own[chosen], merits.tolist(), strict=True):
                if is_wanted[at]:
                    shape_px = shadows.trim(candidates.shapes[at], int(candidates.seen_on[at]))
                    yield self.objects[closest[at]]._replace(shape_px=shape_px, confidence=merit)

    def _gather_evidence(self, shapes: DatedShapes, objects: DatedShapes, patches: DatedShapes) -> Evidence:
        on_patches, on_objects = shapes.find_concurrent(patches), shapes.find_concurrent(objects)
        is_finding = np.array([one.confirmed for one in self.objects])
        on_findings = on_objects.select(is_finding[on_objects.other_at])
        is_taught, is_denied = segments.mask_taught(shapes, self.class_map.training)
        return Evidence(
            share=on_patches.measure_cover(),
            agreement=np.maximum(on_patches.measure_agreement(), on_objects.measure_agreement()),
            is_taught=is_taught | (on_findings.measure_agreement() > PARAMS.confirming),
            is_denied=is_denied,
            is_cut=~shapely.box(*self.class_map.grid.box.grow(-1).bounds).contains(shapes.shapes),
        )

    def _clean(self, chosen: TracedObject) -> Segment:
        on_the_grid = clean_outline(chosen.shape_px) & shapely.box(*self.class_map.grid.box.bounds)
        return Segment(chosen.group, chosen.first, max(shapely.get_parts(on_the_grid), key=shapely.area))

    def _outline_examined(self, patches: DatedShapes) -> Iterator[Segment]:
        """The mapped ground that no earlier run had, with the objects that were made of it."""
        wanted = DatedShapes.of([self.objects[at] for at in self.wanted])
        is_new = ~segments.mask_within(patches, self._earlier.examined, self._matcher)
        new = patches.take(np.flatnonzero(is_new & np.isin(patches.groups, wanted.groups)))
        shapes, groups, firsts, _ = map(np.concatenate, zip(wanted, new, strict=True))
        for group, first in np.unique(np.c_[groups, firsts], axis=0).tolist():
            ground = shapely.union_all(shapes[(groups == group) & (firsts == first)])
            yield from (Segment(group, first, part.simplify(1)) for part in shapely.get_parts(ground))

    def _settle(self, chosen: list[TracedObject]) -> tuple[list[TracedObject], list[TracedObject]]:
        """The chosen outlines that hold, and the plain objects that are kept since the model did no better."""
        wanted = [self.objects[at] for at in self.wanted]
        plain, outlines = DatedShapes.of(wanted), DatedShapes.of(chosen)
        is_sure = np.array([one.confidence >= PARAMS.sure_merit for one in chosen], bool)
        is_taken = plain.find_concurrent(outlines.take(is_sure)).measure_cover() >= PARAMS.taken
        on_plain = outlines.find_concurrent(plain)
        under = on_plain.find_closest()
        yields = ~is_sure & (on_plain.measure_cover() > segments.PARAMS.same_ground) & ~is_taken[under]

        is_outlined = plain.find_concurrent(outlines).measure_cover() >= PARAMS.taken
        is_kept = ~is_outlined & _mask_plausible(wanted, is_outlined, outlines)
        is_kept[under[yields]] = True
        return list(compress(chosen, ~yields)), list(compress(wanted, is_kept))


def _mask_plausible(plain: list[TracedObject], is_outlined: Array, outlines: DatedShapes) -> Array:
    """Those that are no scraps, and are as sure as the usual one of their group in which the model found a thing."""
    shapes, confidences = DatedShapes.of(plain), np.array([one.confidence for one in plain])
    is_plausible = np.ones(len(plain), bool)
    for group in np.intersect1d(outlines.groups, shapes.groups[is_outlined]):
        own = shapes.groups == group
        min_area_px = PARAMS.min_size * np.median(shapely.area(outlines.shapes[outlines.groups == group]))
        is_sure = confidences[own] >= np.median(confidences[own & is_outlined])
        is_plausible[own] = is_sure & (shapely.area(shapes.shapes[own]) >= min_area_px)
    return is_plausible
