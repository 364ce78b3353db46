"""Replacing a layer of a GeoPackage that another program uses at the same time."""

import sqlite3
from contextlib import closing, suppress
from functools import partial

import pyogrio
import pytest
import shapely

from terrablink import Error
from terrablink.formats import geopackage, vector
from terrablink.formats.destination import Destination
from terrablink.imagery.grid import Grid

GRID = Grid("EPSG:32618", (10, 0, 440_000, 0, -10, 4_177_000), 400, 300)


def write(path, layer, group):
    feature = vector.Feature(shapely.box(440_000, 4_176_000, 440_100, 4_176_100), GRID.crs, {"group": group}, "#ff0000")
    vector.write_geopackage(vector.Layer(layer, [GRID], {"group": str}, [feature], None, 0.5, is_multipart=False), path)


def groups(path, layer):
    return pyogrio.raw.read(path, layer=layer)[3][0].tolist()


@pytest.fixture
def path(tmp_path):
    write(path := tmp_path / "site.gpkg", "parcels", "north")
    write(path, "map", "old")
    return path


@pytest.fixture(params=["DELETE", "WAL"])
def gis(request, path):
    """A connection like that of a GIS which has the file open."""
    with closing(sqlite3.connect(path, isolation_level=None, check_same_thread=False)) as db:
        db.executescript(f"PRAGMA journal_mode = {request.param}; CREATE TABLE notes (text)")
        yield db


def test_a_program_that_has_it_open_sees_the_new_layer(path, gis):
    gis.execute("INSERT INTO notes VALUES ('before')")
    with Destination(path, ["map"], overwrite=True).draft() as draft:
        write(draft, "map", "new")
    assert gis.execute('SELECT "group" FROM map UNION ALL SELECT text FROM notes').fetchall() == [("new",), ("before",)]
    assert groups(path, "parcels") == ["north"]
    assert not list(path.parent.glob("*-journal"))
    gis.execute("INSERT INTO notes VALUES ('no lock is left')")


def test_an_edit_made_during_the_export_is_not_lost(path, gis):
    with (
        pytest.raises(Error, match="Another program changed"),
        Destination(path, ["map"], overwrite=True).draft() as draft,
    ):
        write(draft, "map", "new")
        gis.execute("INSERT INTO notes VALUES ('meanwhile')")
    assert gis.execute("SELECT text FROM notes").fetchall() == [("meanwhile",)]
    assert groups(path, "map") == ["old"]


def test_an_edit_that_is_still_under_way_is_not_lost(path, gis, monkeypatch):
    monkeypatch.setattr(geopackage, "LOCK_TIMEOUT_S", 0)
    with pytest.raises(Error, match="locked"), Destination(path, ["map"], overwrite=True).draft() as draft:
        write(draft, "map", "new")
        gis.executescript("BEGIN; INSERT INTO notes VALUES ('unsaved')")
    gis.execute("COMMIT")
    assert gis.execute("SELECT text FROM notes").fetchall() == [("unsaved",)]
    assert groups(path, "map") == ["old"]


def test_an_edit_in_the_last_instant_is_either_kept_or_refused(path, gis, monkeypatch):
    attempts = []

    class Interrupted(sqlite3.Connection):
        def backup(self, *arguments, **options):
            if attempts:
                with suppress(sqlite3.OperationalError):
                    gis.execute("INSERT INTO notes VALUES (?)", [attempts.pop()])
            super().backup(*arguments, **options)

    gis.execute("PRAGMA busy_timeout = 0")
    monkeypatch.setattr(sqlite3, "connect", partial(sqlite3.connect, factory=Interrupted))
    with suppress(Error), Destination(path, ["map"], overwrite=True).draft() as draft:
        write(draft, "map", "new")
        attempts.append("just in time")
    assert not attempts
    expected = ([("just in time",)], ["old"]) if gis.total_changes else ([], ["new"])
    assert (gis.execute("SELECT text FROM notes").fetchall(), groups(path, "map")) == expected


def test_a_layer_that_the_users_table_refers_to_is_not_replaced(path, gis):
    gis.execute("CREATE TABLE visits (patch REFERENCES map (fid) ON DELETE CASCADE)")
    gis.execute("INSERT INTO visits VALUES (1)")
    with pytest.raises(Error, match="refers to"), Destination(path, ["map"], overwrite=True).draft() as draft:
        write(draft, "map", "new")
    assert gis.execute("SELECT patch FROM visits").fetchall() == [(1,)]


def test_a_draft_that_lost_the_other_layers_is_refused(path):
    earlier = path.read_bytes()
    with pytest.raises(Error, match="without losing"), Destination(path, ["map"], overwrite=True).draft() as draft:
        draft.unlink()
        write(draft, "map", "new")
    assert path.read_bytes() == earlier


def test_a_geopackage_that_appears_during_the_export_is_not_replaced(tmp_path):
    path = tmp_path / "site.gpkg"
    with (
        pytest.raises(Error, match="Another program made"),
        Destination(path, ["map"], overwrite=True).draft() as draft,
    ):
        write(draft, "map", "new")
        write(path, "parcels", "north")
    assert groups(path, "parcels") == ["north"]


@pytest.mark.parametrize(("name", "words"), [("gone/out.csv", "cannot be written"), (".", "is a folder")])
def test_a_place_that_cannot_hold_a_file_is_refused_before_the_work(tmp_path, name, words):
    with pytest.raises(Error, match=words):
        Destination(tmp_path / name, overwrite=True).check()
