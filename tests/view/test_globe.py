import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from terrablink.view.continents import read_continents
from terrablink.view.globe import Cap, GlobeCamera, to_vectors

SIDE_PX = 600
cameras = st.builds(GlobeCamera, st.floats(-180, 180), st.floats(-70, 70), st.floats(300, 1e6))


def project(camera, *places):
    return camera.project(to_vectors(np.array(places, float)))


def test_the_continents_are_where_they_belong():
    land = [(2, 48), (25, -15), (135, -25), (-100, 40), (-55, -10), (0, -85), (179, 67), (-179, 67)]
    sea = [(-30, 30), (-150, 0), (80, -30), (0, 89), (18, 35)]
    assert shapely.contains_xy(read_continents(), *np.transpose(land)).all()
    assert not shapely.contains_xy(read_continents(), *np.transpose(sea)).any()


@given(cameras)
def test_north_is_up_east_is_right_and_the_far_side_is_on_the_limb(camera):
    lon, lat = camera.lon, camera.lat
    (middle, north, east, far), is_near = project(camera, (lon, lat), (lon, lat + 1), (lon + 1, lat), (lon + 170, -lat))
    assert middle == pytest.approx(0, abs=1e-6)
    assert north[1] < 0 < east[0]
    assert is_near.tolist() == [True, True, True, False]
    assert np.linalg.norm(far) == pytest.approx(camera.radius_px)


@given(cameras, st.floats(0.7, 1.5))
def test_zooming_keeps_the_ground_under_the_cursor(camera, factor):
    degrees = np.degrees(60 / camera.radius_px)
    place = camera.lon + degrees, camera.lat - degrees
    (before,), _ = project(camera, place)
    (after,), _ = project(camera.zoom(factor, before), place)
    assert after == pytest.approx(before, abs=2)


@given(cameras, cameras)
def test_a_flight_joins_its_ends(start, end):
    for progress, camera in ((0, start), (1, end)):
        reached = start.fly_towards(end, progress, SIDE_PX)
        assert reached.radius_px == pytest.approx(camera.radius_px)
        assert project(reached, (camera.lon, camera.lat))[0] == pytest.approx(0, abs=0.01)


def test_sites_on_both_sides_of_the_antimeridian_are_framed_together():
    places = (179, -17), (-179, -16)
    camera = GlobeCamera.framing(Cap.around(to_vectors(np.array(places))), SIDE_PX, 0.5)
    (west, east), _ = project(camera, *places)
    assert np.linalg.norm(east - west) == pytest.approx(SIDE_PX / 2, rel=0.01)
    assert west[0] < east[0]
