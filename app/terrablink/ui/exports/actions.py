"""An action for each registered export format, saving the view, which cues are exported, and handing on objects."""

from dataclasses import replace

from terrablink.export import FORMATS, Format
from terrablink.ui.actions import Action, MenuEntry, Toolbar, can_map, reviewing
from terrablink.ui.exports.controller import ExportController


def _format_action(chosen: Format) -> Action[ExportController]:
    suffix = chosen.suffixes[0]
    action = Action[ExportController](
        f"export_{suffix[1:]}",
        f"Export: {chosen.title}…",
        f"Write a {suffix} file",
        run=lambda exports: exports.ask(chosen),
        when=reviewing,
    )
    if suffix == ".html":
        return replace(action, key="Ctrl+R", icon="file-document-outline", toolbar=Toolbar.FILES)
    return action


_FILES: list[MenuEntry[ExportController]] = [*map(_format_action, FORMATS.values())]

_FILTER: list[MenuEntry[ExportController]] = [
    Action(
        "exports_follow_filter",
        "Exports follow the filter",
        "Export only the cues, waiting or labelled, that pass the queue's filter",
        run=lambda exports: exports.session.toggle_exports_follow_filter(),
        when=reviewing,
        checked=lambda exports: exports.session.exports_follow_filter,
    )
]

_OBJECTS: list[MenuEntry[ExportController]] = [
    Action(
        "affected",
        "What is affected…",
        "Say which of your own buildings, roads or wells lie in a group's map, and which could not be seen",
        run=lambda exports: exports.ask_affected(),
        when=can_map,
    ),
    Action(
        "export_objects",
        "Export objects…",
        "Write every group's objects, confirmed and proposed, as GeoPackage, shapefile, GeoJSON, KMZ or CSV",
        run=lambda exports: exports.ask_objects(),
        when=can_map,
    ),
    Action(
        "export_dataset",
        "Export a training set…",
        "Write before and after tiles of the confirmed objects, with masks and COCO annotations",
        run=lambda exports: exports.ask_dataset(),
        when=can_map,
    ),
]

ACTIONS = [*_FILES, *_FILTER, *_OBJECTS]
