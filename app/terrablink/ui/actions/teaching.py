"""Showing the map, and teaching it."""

from terrablink.ui.actions.declaration import Action, Entry, Toolbar, can_map, reviewing
from terrablink.ui.canvas.sketch import Tool
from terrablink.ui.desk import AppContext


def _force(tool: Tool, text: str, tip: str, *, key: str) -> Action:
    return Action(
        tool,
        text,
        tip,
        run=lambda desk: desk.canvas.toggle_tool(tool),
        when=can_map,
        key=key,
        checked=lambda desk: desk.canvas.tool == tool,
    )


def _lacks_crs(desk: AppContext) -> bool:
    return reviewing(desk) and desk.display.survey is not None and desk.display.survey.grid.geod is None


ENTRIES: list[Entry] = [
    Action(
        "map",
        "Map",
        "Colour the ground of each group, as far as the date on screen",
        run=lambda desk: desk.display.toggle_map(),
        when=can_map,
        key="W",
        checked=lambda desk: desk.display.map_visible,
        icon="map-outline",
        toolbar=Toolbar.MAP,
    ),
    Action(
        "whole_map",
        "Whole map",
        "Show all of the map on the latest clear date, ready to be taught",
        run=lambda desk: desk.map_guide.show_whole_map(),
        when=can_map,
        key="Shift+W",
    ),
    Action(
        "teach",
        "Teach",
        "Click or drag over what belongs in the group, and with the right button over what does not",
        run=lambda desk: desk.canvas.toggle_tool("teach"),
        when=can_map,
        key="Q",
        checked=lambda desk: desk.canvas.tool == "teach",
        icon="brush",
        toolbar=Toolbar.MAP,
    ),
    Action(
        "new_map_group",
        "Teach a new group…",
        "Name a kind of change, and map it from clicks",
        run=lambda desk: desk.teacher.ask_group(),
        when=can_map,
    ),
    Action(
        "least_sure",
        "Go to least sure",
        "Fly to where a lesson would tell the map most",
        run=lambda desk: desk.teacher.go_to_least_sure(),
        when=can_map,
        key="J",
    ),
    _force("force_in", "Force ground in", "Draw a polygon whose ground is all in the group", key="Shift+I"),
    _force("force_out", "Force ground out", "Draw a polygon whose ground is in no group", key="Shift+X"),
    Action(
        "least_patch",
        "Least patch…",
        "Leave small patches out of every map and total",
        run=lambda desk: desk.sizes.ask_least_patch(),
        when=can_map,
    ),
    Action(
        "pixel_size",
        "Pixel size…",
        "Say how wide a plain image's pixels are, to measure in metres",
        run=lambda desk: desk.sizes.ask_pixel_size(),
        when=_lacks_crs,
    ),
]
