"""The objects of a project as a vector file: confirmed and proposed alike, each with what is known of it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from itertools import product
from pathlib import Path
from typing import Any

from terrablink.errors import Error
from terrablink.export.receipts import make_destination
from terrablink.export.report import choose_dates
from terrablink.formats import vector
from terrablink.formats.own_fields import tabulate_own_fields
from terrablink.formats.text import load_template
from terrablink.progress import Progress, silent
from terrablink.project import SHEET_TITLES, Days, MapObject, Project, Site
from terrablink.units import format_area, round_area

_LAYER = "objects"
_FIELDS: dict[str, type] = {
    "id": str,
    "group": str,
    "confirmed": str,  # yes or no
    "origin": str,
    "edited": str,
    "first_present": date,
    "last_present": date,
    "area_m2": float,
    "area_px": float,
    "note": str,
    "site": str,
}
_FILL_OPACITY = 0.25


def write_objects(
    project: Project,
    path: str | os.PathLike[str],
    groups: str | Sequence[str] | None = None,
    *,
    sites: Sequence[str] | None = None,
    period: Days | None = None,
    model: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> list[MapObject]:
    """Write the objects of some groups or of all, in the format that the suffix names, and give them.

    A segmenting `model` outlines them first, as in `Project.objects`. What it may replace is as for `export`.
    """
    target = Path(path).expanduser().absolute()
    maps = project.maps()
    if not maps.groups:
        raise Error(f"{project.path.name} has no mapped group. Label some cues, or teach a map, in the viewer.")
    maps.require_teachers()
    if sites is not None:
        maps = maps.select(sites)
    chosen_sites = [project.site(name) for name in maps.sites]
    asked = [groups] if isinstance(groups, str) else groups
    names = (
        None if asked is None else list(dict.fromkeys(maps.groups[maps.get_number(name) - 1].name for name in asked))
    )
    dates = choose_dates(chosen_sites, period)
    chosen = vector.check_format(target, [site.survey.grid for site in chosen_sites])
    destination = make_destination(project, target, chosen.name_layers(_LAYER), overwrite=overwrite)
    destination.check()

    if model is not None:
        for group, site in product(_list_or_all(names), _list_or_all(sites and list(maps.sites))):
            project.objects(group, site=site, model=model, progress=progress)
    found = _find_objects(project, names, dates, list(maps.sites), progress)
    layer = _make_layer(project, found, chosen_sites)
    with destination.draft() as draft:
        chosen.write(layer, draft)
    return found


def _list_or_all(names: Sequence[str] | None) -> Sequence[str | None]:
    return names or [None]


def _find_objects(
    project: Project, groups: list[str] | None, dates: Mapping[Site, list[int]], sites: list[str], progress: Progress
) -> list[MapObject]:
    """Those that were first present on some dates. The sites are asked together, so a thing is at one of them only."""
    finder = replace(project.object_finder(), must_store=False)
    finder = replace(finder, maps=finder.maps.select(sites), groups=finder.groups if groups is None else tuple(groups))
    found = finder(progress)
    project.refresh()
    wanted = {(site.name, site.survey.acquisitions[at].id) for site, numbers in dates.items() for at in numbers}
    return [one for one in found if (one.site, one.first_acquisition) in wanted]


def _make_layer(project: Project, found: Sequence[MapObject], sites: Sequence[Site]) -> vector.Layer:
    """An imported feature's own fields come last."""
    grids = {site.name: site.survey.grid for site in sites}
    colours = {group.name: group.colour for group in project.groups(refresh=False)}
    own_fields, own_rows = tabulate_own_fields(
        project.fields([one.id for one in found]), taken=[*_FIELDS, *SHEET_TITLES]
    )
    features = [
        vector.Feature(one.outline, grids[one.site].crs, _describe(project, one) | own_row, colours[one.group], one.id)
        for one, own_row in zip(found, own_rows, strict=True)
    ]
    fields = _FIELDS | own_fields
    return vector.Layer(
        _LAYER, list(grids.values()), fields, features, _make_placemark, _FILL_OPACITY, is_multipart=True
    )


def _describe(project: Project, one: MapObject) -> dict[str, Any]:
    return {
        "id": one.id,
        "group": one.group,
        "confirmed": "yes" if one.confirmed else "no",
        "origin": one.origin,
        "edited": "yes" if one.edited else "no",
        "first_present": one.first_present and one.first_present.date(),
        "last_present": one.last_present and one.last_present.date(),
        "area_m2": round_area(one.area_m2),
        "area_px": round_area(one.area_px),
        "note": project.note_of(one.id),
        "site": one.site,
    }


def _make_placemark(feature: vector.Feature) -> vector.Placemark:
    """Each group has a folder for what is confirmed, and one for what is only proposed."""
    facts = feature.properties
    return vector.Placemark(
        name=f"{facts['group']}, {format_area(facts['area_m2'], facts['area_px'])}",
        folder=facts["group"] if facts["confirmed"] == "yes" else f"{facts['group']} (proposed)",
        balloon=load_template("object-balloon.html").render(facts=facts),
        begin=facts["first_present"] and str(facts["first_present"]),
        end=facts["last_present"] and f"{facts['last_present']}T23:59:59Z",
    )
