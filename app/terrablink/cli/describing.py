"""Saying what imagery or a project holds."""

from collections import Counter
from typing import TYPE_CHECKING

import click

from terrablink.cli.terminal import print_state, print_table, progress_bar

if TYPE_CHECKING:
    from terrablink.change.pipeline.settings import Settings
    from terrablink.imagery.frames import Survey
    from terrablink.project import Project


@click.command()
@click.argument("inputs", nargs=-1, required=True, metavar="IMAGE... | PROJECT")
@click.option("--files", "list_files", is_flag=True, help="List every file: its date, or why it is left out.")
def info(inputs: tuple[str, ...], list_files: bool) -> None:
    """Say what is understood of images, or what a project holds."""
    from terrablink.change.pipeline.settings import Settings
    from terrablink.project import building, is_project, open_project

    if len(inputs) == 1 and is_project(inputs[0]):
        with open_project(inputs[0]) as project:
            survey = project.survey
            _print_project(project)
    else:
        survey = building.understand(inputs)
        _print_survey(survey, Settings(), readable=True)
        for note in survey.notes:
            click.echo(note)
    if list_files:
        _print_files(survey)


def _print_files(survey: "Survey") -> None:
    from terrablink.project import summary

    rows = [(name, frame.title) for frame in survey.frames for name in summary.files_of(frame)]
    rows += [(tile.bands[0].address.name, "DEM") for tile in survey.dem_tiles]
    rows += [(one.name, f"left out: {one.reason}") for one in survey.left_out]
    print_table([("File", "Used as"), *rows])


def _print_project(project: "Project") -> None:
    missing = project.missing_imagery()
    _print_survey(project.survey, project.settings, readable=not missing)
    for file in missing:
        click.echo(f"Missing: {file}")
    if project.model:
        click.echo(f"Image model: {project.model.name} (SHA-256 {project.model.digest[:12]})")
    counts = Counter(project.labels().values())
    for group in project.groups():
        click.echo(f"Group {group.name} ({group.interest}): {counts[group.name]:,} labelled")
    print_state(project)


def _print_survey(survey: "Survey", settings: "Settings", *, readable: bool) -> None:
    from terrablink.project import summary

    with progress_bar() as progress:
        covers = summary.covers(survey, settings, progress) if readable else None
    print_table([summary.COLUMNS, *summary.frame_rows(survey, settings, covers)])
    click.echo(f"Grid: {summary.grid_text(survey.grid)}")
    if survey.dem:
        more = f" and {len(survey.more_dem):,} more" if survey.more_dem else ""
        click.echo(f"DEM: {survey.dem.bands[0].address.name}{more}")
