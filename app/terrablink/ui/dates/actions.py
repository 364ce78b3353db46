"""The actions that add dates to a project, or detect it again."""

from terrablink.ui.actions import Action, MenuEntry, reviewing, viewing
from terrablink.ui.dates.controller import DatesController
from terrablink.ui.widgets import dialogs


def _can_update(dates: DatesController) -> bool:
    """Not while a project is opening or being detected, since that would be cancelled."""
    return reviewing(dates) and not dates.loading.busy


def _can_add(dates: DatesController) -> bool:
    """Not while other sites are still being detected, since that would be cancelled."""
    return reviewing(dates) and not dates.site_detection.running


ACTIONS: list[MenuEntry[DatesController]] = [
    Action(
        "update",
        "Update",
        "Add whatever has arrived in the project's folders or its saved search",
        run=lambda dates: dates.update(),
        when=_can_update,
        key="F5",
        icon="update",
    ),
    Action(
        "add_images",
        "Add dates…",
        "Score new images; the labels stay",
        run=lambda dates: dialogs.ask_files(dates.window, "Add dates", dialogs.IMAGE_FILES, dates.add_dates),
        when=_can_add,
    ),
    Action(
        "add_folder",
        "Add dates from a folder…",
        "Score a new product or folder; the labels stay",
        run=lambda dates: dialogs.ask_folder(dates.window, "Add dates", lambda path: dates.add_dates([path])),
        when=_can_add,
    ),
    Action(
        "add_sites",
        "Add sites from a folder…",
        "Detect other places into this project, with one queue and one map",
        run=lambda dates: dialogs.ask_folder(dates.window, "Add sites", dates.add_sites),
        when=_can_update,
    ),
    Action(
        "imagery",
        "Imagery and method…",
        "Correct dates, nudge, limit the area, or detect again",
        run=lambda dates: dates.revisit_table(),
        when=lambda dates: viewing(dates) and not dates.site_detection.running,
        key="Ctrl+D",
    ),
    Action(
        "image_model",
        "Use an image model…",
        "For fine imagery: detect again with a vision transformer; the labels stay",
        run=lambda dates: dates.model_hint.ask(),
        when=lambda dates: _can_update(dates) and dates.model_hint.site is not None,
    ),
]
