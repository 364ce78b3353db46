"""The commands about objects, and about the analyst's own features."""

from collections import Counter
from datetime import datetime
from pathlib import Path

import click

from terrablink.cli.terminal import (
    PATH,
    from_option,
    groups_option,
    layer_option,
    list_undetected,
    overwrite_option,
    print_table,
    print_undetected,
    select_maps,
    show_progress,
    sites_option,
    to_option,
    to_period,
)


@click.command("objects")
@click.argument("project", type=PATH)
@click.argument("out", type=PATH, metavar="OUT.{gpkg,shp,geojson,kmz,csv}")
@click.option("--model", metavar="NAME_OR_FOLDER", help="A segmenting model that outlines them first, for good.")
@groups_option
@from_option
@to_option
@sites_option
@overwrite_option
def write_objects(
    project: Path,
    out: Path,
    model: str | None,
    groups: tuple[str, ...],
    start: datetime | None,
    end: datetime | None,
    sites: tuple[str, ...],
    overwrite: bool,
) -> None:
    """Write the objects, confirmed and proposed, with their outlines."""
    from terrablink import export
    from terrablink.cores import keep_freed_memory
    from terrablink.project import open_project

    keep_freed_memory()
    with open_project(project) as opened:
        with show_progress() as progress:
            found = export.write_objects(
                opened,
                out,
                groups or None,
                sites=sites or None,
                period=to_period(start, end),
                model=model,
                overwrite=overwrite,
                progress=progress,
            )
        counts, confirmed = Counter(one.group for one in found), Counter(one.group for one in found if one.confirmed)
        rows = [[group, f"{count:,}", f"{confirmed[group]:,}"] for group, count in counts.items()]
        print_table([["Group", "Objects", "Confirmed"], *rows] if rows else [["There are no objects."]])
        print_undetected(list_undetected(opened, sites))


@click.command("features")
@click.argument("project", type=PATH)
@click.argument("features", type=PATH)
@layer_option
@click.option("--site", metavar="NAME", help="Only at this site.")
def import_features(project: Path, features: Path, layer: str | None, site: str | None) -> None:
    """Import your own footprints, parcels or points as the queue."""
    from terrablink.cores import keep_freed_memory
    from terrablink.project import open_project

    keep_freed_memory()
    with open_project(project) as opened, show_progress() as progress:
        imported = opened.import_features(features, layer=layer, site=site, progress=progress)
    click.echo(imported.summary)


@click.command()
@click.argument("project", type=PATH)
@click.argument("group")
@click.argument("features", type=PATH)
@click.option("-o", "--output", "out", type=PATH, metavar="OUT.{csv,gpkg,shp}", help="Write a row for each feature.")
@layer_option
@from_option
@to_option
@sites_option
@overwrite_option
def affected(
    project: Path,
    group: str,
    features: Path,
    out: Path | None,
    layer: str | None,
    start: datetime | None,
    end: datetime | None,
    sites: tuple[str, ...],
    overwrite: bool,
) -> None:
    """Say which of your buildings, roads or wells lie in a group's map.

    FEATURES is any vector file of points, lines or polygons. What lies under cloud or off the imagery is "not seen".
    """
    from terrablink.cores import keep_freed_memory
    from terrablink.export.tables import check_affected_target, write_affected
    from terrablink.project import find_affected, open_project

    keep_freed_memory()
    with open_project(project) as opened:
        if out:
            check_affected_target(opened, features, out, overwrite=overwrite)
        with show_progress() as progress:
            maps, period = select_maps(opened, sites), to_period(start, end)
            answer = find_affected(maps, group, features, layer=layer, period=period, progress=progress)
        click.echo("\n".join([*answer.describe(), *answer.notes]))
        print_undetected(list_undetected(opened, sites))
        if out:
            write_affected(opened, answer, out, overwrite=overwrite)


@click.command()
@click.argument("project", type=PATH)
@click.argument("folder", type=PATH)
@click.option("--size", "size_px", type=int, default=256, show_default=True, metavar="PX", help="The side of a tile.")
@groups_option
@sites_option
@click.option("--overwrite", is_flag=True, help="Replace the training set that is in the folder.")
def dataset(
    project: Path, folder: Path, size_px: int, groups: tuple[str, ...], sites: tuple[str, ...], overwrite: bool
) -> None:
    """Write a training set: before and after tiles, masks, and COCO annotations."""
    from terrablink.cores import keep_freed_memory
    from terrablink.export import write_dataset
    from terrablink.project import open_project

    keep_freed_memory()
    with open_project(project) as opened, show_progress() as progress:
        summary = write_dataset(
            opened,
            folder,
            size_px=size_px,
            groups=groups or None,
            sites=sites or None,
            overwrite=overwrite,
            progress=progress,
        )
    click.echo(summary)
