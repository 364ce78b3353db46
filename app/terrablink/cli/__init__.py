"""The commands. Each imports what it needs, so that `detect` and `export` never load Qt or VTK."""

import gc
import sys
from contextlib import suppress

import click

from terrablink.cli import detection, info, objects, results, watch
from terrablink.errors import Error


@click.group(
    commands=[
        detection.view,
        detection.detect,
        detection.add,
        watch.search,
        watch.update,
        results.write_map,
        results.totals,
        objects.write_objects,
        objects.import_features,
        objects.affected,
        objects.dataset,
        results.export,
        results.merge,
        info.info,
    ],
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="terrablink")
@click.pass_context
def commands(context: click.Context) -> None:
    """Find the unusual changes between images of one place or many. With no command, open the viewer."""
    if context.invoked_subcommand is None:
        detection.resume()


def main() -> None:
    with suppress(AttributeError):
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        commands(prog_name="terrablink")
    except Error as error:
        sys.exit(f"terrablink: {error}")
    finally:
        gc.freeze()  # spares the exit a last collection
