"""The actions that open the Export dialog, and ask what is affected."""

from terrablink.ui.actions import Action, MenuEntry, can_map
from terrablink.ui.exports.controller import ExportController
from terrablink.ui.exports.dialog import ExportKind
from terrablink.ui.exports.kinds import KINDS, open_dialog

_KEYS = {"report": "Ctrl+R", "figure": "Ctrl+P"}


def _make_action(kind: ExportKind[ExportController]) -> Action[ExportController]:
    return Action(
        f"export_{kind.name}",
        f"Export: {kind.title}…",
        kind.about,
        run=lambda exports: open_dialog(exports, kind.name),
        when=kind.when,
        key=_KEYS.get(kind.name, ""),
    )


ACTIONS: list[MenuEntry[ExportController]] = [
    Action(
        "export",
        "Export…",
        "Write the map, a report, a figure or a film, as GeoTIFF, GeoPackage, shapefile, KMZ, CSV, PDF or MP4",
        run=open_dialog,
        when=lambda exports: any(kind.when(exports) for kind in KINDS),
        key="Ctrl+Shift+E",
        icon="export-variant",
    ),
    *map(_make_action, KINDS),
    Action(
        "affected",
        "What is affected…",
        "Say which of your own buildings, roads or wells lie in a group's map, and which could not be seen",
        run=lambda exports: exports.ask_affected(),
        when=can_map,
    ),
]
