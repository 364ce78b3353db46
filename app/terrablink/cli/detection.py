"""The commands that open the window, find changes and describe imagery."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import terrablink
from terrablink.cli.terminal import (
    PATH,
    dem_option,
    print_state,
    print_table,
    run_detection,
    same_model_option,
    scheduler_option,
    show_progress,
)

if TYPE_CHECKING:
    from terrablink.change.settings import Settings
    from terrablink.imagery.acquisitions import Survey
    from terrablink.project import Project


@click.command()
@click.argument("inputs", nargs=-1, metavar="[IMAGE... | PROJECT]")
@dem_option
@click.option("--screenshot", type=PATH, metavar="OUT.png", help="Save the window once it is sharp, and exit.")
def view(inputs: tuple[str, ...], dem: str | None, screenshot: Path | None) -> None:
    """Open images or a project in the viewer; with no input, the sample."""
    from terrablink.ui.launch import launch

    launch(list(inputs), dem=dem, screenshot=screenshot)


def resume() -> None:
    """Open the viewer on the last project, or on the sample."""
    from terrablink.ui.launch import launch

    launch([], resume=True)


class _MethodOption(click.Option):
    """Its help lists the detectors, which are loaded only if the help is shown."""

    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        from terrablink.change.detectors import DEFAULT_METHOD, DETECTORS

        self.help = f"One of {', '.join(DETECTORS.built_ins)}, or a plug-in's. The default is {DEFAULT_METHOD}."
        return super().get_help_record(ctx)


@click.command()
@click.argument("images", nargs=-1, required=True, metavar="IMAGE...")
@click.option("-o", "--output", "project", type=PATH, required=True, metavar="PROJECT", help="Such as site.blink.")
@dem_option
@click.option("--method", cls=_MethodOption, metavar="NAME")
@click.option("--bands", metavar="LIST", help="The bands to compare, as red,nir or 1-4.")
@click.option("--aoi", metavar="FILE", help="Score only within the polygons of this vector file.")
@click.option("--local-adjustment", is_flag=True, help="Forgive up to a pixel of local misregistration.")
@click.option("--cloud-masks/--no-cloud-masks", default=True, help="Leave out masked cloud, shadow and snow.")
@click.option("--pixel-size", type=float, metavar="METRES", help="The side of a pixel, for images with no CRS.")
@click.option(
    "--model",
    metavar="NAME_OR_FOLDER",
    help="A vision transformer for fine imagery, such as facebook/dinov2-small. It is downloaded if need be.",
)
@scheduler_option
def detect(images: tuple[str, ...], project: Path, **options: Any) -> None:
    """Find changes and store them in a project. A run that was stopped, or failed, resumes."""
    given = {name: value for name, value in options.items() if value is not None}
    with run_detection() as progress:
        made = terrablink.detect(images, project, progress=progress, **given)
    with made:
        print_state(made)


@click.command()
@click.argument("project", type=PATH)
@click.argument("images", nargs=-1, required=True, metavar="IMAGE...")
@same_model_option
@scheduler_option
def add(project: Path, images: tuple[str, ...], model: str | None, scheduler: str | None) -> None:
    """Add a date to a project. Only it is scored, unless the grid grows, and the labels stay."""
    with run_detection() as progress:
        made = terrablink.add(project, images, model=model, scheduler=scheduler, progress=progress)
    with made:
        print_state(made)
        for revision in made.news().revised:
            click.echo(f"Revised: {revision}.")


@click.command()
@click.argument("inputs", nargs=-1, required=True, metavar="IMAGE... | PROJECT")
@click.option("--files", "list_files", is_flag=True, help="List every file: its date, or why it is left out.")
def info(inputs: tuple[str, ...], list_files: bool) -> None:
    """Say what is understood of images, or what a project holds."""
    from terrablink.change.settings import Settings
    from terrablink.project import creation, is_project, open_project

    if len(inputs) == 1 and is_project(inputs[0]):
        with open_project(inputs[0]) as project:
            survey = project.site().survey
            _print_project(project)
    else:
        survey = creation.read_inputs(inputs)
        _print_survey(survey, Settings(), readable=True)
        for note in survey.notes:
            click.echo(note)
    if list_files:
        _print_files(survey)


def _print_files(survey: "Survey") -> None:
    from terrablink.project import summary

    rows = [
        (name, acquisition.title) for acquisition in survey.acquisitions for name in summary.list_files(acquisition)
    ]
    rows += [(tile.bands[0].address.name, "DEM") for tile in survey.dem_tiles]
    rows += [(one.name, f"left out: {one.reason}") for one in survey.left_out]
    print_table([("File", "Used as"), *rows])


def _print_project(project: "Project") -> None:
    missing = project.missing_imagery()
    _print_survey(project.site().survey, project.site().settings, readable=not missing)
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

    with show_progress() as progress:
        covers = summary.estimate_covers(survey, settings, progress) if readable else None
    print_table([summary.COLUMNS, *summary.tabulate_acquisitions(survey, settings, covers)])
    click.echo(f"Grid: {summary.describe_grid(survey.grid)}")
    if survey.dem:
        more = f" and {len(survey.more_dem):,} more" if survey.more_dem else ""
        click.echo(f"DEM: {survey.dem.bands[0].address.name}{more}")
