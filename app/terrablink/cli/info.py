"""The command that describes imagery or a project: each date of one site, or a line for each of several."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from terrablink.cli.terminal import print_state, print_table, show_progress
from terrablink.errors import Cancelled, Error

if TYPE_CHECKING:
    from terrablink.change.settings import Settings
    from terrablink.imagery.acquisitions import Survey
    from terrablink.imagery.places import Place
    from terrablink.project import Project


@click.command()
@click.argument("inputs", nargs=-1, required=True, metavar="IMAGE... | PROJECT")
@click.option("--site", metavar="NAME", help="Describe each date of this site, where there are several.")
@click.option("--files", "list_files", is_flag=True, help="List every file: its date, or why it is left out.")
def info(inputs: tuple[str, ...], site: str | None, list_files: bool) -> None:
    """Say what is understood of images, or what a project holds."""
    from terrablink.project import is_project, open_project

    if len(inputs) == 1 and is_project(inputs[0]):
        with open_project(inputs[0]) as project:
            surveys = _print_project(project, site)
    else:
        surveys = _print_images(inputs, site)
    if list_files:
        _print_files(surveys)


def _print_images(inputs: Sequence[str], site: str | None) -> dict[str, "Survey"]:
    """Returns the surveys that were described, by site."""
    from terrablink.change.settings import Settings
    from terrablink.project import creation

    with show_progress() as progress:
        found = creation.read_sites(inputs, progress=progress)
    if isinstance(found, list):
        if site is None:
            return _print_places(found)
        found = _select_place(found, site).read_survey()
    _print_survey(found, Settings(), readable=True)
    for note in found.notes:
        click.echo(note)
    return {"": found}


def _select_place(places: Sequence["Place"], site: str) -> "Place":
    from terrablink.imagery.delivery.ignored_files import join_names

    by_name = {place.name: place for place in places}
    if site not in by_name:
        raise Error(f"These images have no site {site!r}. Name one of: {join_names(list(by_name))}.")
    return by_name[site]


def _print_places(places: Sequence["Place"]) -> dict[str, "Survey"]:
    from terrablink.project import summary

    surveys, failures = {}, []
    with show_progress() as progress:
        for number, place in enumerate(places):
            progress("Reading metadata", number / len(places))
            try:
                surveys[place.name] = place.read_survey()
            except Cancelled:
                raise
            except Error as error:
                failures.append(f"{place.name} cannot be read. {error}")
    print_table([summary.SITE_COLUMNS, *(summary.tabulate_site(name, survey) for name, survey in surveys.items())])
    for line in (*summary.gather_notices({name: survey.notes for name, survey in surveys.items()}), *failures):
        click.echo(line)
    return surveys


def _print_project(project: "Project", site: str | None) -> dict[str, "Survey"]:
    """Returns the surveys that were described, by site."""
    sites = project.sites() if site is None else [project.site(site)]
    missing = [file for one in sites for file in one.missing_imagery()]
    if len(sites) == 1:
        _print_survey(sites[0].survey, sites[0].settings, readable=not missing)
    else:
        _print_sites(project)
    for file in missing:
        click.echo(f"Missing: {file}")
    if project.model:
        click.echo(f"Image model: {project.model.name} (SHA-256 {project.model.digest[:12]})")
    counts = Counter(project.labels().values())
    for group in project.groups():
        click.echo(f"Group {group.name} ({group.interest}): {counts[group.name]:,} labelled")
    print_state(project)
    return {one.name: one.survey for one in sites}


def _print_sites(project: "Project") -> None:
    from terrablink.project import summary

    rows, progress = [], project.progress()
    standing_out = Counter(project.shortlist().cues.sites)
    for site in project.sites():
        done = progress[site.name]
        counts = (f"{count:,}" for count in (standing_out[site.name], done.waiting, done.labelled, done.findings))
        rows.append((*summary.tabulate_site(site.name, site.survey), *counts))
    print_table([(*summary.SITE_COLUMNS, "Stand out", "Waiting", "Labelled", "Findings"), *rows])


def _print_survey(survey: "Survey", settings: "Settings", *, readable: bool) -> None:
    from terrablink.project import summary

    with show_progress() as progress:
        covers = summary.estimate_covers(survey, settings, progress) if readable else None
    print_table([summary.COLUMNS, *summary.tabulate_acquisitions(survey, settings, covers)])
    click.echo(f"Grid: {summary.describe_grid(survey.grid)}")
    if survey.dem:
        more = f" and {len(survey.more_dem):,} more" if survey.more_dem else ""
        click.echo(f"DEM: {survey.dem.bands[0].address.name}{more}")


def _print_files(surveys: dict[str, "Survey"]) -> None:
    from terrablink.project import summary

    rows = [("Site", "File", "Used as")]
    for site, survey in surveys.items():
        rows += [(site, name, date.title) for date in survey.acquisitions for name in summary.list_files(date)]
        rows += [(site, tile.bands[0].address.name, "DEM") for tile in survey.dem_tiles]
        rows += [(site, one.name, f"left out: {one.reason}") for one in survey.left_out]
    print_table(rows if len(surveys) > 1 else [row[1:] for row in rows])
