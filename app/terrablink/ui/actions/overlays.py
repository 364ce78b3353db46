"""What is drawn over the imagery."""

from terrablink.ui.actions.declaration import Action, Entry, Toolbar, reviewing, viewing
from terrablink.ui.desk import AppContext
from terrablink.ui.widgets import dialogs


def _has_heights(desk: AppContext) -> bool:
    return bool(desk.display.survey and desk.display.survey.dem)


ENTRIES: list[Entry] = [
    Action(
        "hide",
        "Hide overlays",
        "Show the imagery alone",
        run=lambda desk: desk.display.toggle("overlays"),
        when=viewing,
        key="H",
        checked=lambda desk: not desk.display.shown.overlays,
        icon="eye-off-outline",
        toolbar=Toolbar.OVERLAYS,
    ),
    Action(
        "heat",
        "Heat",
        "Colour the scores over a single date",
        run=lambda desk: desk.display.toggle_heat(),
        when=reviewing,
        key="E",
        checked=lambda desk: desk.display.heat_visible,
        icon="fire",
        toolbar=Toolbar.OVERLAYS,
    ),
    Action(
        "cloud_mask",
        "Cloud mask",
        "Hatch what was masked as cloud, shadow or snow",
        run=lambda desk: desk.display.toggle("cloud_mask"),
        when=viewing,
        key="K",
        checked=lambda desk: desk.display.shown.cloud_mask,
        icon="weather-cloudy",
    ),
    Action(
        "suspected_cloud",
        "Suspected cloud",
        "Hatch what looks like cloud, haze or shadow, though no mask says so",
        run=lambda desk: desk.display.toggle("suspected_cloud"),
        when=reviewing,
        key="Shift+K",
        checked=lambda desk: desk.display.shown.suspected_cloud,
        icon="cloud-question-outline",
        toolbar=Toolbar.OVERLAYS,
    ),
    Action(
        "coverage",
        "Coverage",
        "Show what was inspected, what was not yet, and what could not be seen",
        run=lambda desk: desk.display.toggle("coverage"),
        when=reviewing,
        key="O",
        checked=lambda desk: desk.display.shown.coverage,
        icon="checkerboard",
        toolbar=Toolbar.OVERLAYS,
    ),
    Action(
        "hill_shading",
        "Hill shading",
        "Shade the relief",
        run=lambda desk: desk.display.toggle("hill_shading"),
        when=_has_heights,
        checked=lambda desk: desk.display.shown.hill_shading,
        icon="terrain",
    ),
    Action(
        "add_overlay",
        "Overlay vector files…",
        "Draw your own points, lines and polygons on the ground",
        run=lambda desk: dialogs.ask_files(
            desk.window, "Overlay vector files", dialogs.VECTOR_FILES, desk.overlays.add
        ),
        when=viewing,
    ),
    Action(
        "clear_overlays",
        "Remove vector overlays",
        "Take your vector files off the view",
        run=lambda desk: desk.overlays.clear(),
        when=viewing,
    ),
]
