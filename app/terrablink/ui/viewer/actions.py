"""The actions of the Time and View menus, and measuring."""

from functools import partial

from PySide6.QtWidgets import QMenu

from terrablink.ui.actions import Action, MenuEntry, Submenu, Toolbar, checking, reviewing, several_dates, viewing
from terrablink.ui.models.display import CompareMode
from terrablink.ui.viewer.controller import ViewerController
from terrablink.ui.viewer.display_panel import band_presets, reset_stretch, stretch_to_view, use_preset
from terrablink.ui.widgets import dialogs

PLAYBACK: list[MenuEntry[ViewerController]] = [
    Action(
        "play",
        "Play or pause",
        "Play through the dates",
        run=lambda viewer: viewer.display.play(),
        when=several_dates,
        key="Space",
        checked=lambda viewer: viewer.display.playing,
        icon="play",
        checked_icon="pause",
    ),
    Action(
        "next_date",
        "Next date",
        "Step forward",
        run=lambda viewer: viewer.display.step(1),
        when=several_dates,
        key="Right",
        repeats=True,
        icon="skip-next",
    ),
    Action(
        "previous_date",
        "Previous date",
        "Step back",
        run=lambda viewer: viewer.display.step(-1),
        when=several_dates,
        key="Left",
        repeats=True,
        icon="skip-previous",
    ),
    Action(
        "loop",
        "Loop",
        "Go on from the last date to the first",
        run=lambda viewer: viewer.display.toggle("loop"),
        when=several_dates,
        checked=lambda viewer: viewer.display.shown.loop,
        icon="repeat",
    ),
    Action(
        "faster",
        "Faster",
        "Play and flicker faster",
        run=lambda viewer: viewer.display.faster(),
        when=several_dates,
        key="]",
    ),
    Action(
        "slower",
        "Slower",
        "Play and flicker slower",
        run=lambda viewer: viewer.display.slower(),
        when=several_dates,
        key="[",
    ),
]


def _compare_action(mode: CompareMode, text: str, tip: str, *, key: str, icon: str) -> Action[ViewerController]:
    return Action(
        mode,
        text,
        tip,
        run=lambda viewer: viewer.display.compare(mode),
        when=several_dates,
        key=key,
        checked=lambda viewer: viewer.display.shown.mode == mode,
        icon=icon,
        toolbar=Toolbar.COMPARING,
        with_text=True,
    )


COMPARE_MODES: list[MenuEntry[ViewerController]] = [
    _compare_action("flicker", "Flicker", "Alternate between two dates", key="F", icon="lightning-bolt-outline"),
    _compare_action("swipe", "Swipe", "Drag a divider between two dates", key="S", icon="compare"),
    _compare_action("blend", "Blend", "Fade between two dates", key="D", icon="circle-opacity"),
    _compare_action("side", "Side by side", "Two dates with linked cameras", key="V", icon="view-split-vertical"),
    _compare_action(
        "two-colour", "Two-colour", "The earlier date in red and the later in cyan", key="C", icon="set-center"
    ),
]

_ZOOM_STEP = 1.6


def _show_whole_scene(viewer: ViewerController) -> None:
    viewer.viewport.navigator.fit()
    viewer.display.pause()


CAMERA: list[MenuEntry[ViewerController]] = [
    Action(
        "fit",
        "Whole scene",
        "Show all of the imagery",
        run=_show_whole_scene,
        when=viewing,
        key="Home",
        icon="fit-to-screen-outline",
        toolbar=Toolbar.POSITION,
    ),
    Action(
        "north",
        "North up",
        "Turn north up and look straight down",
        run=lambda viewer: viewer.viewport.navigator.north_up(),
        when=lambda viewer: viewing(viewer) and not checking(viewer),
        key="N",
    ),
    Action(
        "zoom_in",
        "Zoom in",
        "Come closer",
        run=lambda viewer: viewer.viewport.navigator.zoom(_ZOOM_STEP),
        when=viewing,
        key="+",
        repeats=True,
    ),
    Action(
        "zoom_out",
        "Zoom out",
        "Draw back",
        run=lambda viewer: viewer.viewport.navigator.zoom(1 / _ZOOM_STEP),
        when=viewing,
        key="-",
        repeats=True,
    ),
]


def _fill_presets(viewer: ViewerController, menu: QMenu) -> None:
    for name in band_presets(viewer.display):
        menu.addAction(name, partial(use_preset, viewer.display, name))


BANDS: list[MenuEntry[ViewerController]] = [
    Submenu("Bands", fill=_fill_presets),
    Action(
        "stretch_view",
        "Stretch to view",
        "Fit the stretch to what is on screen",
        run=lambda viewer: stretch_to_view(viewer.viewport),
        when=viewing,
        key="A",
        icon="contrast-box",
    ),
    Action(
        "stretch_reset",
        "Reset stretch",
        "Fit the stretch to the whole scene again",
        run=lambda viewer: reset_stretch(viewer.display),
        when=viewing,
        key="Shift+A",
        icon="restore",
    ),
]


def _has_heights(viewer: ViewerController) -> bool:
    return bool(viewer.display.survey and viewer.display.survey.dem)


OVERLAYS: list[MenuEntry[ViewerController]] = [
    Action(
        "hide",
        "Hide overlays",
        "Show the imagery alone",
        run=lambda viewer: viewer.display.toggle("overlays"),
        when=viewing,
        key="H",
        checked=lambda viewer: not viewer.display.shown.overlays,
        icon="eye-off-outline",
        toolbar=Toolbar.OVERLAYS,
    ),
    Action(
        "heat",
        "Heat",
        "Colour the scores over a single date",
        run=lambda viewer: viewer.display.toggle_heat(),
        when=reviewing,
        key="E",
        checked=lambda viewer: viewer.display.heat_visible,
        icon="fire",
        toolbar=Toolbar.OVERLAYS,
    ),
    Action(
        "cloud_mask",
        "Cloud mask",
        "Hatch what was masked as cloud, shadow or snow",
        run=lambda viewer: viewer.display.toggle("cloud_mask"),
        when=viewing,
        key="K",
        checked=lambda viewer: viewer.display.shown.cloud_mask,
        icon="weather-cloudy",
    ),
    Action(
        "suspected_cloud",
        "Suspected cloud",
        "Hatch what looks like cloud, haze or shadow, though no mask says so",
        run=lambda viewer: viewer.display.toggle("suspected_cloud"),
        when=reviewing,
        key="Shift+K",
        checked=lambda viewer: viewer.display.shown.suspected_cloud,
        icon="cloud-question-outline",
        toolbar=Toolbar.OVERLAYS,
    ),
    Action(
        "coverage",
        "Coverage",
        "Show what was inspected, what was not yet, and what could not be seen",
        run=lambda viewer: viewer.display.toggle("coverage"),
        when=reviewing,
        key="O",
        checked=lambda viewer: viewer.display.shown.coverage,
        icon="checkerboard",
        toolbar=Toolbar.OVERLAYS,
    ),
    Action(
        "hill_shading",
        "Hill shading",
        "Shade the relief",
        run=lambda viewer: viewer.display.toggle("hill_shading"),
        when=_has_heights,
        checked=lambda viewer: viewer.display.shown.hill_shading,
        icon="terrain",
    ),
    Action(
        "add_overlay",
        "Overlay vector files…",
        "Draw your own points, lines and polygons on the ground",
        run=lambda viewer: dialogs.ask_files(
            viewer.window, "Overlay vector files", dialogs.VECTOR_FILES, viewer.add_overlays
        ),
        when=viewing,
    ),
    Action(
        "clear_overlays",
        "Remove vector overlays",
        "Take your vector files off the view",
        run=lambda viewer: viewer.clear_overlays(),
        when=viewing,
    ),
]

MEASURING: list[MenuEntry[ViewerController]] = [
    Action(
        "copy_position",
        "Copy position",
        "Copy the position under the cursor",
        run=lambda viewer: viewer.status_bar.copy_position(),
        when=viewing,
        key="Ctrl+Shift+C",
    ),
    Action(
        "measure",
        "Measure",
        "Measure geodesic length and area",
        run=lambda viewer: viewer.canvas.toggle_tool("measure"),
        when=viewing,
        key="M",
        checked=lambda viewer: viewer.canvas.tool == "measure",
        icon="ruler",
        toolbar=Toolbar.POSITION,
    ),
]
