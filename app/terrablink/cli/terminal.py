"""The options and the output that several commands share."""

import gc
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

import terrablink
from terrablink.errors import Cancelled, Error
from terrablink.progress import Progress, silent

if TYPE_CHECKING:
    from terrablink.project import Days, Maps, Project

PATH = click.Path(path_type=Path)
_OBJECTS_BETWEEN_COLLECTIONS = 100_000  # modules and cues are many and long-lived, so collecting finds little
_DAY = click.DateTime(["%Y-%m-%d"])
dem_option = click.option("--dem", metavar="FILE", help="Heights to drape the imagery on.")
scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Run the sites, or one site's tiles, on this dask scheduler."
)
same_model_option = click.option(
    "--model", metavar="NAME_OR_FOLDER", help="The project's own image model, if it is not yet on this machine."
)
groups_option = click.option(
    "--group", "groups", multiple=True, metavar="NAME", help="Only this group. It can be repeated."
)
sites_option = click.option(
    "--site", "sites", multiple=True, metavar="NAME", help="Only this site. It may be repeated."
)
layer_option = click.option("--layer", metavar="NAME", help="The layer of your features, if their file has several.")
overwrite_option = click.option(
    "--overwrite", is_flag=True, help="Replace a file or layer that is not an unedited export."
)
from_option = click.option(
    "--from", "start", type=_DAY, metavar="DATE", help="Only what was first present on or after this day."
)
to_option = click.option(
    "--to", "end", type=_DAY, metavar="DATE", help="Only what was first present on or before this day."
)


def to_period(start: datetime | None, end: datetime | None) -> "Days | None":
    """The period of --from and --to. None if neither was given."""
    from terrablink.project import Days

    return Days(start and start.date(), end and end.date()) if start or end else None


def select_maps(project: "Project", sites: tuple[str, ...]) -> "Maps":
    """Those of the sites of --site, or of all."""
    return project.maps().select(sites) if sites else project.maps()


def list_undetected(project: "Project", chosen: tuple[str, ...]) -> list[str]:
    """The sites that a figure for the whole project lacks, since their first detection failed or still waits."""
    stored = {site.name for site in project.sites()}
    return [] if chosen else [site for site in project.unfinished_sites() if site not in stored]


@contextmanager
def show_progress() -> Iterator[Progress]:
    """A progress bar, if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield silent
        return
    from rich import console, markup, progress

    with progress.Progress(console=console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Starting")
        yield lambda stage, fraction: bar.update(task, description=markup.escape(stage), completed=100 * fraction)


@contextmanager
def run_detection() -> Iterator[Progress]:
    """Tune the process for detection, show its progress, and turn Ctrl+C into a message.

    Enter it before the detection's modules are imported.
    """
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    from terrablink.cores import keep_freed_memory

    keep_freed_memory()
    try:
        with show_progress() as progress:
            yield progress
    except KeyboardInterrupt:
        raise Cancelled("Stopped. The same command resumes where this one left off.") from None


@contextmanager
def report_rest_on_failure(project: Path) -> Iterator[list[str]]:
    """Gives a list for the sites that are stored. If others then fail, it says what the project holds all the same."""
    stored: list[str] = []
    try:
        yield stored
    except Error as error:
        if stored and not isinstance(error, Cancelled):
            with terrablink.open(project) as made:
                _print_counts(made)
        raise


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def print_sites(heading: str, sites: Sequence[str]) -> None:
    if sites:
        click.echo(f"{heading}: {', '.join(sites)}.")


def print_undetected(sites: Sequence[str]) -> None:
    print_sites("Left out, until they have been detected", sites)


def print_state(project: "Project") -> None:
    for notice in project.notices():
        click.echo(notice)
    _print_counts(project)


def _print_counts(project: "Project") -> None:
    sites = project.sites()
    extent = f"{len(sites):,} sites" if len(sites) > 1 else f"{len(sites[0].survey.acquisitions)} dates"
    click.echo(
        f"{project.path.name}: {extent}, {project.count_waiting():,} cues in the queue, "
        f"{len(project.labels()):,} labelled, {len(project.findings()):,} findings."
    )
    if project.count_waiting():
        left = project.estimate_findings_left()
        click.echo(f"{project.shortlist()} {left}." if left else project.shortlist())
