"""The names of a GeoTIFF's classes, where GDAL and QGIS look for them.

From 3.12 on, GDAL reads a raster attribute table from within the file. Category names, and the table for earlier
versions, can only lie in a sidecar, NAME.aux.xml. Both are written.
"""

import mmap
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, tostring

from terrablink.files import replacing, writing
from terrablink.mapping.writing.elements import add

_ROOM_TAG = "ROOM_FOR_THE_TABLE"
_INTEGER, _TEXT = 0, 2  # GDALRATFieldType
_FIELDS = (  # name, type and GDALRATFieldUsage
    ("Value", _INTEGER, 5),
    ("Class", _TEXT, 2),
    ("Red", _INTEGER, 6),
    ("Green", _INTEGER, 7),
    ("Blue", _INTEGER, 8),
    ("Alpha", _INTEGER, 9),
)


class ClassRow(NamedTuple):
    value: int
    name: str
    rgba: tuple[int, ...]


def room_for(rows: Sequence[ClassRow]) -> dict[str, str]:
    """A band's tag for `embed` to write over. rasterio cannot write a table, and a COG's bytes must not move."""
    return {_ROOM_TAG: "x" * len(_metadata_item(rows))}


def embed(path: Path, rows: Sequence[ClassRow]) -> None:
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as content:
        room = re.search(f'<Item name="{_ROOM_TAG}"[^>]*>x+</Item>'.encode(), content)
        start, end = room.span() if room else (0, 0)
    if end:  # GDAL leaves out tags that are too long for it
        with path.open("r+b") as file:
            file.seek(start)
            file.write(_metadata_item(rows).ljust(end - start))


def replace_sidecar(raster: Path, rows: Sequence[ClassRow]) -> None:
    """`rows` count up from 0, and end with nodata. With none it is removed, as it described an earlier file."""
    sidecar = Path(f"{raster}.aux.xml")
    if not rows:
        with writing(sidecar):
            sidecar.unlink(missing_ok=True)
        return
    dataset = Element("PAMDataset")
    band = add(dataset, "PAMRasterBand", band="1")
    categories, names = add(band, "CategoryNames"), {row.value: row.name for row in rows}
    for value in range(max(names) + 1):
        add(categories, "Category", names.get(value))
    # A TIFF's own palette is opaque and has 256 entries, and QGIS would list them all.
    palette = add(band, "ColorTable")
    for row in rows[:-1]:
        add(palette, "Entry", **{f"c{channel}": str(value) for channel, value in enumerate(row.rgba, 1)})
    _add_table(band, rows)
    with replacing(sidecar) as draft:
        draft.write_bytes(tostring(dataset, "utf-8"))


def _metadata_item(rows: Sequence[ClassRow]) -> bytes:
    item = Element("Item", name="DEFAULT_RASTER_ATTRIBUTE_TABLE", sample="0", role="rat")
    _add_table(item, rows)
    return tostring(item, "utf-8")


def _add_table(parent: Element, rows: Sequence[ClassRow]) -> None:
    table = add(parent, "GDALRasterAttributeTable", tableType="thematic")
    for index, field in enumerate(_FIELDS):
        definition = add(table, "FieldDefn", index=str(index))
        for tag, value in zip(("Name", "Type", "Usage"), field, strict=True):
            add(definition, tag, str(value))
    for index, row in enumerate(rows):
        cells = add(table, "Row", index=str(index))
        for value in (row.value, row.name, *row.rgba):
            add(cells, "F", str(value))
