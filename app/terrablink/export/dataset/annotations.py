"""What is known of one site's ground, as outlines: confirmed objects, rejected cues, and what is still in doubt."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import shapely

from terrablink.change.series.dating import STILL
from terrablink.imagery import vectors
from terrablink.mapping.map_tiles import NO_GROUP
from terrablink.mapping.objects.records import TracedObject
from terrablink.mapping.training_samples import CueSample
from terrablink.project import ACCEPT_GRADES, Filter, Project, SiteMaps

Standing = Literal["confirmed", "rejected", "in doubt"]

_PROPOSERS = {"proposed": "map", "segmented": "segmenting model", "marked": "", "forced": "", "imported": ""}
"""By origin. Any other cue is the detector's."""


class Annotation(NamedTuple):
    standing: Standing
    shape_px: shapely.Geometry
    first: int
    whole_by: int
    last: int
    """The numbers of the first date that may show it, of one that shows all of it, and of the last, or `STILL`."""
    group: str = ""
    cue_id: str = ""
    origin: str = ""
    edited: bool = False

    def is_new_in(self, before: int, after: int) -> bool:
        """Whether it is absent on one date, and all there on the other."""
        return before < self.first and self.whole_by <= after <= self.last

    def may_differ_in(self, before: int, after: int) -> bool:
        """Whether any of it may have come or gone between two dates."""
        came = before < self.whole_by and self.first <= after <= self.last
        return came or self.first <= before <= self.last < after

    @property
    def provenance(self) -> dict[str, object]:
        """Whether it was drawn, imported, or proposed by a model and confirmed."""
        proposer = _PROPOSERS.get(self.origin, "detector")
        source = "proposed and confirmed" if proposer else "imported" if self.origin == "imported" else "drawn"
        return {"source": source, "proposed_by": proposer or None, "edited": self.edited}


class Annotator:
    """Lists each site's annotations. An object that is not in `groups` is in doubt.

    So is a label on which analysts disagree, and one that was predicted and accepted without a look.
    """

    def __init__(self, project: Project, groups: Sequence[str]) -> None:
        self._project, self._groups = project, groups
        self._labels = project.labels()
        self._doubted = {one.subject for one in project.disagreements()}
        events = ((cue_id, project.labelling_of(cue_id)) for cue_id in self._labels)
        self._doubted |= {cue_id for cue_id, event in events if event and event.action == ACCEPT_GRADES}

    def annotate(self, maps: SiteMaps, objects: Sequence[TracedObject]) -> list[Annotation]:
        """`objects` are those of all groups."""
        cues = {cue.id: cue for cue in maps.training.cues.all if cue.id}
        found = [self._from_object(one, maps.groups[one.group - 1].name, cues.get(one.cue_id)) for one in objects]
        confirmed = shapely.STRtree([one.shape_px for one in found if one.standing == "confirmed"])
        for cue in maps.training.cues.all:
            if cue.id in self._doubted or (cue.group != NO_GROUP and cue.peak.is_borrowed):
                found.append(_from_sample("in doubt", cue))
            elif cue.group == NO_GROUP and cue.id in self._labels:
                found.append(_from_sample("rejected", cue)._replace(group=self._labels[cue.id], cue_id=cue.id))
        return [*found, *_list_undecided(self._project, maps, confirmed)]

    def _from_object(self, traced: TracedObject, group: str, cue: CueSample | None) -> Annotation:
        is_truth = traced.confirmed and group in self._groups and traced.cue_id not in self._doubted
        first, whole_by = (min(traced.first, cue.dates[0]), cue.dates[1]) if cue else (traced.first, traced.first)
        return Annotation(
            "confirmed" if is_truth else "in doubt",
            traced.shape_px,
            first,
            whole_by,
            last=max(traced.last, whole_by),
            group=group,
            cue_id=traced.cue_id,
            origin=traced.origin,
            edited=cue is not None and self._project.is_reshaped(cue.id),
        )


def _from_sample(standing: Standing, cue: CueSample) -> Annotation:
    return Annotation(standing, cue.outline, *cue.dates, cue.last)


def _list_undecided(project: Project, maps: SiteMaps, confirmed: shapely.STRtree) -> Iterator[Annotation]:
    """The waiting cues that may be findings: footprints, those set aside, and those predicted to be in a group."""
    survey, waiting = maps.survey, project.listed(Filter(site=maps.site))
    ids = [cue_id for cue_id in waiting if _may_be_finding(project, cue_id)]
    for cue in project.stored_cues(ids):
        shape_px = vectors.to_pixels(shapely.from_wkb(cue.outline), None, survey.grid)
        if cue.origin == "imported":  # nobody has said whether, or when, it changed
            yield Annotation("in doubt", shape_px, 1, STILL, STILL)
        elif not len(confirmed.query(shape_px.point_on_surface(), "intersects")):
            yield Annotation("in doubt", shape_px, *cue.first_dates(survey.index_of), STILL)


def _may_be_finding(project: Project, cue_id: str) -> bool:
    standing = project.standing(cue_id)
    is_predicted = standing.group is not None and standing.group.interest != "ignore"
    return is_predicted or standing.set_aside or project.cue(cue_id).origin == "imported"
