"""A project to files that other people and programs read. Importing this loads none of the writers."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from terrablink.errors import Error
from terrablink.export.report.wishes import Wishes, remember

if TYPE_CHECKING:
    from terrablink.project import Filter, Project


@dataclass(frozen=True)
class Format:
    title: str
    suffixes: tuple[str, ...]
    """The usual one first."""
    module: str
    """The one that has `write(project, path)`. It is named and not imported, so it may lie in any folder."""
    takes_wishes: bool = False
    """Whether it is a report, whose `write` is given the `Wishes` too."""
    takes_filter: bool = False
    """Whether it is a list of cues, whose `write` is given the ids to keep too, or None for all."""
    layers: tuple[str, ...] = ()
    """Those that it writes, if its files may hold others too."""
    holds_labels: bool = True
    """If not, any of the user's projects may replace an unedited one."""


_REGISTERED = (
    Format("Report", (".html",), ".report.html", takes_wishes=True),
    Format("Report as PDF", (".pdf",), ".report.pdf", takes_wishes=True),
    Format("GeoPackage", (".gpkg",), ".geopackage", layers=("cues", "findings"), takes_filter=True),
    Format("GeoJSON", (".geojson", ".json"), ".geojson", takes_filter=True),
    Format("CSV", (".csv",), ".spreadsheet", takes_filter=True),
    Format("KMZ", (".kmz",), ".kmz", takes_filter=True),
    Format("3D scene as glTF", (".gltf",), "terrablink.view.gltf"),
    Format("Score as a COG", (".tif", ".tiff"), ".score", holds_labels=False),
    Format("Training set", (".npz",), ".training", takes_filter=True),
)
FORMATS = {suffix: known for known in _REGISTERED for suffix in known.suffixes}


def export(
    project: "Project",
    path: str | os.PathLike[str],
    overwrite: bool = False,
    wishes: Wishes | None = None,
    only: "Filter | Iterable[str] | None" = None,
) -> None:
    """Write the format that the suffix names, whole or not at all.

    Without `overwrite`, it raises `WouldOverwrite` rather than replace anything but an unedited export.
    `wishes` are for reports alone. `only` is a filter, or ids, for the formats that list cues.
    """
    from terrablink.export.listing import chosen_ids
    from terrablink.export.receipts import Receipts
    from terrablink.project import Destination, LayerDestination

    target = Path(path).expanduser().absolute()
    if (chosen := FORMATS.get(target.suffix.lower())) is None:
        raise Error(f"{target.name} names no format. End the name in one of: {', '.join(FORMATS)}.")
    if wishes not in (None, Wishes()) and not chosen.takes_wishes:
        raise Error(f"A title, summary, groups and period are for reports, and {target.name} is not .html or .pdf.")
    if only is not None and not chosen.takes_filter:
        lists = ", ".join(known.suffixes[0] for known in _REGISTERED if known.takes_filter)
        raise Error(f"{target.name} cannot follow a filter. These can: {lists}.")
    writer = import_module(chosen.module, __name__)
    receipts = Receipts(project, for_any_project=not chosen.holds_labels)
    destination = Destination(project.survey, target, overwrite=overwrite, receipts=receipts)
    if chosen.layers:
        destination = LayerDestination(project.survey, target, chosen.layers, overwrite=overwrite, receipts=receipts)
    project.refresh()
    ids = None if only is None else chosen_ids(project, only)
    if ids is not None and not ids:
        raise Error("No cue passes the filter, so there is nothing to export.")
    with destination.draft() as draft:
        if chosen.takes_wishes:
            writer.write(project, draft, wishes or Wishes())
        elif chosen.takes_filter:
            writer.write(project, draft, ids)
        else:
            writer.write(project, draft)
    if wishes and chosen.takes_wishes:
        remember(project, wishes)
