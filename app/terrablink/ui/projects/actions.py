"""The actions that open imagery and projects, find their files, and save them under a name."""

from functools import partial

from PySide6.QtWidgets import QMenu

from terrablink.project import home
from terrablink.ui.actions import Action, MenuEntry, Submenu, always, reviewing
from terrablink.ui.projects.controller import ProjectsController
from terrablink.ui.widgets import controls, dialogs


def _open_images(projects: ProjectsController) -> None:
    dialogs.ask_files(
        projects.window, "Open images", dialogs.IMAGE_FILES, lambda paths: projects.open([*map(str, paths)])
    )


def _open_folder(projects: ProjectsController) -> None:
    dialogs.ask_folder(projects.window, "Open a folder or project", lambda path: projects.open([str(path)]))


def _open_addresses(projects: ProjectsController) -> None:
    prompt = "The https address of each date, parted by spaces:"
    dialogs.ask_text(projects.window, "Open addresses", prompt, lambda text, _: projects.open_addresses(text))


def _fill_recent(projects: ProjectsController, menu: QMenu) -> None:
    for path in home.recent():
        where = "" if home.is_unnamed(path) else f"  ({path.parent})"
        menu.addAction(controls.escape_menu_text(path.stem + where), partial(projects.open, [str(path)]))


_OPENING: list[MenuEntry[ProjectsController]] = [
    Action(
        "open_images",
        "Open images…",
        "Open image files or product archives",
        run=_open_images,
        when=always,
        key="Ctrl+O",
        icon="image-multiple-outline",
    ),
    Action(
        "open_folder",
        "Open folder or project…",
        "Open a folder of imagery, a product or a project",
        run=_open_folder,
        when=always,
        key="Ctrl+Shift+O",
        icon="folder-open-outline",
    ),
    Action(
        "open_address", "Open addresses…", "Open cloud-optimised GeoTIFFs on the web", run=_open_addresses, when=always
    ),
    Action(
        "find_imagery",
        "Find imagery…",
        "Search a catalogue for a place, and fetch its dates",
        run=lambda projects: projects.show_find_dialog(),
        when=always,
        key="Ctrl+Shift+F",
        icon="satellite-variant",
    ),
    Submenu("Recent", fill=_fill_recent),
]


def _give_tokens(projects: ProjectsController) -> None:
    prompt = "The signed address of each image, or of their folder, parted by spaces:"
    dialogs.ask_text(projects.window, "Give a fresh token", prompt, lambda text, _: projects.renew_tokens(text))


def _save_as(projects: ProjectsController) -> None:
    """A project is never replaced: `Project.save_as` refuses a name that is taken."""
    if project := projects.session.project:
        name = f"{project.path.stem}.blink"
        dialogs.ask_target(projects.window, "Save project as", "Projects (*.blink)", name, projects.save_as)


_UPKEEP: list[MenuEntry[ProjectsController]] = [
    Action(
        "locate_imagery",
        "Locate missing imagery…",
        "Say where the project's images are now",
        run=lambda projects: projects.locate_imagery(),
        when=reviewing,
    ),
    Action("give_tokens", "Give a fresh token…", "Renew the access to a server", run=_give_tokens, when=always),
    Action(
        "save_as",
        "Save as…",
        "Give the project a name and a place. Everything is saved as it happens",
        run=_save_as,
        when=lambda projects: reviewing(projects) and not projects.detecting_sites,
        key="Ctrl+Shift+S",
    ),
]

ACTIONS = [*_OPENING, *_UPKEEP]
