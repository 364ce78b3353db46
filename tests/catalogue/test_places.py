"""From a file of places, or a large area, to the areas of sites."""

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from stac_server import write_places
from terrablink import Error
from terrablink.catalogue import area_in_file, areas, read_places

WEST, EAST = shapely.box(10, 50, 10.02, 50.01), shapely.box(10.01, 50, 10.03, 50.01)
WELL = shapely.Point(30, -20)


def test_places_are_named_by_a_field_or_a_number_and_never_alike(tmp_path):
    shapes = [shapely.box(at, 0, at + 0.1, 0.1) for at in range(4)]
    file = write_places(tmp_path / "a.geojson", zip(["North  pit", None, "north pit", "=1+1"], shapes, strict=True))
    places = read_places(file).areas
    assert list(places) == ["North pit", "site 2", "north pit 2", "=1+1"]
    assert all(map(shapely.equals, places.values(), shapes))
    assert list(read_places(file, field="kind").areas) == ["mine", "mine 2", "mine 3", "mine 4"]


def test_overlapping_places_stay_and_duplicates_and_lines_are_counted(tmp_path):
    features = [("a", WEST), ("b", EAST), ("c", WEST.reverse()), ("d", WEST.exterior), ("e", WELL)]
    file = write_places(
        tmp_path / "a.geojson",
        [(name, shapely.from_wkt(shape.wkt.replace("LINEARRING", "LINESTRING"))) for name, shape in features],
    )
    places = read_places(file)
    assert list(places.areas) == ["a", "b"]
    assert "2 features with no area. Points need a radius." in places.notes[0]
    assert "1 duplicate" in places.notes[1]
    assert area_in_file(file).equals(WEST | EAST)
    assert areas.sides_m(read_places(file, "1.5 km").areas["e"]) == pytest.approx((3000, 3000), rel=0.01)


def test_a_table_of_latitudes_and_longitudes_is_a_list_of_points(tmp_path):
    (file := tmp_path / "wells.csv").write_text("Latitude,Longitude,well\n-20,30,first\n45.5,179.999,second\n")
    places = read_places(file, 500).areas
    assert places["first"].contains(WELL)
    assert areas.sides_m(places["second"]) == pytest.approx((1000, 1000), rel=0.01)
    file.write_text("lat,lon\n-20,thirty\n")
    with pytest.raises(Error, match="decimal degrees"):
        read_places(file, 500)


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        (WELL, {}, "Give its points a radius"),
        (WEST, {"radius": 100}, "holds no point"),
        (WELL, {"radius": "far"}, "A radius cannot be far"),
        (WEST, {"field": "title"}, "no field 'title'. Its fields are: kind, name"),
        (shapely.Point(20, 120), {"radius": 100}, "not lie on the Earth"),
    ],
)
def test_a_file_that_gives_no_places_says_why(tmp_path, shape, options, message):
    with pytest.raises(Error, match=message):
        read_places(write_places(tmp_path / "a.geojson", [("a", shape)]), **options)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(lon=st.floats(-180, 180), lat=st.floats(-80, 80), radius_km=st.floats(70, 300), hollow=st.booleans())
def test_the_pieces_of_a_large_area_cover_it_and_each_fits_a_grid(lon, lat, radius_km, hollow):
    area = areas.make_circle(lon, lat, 1000 * radius_km)
    if hollow:
        area -= areas.make_circle(lon, lat, 700 * radius_km)
    pieces = areas.cut_area(area, 125_000)
    assert shapely.symmetric_difference(shapely.union_all(pieces, grid_size=1e-9), area).area < 1e-6 * area.area
    assert sum(piece.area for piece in pieces) < 1.03 * area.area
    assert max(np.prod(areas.sides_m(piece)) for piece in pieces) < 2 * 125_000**2


def test_a_large_area_is_cut_at_a_utm_zones_edge_unless_that_leaves_a_sliver():
    assert areas.cut_area(small := shapely.box(11.7, 50, 12.3, 50.5), 125_000) == [small]
    west, east = areas.cut_area(shapely.box(11, 50, 13.5, 50.5), 125_000)
    assert (west.bounds[2], east.bounds[0]) == pytest.approx((12, 12), abs=0.005)
    assert (west & east).area > 0
    assert len(areas.cut_area(shapely.box(10, 50, 12.01, 50.5), 125_000)) == 2


def test_the_whole_earth_is_too_many_sites():
    with pytest.raises(Error, match="more than 10,000 sites"):
        areas.cut_area(shapely.box(-179, -80, 179, 80), 125_000)
