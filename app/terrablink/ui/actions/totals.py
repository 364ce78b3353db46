"""The map's totals, and its files."""

from pathlib import Path

from terrablink.errors import Error
from terrablink.project import ZoneNames, zone_names
from terrablink.ui.actions.declaration import Action, Entry, can_map
from terrablink.ui.desk import AppContext
from terrablink.ui.map.area_totals import ZoneFile
from terrablink.ui.widgets import dialogs


def _has_totals(desk: AppContext) -> bool:
    return desk.area_totals.counted


def _way_text(way: ZoneNames, *, with_layer: bool) -> str:
    field = f"{way.field}, as in “{way.example[:40]}”" if way.field else "their numbers"
    return f"Layer {way.layer}: {field}" if with_layer else field


def _ask_zones(desk: AppContext) -> None:
    def use(path: Path, names: ZoneNames) -> None:
        desk.layout.show_tab(desk.map_panel)
        desk.area_totals.use_zones(ZoneFile(str(path), names.layer, names.field))

    def chosen(path: Path) -> None:
        try:
            ways = zone_names(path)
        except Error as error:
            desk.problems.report(str(error))
            return
        if len(ways) == 1:
            use(path, ways[0])
            return
        texts = [_way_text(way, with_layer=any(other.layer != way.layer for other in ways)) for way in ways]
        dialogs.ask_choice(desk.window, "Totals by zone", "Name the zones by:", texts, lambda at: use(path, ways[at]))

    dialogs.ask_file(desk.window, "Totals by zone", dialogs.VECTOR_FILES, chosen)


ENTRIES: list[Entry] = [
    Action(
        "zones", "Totals by zone…", "Divide the totals among a vector file's polygons", run=_ask_zones, when=can_map
    ),
    Action(
        "copy_totals",
        "Copy totals",
        "Copy the table of totals, for a spreadsheet",
        run=lambda desk: desk.map_exports.copy_totals(),
        when=_has_totals,
    ),
    Action(
        "save_totals",
        "Save totals…",
        "Write the table of totals as CSV",
        run=lambda desk: desk.map_exports.ask_totals(),
        when=_has_totals,
    ),
    None,
    Action(
        "map_raster",
        "Export map as COG…",
        "Write every group's map as one GeoTIFF, with colours and names",
        run=lambda desk: desk.map_exports.ask_raster(),
        when=can_map,
    ),
    Action(
        "map_dates",
        "Export map's dates as COG…",
        "Write the date on which each mapped pixel was first present",
        run=lambda desk: desk.map_exports.ask_dates(),
        when=can_map,
    ),
    Action(
        "map_polygons",
        "Export map as polygons…",
        "Write polygons with group, dates and area, as GeoPackage, GeoJSON or KMZ",
        run=lambda desk: desk.map_exports.ask_polygons(),
        when=can_map,
    ),
]
