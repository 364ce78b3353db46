"""The actions that compare dates, move the camera, show overlays and measure."""

from terrablink.ui.actions import Action, MenuEntry, checking, reviewing, several_dates, viewing
from terrablink.ui.models.display_settings import CompareMode
from terrablink.ui.viewer.controller import ViewerController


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
    )


_COMPARE_MODES: list[MenuEntry[ViewerController]] = [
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


_CAMERA: list[MenuEntry[ViewerController]] = [
    Action(
        "fit",
        "Whole scene",
        "Show all of the imagery",
        run=_show_whole_scene,
        when=viewing,
        key="Home",
        icon="fit-to-screen-outline",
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


def _has_heights(viewer: ViewerController) -> bool:
    return bool(viewer.display.survey and viewer.display.survey.dem)


_OVERLAYS: list[MenuEntry[ViewerController]] = [
    Action(
        "hide",
        "Hide overlays",
        "Show the imagery alone",
        run=lambda viewer: viewer.display.toggle("overlays"),
        when=viewing,
        key="H",
        checked=lambda viewer: not viewer.display.shown.overlays,
        icon="eye-off-outline",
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
]

_MEASURING: list[MenuEntry[ViewerController]] = [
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
    ),
]

ACTIONS = [*_COMPARE_MODES, *_CAMERA, *_OVERLAYS, *_MEASURING]
