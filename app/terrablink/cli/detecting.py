"""Finding changes."""

from pathlib import Path
from typing import Any

import click

import terrablink
from terrablink.cli.terminal import PATH, dem_option, detecting, print_state, same_model_option, scheduler_option


class _MethodOption(click.Option):
    """Its help lists the detectors, which are loaded only if the help is shown."""

    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        from terrablink.change.detectors import DEFAULT_METHOD, DETECTORS

        self.help = f"One of {', '.join(DETECTORS)}. The default is {DEFAULT_METHOD}."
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
    with detecting(() if "aoi" in given else images) as progress:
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
    with detecting() as progress:
        made = terrablink.add(project, images, model=model, scheduler=scheduler, progress=progress)
    with made:
        print_state(made)
        for revision in made.news().revised:
            click.echo(f"Revised: {revision}.")
