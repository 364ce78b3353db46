import json
import zipfile
from datetime import date

import numpy as np
import pyogrio
import pytest
import shapely
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st

from terrablink import Error
from terrablink.imagery import own_features, vectors
from terrablink.imagery.grid import LON_LAT, Grid
from terrablink.imagery.own_features import OwnFeatures, list_layers, read_own_features

UTM = "EPSG:32615"
GRID = Grid.of(UTM, Affine(2, 0, 360_000, 0, -2, 4_104_000), 500, 400)
PLAIN = Grid.of(None, Affine.identity(), 500, 400)
HOUSES_PX = np.array([shapely.box(10, 20, 30, 30), shapely.box(100, 200, 110, 230), shapely.box(490, 5, 520, 15)])
HOUSES = vectors.to_map(HOUSES_PX, GRID)
NAMES = ["Río 1", "=1+1", "東"]


def write(path, shapes, crs=UTM, columns=None, **options):
    columns = {"name": np.resize(np.array(NAMES, object), len(shapes))} if columns is None else columns
    kind = "Polygon" if path.suffix == ".shp" else "Unknown"
    wkb = shapely.to_wkb(np.array(shapes, object))
    with np.testing.suppress_warnings() as quiet:
        quiet.filter(UserWarning, "'crs' was not provided")
        pyogrio.raw.write(path, wkb, list(columns.values()), list(columns), geometry_type=kind, crs=crs, **options)
    return path


def read(path, grid=GRID, layer=None):
    return read_own_features(path, {"site": grid}, layer)


def assert_houses(features, grid=GRID):
    placed = features.place(grid)
    assert placed.positions.tolist() == [0, 1, 2]
    assert shapely.hausdorff_distance(placed.shapes_px, HOUSES_PX).max() < 0.02
    assert shapely.hausdorff_distance(placed.shapes, vectors.to_map(HOUSES_PX, grid)).max() < 0.04


@pytest.mark.parametrize("name", ["a.gpkg", "a.shp", "a.geojson", "a.kml", "a.fgb"])
@pytest.mark.parametrize("crs", [UTM, "EPSG:4326"])
def test_every_format_gives_the_same_features(tmp_path, name, crs):
    options = {"a.fgb": {"SPATIAL_INDEX": "NO"}, "a.kml": {"driver": "LIBKML"}}.get(name, {})
    features = read(write(tmp_path / name, vectors.to_map(HOUSES_PX, GRID, crs), crs, **options))
    assert_houses(features)
    assert [row.get("name") or row["Name"] for row in features.rows] == NAMES
    assert len(features.fields) == 1 + name.endswith(".kml")  # a placemark has an id too
    assert not features.notes


@pytest.mark.parametrize("folder", ["", "my houses/"])
def test_a_zipped_shapefile(tmp_path, folder):
    write(tmp_path / "a.shp", HOUSES)
    with zipfile.ZipFile(tmp_path / "houses.zip", "w") as archive:
        for part in tmp_path.glob("a.*"):
            archive.write(part, folder + part.name)
        archive.writestr("__MACOSX/._a.shp", "junk")
    assert_houses(read(tmp_path / "houses.zip"))


def test_a_csv_of_points_or_wkt(tmp_path):
    lon, lat = map(float, GRID.to_lon_lat(50, 60))
    (tmp_path / "a.csv").write_text(
        f"well;Latitude;Longitude\n007;{lat};{lon}\nlost;;\nÉtang;{lat};{lon}\ntotal;{9 * lat};0\n", "utf-16"
    )
    features = read(tmp_path / "a.csv")
    assert features.place(GRID).shapes_px[0].distance(shapely.Point(50, 60)) < 1e-3
    assert [row["well"] for row in features.rows] == ["007", "lost", "Étang", "total"]
    assert features.shapes[1] is None
    assert "longitude and latitude" in features.notes[0]
    (tmp_path / "b.csv").write_text("WKT,n\n" + "".join(f'"{house.wkt}",1\n' for house in HOUSES))
    assert_houses(features := read(tmp_path / "b.csv"))
    assert list(features.fields) == ["n"]


def test_fields_keep_their_types_and_nulls(tmp_path):
    columns = {
        "parcel": np.array([2**60 + 1, 0, 3]),
        "height": np.array([4.1, 0, 7], np.float32),
        "insured": np.array([True, False, False]),
        "built": np.array(["1950-03-01", "NaT", "2001-01-01"], "datetime64[D]"),
        "owner": np.array(["", None, "x"], object),
    }
    nulls = [np.array([False, True, False])] * len(columns)
    features = read(write(tmp_path / "a.gpkg", HOUSES, columns=columns, field_mask=nulls, FID="OBJECTID"))
    assert list(features.fields.values()) == [int, int, float, bool, date, str]
    assert list(features.rows[0].values()) == [1, 2**60 + 1, 4.1, True, date(1950, 3, 1), ""]
    assert list(features.rows[1].values()) == [2, None, None, None, None, None]


def test_geojson_keeps_its_ids_and_lists_and_may_be_in_pixels(tmp_path):
    listed = [
        {"type": "Feature", "id": 7 + at, "properties": {"uses": ["a", "b"]}, "geometry": house.__geo_interface__}
        for at, house in enumerate(HOUSES_PX)
    ]
    (tmp_path / "a.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": listed}))
    assert_houses(features := read(tmp_path / "a.geojson", PLAIN), PLAIN)
    assert features.rows[1] == {"uses": '["a", "b"]', "id": 8}


def test_a_layer_must_be_chosen_among_several(tmp_path):
    write(tmp_path / "a.gpkg", HOUSES[:1], layer="sheds")
    assert list_layers(tmp_path / "a.gpkg") == []
    path = write(tmp_path / "a.gpkg", HOUSES, layer="houses")
    assert list_layers(path) == ["sheds", "houses"]
    assert_houses(read(path, layer="houses"))
    for layer in (None, "barns"):
        with pytest.raises(Error, match="sheds, houses"):
            read(path, layer=layer)


def test_odd_geometry_is_mended_or_left_empty_in_its_place(tmp_path):
    bow_tie = shapely.Polygon([(0, 0), (10, 10), (10, 0), (0, 10)])
    mixed = shapely.GeometryCollection([shapely.box(5, 5, 9, 9), shapely.Point(50, 50)])
    far, beside = shapely.box(900, 0, 910, 10), shapely.box(500, 0, 510, 10)
    shapes = [bow_tie, None, shapely.Polygon(), shapely.force_3d(HOUSES_PX[0], 9), mixed, far, beside]
    features = read(write(tmp_path / "a.gpkg", shapes, None), PLAIN)
    placed = features.place(PLAIN)
    assert placed.positions.tolist() == [0, 3, 4]
    assert shapely.area(placed.shapes).tolist() == [50, 200, 16]
    assert not shapely.has_z(placed.shapes).any()
    assert len(features.rows) == 7
    assert features.notes[0].startswith("1 had an invalid shape")


@pytest.mark.parametrize(
    ("shapes", "crs", "grid", "message"),
    [
        (shapely.transform(vectors.to_map(HOUSES_PX, GRID, LON_LAT), np.fliplr), "EPSG:4326", GRID, "swapped"),
        (shapely.transform(HOUSES, np.fliplr), None, GRID, "swapped"),
        (HOUSES, "EPSG:32633", GRID, "zone 33N. Check its CRS"),
        (HOUSES_PX, None, GRID, "no CRS. Give it one"),
        (HOUSES, UTM, PLAIN, "no georeferencing"),
        (HOUSES, None, PLAIN, "columns and rows"),
        ([None], UTM, GRID, "no feature that has a place"),
        ([], UTM, GRID, "no feature that has a place"),
    ],
)
def test_a_file_that_misses_the_imagery_says_why(tmp_path, shapes, crs, grid, message):
    with pytest.raises(Error, match=message):
        read(write(tmp_path / "a.gpkg", shapes, crs), grid)


def test_with_no_crs_it_is_in_the_imagerys_if_the_sites_share_one(tmp_path):
    path = write(tmp_path / "a.shp", HOUSES, None)
    assert_houses(features := read(path))
    assert "no CRS" in features.notes[0]
    with pytest.raises(Error, match="none in common"):
        read_own_features(path, {"a": GRID, "b": PLAIN})


def test_of_a_national_file_only_what_is_near_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(own_features, "MAX_FEATURES", 5)
    elsewhere = shapely.points(np.arange(20), 0)
    features = read(write(tmp_path / "a.gpkg", [*elsewhere, *HOUSES]))
    assert_houses(features)
    assert features.total == 23
    with pytest.raises(Error, match="limit of 5"):
        read(write(tmp_path / "b.gpkg", [*HOUSES, *HOUSES]))


@given(st.floats(179.6, 180.3), st.sampled_from([179.5, -180.5]))
def test_a_house_at_the_antimeridian_stays_small(west, grid_west):
    grid = Grid.of("EPSG:4326", Affine(0.01, 0, grid_west, 0, -0.01, 1), 100, 100)
    house = shapely.transform(shapely.box(west, 0.4, west + 0.1, 0.5), lambda points: (points + 180) % 360 - 180)
    placed = OwnFeatures("a", LON_LAT, np.array([house]), {}, [{}], 1).place(grid)
    assert placed.shapes_px[0].area == pytest.approx(100)
    assert placed.shapes[0].area == pytest.approx(0.01)
