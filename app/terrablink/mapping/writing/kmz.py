"""KMZ, with a folder for each group. A patch's time span is from its first date to its last."""

import zipfile
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

import shapely

from terrablink.imagery.grid import Grid
from terrablink.mapping.writing.elements import add
from terrablink.mapping.writing.patch import Patch, lon_lat_shapes
from terrablink.units import area_text

_FILL_OPACITY = "80"


def write(patches: Sequence[Patch], grid: Grid, path: Path) -> None:
    root = Element("kml", xmlns="http://www.opengis.net/kml/2.2")
    document = add(root, "Document")
    add(document, "name", path.stem)
    for colour in dict.fromkeys(patch.colour for patch in patches):
        _add_style(document, colour)
    folders = {group: add(document, "Folder") for group in dict.fromkeys(patch.group for patch in patches)}
    for group, folder in folders.items():
        add(folder, "name", group)
    for patch, shape in zip(patches, lon_lat_shapes(patches, grid), strict=True):
        _add_placemark(folders[patch.group], patch, shape)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("doc.kml", tostring(root, "utf-8", xml_declaration=True))


def _add_style(document: Element, colour: str) -> None:
    style = SubElement(document, "Style", id=f"c{colour[1:]}")
    blue_green_red = colour[5:7] + colour[3:5] + colour[1:3]
    add(style, "LineStyle/color", f"ff{blue_green_red}")
    add(style, "PolyStyle/color", _FILL_OPACITY + blue_green_red)
    # The default balloon would show the group's name as markup.
    add(style, "BalloonStyle/text", "$[name]")


def _add_placemark(folder: Element, patch: Patch, shape: shapely.Geometry) -> None:
    mark, properties = add(folder, "Placemark"), patch.properties
    area, day = area_text(patch.area_m2, patch.area_px), properties["date"]
    add(mark, "name", f"{day}, {area}" if day else area)
    if day:
        add(span := add(mark, "TimeSpan"), "begin", str(day))
        if patch.last:
            add(span, "end", f"{patch.last:%Y-%m-%d}T23:59:59Z")
    add(mark, "styleUrl", f"#c{patch.colour[1:]}")
    data = add(mark, "ExtendedData")
    for name, value in properties.items():
        if value is not None:
            add(SubElement(data, "Data", name=name), "value", str(value))
    parts = add(mark, "MultiGeometry")
    for part in shapely.get_parts(shape):
        polygon = add(parts, "Polygon")
        add(polygon, "outerBoundaryIs/LinearRing/coordinates", _coordinates(part.exterior))
        for hole in part.interiors:
            add(polygon, "innerBoundaryIs/LinearRing/coordinates", _coordinates(hole))


def _coordinates(ring: shapely.LinearRing) -> str:
    return " ".join(f"{lon:.9f},{lat:.9f}" for lon, lat in shapely.get_coordinates(ring).tolist())
