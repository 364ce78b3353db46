"""An action for each registered export format, and saving the view."""

from dataclasses import replace

from terrablink.export import FORMATS, Format
from terrablink.ui.actions.declaration import Action, Entry, Toolbar, reviewing, several_dates, viewing


def _export(chosen: Format) -> Action:
    suffix = chosen.suffixes[0]
    action = Action(
        f"export_{suffix[1:]}",
        f"Export: {chosen.title}…",
        f"Write a {suffix} file",
        run=lambda desk: desk.exports.ask(chosen),
        when=reviewing,
    )
    if suffix == ".html":
        return replace(action, key="Ctrl+R", icon="file-document-outline", toolbar=Toolbar.FILES)
    return action


ENTRIES: list[Entry] = [
    *map(_export, FORMATS.values()),
    Action(
        "save_view",
        "Save view as PNG…",
        "Save the picture on screen",
        run=lambda desk: desk.recorder.ask_picture(),
        when=viewing,
        key="Ctrl+P",
    ),
    Action(
        "save_playback",
        "Save playback…",
        "Save this view through all dates as an animation",
        run=lambda desk: desk.recorder.ask_animation(),
        when=several_dates,
    ),
]
