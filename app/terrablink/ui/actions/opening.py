"""Opening imagery and projects, and changing what a project is made of."""

from functools import partial

from PySide6.QtWidgets import QMenu

from terrablink.project import home
from terrablink.ui.actions.declaration import Action, Entry, Submenu, Toolbar, always, reviewing, viewing
from terrablink.ui.desk import AppContext
from terrablink.ui.widgets import controls, dialogs

_IMAGE_FILES = "Imagery (*.tif *.tiff *.TIF *.jp2 *.ntf *.nitf *.nc *.vrt *.png *.jpg *.jpeg *.img *.hdr *.zip *.tar)"


def _open_images(desk: AppContext) -> None:
    dialogs.ask_files(desk.window, "Open images", _IMAGE_FILES, lambda paths: desk.projects.open([*map(str, paths)]))


def _open_folder(desk: AppContext) -> None:
    dialogs.ask_folder(desk.window, "Open a folder or project", lambda path: desk.projects.open([str(path)]))


def _open_addresses(desk: AppContext) -> None:
    prompt = "The https address of each date, parted by spaces:"
    dialogs.ask_text(desk.window, "Open addresses", prompt, lambda text, _: desk.projects.open_addresses(text))


def _give_tokens(desk: AppContext) -> None:
    prompt = "The signed address of each image, or of their folder, parted by spaces:"
    dialogs.ask_text(desk.window, "Give a fresh token", prompt, lambda text, _: desk.missing_imagery.take_tokens(text))


def _fill_recent(desk: AppContext, menu: QMenu) -> None:
    for path in home.recent():
        where = "" if home.is_unnamed(path) else f"  ({path.parent})"
        menu.addAction(controls.menu_text(path.stem + where), partial(desk.projects.open, [str(path)]))


def _save_as(desk: AppContext) -> None:
    """A project is never replaced: `Project.save_as` refuses a name that is taken."""
    if project := desk.session.project:
        name = f"{project.path.stem}.blink"
        dialogs.ask_target(desk.window, "Save project as", "Projects (*.blink)", name, desk.projects.save_as)


def _can_update(desk: AppContext) -> bool:
    """It would take the place of an opening or a detection that is under way."""
    return reviewing(desk) and not desk.work.busy


ENTRIES: list[Entry] = [
    Action(
        "open_images",
        "Open images…",
        "Open image files or product archives",
        run=_open_images,
        when=always,
        key="Ctrl+O",
        icon="image-multiple-outline",
        toolbar=Toolbar.FILES,
    ),
    Action(
        "open_folder",
        "Open folder or project…",
        "Open a folder of imagery, a product or a project",
        run=_open_folder,
        when=always,
        key="Ctrl+Shift+O",
        icon="folder-open-outline",
        toolbar=Toolbar.FILES,
    ),
    Action(
        "open_address", "Open addresses…", "Open cloud-optimised GeoTIFFs on the web", run=_open_addresses, when=always
    ),
    Action(
        "find_imagery",
        "Find imagery…",
        "Search a catalogue for a place, and fetch its dates",
        run=lambda desk: desk.finder.show(),
        when=always,
        key="Ctrl+Shift+F",
        icon="satellite-variant",
        toolbar=Toolbar.FILES,
    ),
    Submenu("Recent", fill=_fill_recent),
    Action(
        "sample_coast",
        "Open the coast sample",
        "A real coast, with simulated later dates",
        run=lambda desk: desk.projects.open_sample("coast"),
        when=always,
    ),
    Action(
        "sample_logging",
        "Open the logging sample",
        "Sixteen real dates of a forest in Romania",
        run=lambda desk: desk.projects.open_sample("logging"),
        when=always,
    ),
    None,
    Action(
        "update",
        "Update",
        "Add whatever has arrived in the project's folders or its saved search",
        run=lambda desk: desk.updater.update(),
        when=_can_update,
        key="F5",
        icon="update",
        toolbar=Toolbar.FILES,
    ),
    Action(
        "add_images",
        "Add dates…",
        "Score new images; the labels stay",
        run=lambda desk: dialogs.ask_files(desk.window, "Add dates", _IMAGE_FILES, desk.projects.add_dates),
        when=reviewing,
    ),
    Action(
        "add_folder",
        "Add dates from a folder…",
        "Score a new product or folder; the labels stay",
        run=lambda desk: dialogs.ask_folder(desk.window, "Add dates", lambda path: desk.projects.add_dates([path])),
        when=reviewing,
    ),
    Action(
        "imagery",
        "Imagery and method…",
        "Correct dates, nudge, limit the area, or detect again",
        run=lambda desk: desk.projects.revisit_dates(),
        when=viewing,
        key="Ctrl+D",
    ),
    Action(
        "image_model",
        "Use an image model…",
        "For fine imagery: detect again with a vision transformer; the labels stay",
        run=lambda desk: desk.model_guide.ask(),
        when=lambda desk: _can_update(desk) and desk.model_guide.project is not None,
    ),
    Action(
        "locate_imagery",
        "Locate missing imagery…",
        "Say where the project's images are now",
        run=lambda desk: desk.missing_imagery.find(),
        when=reviewing,
    ),
    Action("give_tokens", "Give a fresh token…", "Renew the access to a server", run=_give_tokens, when=always),
    Action(
        "save_as",
        "Save as…",
        "Give the project a name and a place. Everything is saved as it happens",
        run=_save_as,
        when=reviewing,
        key="Ctrl+Shift+S",
    ),
]
