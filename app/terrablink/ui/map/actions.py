"""The actions of the map: teaching, the accuracy check and totals."""

from pathlib import Path

import numpy as np
from PySide6.QtGui import QGuiApplication

from terrablink.errors import Error
from terrablink.project import Area, Project, ZoneNames, list_zone_names
from terrablink.ui.actions import Action, MenuEntry, can_map, checking, reviewing
from terrablink.ui.map.area_totals import ZoneFile
from terrablink.ui.map.controller import MapController
from terrablink.ui.map.totals_table import build_totals_table
from terrablink.ui.widgets import dialogs
from terrablink.units import HECTARE, PIXEL, SQUARE_METRE, Unit

_MIN_PIXEL_FOR_HECTARES_M2 = 25
_THIS_SITE, _ALL_SITES = "this site", "all sites like it"


def _parse_amount(text: str) -> float:
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        number = np.nan
    if not 0 <= number < np.inf:
        raise Error("Give a number that is not negative, such as 0.5.")
    return number


def _suitable_units(pixel: Area) -> list[Unit]:
    """The most suitable first."""
    if pixel.m2 is None:
        return [PIXEL]
    return [HECTARE, SQUARE_METRE, PIXEL] if pixel.m2 >= _MIN_PIXEL_FOR_HECTARES_M2 else [SQUARE_METRE, HECTARE, PIXEL]


def _ask_least_patch(mapping: MapController) -> None:
    project = mapping.session.project
    if not (project and (maps := mapping.session.maps)):
        return
    pixel = Area(1, maps.areas.middle_pixel_m2 if maps.areas.known else None)
    units = {unit.name: unit for unit in _suitable_units(pixel)}

    def answer(text: str, unit_name: str) -> None:
        amount, unit = _parse_amount(text), units[unit_name]
        size = {"area_px": amount} if unit.m2 is None else {"area_m2": amount * unit.m2}
        said = f"Patches under {amount:,g} {unit.symbol} are left out" if amount else "Patches of any size count"
        mapping.session.teach(lambda project: project.set_least_patch(**size), said)

    now = f"{_suitable_units(pixel)[0].convert(project.least_patch):.4g}"
    prompt = "Leave smaller patches out of every map and total. 0 keeps them all."
    dialogs.ask_text(mapping.window, "Least patch", prompt, answer, now, list(units))


def _ask_pixel_size(mapping: MapController) -> None:
    project, site = mapping.session.project, mapping.session.site
    if not (project and site):
        return

    def answer(text: str, where: str) -> None:
        size_m = _parse_amount(text) if text.strip() else None
        project.set_pixel_size(size_m, site=None if where == _ALL_SITES else site.name)
        mapping.session.refresh_list()

    others = [other for other in project.sites() if other != site and other.survey.grid.geod is None]
    are_alike = all(other.pixel_size == site.pixel_size for other in others)
    choices = [_ALL_SITES, _THIS_SITE] if are_alike else [_THIS_SITE, _ALL_SITES]
    prompt = "The side of one pixel on the ground, in metres. Leave it empty to measure in pixels."
    now = f"{site.pixel_size:g}" if site.pixel_size else ""
    dialogs.ask_text(mapping.window, "Pixel size", prompt, answer, now, choices if others else ())


def _lacks_crs(mapping: MapController) -> bool:
    return reviewing(mapping) and mapping.display.survey is not None and mapping.display.survey.grid.geod is None


def _has_map(mapping: MapController) -> bool:
    return can_map(mapping) and mapping.active_group.group is not None


_TEACHING: list[MenuEntry[MapController]] = [
    Action(
        "map",
        "Map",
        "Colour the ground of each group, as far as the date on screen",
        run=lambda mapping: mapping.display.toggle_map(),
        when=can_map,
        key="W",
        checked=lambda mapping: mapping.display.map_visible,
        icon="map-outline",
    ),
    Action(
        "whole_map",
        "Whole map",
        "Show all of the map on the latest clear date, ready to be taught",
        run=lambda mapping: mapping.show_whole_map(),
        when=can_map,
        key="Shift+W",
    ),
    Action(
        "teach",
        "Teach",
        "Click or drag over what belongs in the group, and with the right button over what does not",
        run=lambda mapping: mapping.canvas.toggle_tool("teach"),
        when=can_map,
        key="Q",
        checked=lambda mapping: mapping.canvas.tool == "teach",
        icon="brush",
    ),
    Action(
        "new_map_group",
        "Teach a new group…",
        "Name a kind of change, and map it from clicks",
        run=lambda mapping: mapping.teaching.ask_group(),
        when=can_map,
    ),
    Action(
        "least_sure",
        "Go to least sure",
        "Fly to where a lesson would tell the map most",
        run=lambda mapping: mapping.teaching.go_to_least_sure(),
        when=_has_map,
        key="J",
    ),
    Action(
        "force_out",
        "Force ground out",
        "Draw a polygon whose ground is in no group",
        run=lambda mapping: mapping.canvas.toggle_tool("force_out"),
        when=can_map,
        key="Shift+X",
        checked=lambda mapping: mapping.canvas.tool == "force_out",
    ),
    Action(
        "least_patch",
        "Least patch…",
        "Leave small patches out of every map and total",
        run=_ask_least_patch,
        when=can_map,
    ),
    Action(
        "pixel_size",
        "Pixel size…",
        "Say how wide a plain image's pixels are, to measure in metres",
        run=_ask_pixel_size,
        when=_lacks_crs,
        shown=_lacks_crs,
    ),
]


def _is_counted(mapping: MapController) -> bool:
    """As the analyst has said, or else as the totals have found."""
    if not (group := mapping.active_group.group):
        return False
    return group.name not in mapping.area_totals.uncounted if group.counted is None else group.counted


def _toggle_counted(mapping: MapController) -> None:
    name, counted = mapping.active_group.name, not _is_counted(mapping)

    def edit(project: Project) -> None:
        project.edit_group(name, counted=counted)

    mapping.session.act(edit, f"{name} is counted" if counted else f"{name} has an area only")


_COUNTING: list[MenuEntry[MapController]] = [
    Action(
        "counted",
        "Count this group's objects",
        "Give a count beside the area. Turn it off where a count means nothing, as for a flood",
        run=_toggle_counted,
        when=_has_map,
        checked=_is_counted,
    )
]


def _can_toggle(mapping: MapController) -> bool:
    return _has_map(mapping) or checking(mapping)


def _can_extend(mapping: MapController) -> bool:
    return can_map(mapping) and mapping.assessment.estimate is not None and not mapping.assessment.estimate.whole


_CHECKING: list[MenuEntry[MapController]] = [
    Action(
        "check",
        "Check this map",
        "Judge random spots by eye, for the true area and its 95% interval",
        run=lambda mapping: mapping.check.toggle(),
        when=_can_toggle,
        key="Shift+C",
        checked=checking,
    ),
    Action(
        "check_yes",
        "Yes, it is",
        "In a check: the framed pixel is truly in the group",
        run=lambda mapping: mapping.check.answer(True),
        when=checking,
        key="Y",
    ),
    Action(
        "check_no",
        "No, it is not",
        "In a check: the framed pixel is not in the group",
        run=lambda mapping: mapping.check.answer(False),
        when=checking,
        key="N",
    ),
    Action(
        "check_cannot_tell",
        "Cannot tell",
        "In a check: the images do not show whether it is. The interval allows for either",
        run=lambda mapping: mapping.check.answer("cannot tell"),
        when=checking,
        key="Z",
    ),
    Action(
        "check_extend",
        "Extend the check",
        "Keep the answers so far, and check only the sites, dates or ground that have come since",
        run=lambda mapping: mapping.check.extend(),
        when=_can_extend,
    ),
    Action(
        "check_afresh",
        "Check with a new sample…",
        "Set your answers aside, and draw a sample for the map as it is now",
        run=lambda mapping: mapping.check.ask_new_sample(),
        when=_can_toggle,
    ),
]


def _copy_totals(mapping: MapController) -> None:
    if totals := mapping.area_totals.totals:
        QGuiApplication.clipboard().setText(build_totals_table(totals).to_tsv())
        mapping.session.announced.emit("Copied the totals")


def _has_totals(mapping: MapController) -> bool:
    return mapping.area_totals.counted


def _naming_text(naming: ZoneNames, *, with_layer: bool) -> str:
    field = f"{naming.field}, as in “{naming.example[:40]}”" if naming.field else "their numbers"
    return f"Layer {naming.layer}: {field}" if with_layer else field


def _ask_zones(mapping: MapController) -> None:
    def use(path: Path, names: ZoneNames) -> None:
        mapping.panel_wanted.emit(mapping.panel)
        mapping.area_totals.use_zones(ZoneFile(str(path), names.layer, names.field))

    def chosen(path: Path) -> None:
        try:
            namings = list_zone_names(path)
        except Error as error:
            mapping.errors.report(str(error))
            return
        if len(namings) == 1:
            use(path, namings[0])
            return
        texts = [
            _naming_text(naming, with_layer=any(other.layer != naming.layer for other in namings)) for naming in namings
        ]
        dialogs.ask_choice(
            mapping.window, "Totals by zone", "Name the zones by:", texts, lambda at: use(path, namings[at])
        )

    dialogs.ask_file(mapping.window, "Totals by zone", dialogs.VECTOR_FILES, chosen)


_TOTALS: list[MenuEntry[MapController]] = [
    Action(
        "zones", "Totals by zone…", "Divide the totals among a vector file's polygons", run=_ask_zones, when=can_map
    ),
    Action(
        "copy_totals", "Copy totals", "Copy the table of totals, for a spreadsheet", run=_copy_totals, when=_has_totals
    ),
]

ACTIONS = [*_TEACHING, *_COUNTING, *_CHECKING, *_TOTALS]
