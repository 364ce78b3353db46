import numpy as np
import pytest
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Geod

from terrablink import Error
from terrablink.imagery import positions
from terrablink.imagery.grid import Box, Grid

TOWER, OPERA, STATUE = (2.2945, 48.8583), (151.2153, -33.8568), (-74.0445, 40.6892)


def metres_apart(a, b):
    return Geod(ellps="WGS84").inv(*a, *b)[2]


@given(st.floats(-179.99, 179.99), st.floats(-89.9, 89.9), st.sampled_from(positions.FORMATS))
def test_what_is_written_reads_back(lon, lat, style):
    assert metres_apart(positions.parse_position(positions.format_position(lon, lat, style))[0], (lon, lat)) < 2


@pytest.mark.parametrize(
    ("typed", "place"),
    [
        ("48.8583, 2.2945", TOWER),
        ("  (48.8583 2.2945)\n", TOWER),
        ("48,8583; 2,2945", TOWER),
        ("48,8583 2,2945", TOWER),
        ("48,8583, 2,2945", TOWER),
        ("48°51'29.9\"N 2°17'40.2\"E", TOWER),
        ("48º 51’ 29,9” N, 2º 17’ 40,2” E", TOWER),
        ("N 48 51.498 E 002 17.670", TOWER),
        ("48:51:29.9N 2:17:40.2E", TOWER),
        ("48d51m29.9s N 2d17m40.2s E", TOWER),
        ("485130N 0021740E", TOWER),
        ("2.2945E 48.8583N", TOWER),
        ("lon: 2.2945, lat: 48.8583", TOWER),
        ("Latitude 48.8583 north, Longitude 2.2945 east", TOWER),
        ("POINT (2.2945 48.8583)", TOWER),
        ("https://maps.example/@48.8583,2.2945,17z", TOWER),
        ("31U 448252 5411944", TOWER),
        ("UTM zone 31N 448,252 mE 5,411,944 mN", TOWER),
        ("31 U 448252.3E, 5411944.1N", TOWER),
        ("31udq4825211944", TOWER),
        ("31U DQ 4825 1194", TOWER),
        ("−33.8568, 151.2153", OPERA),
        ("151.2153, -33.8568", OPERA),
        ("33°51'24.5\"S 151°12'55.1\"E", OPERA),
        ("56H 334901 6252289", OPERA),
        ("56S 334901 6252289", OPERA),
        ("40.6892,-74.0445", STATUE),
        ("40-41-21.1N 74-02-40.2W", STATUE),
        ("40 41 21.1 -74 2 40.2", STATUE),
    ],
)
def test_positions_as_people_type_them(typed, place):
    assert metres_apart(positions.parse_position(typed)[0], place) < 12


@pytest.mark.parametrize("typed", ["", "Paris", "48.85", "95, 200", "48 61 0 N 2 0 0 E", "48N 2N", "31UDQ482", "1,2,3"])
def test_nonsense_is_refused(typed):
    with pytest.raises(Error, match="not a position"):
        positions.parse_position(typed)


@given(st.text("0123456789NSEWUDQ°'\",.;-+ ", max_size=24))
def test_any_text_gives_positions_or_a_message(typed):
    try:
        readings = positions.parse_position(typed)
    except Error as error:
        assert "not a position" in str(error)
    else:
        assert all(abs(lon) <= 180 and abs(lat) <= 90 for lon, lat in readings)


def test_the_reading_that_lies_on_the_imagery_wins():
    grid = Grid.of("EPSG:4326", Affine(0.001, 0, 2, 0, -0.001, 49), 1000, 1000)
    assert positions.locate("2.2945 48.8583", grid) == pytest.approx(positions.locate("48.8583 2.2945", grid))
    with pytest.raises(Error, match="outside"):
        positions.locate("10, 10", grid)


def test_lengths_and_areas_are_on_the_ellipsoid_not_the_map():
    mercator = Grid.of("EPSG:3857", Affine(10, 0, 0, 0, -10, 8_399_738), 100, 100)  # at 60 N, where its scale is 2
    length, area = positions.measure(mercator, np.array([[0, 0], [100, 0], [100, 100], [0, 100]]))
    assert (length, area) == pytest.approx((1500, 250_000), rel=0.01)
    assert mercator.pixel_size == pytest.approx(5, rel=0.01)


@given(st.floats(-180, 180), st.floats(0, 300), st.floats(0, 200))
def test_pixels_go_to_degrees_and_back_on_a_rotated_grid(angle, col, row):
    grid = Grid.of("EPSG:32760", Affine(30, 0, 815_000, 0, -30, 8_120_000) @ Affine.rotation(angle), 300, 200)
    assert grid.to_pixel(*grid.to_lon_lat(col, row), "OGC:CRS84") == pytest.approx((col, row), abs=1e-4)


@given(st.integers(-50, 50), st.integers(-50, 50), st.integers(1, 90), st.integers(1, 90), st.integers(1, 40))
def test_cells_cover_a_box_exactly_once(top, left, height, width, size):
    box, hits = Box(top, left, top + height, left + width), np.zeros((height, width))
    for cell in box.split_into_squares(size):
        hits[cell.intersect(box).slices_in(box)] += 1
    assert (hits == 1).all()
