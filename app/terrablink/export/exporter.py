"""The export formats, and writing a project in one of them without losing a file of the user's."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from terrablink.errors import Error
from terrablink.export import cue_files, score, site_layers
from terrablink.export.cue_records import select_ids
from terrablink.export.receipts import make_destination
from terrablink.export.report import Wishes, choose_sites, content, remember_wishes
from terrablink.formats.destination import Destination, name_site_files
from terrablink.plugins import Registry
from terrablink.project import Filter, Project, Site


@dataclass(frozen=True)
class Format:
    """A kind of file that `export` writes. A plug-in names one in the entry-point group `terrablink.export_formats`."""

    title: str
    suffixes: tuple[str, ...]
    """In lower case and with the dot. The usual one comes first."""
    write: Callable[..., None]
    """`write(project, path)`. The path is a draft, which takes the user's name once it is complete."""
    takes_wishes: bool = False
    """Whether it is a report, whose `write` is also given the `Wishes`."""
    takes_filter: bool = False
    """Whether it lists cues, and its `write` is also given the set of ids to keep, or None for all."""
    layers: tuple[str, ...] = ()
    """For a GeoPackage, the layers that it writes. The draft then starts with all that the user's file holds."""
    holds_labels: bool = True
    """If not, any of the user's projects may replace an unedited one."""
    takes_sites: bool = False
    """Whether its `write` is given the list of the chosen sites last."""
    of_one_site: bool = False
    """Whether a file holds one grid. Each chosen site then gets a file, and `write` is given that `Site` last."""
    site_layers: tuple[str, ...] = ()
    """The layers that it writes too for a project of several sites."""


def _write_gltf(project: Project, path: Path, site: Site) -> None:
    from terrablink.export.gltf import write_gltf  # no other format needs VTK, which is slow to load

    write_gltf(project, path, site)


_BUILT_IN = {
    "html": Format("Report", (".html",), content.write_html, takes_wishes=True),
    "pdf": Format("Report as PDF", (".pdf",), content.write_pdf, takes_wishes=True),
    "gpkg": Format(
        "GeoPackage",
        (".gpkg",),
        cue_files.write_geopackage,
        takes_filter=True,
        layers=cue_files.LAYERS,
        takes_sites=True,
        site_layers=site_layers.LAYERS,
    ),
    "shp": Format("Shapefile", (".shp",), cue_files.write_shapefile, takes_filter=True, takes_sites=True),
    "geojson": Format("GeoJSON", (".geojson", ".json"), cue_files.write_geojson, takes_filter=True, takes_sites=True),
    "csv": Format("CSV", (".csv",), cue_files.write_spreadsheet, takes_filter=True),
    "kmz": Format("KMZ", (".kmz",), cue_files.write_kmz, takes_filter=True, takes_sites=True),
    "gltf": Format("3D scene as glTF", (".gltf",), _write_gltf, of_one_site=True),
    "tif": Format("Score as a COG", (".tif", ".tiff"), score.write_score, holds_labels=False, of_one_site=True),
    "npz": Format("Labelled cues as arrays", (".npz",), cue_files.write_training_set, takes_filter=True),
}


def _validate_plugin(_name: str, plugin: Format) -> None:
    if not plugin.suffixes or any(Path(f"name{suffix}").suffix.lower() != suffix for suffix in plugin.suffixes):
        raise Error('its suffixes must be a tuple like (".xy",), in lower case')
    if not callable(plugin.write):
        raise Error("its write must be a function")
    for known in FORMATS.values():  # the built-ins, and the plug-ins that were loaded before it
        if taken := set(known.suffixes) & set(plugin.suffixes):
            raise Error(f"the suffix {min(taken)} belongs to the format {known.title!r}")


FORMATS: Registry[Format] = Registry("terrablink.export_formats", "export format", Format, _BUILT_IN, _validate_plugin)


def find_format(path: Path) -> Format | None:
    """The format that a file's suffix names."""
    name = _find_format_name(path)
    return FORMATS[name] if name else None


def _find_format_name(path: Path) -> str | None:
    def search(names: Iterable[str]) -> str | None:
        return next((name for name in names if path.suffix.lower() in FORMATS[name].suffixes), None)

    return search(FORMATS.built_ins) or search(FORMATS.plugins)


def export(
    project: Project,
    path: str | os.PathLike[str],
    overwrite: bool = False,
    wishes: Wishes | None = None,
    only: Filter | Iterable[str] | None = None,
) -> list[Path]:
    """Write the format that the suffix names, whole or not at all, and return the files that were written.

    Without `overwrite`, it raises `WouldOverwrite` rather than replace anything but an unedited export.
    `wishes` are for reports, but for their `sites`. `only` is a filter, or ids, for the formats that list cues.
    A format that holds one grid gives a file for each site, as score-north.tif for score.tif.
    """
    target = Path(path).expanduser().absolute()
    if (name := _find_format_name(target)) is None:
        suffixes = ", ".join(suffix for known in FORMATS.values() for suffix in known.suffixes)
        raise Error(f"{target.name} names no format. End the name in one of: {suffixes}.")
    chosen = FORMATS[name]
    _require_suited(chosen, target, wishes or Wishes(), has_filter=only is not None)

    project.refresh()
    sites = choose_sites(project, wishes.sites if wishes else None)
    arguments: list[object] = []
    if chosen.takes_wishes:
        arguments.append(wishes or Wishes())
    elif chosen.takes_filter:
        arguments.append(_select_cues(project, only, sites))
    if chosen.takes_sites:
        arguments.append(sites)
    files = {target: arguments}
    if chosen.of_one_site:
        paths = name_site_files(target, [site.name for site in sites])
        files = {paths[site.name]: [*arguments, site] for site in sites}

    destinations = [_make_destination(project, chosen, file, overwrite=overwrite) for file in files]
    with ExitStack() as drafting:
        drafts = [drafting.enter_context(destination.draft()) for destination in destinations]
        with FORMATS.report_failures(name):
            for draft, own_arguments in zip(drafts, files.values(), strict=True):
                chosen.write(project, draft, *own_arguments)
    if wishes and chosen.takes_wishes:
        remember_wishes(project, wishes)
    return list(files)


def _require_suited(chosen: Format, target: Path, wishes: Wishes, *, has_filter: bool) -> None:
    if replace(wishes, sites=None) != Wishes() and not chosen.takes_wishes:
        raise Error(
            f"A title, summary, logo, groups, period and features are for reports; {target.name} is not .html or .pdf."
        )
    if has_filter and not chosen.takes_filter:
        suffixes = ", ".join(known.suffixes[0] for known in FORMATS.values() if known.takes_filter)
        raise Error(f"{target.name} cannot follow a filter. These can: {suffixes}.")
    knows_sites = chosen.takes_wishes or chosen.takes_filter or chosen.takes_sites or chosen.of_one_site
    if wishes.sites is not None and not knows_sites:
        raise Error(f"The format {chosen.title!r} is of the whole project. Leave out the choice of sites.")


def _select_cues(project: Project, only: Filter | Iterable[str] | None, sites: Sequence[Site]) -> frozenset[str] | None:
    """None stands for all."""
    if only is None:
        return None if len(sites) == len(project.sites()) else select_ids(project, Filter(), sites)
    if not (ids := select_ids(project, only, sites)):
        raise Error("No cue passes the filter, so there is nothing to export.")
    return ids


def _make_destination(project: Project, chosen: Format, target: Path, *, overwrite: bool) -> Destination:
    layers = chosen.layers + chosen.site_layers if len(project.sites()) > 1 else chosen.layers
    return make_destination(project, target, layers, overwrite=overwrite, for_any_project=not chosen.holds_labels)
