"""The layers that a GeoPackage of several sites adds to its cues: every group's map, and the sites themselves."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from enum import Enum

from terrablink.export.pictures import can_read_imagery
from terrablink.formats import vector
from terrablink.imagery import footprints
from terrablink.project import Maps, Project, Site, SiteProgress, Totals
from terrablink.units import round_area

LAYERS = ("maps", "sites")
"""The layer `map` is left to the map of one group."""

_FILL_OPACITY = 0.15
_FIELDS: dict[str, type] = {
    "site": str,
    "state": str,
    "before": date,
    "after": date,
    "images": int,
    "crs": str,
    "findings": int,
    "labelled": int,
    "waiting": int,
    "looked_at": float,
    "notices": str,
    "seen_m2": float,
    "not_seen_m2": float,
    "seen_px": float,
    "not_seen_px": float,
}


class SiteState(Enum):
    """What can be said of a site, in words and as a colour. Only one of them is any evidence of no change."""

    FINDINGS = "findings", "#e8590c"
    NO_FINDINGS = "no findings", "#1f6fb5"
    NOT_LOOKED_AT = "not looked at", "#ffffff"
    OUT_OF_PERIOD = "no image in the period", "#9aa4b0"
    NOT_SEARCHED = "not searched", "#1c2430"

    def __init__(self, words: str, colour: str) -> None:
        self.words, self.colour = words, colour

    @classmethod
    def of(cls, progress: SiteProgress, findings: int) -> "SiteState":
        if findings:
            return cls.FINDINGS
        return cls.NO_FINDINGS if progress.labelled or progress.looked_at else cls.NOT_LOOKED_AT


def list_unsearched(project: Project) -> dict[str, str]:
    """The sites that failed or still wait, and so have no cues at all, each with the reason."""
    detected = {site.name for site in project.sites()}
    unfinished = project.unfinished_sites().items()
    return {name: reason or "Its detection has not finished." for name, reason in unfinished if name not in detected}


def make_site_layers(project: Project, sites: Sequence[Site]) -> Iterator[vector.Layer]:
    """A site whose imagery cannot be read has no patches and no areas."""
    maps, grids = project.maps(refresh=False), [site.survey.grid for site in sites]
    readable = [site.name for site in sites if can_read_imagery(site)] if maps.groups else []
    if readable:
        maps = maps.select(readable)
        yield replace(maps.make_layer(name="maps", for_lon_lat=vector.needs_lon_lat(grids)), grids=grids)
    else:
        yield vector.Layer("maps", grids, {"group": str, "site": str}, [], None, 0, is_multipart=False)
    yield _make_footprint_layer(project, sites, maps.totals("site", counts=False) if readable else None)


def _make_footprint_layer(project: Project, sites: Sequence[Site], totals: Totals | None) -> vector.Layer:
    groups = totals.groups if totals else ()
    fields = _FIELDS | {f"mapped_{unit}_{group}": float for group in groups for unit in ("m2", "px")}
    blank = {name: 0 if kind is int else None for name, kind in fields.items()}
    maps = project.maps(refresh=False)
    progress, areas = project.progress(), _tabulate_areas(totals, maps) if totals else {}
    features = []
    for site in sites:
        state = SiteState.of(progress[site.name], progress[site.name].findings)
        facts = blank | _describe_site(site, progress[site.name]) | areas.get(site.name, {}) | {"state": state.words}
        shape = footprints.outline_on_map(site.survey)
        if site.missing_imagery():
            facts["notices"] = f"Its imagery is missing, so it has no map. {facts['notices']}".strip()
        elif totals and (lost := maps.select(site.name).sites.describe_lost_teachers()):
            facts["notices"] = f"{lost} {facts['notices']}".strip()
        features.append(vector.Feature(shape, site.survey.grid.crs, facts, _choose_colour(state)))
    for name, reason in list_unsearched(project).items() if len(sites) == len(project.sites()) else ():
        facts = blank | {"site": name, "state": SiteState.NOT_SEARCHED.words, "notices": reason}
        features.append(vector.Feature(None, None, facts, SiteState.NOT_SEARCHED.colour))
    grids = [site.survey.grid for site in sites]
    return vector.Layer("sites", grids, fields, features, None, _FILL_OPACITY, is_multipart=True, style_field="state")


def _choose_colour(state: SiteState) -> str:
    """A white outline would not show on a GIS's white canvas."""
    return SiteState.OUT_OF_PERIOD.colour if state == SiteState.NOT_LOOKED_AT else state.colour


def _describe_site(site: Site, progress: SiteProgress) -> dict[str, object]:
    acquisitions, crs = site.survey.acquisitions, site.crs
    before, after = (one.when.date().isoformat() if one.when else None for one in (acquisitions[0], acquisitions[-1]))
    return {
        "site": site.name,
        "before": before,
        "after": after,
        "images": len(acquisitions),
        "crs": crs and crs.to_string(),
        "findings": progress.findings,
        "labelled": progress.labelled,
        "waiting": progress.waiting,
        "looked_at": round(progress.looked_at, 4),
        "notices": " ".join(site.notices()),
    }


def _tabulate_areas(totals: Totals, maps: Maps) -> dict[str, dict[str, object]]:
    """By site. Where nothing was seen or taught a group has no area, since a 0 would read as no change."""
    areas: dict[str, dict[str, object]] = {site: {} for site in totals.parts}
    for row in totals.rows:
        if not (row.unknown or maps.sites.is_empty_at(row.part)):
            areas[row.part][f"mapped_m2_{row.group}"] = round_area(row.area_m2)
            areas[row.part][f"mapped_px_{row.group}"] = row.area_px
    for row, not_seen in zip(totals.of_group(totals.groups[0]), totals.not_seen_by_part, strict=True):
        seen_m2 = None if not_seen.m2 is None else (row.seen.m2 or 0) + (row.not_seen.m2 or 0) - not_seen.m2
        areas[row.part] |= {
            "seen_m2": round_area(seen_m2),
            "not_seen_m2": round_area(not_seen.m2),
            "seen_px": row.seen.px + row.not_seen.px - not_seen.px,
            "not_seen_px": not_seen.px,
        }
    return areas
