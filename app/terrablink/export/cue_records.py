"""What every export says of a cue: its fields, its outline and its chips."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from datetime import datetime, time
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import shapely

from terrablink.imagery.acquisitions import Acquisition
from terrablink.imagery.grid import Grid
from terrablink.project import ACCEPT_GRADES, Cue, CueList, Filter, Project, Site, Standing, StoredCue

_NO_GROUP_COLOUR = "#ffffff"
_PEAK_DECIMALS = 7  # of a degree: about a centimetre
_BATCH_CUES = 5000  # whose outlines and chips are read at once

_LonLat = tuple[float | None, float | None]


@dataclass(frozen=True)
class CueFields:
    """The columns of an export, in their order."""

    id: str
    rank: int
    status: str  # finding, queued or ignored
    group: str
    interest: str
    group_source: str  # labelled, accepted (a prediction, in bulk and unseen), predicted, or empty
    predicted_group: str  # apart from `group`, so that importing an export never turns a guess into a label
    note: str
    analyst: str
    labelled_at: str
    score: float
    before: str
    after: str
    lasted: str
    lon: float | None
    lat: float | None
    x: float
    y: float
    area_m2: float | None
    area_px: float
    origin: str
    large: str  # yes or no
    suspected: str  # cloud, haze, shadow, or empty
    before_image: str
    after_image: str
    simulated: str
    stamp: str  # lets an import tell edited cells from old ones
    site: str  # its x, y and outline are in this site's CRS


FIELD_TYPES: dict[str, type] = {
    field.name: str if field.type is str else int if field.type is int else float for field in fields(CueFields)
}


@dataclass(frozen=True)
class CueRecord:
    fields: CueFields
    colour: str
    outline: shapely.Geometry
    """In its site's CRS."""
    chips: bytes
    """A JPEG of before beside after."""

    @property
    def is_finding(self) -> bool:
        return self.fields.status == "finding"

    @property
    def properties(self) -> dict[str, Any]:
        return dict(vars(self.fields))


class _Place(NamedTuple):
    """Where a cue stands in the queue and on the Earth, and its site's images by their ids."""

    standing: Standing
    lon_lat: _LonLat
    acquisitions: Mapping[str, Acquisition]


def select_ids(project: Project, wanted: Filter | Iterable[str], sites: Sequence[Site] | None = None) -> frozenset[str]:
    """A filter takes the labelled cues that pass it, and the waiting ones too unless it asks for the labelled."""
    names = {site.name for site in sites or project.sites()}
    if not isinstance(wanted, Filter):
        cues = map(project.cue, [wanted] if isinstance(wanted, str) else wanted)
        return frozenset(cue.id for cue in cues if cue.site in names)
    if wanted.ids is not None:
        names &= {project.cue(one).site for one in wanted.ids if project.has_cue(one)}
    elif wanted.among is not None:
        names &= set(wanted.among.sites)
    filters = (replace(wanted, site=name) for name in names if wanted.site in (None, name))
    return frozenset(chain.from_iterable(_list_passing(project, at_one_site) for at_one_site in filters))


def _list_passing(project: Project, wanted: Filter) -> CueList:
    passing = project.listed(wanted) + project.listed(replace(wanted, labelled=True))
    return passing if wanted.ids is None else passing.only(wanted.ids)


def read_records(
    project: Project, only: Container[str] | None = None, *, findings_only: bool = False
) -> Iterator[CueRecord]:
    """The findings, then the queue in its order, then what was labelled to be ignored."""
    listed = _list_with_status(project, findings_only=findings_only)
    listed = [(cue, status) for cue, status in listed if only is None or cue.id in only]
    ids = [cue.id for cue, _ in listed]
    places = _place_cues(project, [cue for cue, _ in listed])
    batches = (project.stored_cues(ids[start : start + _BATCH_CUES]) for start in range(0, len(ids), _BATCH_CUES))
    facts = zip(listed, chain.from_iterable(batches), project.stamps(ids), strict=True)
    for rank, ((cue, status), stored, stamp) in enumerate(facts, 1):
        yield _make_record(project, cue, stored, places.pop(cue.id), rank=rank, status=status, stamp=stamp)


def _make_record(
    project: Project, cue: Cue, stored: StoredCue, place: _Place, *, rank: int, status: str, stamp: str
) -> CueRecord:
    group, labelled = place.standing.group, place.standing.labelled
    labelling = project.labelling_of(cue.id)
    is_accepted = labelling and labelling.action == ACCEPT_GRADES
    before, after = place.acquisitions.get(cue.before_frame), place.acquisitions.get(cue.after_frame)
    lon, lat = place.lon_lat
    cue_fields = CueFields(
        id=cue.id,
        rank=rank,
        status=status,
        group=group.name if group and labelled else "",
        interest=group.interest if group and labelled else "",
        group_source=("accepted" if is_accepted else "labelled") if labelled else "predicted" if group else "",
        predicted_group=group.name if group and not labelled else "",
        note=project.note_of(cue.id),
        analyst=labelling.analyst if labelling else "",
        labelled_at=labelling.time.strftime("%Y-%m-%dT%H:%M:%SZ") if labelling else "",
        score=round(cue.score, 3),
        before=_format_date(cue.before),
        after=_format_date(cue.after),
        lasted={True: "yes", False: "no", None: ""}[cue.lasted],
        lon=lon,
        lat=lat,
        x=cue.x,
        y=cue.y,
        area_m2=cue.area_m2 and float(f"{cue.area_m2:.8g}"),
        area_px=round(cue.area_px, 1),
        origin=cue.origin,
        large="yes" if cue.large else "no",
        suspected=cue.suspected or "",
        before_image=_name_images(before),
        after_image=_name_images(after),
        simulated="yes" if any(acquisition and acquisition.simulated for acquisition in (before, after)) else "no",
        stamp=stamp,
        site=cue.site,
    )
    colour = group.colour if group else _NO_GROUP_COLOUR
    return CueRecord(cue_fields, colour, shapely.from_wkb(stored.outline), stored.chips)


def _list_with_status(project: Project, *, findings_only: bool) -> list[tuple[Cue, str]]:
    """It reads again if another program labelled meanwhile, so that the list is of one moment."""
    while True:
        findings = project.findings()
        version = project.version
        listed = [(cue, "finding") for cue in findings]
        if not findings_only:
            finding_ids = {cue.id for cue in findings}
            listed += [(cue, "queued") for cue in project.queue()]
            listed += [(project.cue(one), "ignored") for one in project.labels() if one not in finding_ids]
        if project.version == version:
            return listed


def _place_cues(project: Project, cues: Sequence[Cue]) -> dict[str, _Place]:
    """One site after another, since a project holds all the cues of only one."""
    by_site = defaultdict(list)
    for cue in cues:
        by_site[cue.site].append(cue)
    places = {}
    for site, own in by_site.items():
        survey = project.site(site).survey
        acquisitions = {acquisition.id: acquisition for acquisition in survey.acquisitions}
        for cue, lon_lat in zip(own, _locate_peaks(survey.grid, own), strict=True):
            places[cue.id] = _Place(project.standing(cue.id), lon_lat, acquisitions)
    return places


def _locate_peaks(grid: Grid, cues: Sequence[Cue]) -> list[_LonLat]:
    if not grid.on_earth:
        return [(None, None)] * len(cues)
    x, y = np.reshape([(cue.x, cue.y) for cue in cues], (-1, 2)).T
    points = np.c_[grid.to_lon_lat(*grid.to_pixel(x, y))].round(_PEAK_DECIMALS)
    return [tuple(point.tolist()) if np.isfinite(point).all() else (None, None) for point in points]


def _format_date(when: datetime | None) -> str:
    return "" if when is None else when.strftime("%Y-%m-%d" if when.time() == time() else "%Y-%m-%dT%H:%M:%SZ")


def _name_images(acquisition: Acquisition | None) -> str:
    """A date may be a mosaic of several files."""
    if acquisition is None:
        return ""
    return "; ".join(
        dict.fromkeys([acquisition.name, *(granule.bands[0].address.name for granule in acquisition.granules[1:])])
    )
