"""Handing work on, and taking colleagues' in."""

from datetime import datetime
from pathlib import Path

import click

from terrablink.cli.terminal import PATH, from_option, groups_option, to_option
from terrablink.errors import Error
from terrablink.export import FORMATS
from terrablink.export import export as write
from terrablink.export.report import Wishes

_SUFFIXES = dict.fromkeys(known.suffixes[0].removeprefix(".") for known in FORMATS.values())


@click.command()
@click.argument("project", type=PATH)
@click.argument("out", type=PATH, metavar=f"OUT.{{{','.join(_SUFFIXES)}}}")
@click.option("--title", metavar="TEXT", help="The report's title. It is remembered for its period and groups.")
@click.option("--summary", metavar="TEXT", help="Your own summary. It is remembered too.")
@click.option("--summary-file", type=PATH, metavar="FILE", help="Take the summary from a text file.")
@groups_option
@from_option
@to_option
@click.option("--new", is_flag=True, help="Only the cues that are new since your last review.")
@click.option("--lasted/--did-not-last", default=None, help="Only the cues that lasted, or that did not.")
@click.option("--overwrite", is_flag=True, help="Replace a file or layer that is not an unedited export.")
def export(
    project: Path,
    out: Path,
    title: str | None,
    summary: str | None,
    summary_file: Path | None,
    groups: tuple[str, ...],
    start: datetime | None,
    end: datetime | None,
    new: bool,
    lasted: bool | None,
    overwrite: bool,
) -> None:
    """Write a report, the cues, a 3D scene, the score or a training set.

    The title, summary, groups and period are for a report, which is .html or .pdf.
    """
    from terrablink.files import read_text
    from terrablink.project import Days, Filter, open_project

    if summary_file:
        if summary is not None:
            raise Error("There are two summaries. Give either --summary or --summary-file.")
        summary = read_text(summary_file)
    period = Days(start and start.date(), end and end.date()) if start or end else None
    only = Filter(new=new, lasted=lasted) if new or lasted is not None else None
    with open_project(project) as opened:
        write(opened, out, overwrite=overwrite, wishes=Wishes(title, summary, groups or None, period), only=only)


@click.command()
@click.argument("project", type=PATH)
@click.argument("others", nargs=-1, required=True, type=PATH, metavar="OTHER...")
def merge(project: Path, others: tuple[Path, ...]) -> None:
    """Take in labels from other analysts' projects, or from an edited GeoPackage, GeoJSON or CSV."""
    from terrablink.project import is_project, open_project

    with open_project(project) as opened:
        for other in others:
            if other.is_file() and not is_project(other):
                click.echo(f"{other.name}: {opened.import_labels(other)}")
            else:
                click.echo(f"{other.name}: {opened.merge(other):,} new actions.")
        for found in (open_questions := opened.disagreements()):
            opinions = "; ".join(f"{analyst} says {value!r}" for analyst, value in found.opinions)
            subject = f"the checked spot {found.subject}" if found.field == "verdict" else found.subject
            click.echo(f"Disagreement on {subject}: {opinions}.")
        if open_questions:
            click.echo("Decide them in the viewer, under Review > Disagreements.")
