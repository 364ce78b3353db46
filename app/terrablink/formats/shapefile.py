"""A shapefile as the set of files that it is, and the limits of its table."""

import logging
import warnings
from collections.abc import Iterable, Mapping
from itertools import chain, count
from pathlib import Path

import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.errors import Error

SUFFIX = ".shp"
CONTENT_SUFFIXES = (".shx", ".dbf", ".prj", ".cpg", SUFFIX)
"""Of the files that hold its data. The main one is last, since no program opens the others without it."""

_log = logging.getLogger(__name__)

_DERIVED_SUFFIXES = (".qix", ".sbn", ".sbx", ".fbn", ".fbx", ".ain", ".aih", ".idm", ".ind", ".qpj")
_MAX_NAME_BYTES, _MAX_TEXT_BYTES, _MAX_FIELDS = 10, 254, 255


def is_shapefile(path: Path) -> bool:
    return path.suffix.lower() == SUFFIX


def list_parts(path: Path) -> list[Path]:
    """The files of a shapefile that exist, the main one last. They include the indexes that other programs add."""
    suffixes = (*_DERIVED_SUFFIXES, *CONTENT_SUFFIXES)
    candidates = [path.with_suffix(spelt) for suffix in suffixes for spelt in (suffix, suffix.upper())]
    parts: list[Path] = []
    for candidate in filter(Path.is_file, [*candidates, path]):
        if not any(map(candidate.samefile, parts)):  # some disks ignore case
            parts.append(candidate)
    return parts


def shorten_names(names: Iterable[str]) -> list[str]:
    """Each within ten bytes, and unlike the others in any case. Of two that would be alike, the later is numbered."""
    short: dict[str, str] = {}
    for name in names:
        stem = name.strip().replace(":", "_")  # as GDAL would, but before the names are compared
        endings = chain([""], (f"_{number}" for number in count(2)))
        candidates = (_cut(stem, _MAX_NAME_BYTES - len(ending)).rstrip() + ending for ending in endings)
        free = next(one for one in candidates if one.casefold() not in short)
        short[free.casefold()] = free
    return list(short.values())


def _cut(text: str, max_bytes: int) -> str:
    """Between two letters."""
    return text.encode(errors="replace")[:max_bytes].decode(errors="ignore")


def write(path: Path, shapes: Array, geometry_type: str, crs: str | None, columns: Mapping[str, Array]) -> None:
    """Write all of its files, in UTF-8. Text that is too long is cut, with a warning. A column may be masked."""
    import pyogrio  # its own GDAL takes a while to load
    from pyogrio.errors import DataLayerError, DataSourceError

    if geometry_type == "Unknown":
        raise Error("A shapefile holds only points, only lines or only polygons, and these are mixed. Write a .gpkg.")
    if len(columns) > _MAX_FIELDS:
        raise Error(f"A shapefile holds {_MAX_FIELDS} fields, and this table has {len(columns)}. Write a .gpkg.")
    written = path.with_suffix(SUFFIX)  # GDAL spells it so, whatever it is told
    try:
        # It warns of imagery with no CRS, and only logs a write that fails while it closes the files.
        with warnings.catch_warnings(action="ignore"):
            pyogrio.raw.write(
                written,
                shapely.to_wkb(shapes),
                [_fit_column(name, np.ma.getdata(column)) for name, column in columns.items()],
                shorten_names(columns),
                field_mask=list(map(np.ma.getmaskarray, columns.values())),
                driver="ESRI Shapefile",
                geometry_type=geometry_type,
                promote_to_multi=geometry_type.startswith("Multi"),
                crs=crs,
                encoding="UTF-8",
                layer_options={"RESIZE": "YES", "2GB_LIMIT": "YES"},
            )
            stored = pyogrio.raw.read(written)[2]
    except (DataLayerError, DataSourceError) as error:
        raise OSError("GDAL could not write the shapefile, each of whose files holds 2 GB at most") from error
    has_sidecars = all(path.with_suffix(one).stat().st_size for one in CONTENT_SUFFIXES if crs or one != ".prj")
    if not has_sidecars or [wkb is not None for wkb in stored] != shapely.is_geometry(shapes).tolist():
        raise OSError("only a part of it reached the disk")
    written.rename(path)


def _fit_column(name: str, values: Array) -> Array:
    if values.dtype != object:
        return values
    fitted = np.array([text and _cut(text, _MAX_TEXT_BYTES) for text in values], object)
    if cut := np.count_nonzero(fitted != values):
        message = "%d of the values of %r were cut to a shapefile's %d bytes. A .gpkg keeps them whole."
        _log.warning(message, cut, name, _MAX_TEXT_BYTES)
    return fitted
