"""A site's objects: the analyst's findings as they are, and what the map proposes beside them.

The proposals of a group that is counted are its things, split and cleaned. Those of any other are its patches.
What is traced is kept for as long as the class map is, so that totals, a report and a list of objects share it.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import shapely

from terrablink.cache import Cache
from terrablink.change.series.dating import STILL
from terrablink.mapping.area.patches import TracedPatch, trace_patches
from terrablink.mapping.area.shared_ground import Claims, SharedGround
from terrablink.mapping.class_map import ClassMap
from terrablink.mapping.map_tiles import Runs
from terrablink.mapping.objects.census import Census, Verdict
from terrablink.mapping.objects.episodes import date_objects, find_befores, grade_objects, join_dates
from terrablink.mapping.objects.findings import Statements, list_findings, settle_overlaps
from terrablink.mapping.objects.records import Segment, Segmentation, TracedObject, list_shapes, sort_objects
from terrablink.mapping.objects.segments import apply_segments
from terrablink.mapping.objects.things import Typical
from terrablink.mapping.objects.windows import Outliner, propose
from terrablink.mapping.overrides import PARAMS as OVERRIDE_PARAMS
from terrablink.mapping.periods import Period
from terrablink.mapping.training_samples import EpisodeMatcher
from terrablink.progress import Progress, silent

_Grouped = TypeVar("_Grouped", TracedObject, TracedPatch, Segment)

_KEPT_RESULTS = 16

_results: WeakKeyDictionary[ClassMap, Cache[Any]] = WeakKeyDictionary()


def _get_results(class_map: ClassMap) -> Cache[Any]:
    return _results.setdefault(class_map, Cache.counting(_KEPT_RESULTS))


def judge_groups(ground: SharedGround, progress: Progress = silent, census: Census | None = None) -> dict[int, Verdict]:
    """For each group that has ground or findings. A `census` that has been shown the map saves a pass over it."""
    class_map = ground.source.class_map
    assert class_map

    def judge() -> dict[int, Verdict]:
        if census:
            return census.judge(class_map)
        own = Census()

        def add(runs: Runs, claims: Claims) -> None:
            own.add(claims.restore_twins(runs))

        list(ground.map_runs(add, progress, "Mapping"))
        return own.judge(class_map)

    verdicts: dict[int, Verdict] = _get_results(class_map).get(tuple(ground.borders), judge)
    for family in class_map.training.families:  # a rare grade's ground is in fragments, which say nothing
        mapped = {group: verdicts[group] for group in family if group in verdicts}
        if mapped and (chief := max(mapped.values(), key=lambda one: one.area_px)).counted:
            verdicts = verdicts | {group: chief._replace(area_px=one.area_px) for group, one in mapped.items()}
    outlined = [*class_map.training.graded_groups.tolist(), *ground.source.segments.groups]
    overruled = dict.fromkeys(outlined, True) | dict(ground.source.counted)
    unmapped = Verdict(counted=False, may_be_built=False, area_px=0)
    return verdicts | {group: verdicts.get(group, unmapped)._replace(counted=one) for group, one in overruled.items()}


def trace_objects(
    ground: SharedGround, groups: Collection[int], period: Period, progress: Progress = silent
) -> list[TracedObject]:
    """Those that began in the period. A thing that a neighbouring site shows too is listed at both."""
    class_map = ground.source.class_map
    assert class_map
    verdicts = judge_groups(ground, progress)
    counted = {group: verdict for group, verdict in sorted(verdicts.items()) if verdict.counted}
    tracer, results = _Tracer(ground, class_map, progress), _get_results(class_map)
    found: list[TracedObject] = []
    if counted.keys() & groups:  # all of them, since two groups may claim one thing
        key, segments = (tuple(ground.borders), tuple(counted)), ground.source.segments
        things = results.get(key, partial(tracer.trace_things, counted))
        if segments.groups:
            things = results.get((key, segments), partial(tracer.apply_segments, things, counted))
        found += things
    for group in sorted(set(groups) - counted.keys()):
        found += results.get((tuple(ground.borders), group), partial(tracer.trace_extent, group))
    return sort_objects(one for one in found if one.group in groups and period.start <= one.first <= period.end)


def _regroup(things: Iterable[_Grouped], into: Mapping[int, int]) -> tuple[_Grouped, ...]:
    return tuple(one._replace(group=into[one.group]) if one.group in into else one for one in things)


class _Tracer:
    """Traces a site's objects on all dates."""

    def __init__(self, ground: SharedGround, class_map: ClassMap, progress: Progress) -> None:
        self._ground, self._class_map, self._progress = ground, class_map, progress
        self._training, self._matcher = class_map.training, EpisodeMatcher(class_map.times)
        self._is_series = len(class_map.times) > 2

    def trace_extent(self, group: int) -> list[TracedObject]:
        """Of a group that is not counted. The larger a patch, the surer it is."""
        patches = self._trace_patches(group)
        findings = self._list_findings(group, patches, counted=False)
        statements = Statements(self._training, group, findings, self._matcher)
        remains = statements.cut_out(join_dates(patches, self._matcher), OVERRIDE_PARAMS.fringe_px)
        areas_px = shapely.area(list_shapes(remains))
        confidences = (areas_px / areas_px.max(initial=1)).tolist()
        return self._measure([*findings, *map(propose, remains, confidences)])

    def trace_things(self, verdicts: dict[int, Verdict]) -> list[TracedObject]:
        """A family's groups are traced as one, so that a house whose pixels have two grades is one house."""
        confirmed, proposed = [], []
        for family in self._list_families(verdicts):
            patches, findings = [], []
            for group in family:
                own = self._trace_patches(group)
                findings += self._list_findings(group, own, counted=True)
                patches += own
            confirmed += findings
            if patches and family[0] in self._training.taught_groups:
                proposed += self._propose_things(family, patches, findings, verdicts[patches[0].group])
        return self._measure([*confirmed, *settle_overlaps(proposed)])

    def apply_segments(self, things: Sequence[TracedObject], groups: Collection[int]) -> list[TracedObject]:
        """A segment stays while any group of its family bears it out, and takes the grade of its ground."""
        patches = [patch for group in groups for patch in self._trace_patches(group)]
        families = [family for family in self._list_families(groups) if len(family) > 1]
        into = {group: family[0] for family in families for group in family}
        runs = self._ground.source.segments
        segments = Segmentation(*(_regroup(some, into) for some in (runs.outlined, runs.examined, runs.kept)))
        found = apply_segments(_regroup(things, into), _regroup(patches, into), segments, self._class_map)
        kept = [one for one in things if one.confirmed]
        kept += [one for one in found if not (one.confirmed or one.group in into)]
        for family in families:
            proposed = [one for one in found if one.group in family and not one.confirmed]
            kept += grade_objects(proposed, [patch for patch in patches if patch.group in family])
        return self._measure(kept)

    def _list_families(self, groups: Collection[int]) -> list[list[int]]:
        """Some groups, sorted into their families. Most are alone in theirs, as is any that is not classified."""
        taught = set(self._training.taught_groups.tolist())
        family_of = {group: family for family in self._training.families for group in taught.intersection(family)}
        members = defaultdict(list)
        for group in groups:
            members[family_of.get(group, (group,))].append(group)
        return list(members.values())

    def _trace_patches(self, group: int) -> list[TracedPatch]:
        """None where the findings are all of the map, and have no dates to learn from it."""
        if not self._is_series and group not in self._training.taught_groups:
            return []
        return trace_patches(self._ground, [group], self._class_map.all_dates, self._progress, with_twins=True)

    def _list_findings(self, group: int, patches: Sequence[TracedPatch], *, counted: bool) -> list[TracedObject]:
        dating = patches if self._is_series else ()
        found = list_findings(self._class_map, group, dating, self._matcher, counted=counted)
        return found if self._is_series else [one._replace(first=1, last=STILL) for one in found]

    def _measure(self, objects: Sequence[TracedObject]) -> list[TracedObject]:
        areas_m2 = self._class_map.areas.of_shapes(list_shapes(objects)).tolist()
        sized = [one._replace(area_m2=area_m2) for one, area_m2 in zip(objects, areas_m2, strict=True)]
        return find_befores(sized, self._class_map)

    def _propose_things(
        self, groups: Sequence[int], patches: Sequence[TracedPatch], findings: Sequence[TracedObject], verdict: Verdict
    ) -> list[TracedObject]:
        joined = join_dates(patches, self._matcher)
        typical = Typical.measure(list_shapes(joined), may_be_built=verdict.may_be_built)
        statements = Statements(self._training, groups[0], findings, self._matcher)
        remains = statements.cut_out(joined, max_fringe_px=typical.radius_px / 2)
        proposed = list(Outliner(self._class_map, groups, remains, typical).outline_all(self._progress))
        if self._is_series:
            proposed = date_objects(proposed, [(1, STILL)] * len(proposed), patches)
        return statements.trim(grade_objects(proposed, patches) if len(groups) > 1 else proposed)
