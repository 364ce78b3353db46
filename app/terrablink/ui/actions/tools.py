"""Positions and measuring, and the keys that finish or end whatever is under way."""

from terrablink.ui.actions.declaration import Action, Entry, Toolbar, always, viewing
from terrablink.ui.desk import AppContext
from terrablink.ui.models.session import NO_FLIGHT


def _under_way(desk: AppContext) -> bool:
    """Otherwise Enter confirms a prediction."""
    return viewing(desk) and (desk.canvas.sketch is not None or not desk.dates.isHidden())


def _finish(desk: AppContext) -> None:
    if desk.canvas.sketch:
        desk.canvas.finish_sketch()
    elif desk.dates.isVisible():
        desk.dates.start.click()


def _escape(desk: AppContext) -> None:
    """One thing at each press, the most passing first."""
    desk.recorder.stop()
    if desk.canvas.sketch:
        desk.canvas.use_tool(None)
    elif desk.checker.running:
        desk.checker.stop()
    elif desk.tour.running:
        desk.tour.stop()
    elif desk.dates.isVisible():
        desk.projects.leave_dates()
    elif desk.pin.placed:
        desk.pin.remove()
    elif desk.session.picks:
        desk.session.picks.clear()
    elif desk.session.filter.ids is not None:
        desk.session.leave_found()
    elif desk.display.survey:
        desk.session.select(None, NO_FLIGHT)
        desk.display.pause()


ENTRIES: list[Entry] = [
    Action(
        "go_to",
        "Go to…",
        "Fly to a position in degrees, DMS, UTM or MGRS",
        run=lambda desk: desk.pin.ask_position(),
        when=viewing,
        key="Ctrl+G",
        icon="crosshairs-gps",
        toolbar=Toolbar.POSITION,
    ),
    Action(
        "copy_position",
        "Copy position",
        "Copy the position under the cursor",
        run=lambda desk: desk.status.copy_position(),
        when=viewing,
        key="Ctrl+Shift+C",
    ),
    Action(
        "measure",
        "Measure",
        "Measure geodesic length and area",
        run=lambda desk: desk.canvas.toggle_tool("measure"),
        when=viewing,
        key="M",
        checked=lambda desk: desk.canvas.tool == "measure",
        icon="ruler",
        toolbar=Toolbar.POSITION,
    ),
    Action("finish", "Finish", "Finish a polygon, or start detecting", run=_finish, when=_under_way, key="Return"),
    Action("escape", "Cancel", "End a tool, check, tour, search or selection", run=_escape, when=always, key="Esc"),
]
