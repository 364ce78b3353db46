"""A GeoPackage as the SQLite database that it is: its layers, their QGIS styles, and editing one that is in use."""

import hashlib
import sqlite3
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.errors import Error

LOCK_TIMEOUT_S = 10
"""How long to wait for another program's write to end."""

_SQLITE_HEADER = b"SQLite format 3\0"
_STYLE_NAME = "Terrablink"
_CREATE_STYLE_TABLE = """CREATE TABLE layer_styles (
    id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL, f_table_catalog TEXT(256), f_table_schema TEXT(256),
    f_table_name TEXT(256), f_geometry_column TEXT(256), styleName TEXT(30), styleQML TEXT, styleSLD TEXT,
    useAsDefault BOOLEAN, description TEXT, owner TEXT(30), ui TEXT(30),
    update_time DATETIME DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ', 'now')))"""


# Reading


def is_database(path: Path) -> bool:
    if not path.exists():
        return False
    with path.open("rb") as file:
        return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER


def connect(path: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(path, timeout=LOCK_TIMEOUT_S))


def list_tables(db: sqlite3.Connection) -> set[str]:
    """The names of the tables and views, in lower case, since SQLite ignores case."""
    return {name for (name,) in db.execute("SELECT lower(name) FROM sqlite_master WHERE type IN ('table', 'view')")}


def digest_layer(db: sqlite3.Connection, layer: str) -> str:
    """A hash of a layer's columns and rows alone, so that a saved style or another layer is no edit."""
    rows = db.execute(f"SELECT * FROM {_quote(layer)} ORDER BY 1")
    digest = hashlib.sha256(repr(rows.description).encode())
    for row in rows:
        digest.update(ascii(row).encode())
    return digest.hexdigest()


def _quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


# Writing


def write_layer(
    path: Path,
    layer: str,
    shapes: Array,
    geometry_type: str,
    crs: str | None,
    columns: Mapping[str, Array],
    blobs: Mapping[str, Sequence[bytes | None]],
) -> None:
    """Add a layer, or replace the one of that name. The file is made if there is none. A column may be masked."""
    import pyogrio  # its own GDAL takes a while to load
    from pyogrio.errors import DataLayerError, DataSourceError

    try:
        # It warns of imagery with no CRS, and of some failed writes, which `_require_complete` finds.
        with warnings.catch_warnings(action="ignore"):
            pyogrio.raw.write(
                path,
                shapely.to_wkb(shapes),
                list(map(np.ma.getdata, columns.values())),
                list(columns),
                field_mask=list(map(np.ma.getmaskarray, columns.values())),
                layer=layer,
                driver="GPKG",
                geometry_type=geometry_type,
                promote_to_multi=geometry_type.startswith("Multi"),
                crs=crs,
                dataset_options={"VERSION": "1.3"},
                layer_options={"OVERWRITE": "YES"},  # pyogrio itself would miss a name in another case
            )
    except (DataLayerError, DataSourceError) as error:
        if "already exists" in str(error):
            raise Error(
                f"{path.name} has a table {layer} that cannot be replaced: it is no layer, or another table refers to "
                "it. Choose another name."
            ) from error
        raise OSError(f"GDAL could not write the layer {layer}") from error
    with connect(path) as db, db:
        _require_complete(db, layer, shapes)
        for column, values in blobs.items():
            _add_blob_column(db, layer, column, values)


def _require_complete(db: sqlite3.Connection, layer: str, shapes: Array) -> None:
    """GDAL only logs a write that fails while it closes the file."""
    index = f"rtree_{layer}_geom"
    counts = [db.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in (layer, index)]
    has_triggers = db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (f"{index}_delete",)).fetchone()
    expected = [len(shapes), np.count_nonzero(shapely.is_geometry(shapes))]
    if counts != expected or not has_triggers or db.execute("PRAGMA quick_check").fetchone() != ("ok",):
        raise OSError("only a part of it reached the disk")


def _add_blob_column(db: sqlite3.Connection, layer: str, column: str, values: Sequence[bytes | None]) -> None:
    """pyogrio writes no blobs."""
    # The spatial index's triggers name these functions, but do not run for this column.
    for function in ("ST_IsEmpty", "ST_MinX", "ST_MaxX", "ST_MinY", "ST_MaxY"):
        db.create_function(function, 1, lambda _: None)
    db.execute(f"ALTER TABLE {layer} ADD COLUMN {column} BLOB")
    rows = [(value, fid) for fid, value in enumerate(values, 1) if value is not None]
    db.executemany(f"UPDATE {layer} SET {column} = ? WHERE fid = ?", rows)


def write_style(path: Path, layer: str, qml: str) -> None:
    """Store a QGIS style. It replaces our earlier one unless that was edited. A user's default stays the default."""
    with connect(path) as db, db:
        if "layer_styles" not in list_tables(db):
            db.execute(_CREATE_STYLE_TABLE)
            db.execute(
                "INSERT OR IGNORE INTO gpkg_contents (table_name, data_type) VALUES ('layer_styles', 'attributes')"
            )
        query = "SELECT rowid, styleQML, description FROM layer_styles WHERE f_table_name = ?"
        for row, earlier_qml, description in db.execute(query, (layer,)).fetchall():
            if description == _describe_style(str(earlier_qml)):
                db.execute("DELETE FROM layer_styles WHERE rowid = ?", (row,))
        has_default = db.execute(f"{query} AND useAsDefault", (layer,)).fetchall()
        db.execute(
            "INSERT INTO layer_styles (f_table_catalog, f_table_schema, f_table_name, f_geometry_column, styleName, "
            "styleQML, useAsDefault, description) VALUES ('', '', ?, 'geom', ?, ?, ?, ?)",
            (layer, _STYLE_NAME, qml, not has_default, _describe_style(qml)),
        )


def _describe_style(qml: str) -> str:
    """The digest tells our style from one that was saved over it."""
    return f"Coloured by group ({hashlib.sha256(qml.encode()).hexdigest()[:12]})"


# Editing a file that another program may have open


@contextmanager
def edit_copy(path: Path, draft: Path, layers: Sequence[str]) -> Iterator[None]:
    """Copy a GeoPackage to `draft`, for the caller to write `layers` in, and then copy it back in one transaction.

    Both copies are SQLite's own backups. Renaming a file over the original would lose what a program that has it open
    keeps in its write-ahead log. If another program writes to the original meanwhile, the draft is refused.
    """
    with connect(path) as original:
        version = _read_data_version(original)
        with connect(draft) as copy:
            _back_up(original, copy)
            others = _list_contents(copy) - {layer.lower() for layer in layers}
        yield
        with connect(draft) as copy:
            if not others <= _list_contents(copy):  # pyogrio starts afresh in a file that GDAL cannot open
                raise Error(f"{path.name} cannot take a layer without losing what it holds. Choose another name.")
            _copy_back(copy, original, path, version)


def _copy_back(copy: sqlite3.Connection, original: sqlite3.Connection, path: Path, version: int) -> None:
    """Replace the original's contents, if it is still of that version while no other program can write.

    A backup cannot start within a transaction, and how to span the gap between the two depends on the journal mode.
    """

    def require_unchanged() -> None:
        if _read_data_version(original) != version:
            raise Error(f"Another program changed {path.name} during the export, so it was not written. Try again.")

    original.execute("PRAGMA synchronous = EXTRA")
    original.execute("BEGIN EXCLUSIVE")  # waits for a write that is under way
    require_unchanged()
    if original.execute("PRAGMA journal_mode").fetchone() != ("wal",):
        original.execute("PRAGMA locking_mode = EXCLUSIVE")  # keeps the lock until the connection is closed
        original.rollback()
        _back_up(copy, original)
        return
    # With a write-ahead log the lock cannot be kept, but the version can be read while the backup holds it.
    original.rollback()
    with connect(path) as writer:
        writer.execute("PRAGMA synchronous = EXTRA")
        _back_up(copy, writer, before_commit=require_unchanged)


def _list_contents(db: sqlite3.Connection) -> set[str]:
    """The tables that hold the user's data, without those that GDAL keeps about them."""
    return {table for table in list_tables(db) if not table.startswith(("rtree_", "gpkg_", "gpkgext_", "sqlite_"))}


def _read_data_version(db: sqlite3.Connection) -> int:
    """It changes whenever another connection commits."""
    return db.execute("PRAGMA data_version").fetchone()[0]


def _back_up(
    source: sqlite3.Connection, target: sqlite3.Connection, before_commit: Callable[[], None] = lambda: None
) -> None:
    """`before_commit` is called while the target is locked for writing. If it raises, the target stays as it was."""

    def after_step(status: int, _remaining: int, _total: int) -> None:
        if status in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):  # Python would try again for ever
            raise sqlite3.OperationalError("database is locked")
        if status == sqlite3.SQLITE_OK:  # pages are left
            before_commit()

    (pages,) = source.execute("PRAGMA page_count").fetchone()
    source.backup(target, pages=pages - 1, progress=after_step)  # the step that copies the last page commits
