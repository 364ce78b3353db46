"""What every export says of a cue: its fields, its outline and its chips."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, fields, replace
from datetime import datetime, time
from typing import Any

import numpy as np
import shapely

from terrablink.imagery.acquisitions import Acquisition
from terrablink.project import Cue, Filter, Project

_NO_GROUP_COLOUR = "#ffffff"
_PEAK_DECIMALS = 7  # of a degree: about a centimetre


@dataclass(frozen=True)
class CueFields:
    """The columns of an export, in their order."""

    id: str
    rank: int
    status: str  # finding, queued or ignored
    group: str
    interest: str
    group_source: str  # labelled, predicted, or empty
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


FIELD_TYPES: dict[str, type] = {
    field.name: str if field.type is str else int if field.type is int else float for field in fields(CueFields)
}


@dataclass(frozen=True)
class CueRecord:
    fields: CueFields
    colour: str
    outline: shapely.Geometry
    """In the project's CRS."""
    chips: bytes
    """A JPEG of before beside after."""

    @property
    def is_finding(self) -> bool:
        return self.fields.status == "finding"

    @property
    def properties(self) -> dict[str, Any]:
        return dict(vars(self.fields))


def select_ids(project: Project, wanted: Filter | Iterable[str]) -> frozenset[str]:
    """A filter takes the labelled cues that pass it, and the waiting ones too unless it asks for the labelled."""
    if not isinstance(wanted, Filter):
        return frozenset(project.cue(one).id for one in ([wanted] if isinstance(wanted, str) else wanted))
    passing = project.listed(wanted) + project.listed(replace(wanted, labelled=True))
    return frozenset(passing if wanted.ids is None else passing.only(wanted.ids))


def list_records(
    project: Project, only: Container[str] | None = None, *, findings_only: bool = False
) -> list[CueRecord]:
    """The findings, then the queue in its order, then what was labelled to be ignored."""
    listed = _list_with_status(project, findings_only=findings_only)
    listed = [(cue, status) for cue, status in listed if only is None or cue.id in only]
    cues = [cue for cue, _ in listed]
    ids = [cue.id for cue in cues]
    acquisitions = {acquisition.id: acquisition for acquisition in project.site().survey.acquisitions}
    facts = zip(listed, project.stored_cues(ids), _locate_peaks(project, cues), project.stamps(ids), strict=True)
    records = []
    for rank, ((cue, status), stored, (lon, lat), stamp) in enumerate(facts, 1):
        group, labelled, *_ = project.standing(cue.id)
        labelling = project.labelling_of(cue.id)
        before, after = acquisitions.get(cue.before_frame), acquisitions.get(cue.after_frame)
        cue_fields = CueFields(
            id=cue.id,
            rank=rank,
            status=status,
            group=group.name if group and labelled else "",
            interest=group.interest if group and labelled else "",
            group_source="labelled" if labelled else "predicted" if group else "",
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
        )
        colour = group.colour if group else _NO_GROUP_COLOUR
        records.append(CueRecord(cue_fields, colour, shapely.from_wkb(stored.outline), stored.chips))
    return records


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


def _locate_peaks(project: Project, cues: list[Cue]) -> list[tuple[float | None, float | None]]:
    grid = project.site().survey.grid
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
