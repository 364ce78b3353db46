from datetime import date
from pathlib import Path

import pytest
import shapely
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st

from terrablink.errors import Error, WouldOverwrite
from terrablink.formats import destination, vector
from terrablink.formats.destination import Destination
from terrablink.formats.own_fields import tabulate_own_fields
from terrablink.formats.shapefile import shorten_names
from terrablink.imagery.grid import Grid
from terrablink.imagery.vectors import read_layers

CRS = "EPSG:32618"
SQUARE = shapely.box(0, 0, 10, 10)
names = st.lists(st.text("aA_2 :я", max_size=14), unique=True, max_size=12)


def write(path, rows, shapes=(SQUARE,), crs=CRS, **options):
    fields, rows = tabulate_own_fields(rows, taken=())
    features = [vector.Feature(shape, crs, row, "#ff0000") for shape, row in zip(shapes, rows, strict=True)]
    layer = vector.Layer("x", [Grid.of(crs, Affine.identity(), 9, 9)], fields, features, None, 0, is_multipart=False)
    with Destination(path, **{"overwrite": False} | options).draft() as draft:
        vector.write_shapefile(layer, draft)


def read_files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@given(names)
def test_short_names_fit_and_differ(long_names):
    short = shorten_names(long_names)
    assert len({name.casefold() for name in short}) == len(long_names)
    assert all(len(name.encode()) <= 10 for name in short)


@given(names, names)
def test_no_own_field_is_lost_to_a_clash(own, taken):
    fields, (row,) = tabulate_own_fields([{name: at for at, name in enumerate(own)}], taken)
    assert list(row.values()) == list(range(len(own)))
    assert len({name.casefold() for name in fields} - {name.casefold() for name in taken}) == len(own)


def test_fields_and_shapes_come_back(tmp_path, caplog):
    first = {"population_1990": 2**40, "population_2020": 1.5, "название": "я" * 200, "built": date(2020, 1, 2)}
    shapes = [SQUARE, shapely.MultiPolygon([SQUARE, shapely.box(20, 0, 30, 5)]), None]
    write(tmp_path / "x.shp", [first, {}, {}], shapes)
    (layer,) = read_layers(tmp_path / "x.shp")
    assert {name: values[0] for name, values in layer.columns.items()} == {
        "population": 2**40,
        "populati_2": 1.5,
        "назва": "я" * 127,
        "built": "2020-01-02",
    }
    assert "1 of the values of 'название' were cut" in caplog.text
    assert (layer.crs, str(layer.columns["population"][1])) == (CRS, "nan")
    assert [*shapely.equals(layer.shapes, shapes), layer.shapes[2]] == [True, True, False, None]
    assert sorted(read_files(tmp_path)) == ["x.cpg", "x.dbf", "x.prj", "x.shp", "x.shx"]


def test_stale_sidecars_go_and_a_style_stays(tmp_path):
    write(tmp_path / "x.shp", [{"a": 1}])
    for name in ("x.qix", "x.SBN", "x.qml"):
        (tmp_path / name).write_text("theirs")
    write(tmp_path / "x.shp", [{"a": 2}], crs=None, overwrite=True)
    assert sorted(read_files(tmp_path)) == ["x.cpg", "x.dbf", "x.qml", "x.shp", "x.shx"]


def test_only_an_unedited_export_is_replaced_unasked(tmp_path):
    receipts = set()
    for value in (1, 2):
        write(tmp_path / "x.SHP", [{"a": value}], receipts=receipts)
    assert list(read_layers(tmp_path / "x.SHP")[0].columns["a"]) == [2]
    (tmp_path / "x.dbf").write_bytes((tmp_path / "x.dbf").read_bytes().replace(b" 2", b" 3"))
    (tmp_path / "y.dbf").write_text("a table of the user's")
    for name in ("x.SHP", "y.shp"):
        with pytest.raises(WouldOverwrite):
            write(tmp_path / name, [{"a": 4}], receipts=receipts)


def test_a_failure_half_way_leaves_the_earlier_files(tmp_path, monkeypatch):
    def fail_at_the_last(draft: Path, path: Path) -> None:
        if path.suffix == ".shp":
            raise OSError(28, "No space left on device")
        draft.replace(path)

    write(tmp_path / "x.shp", [{"a": 1}], crs=None)
    earlier = read_files(tmp_path)
    monkeypatch.setattr(destination, "put_in_place", fail_at_the_last)
    with pytest.raises(Error, match="No space"):
        write(tmp_path / "x.shp", [{"b": 2}], overwrite=True)
    assert read_files(tmp_path) == earlier
