"""The commands that start a project from a catalogue, and update it with new imagery."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from terrablink.cli.terminal import (
    PATH,
    dem_option,
    print_state,
    print_table,
    report_rest_on_failure,
    run_detection,
    same_model_option,
    scheduler_option,
)
from terrablink.errors import Error, strip_tokens

if TYPE_CHECKING:
    from terrablink.catalogue import Results
    from terrablink.project import News, Project

_BEST_SHOWN = 3  # of each group's that stand out

_requester_pays_option = click.option(
    "--requester-pays", is_flag=True, help="Allow reads that are billed to your AWS account."
)


@click.command()
@click.argument("catalogue")
@click.option("--collection", metavar="ID", help="Without it, the catalogue's collections are listed.")
@click.option("--aoi", type=PATH, metavar="FILE", help="A vector file. Each polygon or point in it is a site.")
@click.option("--name-field", metavar="FIELD", help="The field of that file that names the sites.")
@click.option("--one-site", is_flag=True, help="Take everything in that file as one area.")
@click.option("--at", "position", metavar="POSITION", help='Or the centre of the area, such as "35.88, -106.30".')
@click.option("--radius", metavar="LENGTH", help="Around that centre or those points, such as 500m or 2km.")
@click.option("--dates", metavar="FROM/TO", help="Years, months or days. An open end, as in 2024-05/.., keeps watch.")
@click.option("--max-cloud", type=float, metavar="PERCENT", help="Of the whole scene.")
@click.option("--bands", metavar="LIST", help="Fetch only these, as red,green,blue,nir.")
@click.option("-o", "--output", "project", type=PATH, metavar="PROJECT", help="Without it, the scenes are only listed.")
@dem_option
@scheduler_option
@_requester_pays_option
def search(
    catalogue: str,
    collection: str | None,
    aoi: Path | None,
    name_field: str | None,
    one_site: bool,
    position: str | None,
    radius: str | None,
    project: Path | None,
    dem: str | None,
    scheduler: str | None,
    requester_pays: bool,
    **conditions: Any,
) -> None:
    """Find imagery in earth-search, planetary-computer or the STAC API at an address, and detect its changes."""
    from terrablink.catalogue import Search, area_around, area_in_file, collections, find

    if collection is None and not (aoi or position or project):
        print_table([("Collection", "Title"), *collections(catalogue).items()])
        return
    where: dict[str, Any]
    if aoi and not position:
        where = (
            {"area": area_in_file(aoi, radius)}
            if one_site
            else {"area": aoi, "radius": radius, "name_field": name_field}
        )
    elif position and radius and not (aoi or name_field):
        where = {"area": area_around(position, radius)}
    else:
        raise click.UsageError("Give the area either as --aoi FILE, or as --at POSITION with --radius LENGTH.")
    wanted = Search.of(catalogue, collection or "", **where, **conditions)
    for note in wanted.notes:
        click.echo(note)
    with run_detection() as progress:
        results = find(wanted, progress)
    print_table(_tabulate_sites(results) if results.sites else _tabulate_scenes(results))
    click.echo(results)
    if project is None:
        return
    from terrablink.project.monitoring import start

    if results.requester_pays and not requester_pays and sys.stdin.isatty():
        requester_pays = click.confirm("Reading these is billed to your AWS account. Go ahead?", abort=True)
    with report_rest_on_failure(project) as stored, run_detection() as progress:
        made = start(
            results,
            project,
            dem=dem,
            requester_pays=requester_pays,
            scheduler=scheduler,
            progress=progress,
            on_stored=stored.append,
        )
    with made:
        print_state(made)


def _tabulate_scenes(results: "Results") -> list[tuple[str, ...]]:
    from terrablink.catalogue import size_text

    rows = [
        (
            f"{scene.when:%Y-%m-%d %H:%M}",
            "" if scene.cloud is None else f"{scene.cloud:.0f}%",
            f"{scene.cover:.0%}",
            size_text(scene.size_bytes) + " billed" * scene.requester_pays,
            scene.id,
            strip_tokens(scene.preview or ""),
        )
        for scene in results.scenes
    ]
    return [("Date", "Cloud", "Of the area", "To fetch", "Scene", "Preview"), *rows]


def _tabulate_sites(results: "Results") -> list[tuple[str, ...]]:
    from terrablink.catalogue import SITE_COLUMNS, describe_site

    return [SITE_COLUMNS, *(describe_site(name, site) for name, site in results.sites.items())]


@click.command()
@click.argument("project", type=PATH)
@click.option("--report", type=PATH, metavar="OUT.{html,pdf}", help="Write a report that begins with what is new.")
@_requester_pays_option
@click.option("--connect", is_flag=True, help="Allow the catalogue of a project that someone else made.")
@click.option("--reviewed", is_flag=True, help="Afterwards, count everything as reviewed, so that it is told once.")
@same_model_option
@scheduler_option
def update(project: Path, report: Path | None, reviewed: bool, **options: Any) -> None:
    """Add whatever has arrived in a project's folders or its saved search, and say what is new. It never asks."""
    from terrablink.export import export, find_format
    from terrablink.export.report import Wishes
    from terrablink.project import monitoring, open_project

    if report and not ((known := find_format(report)) and known.takes_wishes):
        raise Error(f"{report.name} is not the name of a report. End it in .html or .pdf.")
    with run_detection() as progress:
        done = monitoring.update(project, progress=progress, **options)
    click.echo(done)
    for sentence in done.about_sites:
        click.echo(sentence)
    for sentence in done.about_figures:
        click.echo(sentence)
    for sentence in done.waiting:
        click.echo(f"Waiting: {sentence}")
    for sentence in done.left_out:
        click.echo(f"Left out: {sentence}")
    with open_project(project) as opened:
        news = opened.news()
        if done.dates:
            _print_news(opened, news)
        elif news:
            click.echo(news)
        if report:
            export(opened, report, wishes=Wishes(news=True))
        if reviewed:
            opened.finish_review()
    if done.failures:
        raise Error(("\n" if done.site_count > 1 else " ").join([*done.failures, "The next update will try again."]))


def _print_news(project: "Project", news: "News") -> None:
    click.echo(news)
    for alike in news.by_group:
        click.echo(f"{alike.title}: {len(alike.cues):,}")
        standing_out = alike._replace(cues=alike.cues.among(news.shortlist.cues))
        for cue_id in standing_out.take_best(_BEST_SHOWN):
            click.echo(f"  {_describe_cue(project, cue_id)}")
    labels = project.labels()
    for cue_id, factor in news.grew:
        click.echo(f"Grew by {factor - 1:.0%}: {labels[cue_id]}, {_describe_cue(project, cue_id)}")
    for cue_id in news.faded:
        click.echo(f"Did not last: {labels[cue_id]}, {_describe_cue(project, cue_id)}")


def _describe_cue(project: "Project", cue_id: str) -> str:
    from terrablink.imagery.positions import format_position
    from terrablink.units import format_area

    cue, survey = project.cue(cue_id), project.site_of(cue_id).survey
    grid = survey.grid
    when = next((acquisition.title for acquisition in survey.acquisitions if acquisition.id == cue.after_frame), "")
    if len(project.sites()) > 1:
        when = f"{cue.site}  {when}"
    place = f"{cue.x:.0f}, {cue.y:.0f}"
    if grid.on_earth:
        lon, lat = grid.to_lon_lat(*grid.to_pixel(cue.x, cue.y))
        place = format_position(float(lon), float(lat))
    suspected_cloud = f"  perhaps {cue.suspected}" if cue.suspected else ""
    return f"{when}  {place}  {format_area(cue.area_m2, cue.area_px)}  score {cue.score:.1f}  {cue.id}{suspected_cloud}"
