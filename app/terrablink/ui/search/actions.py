"""The actions that make cues of changes that the detection missed."""

from terrablink.ui.actions import Action, MenuEntry, can_map, can_measure, reviewing
from terrablink.ui.search.controller import SearchController


def _mark_action(tool: str, how: str, *, key: str, icon: str) -> Action[SearchController]:
    return Action(
        f"mark_{tool}",
        f"Mark a {tool}",
        f"Make a cue of a missed change {how}",
        run=lambda search: search.canvas.toggle_tool(tool),
        when=can_map,
        key=key,
        checked=lambda search: search.canvas.tool == tool,
        icon=icon,
    )


ACTIONS: list[MenuEntry[SearchController]] = [
    _mark_action("point", "with one click", key="P", icon="map-marker-plus-outline"),
    _mark_action("box", "by dragging a box", key="R", icon="vector-rectangle"),
    Action(
        "draw",
        "Draw",
        "Click round a thing or an area, which goes into the group and its map exactly as it is drawn",
        run=lambda search: search.canvas.toggle_tool("draw"),
        when=can_map,
        key="Y",
        second_key="Shift+I",
        checked=lambda search: search.canvas.tool == "draw",
        icon="vector-polygon",
    ),
    Action(
        "similar",
        "Find more like this",
        "Search the whole scene for changes like the selected one",
        run=lambda search: search.find_similar(),
        when=lambda search: reviewing(search) and search.session.selected is not None,
        key="Ctrl+M",
        icon="image-search-outline",
    ),
    Action(
        "compare_dates",
        "Compare dates…",
        "Find the changes between any two dates or periods",
        run=lambda search: search.ask_periods(),
        when=can_measure,
        key="Ctrl+T",
        icon="calendar-range-outline",
    ),
]
