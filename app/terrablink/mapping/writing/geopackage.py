"""GeoPackage: styled layers of polygons, in the grid's own CRS."""

import sqlite3
import warnings
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import DTypeLike

from terrablink.arrays import Array
from terrablink.imagery import vectors
from terrablink.imagery.grid import Grid
from terrablink.mapping.writing import styles
from terrablink.mapping.writing.patch import Patch

LAYER = "map"
_COLUMNS: dict[str, DTypeLike] = {
    "group": object,
    "date": "datetime64[D]",
    "area_m2": float,
    "area_px": np.int64,
    "last_date": "datetime64[D]",
}
_FILL_OPACITY = 0.5


def write(patches: Sequence[Patch], grid: Grid, path: Path) -> None:
    shapes = vectors.to_map(np.array([patch.shape_px for patch in patches], object), grid)
    rows = [patch.properties for patch in patches]
    columns = {name: np.array([row[name] for row in rows], kind) for name, kind in _COLUMNS.items()}
    style = styles.by_group({patch.group: patch.colour for patch in patches}, _FILL_OPACITY)
    add_layer(path, LAYER, shapely.orient_polygons(shapes), columns, grid.crs, style, multi=False)


def add_layer(
    path: Path, layer: str, shapes: Array, columns: Mapping[str, Array], crs: str | None, style: str, *, multi: bool
) -> None:
    import pyogrio  # its own GDAL takes a while to load
    from pyogrio.errors import DataLayerError, DataSourceError

    try:
        # It warns of imagery with no CRS, and of some failed writes, which `_require_whole` finds.
        with warnings.catch_warnings(action="ignore"):
            pyogrio.raw.write(
                path,
                shapely.to_wkb(shapes),
                list(columns.values()),
                list(columns),
                layer=layer,
                driver="GPKG",
                geometry_type="MultiPolygon" if multi else "Polygon",
                promote_to_multi=multi,
                crs=crs,
                dataset_options={"VERSION": "1.3"},
            )
    except (DataLayerError, DataSourceError) as error:
        raise OSError("GDAL could not write the layer") from error
    with closing(sqlite3.connect(path)) as db, db:
        _require_whole(db, layer, len(shapes))
        styles.put_style(db, layer, style)


def _require_whole(db: sqlite3.Connection, layer: str, count: int) -> None:
    """GDAL only logs a write that fails while it closes the file."""
    index = f"rtree_{layer}_geom"
    counts = [db.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in (layer, index)]
    indexed = db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (f"{index}_delete",)).fetchone()
    if counts != [count, count] or not indexed or db.execute("PRAGMA quick_check").fetchone() != ("ok",):
        raise OSError("only a part of it reached the disk")
