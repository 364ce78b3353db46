"""The commands. Each imports what it needs, so that `detect` and `export` never load Qt or VTK."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from terrablink.errors import Cancelled, Error
from terrablink.progress import Progress, silent

if TYPE_CHECKING:
    from terrablink.change.planning import Settings
    from terrablink.imagery.frames import Survey
    from terrablink.project.project import Project

_PATH = click.Path(path_type=Path)
_dem = click.option("--dem", metavar="FILE", help="Heights to drape the imagery on.")
_scheduler = click.option("--scheduler", metavar="ADDRESS", help="Run the tile jobs on this dask scheduler.")


@contextmanager
def _progress_bar() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield silent
        return
    from rich import console, progress

    with progress.Progress(console=console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Starting")
        yield lambda stage, fraction: bar.update(task, description=stage, completed=100 * fraction)


@contextmanager
def _detecting() -> Iterator[None]:
    from terrablink.change.runners import keep_freed_memory

    keep_freed_memory()
    try:
        yield
    except KeyboardInterrupt:
        raise Cancelled("Stopped. The same command resumes where this one left off.") from None


def _report(project: "Project") -> None:
    frames = project.survey.frames
    for note in project.survey.notes:
        click.echo(note)
    unscored = [frame for frame in frames[1:] if frame.id not in project.detection.score_maps]
    unmeasured = [frame for frame in frames if frame.shift.status == "unmeasurable" and frame not in unscored]
    for some, text in (
        (unscored, "Not scored, for lack of clear ground to compare: {}."),
        (unmeasured, "The shift could not be measured, and was left as it is: {}."),
    ):
        if some:
            click.echo(text.format(", ".join(f.title for f in some) if len(some) <= 3 else f"{len(some)} dates"))
    click.echo(
        f"{project.path.name}: {len(frames)} dates, {len(project.review.order):,} cues in the queue, "
        f"{len(project.labels()):,} labelled, {len(project.findings()):,} findings."
    )


@click.group(invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="terrablink")
@click.pass_context
def commands(context: click.Context) -> None:
    """Find the unusual changes between images of one place. With no command, open the viewer."""
    if context.invoked_subcommand is None:
        from terrablink.ui.launch import launch

        launch([], resume=True)


@commands.command()
@click.argument("inputs", nargs=-1, metavar="[IMAGE... | PROJECT]")
@_dem
@click.option("--screenshot", type=_PATH, metavar="OUT.png", help="Save the window once it is sharp, and exit.")
def view(inputs: tuple[str, ...], dem: str | None, screenshot: Path | None) -> None:
    """Open images or a project in the viewer; with no input, the sample."""
    from terrablink.ui.launch import launch

    launch(list(inputs), dem=dem, screenshot=screenshot)


@commands.command()
@click.argument("images", nargs=-1, required=True, metavar="IMAGE...")
@click.option("-o", "--output", "project", type=_PATH, required=True, metavar="PROJECT", help="Such as site.blink.")
@_dem
@click.option(
    "--method",
    default="multiview",
    metavar="NAME",
    help="multiview (the default), hacd, ec-hacd, learnt, chronochrome, rx, cva or ir-mad.",
)
@click.option("--bands", metavar="LIST", help="The bands to compare, as red,nir or 1-4.")
@click.option("--aoi", metavar="FILE", help="Score only within the polygons of this vector file.")
@click.option("--local-adjustment", is_flag=True, help="Forgive up to a pixel of local misregistration.")
@click.option("--cloud-masks/--no-cloud-masks", default=True, help="Leave out masked cloud, shadow and snow.")
@_scheduler
def detect(images: tuple[str, ...], project: Path, **options: Any) -> None:
    """Find changes and store them in a project. An interrupted run resumes."""
    from terrablink.project import building

    with _detecting(), _progress_bar() as progress:
        made = building.detect(images, project, progress=progress, **options)
    with made:
        _report(made)


@commands.command()
@click.argument("project", type=_PATH)
@click.argument("images", nargs=-1, required=True, metavar="IMAGE...")
@_scheduler
def add(project: Path, images: tuple[str, ...], scheduler: str | None) -> None:
    """Add a date to a project. Only it is scored, and the labels stay."""
    from terrablink.project import building

    with _detecting(), _progress_bar() as progress:
        made = building.add(project, images, scheduler=scheduler, progress=progress)
    with made:
        _report(made)


@commands.command()
@click.argument("project", type=_PATH)
@click.argument("out", type=_PATH, metavar="OUT.{gpkg,geojson,csv,kmz,tif,html,npz}")
def export(project: Path, out: Path) -> None:
    """Write the cues, the score, a report or a training set."""
    from terrablink.export import export as write
    from terrablink.project.project import open_project

    with open_project(project) as opened:
        write(opened, out)


@commands.command()
@click.argument("project", type=_PATH)
@click.argument("others", nargs=-1, required=True, type=_PATH, metavar="OTHER...")
def merge(project: Path, others: tuple[Path, ...]) -> None:
    """Take in labels from other analysts' projects, or from an edited GeoPackage, GeoJSON or CSV."""
    from terrablink.project import label_import, merging
    from terrablink.project.project import is_project, open_project

    with open_project(project) as opened:
        for other in others:
            if other.is_file() and not is_project(other):
                click.echo(f"{other.name}: {label_import.import_labels(opened, other):,} cues changed.")
            else:
                click.echo(f"{other.name}: {merging.merge(opened, other):,} new actions.")
        for found in (open_questions := merging.disagreements(opened)):
            opinions = "; ".join(f"{analyst} says {value!r}" for analyst, value in found.opinions)
            click.echo(f"Disagreement on {found.subject}: {opinions}.")
        if open_questions:
            click.echo("Decide them in the viewer, under Review > Disagreements.")


@commands.command()
@click.argument("inputs", nargs=-1, required=True, metavar="IMAGE... | PROJECT")
def info(inputs: tuple[str, ...]) -> None:
    """Say what is understood of images, or what a project holds."""
    from terrablink.change.planning import Settings
    from terrablink.project import building
    from terrablink.project.project import is_project, open_project

    if len(inputs) == 1 and is_project(inputs[0]):
        with open_project(inputs[0]) as project:
            missing = project.missing_imagery()
            _print_survey(project.survey, project.detection.settings, readable=not missing)
            for file in missing:
                click.echo(f"Missing: {file}")
            names = list(project.labels().values())
            for group in project.groups():
                click.echo(f"Group {group.name} ({group.interest}): {names.count(group.name):,} labelled")
            _report(project)
    else:
        survey = building.understand(inputs)
        _print_survey(survey, Settings(), readable=True)
        for note in survey.notes:
            click.echo(note)


def _print_survey(survey: "Survey", settings: "Settings", *, readable: bool) -> None:
    from terrablink.project import summary

    with _progress_bar() as progress:
        covers = summary.covers(survey, settings, progress) if readable else None
    rows = [summary.COLUMNS, *summary.frame_rows(survey, settings, covers)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
    click.echo(f"Grid: {summary.grid_text(survey.grid)}")
    if survey.dem:
        click.echo(f"DEM: {survey.dem.bands[0].address.name}")


def main() -> None:
    with suppress(AttributeError):
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        commands(prog_name="terrablink")
    except Error as error:
        sys.exit(f"terrablink: {error}")
    finally:
        gc.freeze()  # spares the exit a last collection
