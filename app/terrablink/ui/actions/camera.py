"""Moving the camera."""

from terrablink.ui.actions.declaration import Action, Entry, Toolbar, checking, viewing
from terrablink.ui.desk import AppContext

_ZOOM_STEP = 1.6


def _whole_scene(desk: AppContext) -> None:
    desk.viewport.navigator.fit()
    desk.display.pause()


ENTRIES: list[Entry] = [
    Action(
        "fit",
        "Whole scene",
        "Show all of the imagery",
        run=_whole_scene,
        when=viewing,
        key="Home",
        icon="fit-to-screen-outline",
        toolbar=Toolbar.POSITION,
    ),
    Action(
        "north",
        "North up",
        "Turn north up and look straight down",
        run=lambda desk: desk.viewport.navigator.north_up(),
        when=lambda desk: viewing(desk) and not checking(desk),
        key="N",
    ),
    Action(
        "zoom_in",
        "Zoom in",
        "Come closer",
        run=lambda desk: desk.viewport.navigator.zoom(_ZOOM_STEP),
        when=viewing,
        key="+",
        repeats=True,
    ),
    Action(
        "zoom_out",
        "Zoom out",
        "Draw back",
        run=lambda desk: desk.viewport.navigator.zoom(1 / _ZOOM_STEP),
        when=viewing,
        key="-",
        repeats=True,
    ),
]
