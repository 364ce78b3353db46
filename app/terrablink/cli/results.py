"""The commands that hand on maps, totals and cues, and take in colleagues' work."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from terrablink.cli.terminal import (
    PATH,
    from_option,
    groups_option,
    layer_option,
    list_undetected,
    overwrite_option,
    print_sites,
    print_table,
    print_undetected,
    select_maps,
    show_progress,
    sites_option,
    to_option,
    to_period,
)
from terrablink.errors import Error

if TYPE_CHECKING:
    from terrablink.project import Totals


@click.command("map")
@click.argument("project", type=PATH)
@click.argument("group")
@click.argument("out", type=PATH, metavar="OUT.{tif,gpkg,shp,geojson,kmz,csv}")
@click.option("--dates", is_flag=True, help="In a .tif, give each pixel the YYYYMMDD on which it was first present.")
@from_option
@to_option
@sites_option
@click.option("--overwrite", is_flag=True, help="Replace a file, or the layer of a GeoPackage, that exists.")
def write_map(
    project: Path,
    group: str,
    out: Path,
    dates: bool,
    start: datetime | None,
    end: datetime | None,
    sites: tuple[str, ...],
    overwrite: bool,
) -> None:
    """Write a group's map, as a raster or as polygons.

    The polygons of all sites go in one file. Each site gets a raster of its own, as OUT-north.tif.
    """
    from terrablink.cores import keep_freed_memory
    from terrablink.project import open_project

    keep_freed_memory()
    with open_project(project) as opened, show_progress() as progress:
        maps, period = select_maps(opened, sites), to_period(start, end)
        files = maps.write(out, group, dates=dates, period=period, overwrite=overwrite, progress=progress)
        undetected = list_undetected(opened, sites)
    _print_site_files(files, out)
    print_undetected(undetected)
    grids = {site: detection.survey.grid for site, detection in maps.sites.detections.items()}
    if [file.name for file in files] != [out.name]:
        drawn = maps.list_sites_with_images(period)
        print_sites(
            "Without a raster, for want of an image in the period", [site for site in grids if site not in drawn]
        )
    elif any(grid.on_earth for grid in grids.values()):
        unplaced = [site for site, grid in grids.items() if not grid.on_earth]
        print_sites("Without a CRS, and so without outlines unless written alone with --site", unplaced)


def _print_site_files(files: Sequence[Path], out: Path) -> None:
    """Only where they are not the one that was asked for."""
    for file in files:
        if file.name != out.name:
            click.echo(f"Wrote {file.name}")


@click.command()
@click.argument("project", type=PATH)
@click.option("--by", default="group", metavar="site|year|month|date|ZONES_FILE", help="Split each group's area.")
@click.option("--zone-field", metavar="NAME", help="The field that names the zones.")
@click.option("--zone-layer", metavar="NAME", help="The layer that holds them, if the file has several.")
@groups_option
@from_option
@to_option
@sites_option
@click.option("-o", "--output", "out", type=PATH, metavar="OUT.csv", help="Write the table too.")
@click.option("--overwrite", is_flag=True, help="Replace a file that is not an unedited export.")
def totals(
    project: Path,
    by: str,
    zone_field: str | None,
    zone_layer: str | None,
    groups: tuple[str, ...],
    start: datetime | None,
    end: datetime | None,
    sites: tuple[str, ...],
    out: Path | None,
    overwrite: bool,
) -> None:
    """Add up the mapped area of each group, and count its objects."""
    from terrablink.cores import keep_freed_memory
    from terrablink.export import write_totals
    from terrablink.project import open_project

    keep_freed_memory()
    period = to_period(start, end)
    with open_project(project) as opened:
        if not (maps := select_maps(opened, sites)).groups:
            raise Error(f"{opened.path.name} has no mapped group. Label some cues, or teach a map, in the viewer.")
        with show_progress() as progress:
            table = maps.totals(
                by,
                groups=groups or None,
                period=period,
                zone_field=zone_field,
                zone_layer=zone_layer,
                progress=progress,
            )
        _print_totals(table)
        print_undetected(list_undetected(opened, sites))
        if out:
            write_totals(opened, table, out, overwrite=overwrite)


def _print_totals(table: "Totals") -> None:
    """Months and dates with nothing to tell are left out."""
    unit = table.unit
    in_parts = table.by != "group"
    rows = [["Group", table.by.capitalize() if in_parts else "", "Area", "Not seen"]]
    if has_counts := any(row.count is not None for row in table.overall):
        rows[0] += ["Count", "Confirmed"]
    for overall in table.overall:
        own = table.of_group(overall.group) if in_parts else []
        shown = [row for row in own if row.area_px or row.not_seen.px or table.by in ("site", "year", "zone")]
        for row in (*shown, overall):
            area = "not seen" if row.unknown else unit.format(row.area)
            rows.append([row.group, row.part or ("all" if in_parts else ""), area, unit.format(row.not_seen)])
            if has_counts:
                rows[-1] += ["", ""] if row.count is None else [f"{row.count:,}", f"{row.confirmed:,}"]
    print_table(rows)
    click.echo(f"Seen: {unit.format(table.seen)}. Not seen: {unit.format(table.not_seen)}.")
    if table.repeats_ground:
        click.echo('Some ground is in several rows, and counts once under "all".')
    for note in table.notes:
        click.echo(note)


@click.command()
@click.argument("project", type=PATH)
@click.argument("out", type=PATH, metavar="OUT.{html,pdf,gpkg,shp,geojson,csv,kmz,gltf,tif,npz}")
@click.option("--title", metavar="TEXT", help="The report's title. It is remembered for its period and groups.")
@click.option("--summary", metavar="TEXT", help="Your own summary. It is remembered too.")
@click.option("--summary-file", type=PATH, metavar="FILE", help="Take the summary from a text file.")
@click.option("--logo", type=PATH, metavar="FILE", help="A PNG, JPEG or SVG file for this report and later ones.")
@click.option("--no-logo", is_flag=True, help="Drop the logo that is remembered.")
@click.option("--affected", type=PATH, metavar="FEATURES", help="Have the report say which of these are affected.")
@layer_option
@groups_option
@from_option
@to_option
@sites_option
@click.option(
    "--new", is_flag=True, help="Only the cues that are new since your last review; a report begins with them."
)
@click.option("--lasted/--did-not-last", default=None, help="Only the cues that lasted, or that did not.")
@overwrite_option
def export(
    project: Path,
    out: Path,
    title: str | None,
    summary: str | None,
    summary_file: Path | None,
    logo: Path | None,
    no_logo: bool,
    affected: Path | None,
    layer: str | None,
    groups: tuple[str, ...],
    start: datetime | None,
    end: datetime | None,
    sites: tuple[str, ...],
    new: bool,
    lasted: bool | None,
    overwrite: bool,
) -> None:
    """Write a report, the cues, a 3D scene, the score or the labelled cues as arrays.

    The title, summary, logo, features, groups and period are for a report: .html or .pdf. Plug-ins may add formats.
    """
    from terrablink.export import export as write
    from terrablink.export.exporter import find_format
    from terrablink.export.report import Wishes
    from terrablink.files import read_text
    from terrablink.project import Filter, open_project

    if summary_file:
        if summary is not None:
            raise Error("There are two summaries. Give either --summary or --summary-file.")
        summary = read_text(summary_file)
        if summary.startswith(r"{\rtf"):
            raise Error(f"{summary_file.name} is rich text, whose codes would be printed. Save it as plain text.")
    if logo and no_logo:
        raise Error("Give either --logo or --no-logo.")
    if layer and not affected:
        raise Error("--layer names a layer of your features. Give their file with --affected.")
    period = to_period(start, end)
    chosen = find_format(out)
    news = new and chosen is not None and chosen.takes_wishes
    only = Filter(new=new, lasted=lasted) if (new and not news) or lasted is not None else None
    wishes = Wishes(
        title=title,
        summary=summary,
        groups=groups or None,
        period=period,
        news=news,
        sites=sites or None,
        features=affected,
        layer=layer,
        logo="" if no_logo else logo,
    )
    with open_project(project) as opened:
        _print_site_files(write(opened, out, overwrite=overwrite, wishes=wishes, only=only), out)


@click.command()
@click.argument("project", type=PATH)
@click.argument("others", nargs=-1, required=True, type=PATH, metavar="OTHER...")
@click.option("--new-sites", is_flag=True, help="Also take the sites that PROJECT lacks.")
def merge(project: Path, others: tuple[Path, ...], new_sites: bool) -> None:
    """Take in labels from other analysts' projects, or from an edited GeoPackage, shapefile, GeoJSON or CSV."""
    from terrablink.project import is_project, open_project
    from terrablink.units import format_count

    with open_project(project) as opened:
        for other in others:
            if other.is_file() and not is_project(other):
                click.echo(f"{other.name}: {opened.import_labels(other)}")
            else:
                known = len(opened.sites())
                actions = opened.merge(other, new_sites=new_sites)
                taken = len(opened.sites()) - known
                sites = f"{format_count(taken, 'new site')}, " if taken else ""
                click.echo(f"{other.name}: {sites}{actions:,} new actions.")
        for found in (open_questions := opened.disagreements()):
            opinions = "; ".join(f"{analyst} says {value!r}" for analyst, value in found.opinions)
            subject = f"the checked spot {found.subject}" if found.field == "verdict" else found.subject
            click.echo(f"Disagreement on {subject}: {opinions}.")
        if agreement := opened.agreement():
            click.echo(str(agreement))
        if open_questions:
            click.echo("Settle them in the viewer's History tab.")
