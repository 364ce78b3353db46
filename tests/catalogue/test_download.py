"""Every catalogue here is on loopback, and every bucket's endpoint is on loopback too."""

import shutil
from contextlib import closing

import numpy as np
import pytest
import rasterio
from rasterio.control import GroundControlPoint

import scenes
import terrablink
from stac_server import AREA, COLLECTION, lon_lat_box, sign_in_to_s3
from terrablink import Cancelled, Error, Search
from terrablink.catalogue.client import Signer
from terrablink.errors import WouldBill, WouldConnect
from terrablink.imagery.raster.stack import Stack
from terrablink.project.monitoring import fetch_survey


@pytest.fixture
def path(tmp_path):
    return tmp_path / "site.blink"


def found(server, area=AREA):
    return terrablink.find(Search.of(server.address, COLLECTION, area))


def scenes_read(bucket):
    return {request.path.split("/")[2] for request in bucket.requests}


def assert_holds(survey, acquisition, reflectance):
    """The survey's grid is a part of the scene's, and has its values."""
    col, row = map(round, ~scenes.UTM["transform"] @ (survey.grid.transform.c, survey.grid.transform.f))
    height, width = survey.grid.box.shape
    with closing(Stack(survey.grid)) as stack:
        values = stack.read(acquisition, survey.grid.box, range(4)).values
    assert max(height, width) < 130
    assert values == pytest.approx(reflectance[:, row : row + height, col : col + width], abs=1e-5)


@pytest.mark.parametrize("name", ["scene-{}", "S2B_T18SVG_{}T100000_L2A", "LC09_L2SP_014034_{}_02_T1", "a:b {}"])
def test_the_area_is_kept_with_each_assets_scale_and_offset(server, path, name):
    reflectance = server.publish(1, name=name.replace("a:b ", ""))
    server.items[0]["id"] = name.format("20240115")
    survey = fetch_survey(found(server), path)
    (acquisition,) = survey.acquisitions
    assert (acquisition.band_names, acquisition.granules[0].quality.kind, acquisition.title) == (
        scenes.BANDS,
        "scl",
        "2024-01-15 10:00",
    )
    assert_holds(survey, acquisition, reflectance)
    with rasterio.open(acquisition.granules[0].bands[0].address.file) as kept:
        assert max(kept.shape) < 160


def test_another_sensors_numbered_bands_keep_their_roles(server, path):
    reflectance = server.publish(1, name="HLS.L30.T18SVG.{}", platform="landsat-9")
    assets = server.items[0]["assets"]
    for number, role in enumerate(scenes.BANDS, 2):
        assets[f"B{number:02}"] = assets.pop(role) | {"eo:bands": [{"common_name": role}]}
    del assets["red-jp2"]
    survey = fetch_survey(found(server), path)
    assert survey.acquisitions[0].band_names == scenes.BANDS
    assert_holds(survey, survey.acquisitions[0], reflectance)


def test_an_offset_that_earth_search_has_applied_is_not_applied_again(server, path):
    server.publish(1, name="S2B_18SVG_{}_0_L2A", **{"earthsearch:boa_offset_applied": True})
    assert {band.offset for band in fetch_survey(found(server), path).acquisitions[0].granules[0].bands} == {0}


def test_a_scene_that_control_points_place_is_cut_where_it_lies(server, path):
    server.publish(1)
    corners = [(row, col) for row in (0, 128, 256) for col in (0, 128, 256)]
    points = [GroundControlPoint(row, col, *(scenes.UTM["transform"] @ (col, row))) for row, col in corners]
    image = scenes.planted(scenes.ground(), spectrum=(60_000,) * 4, side=1)[0]
    scenes.write(server.folder / "bucket/vv.tif", image, place={"gcps": points, "crs": scenes.UTM["crs"]})
    server.items[0]["links"] = [{"rel": "self", "href": f"{server.bucket.address}/items/scene.json"}]
    server.items[0]["assets"] = {"vv": {"href": "/bucket/vv.tif"}}
    survey = fetch_survey(found(server), path)
    with closing(Stack(survey.grid)) as stack:
        values = stack.read(survey.acquisitions[0], survey.grid.box, [0]).values[0]
    row, col = np.unravel_index(np.nanargmax(values), values.shape)
    assert ~scenes.UTM["transform"] @ survey.grid.to_xy(col, row) == pytest.approx(scenes.SPOT[::-1], abs=1)


def test_a_token_is_renewed_when_refused_and_never_stored(server, path, home):
    server.publish(1)
    server.publish(2)
    server.tokens = ["f1rstT0ken", "secondT0ken"]
    server.bucket.refuse(403, containing="20240115", unless="f1rstT0ken")
    server.bucket.refuse(403, containing="20240215", unless="secondT0ken")
    with terrablink.start(found(server), path) as project:
        assert len(project.site().survey.acquisitions) == 2
    assert not [
        file for top in (path, home) for file in top.rglob("*") if file.is_file() and b"T0ken" in file.read_bytes()
    ]


def test_a_token_that_several_threads_find_refused_is_renewed_once(server):
    server.tokens = ["first", "second", "third"]
    signer = Signer(Search.of(server.address, COLLECTION, AREA))
    link = f"{server.bucket.address}/a.tif"
    refused = signer.signed(link)
    for _ in range(2):
        signer.forget(refused)
        assert signer.signed(link) == f"{link}?sig=second"


def test_a_billed_read_needs_consent_each_time(server, path, monkeypatch):
    billed = sign_in_to_s3(monkeypatch, server.bucket)
    server.bucket.refuse(403, unless="x-amz-request-payer")
    server.publish(1, **billed)
    with pytest.raises(WouldBill):
        terrablink.start(found(server), path)
    assert not (path.exists() or scenes_read(server.bucket))
    terrablink.start(found(server), path, requester_pays=True).close()
    server.publish(2, **billed)
    with pytest.raises(WouldBill):
        terrablink.update(path)
    assert len(terrablink.update(path, requester_pays=True).dates) == 1


def test_a_cancelled_fetch_resumes_without_reading_a_scene_again(server, path):
    server.publish(1)
    server.publish(2)

    def stop_at_the_second(stage, _):
        if "scene 2" in stage:
            raise Cancelled

    with pytest.raises(Cancelled):
        terrablink.start(found(server), path, progress=stop_at_the_second)
    with pytest.raises(Error, match="Run it again"):
        terrablink.open(path)
    server.bucket.forget_requests()
    terrablink.start(found(server), path).close()
    assert scenes_read(server.bucket) == {"scene-20240215"}


def test_a_fetch_that_gets_nothing_leaves_nothing(server, path):
    server.publish(1)
    server.bucket.refuse(404)
    with pytest.raises(Error, match="404"):
        terrablink.start(found(server), path)
    assert not path.exists()


def test_an_update_takes_late_and_failed_scenes_and_never_unticked_ones(server, path):
    for month in (2, 3, 4, 5):
        server.publish(month, changed=month > 3)
    server.bucket.refuse(404, containing="20240515")
    results = found(server)
    with terrablink.start(results.only(one.id for one in results.scenes if one.when.month != 3), path) as project:
        assert scenes.near(project.queue(1)[0])
        assert any("20240515" in notice for notice in project.notices())
    server.publish(1)
    update = terrablink.update(path)
    assert ([acquisition.when.month for acquisition in update.dates], len(update.failures)) == ([1], 1)
    server.bucket.stop_refusing()
    assert [acquisition.when.month for acquisition in terrablink.update(path).dates] == [5]
    server.bucket.forget_requests()
    assert not (terrablink.update(path).dates or scenes_read(server.bucket))
    with pytest.raises(Error, match="another area"):
        terrablink.start(found(server, lon_lat_box(0, 0, 50, 50)), path)


def test_a_colleagues_copy_has_its_own_imagery_and_asks_before_connecting(server, path, tmp_path, monkeypatch):
    server.publish(1)
    server.publish(2)
    with terrablink.start(found(server), path) as project:
        project.save_as(tmp_path / "saved.blink")
    shutil.copytree(path, tmp_path / "copied.blink")
    monkeypatch.setenv("TERRABLINK_HOME", str(tmp_path / "colleague"))
    server.publish(3)
    server.requests.clear()
    server.bucket.forget_requests()
    with pytest.raises(WouldConnect):
        terrablink.update(tmp_path / "saved.blink")
    assert not (server.requests or server.bucket.requests)
    for copy in (tmp_path / "saved.blink", tmp_path / "copied.blink"):
        assert len(terrablink.update(copy, connect=True).dates) == 1
        with terrablink.open(copy) as project:
            assert all(file.startswith(str(copy)) for file in project.site().survey.files())
            assert project.watched_folders() == []
