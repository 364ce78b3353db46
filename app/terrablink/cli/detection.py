"""The commands that open the window and find changes."""

from pathlib import Path
from typing import Any

import click

import terrablink
from terrablink.cli.terminal import (
    PATH,
    dem_option,
    print_state,
    report_rest_on_failure,
    run_detection,
    same_model_option,
    scheduler_option,
)

_site_option = click.option("--site", metavar="NAME", help="Take all the images as one site, of this name.")


@click.command()
@click.argument("inputs", nargs=-1, metavar="[IMAGE... | PROJECT]")
@dem_option
@click.option("--screenshot", type=PATH, metavar="OUT.png", help="Save the window once it is sharp, and exit.")
def view(inputs: tuple[str, ...], dem: str | None, screenshot: Path | None) -> None:
    """Open images or a project in the viewer; with no input, the coast sample."""
    from terrablink.ui.launch import launch

    launch(list(inputs), dem=dem, screenshot=screenshot)


def resume() -> None:
    """Open the viewer on the last project, or on the start page."""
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
@click.option("--groups", metavar="FILE", help="Saved groups to apply, which steer the queue and make the map.")
@_site_option
@scheduler_option
def detect(images: tuple[str, ...], project: Path, site: str | None, **options: Any) -> None:
    """Find changes and store them in a project. Separate places become sites, named by their folders.

    A run that was stopped resumes, and sites that failed are tried again.
    """
    given = {name: value for name, value in options.items() if value is not None}
    with report_rest_on_failure(project) as stored, run_detection() as progress:
        sites = images if site is None else {site: images}
        made = terrablink.detect(sites, project, progress=progress, on_stored=stored.append, **given)
    with made:
        print_state(made)


@click.command()
@click.argument("project", type=PATH)
@click.argument("images", nargs=-1, required=True, metavar="IMAGE...")
@_site_option
@same_model_option
@scheduler_option
def add(project: Path, images: tuple[str, ...], site: str | None, **options: Any) -> None:
    """Add dates or sites to a project. Only they are scored, unless a grid grows, and the labels stay."""
    from terrablink.project.monitoring import describe_dependent_sites

    with report_rest_on_failure(project) as stored, run_detection() as progress:
        sites = images if site is None else {site: images}
        made = terrablink.add(project, sites, progress=progress, on_stored=stored.append, **options)
    with made:
        print_state(made)
        for revision in made.news().revised:
            click.echo(f"Revised: {revision}.")
        dependent = made.maps().sites.list_dependents(stored) if len(made.sites()) > 1 else []
        for sentence in describe_dependent_sites(dependent):
            click.echo(sentence)
