import csv
import json

import numpy as np
import pytest
import shapely
from affine import Affine

from terrablink.formats import vector
from terrablink.imagery.grid import Grid

FIJI = "EPSG:32760"


def make_layer(*shapes):
    features = [vector.Feature(shape, FIJI, {"group": "x"}, "#ff0000") for shape in shapes]
    grid = Grid.of(FIJI, Affine.identity(), 9, 9)
    return vector.Layer("x", [grid], {"group": str}, features, None, 0, is_multipart=False)


def test_lines_and_points_are_cut_at_the_antimeridian(tmp_path):
    ends = [(800_000, 8_100_000), (840_000, 8_100_000)]
    vector.write_geojson(make_layer(shapely.LineString(ends), shapely.MultiPoint(ends)), tmp_path / "x.json")
    features = json.loads((tmp_path / "x.json").read_text("utf-8"))["features"]
    road, wells = (shapely.geometry.shape(feature["geometry"]) for feature in features)
    assert (len(road.geoms), road.length, len(wells.geoms)) == (2, pytest.approx(0.376, abs=0.01), 2)


@pytest.mark.parametrize("make", [shapely.LineString, shapely.MultiPoint])
def test_a_shape_of_very_many_corners_fits_a_cell(tmp_path, make):
    corners = np.cumsum(np.random.default_rng(0).normal(0, 10, (3000, 2)), axis=0) + np.array([500_000, 8_100_000])
    vector.write_csv(make_layer(make(corners)), tmp_path / "x.csv")
    (row,) = csv.DictReader((tmp_path / "x.csv").read_text("utf-8-sig").splitlines())
    assert len(row["WKT"]) <= 32_767
    assert shapely.from_wkt(row["WKT"]).centroid.x == pytest.approx(177, abs=0.02)
