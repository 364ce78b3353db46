"""Every catalogue here is on loopback."""

import json
import pickle
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from datetime import date
from pathlib import Path

import numpy as np
import pytest
import shapely

import scenes
import terrablink
from stac_server import AREA, COLLECTION, lon_lat_box
from terrablink import Error, Search, catalogue
from terrablink.catalogue import areas


def months(results):
    return [scene.when.month for scene in results.scenes]


def test_every_page_is_read_and_every_condition_checked_though_the_server_ignores_them(server):
    for month in range(1, 7):
        server.publish(month, cloud=80 if month == 3 else 5)
    server.items[3]["geometry"] = shapely.geometry.mapping(lon_lat_box(900, 900, 999, 999))
    server.refusal = lambda request: server.requests.count(request.path) == 1 and 503
    search = Search.of(server.address, COLLECTION, AREA, dates="2024-02/..", max_cloud=50)
    assert not server.requests
    results = terrablink.find(search)
    assert (months(results), results.too_cloudy) == ([2, 5, 6], 1)
    assert [one.key for one in results.scenes[0].downloads] == [*scenes.BANDS, "scl"]
    assert not server.bucket.requests
    assert pickle.loads(pickle.dumps(results)) == results
    assert catalogue.preview(search, results.scenes[0]) == b"picture"


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"collection": "simulatd"}, "no collection 'simulatd'. It has simulated"),
        ({"dates": "1999"}, "no scene of that area on those dates"),
        ({"max_cloud": 0}, "1 have more"),
        ({"bands": "red,swir1"}, "no band 'swir1'"),
        ({"dates": "June"}, "not a range of dates"),
        ({"dates": "2024-02-30"}, "not a range of dates"),
        ({"dates": "2024/2023"}, "end before they begin"),
        ({"max_cloud": 101}, "percentage"),
        ({"catalogue": "earth"}, "not a catalogue"),
        ({"area": shapely.Point(1, 2)}, "no polygon"),
        ({"area": shapely.box(440_000, 4_000_000, 441_000, 4_001_000)}, "not lie on the Earth"),
    ],
)
def test_a_search_that_finds_nothing_says_why(server, asked, message):
    server.publish(1)
    with pytest.raises(Error, match=message):
        terrablink.find(Search.of(**{"catalogue": server.address, "collection": COLLECTION, "area": AREA} | asked))


@pytest.mark.parametrize(("status", "message"), [(503, "Try again later"), (403, "token"), (200, "as a STAC API")])
def test_a_failing_catalogue_is_named_without_its_token(server, status, message):
    server.refusal = lambda _: status
    with pytest.raises(Error, match=message) as raised:
        terrablink.find(Search.of(f"{server.address}?token=hush", COLLECTION, AREA))
    assert server.address in str(raised.value)
    assert "hush" not in str(raised.value)
    assert "hush" in server.requests[0]


def test_a_relative_address_is_on_the_catalogues_host(server):
    server.publish(1)
    server.items[0]["assets"] = {"vv": {"href": "/bucket/vv.tif"}}
    (scene,) = terrablink.find(Search.of(server.address, COLLECTION, AREA)).scenes
    assert scene.downloads[0].href == f"http://127.0.0.1:{server.server_port}/bucket/vv.tif"


def test_a_catalogue_cannot_point_at_local_files(server):
    server.publish(1, root=(server.folder / "bucket").as_uri())
    with pytest.raises(Error, match="on a server"):
        terrablink.find(Search.of(server.address, COLLECTION, AREA))


def test_names_and_dates_are_understood_without_connecting():
    search = Search.of("Earth Search", "sentinel-2-l2a", AREA, dates="2023/2024-02")
    assert search.catalogue == catalogue.CATALOGUES[0].address
    assert (search.first, search.last) == (date(2023, 1, 1), date(2024, 2, 29))


@pytest.mark.parametrize("position", ["35.9, -106.3", "16.8 S 179.999 E"])
def test_a_circle_has_its_area_even_across_the_antimeridian(position):
    circle = catalogue.area_around(position, "2 km")
    assert abs(areas.EARTH.geometry_area_perimeter(circle)[0]) == pytest.approx(np.pi * 2000**2, rel=0.01)
    assert areas.sides_m(circle) == pytest.approx((4000, 4000), rel=0.01)


def test_the_command_only_lists_without_a_project(server, tmp_path):
    server.publish(1, cloud=12)
    centre = f"{AREA.centroid.y}, {AREA.centroid.x}"
    result = scenes.command("search", server.address, "--collection", COLLECTION, "--at", centre, "--radius", "300m")
    assert all(part in result.stdout for part in ("2024-01-15", "12%", "small.jpg", "MB to fetch")), result.stderr
    assert not server.bucket.requests


@pytest.fixture
def rustac(server, tmp_path):
    if not (program := shutil.which("rustac", path=Path(sys.executable).parent) or shutil.which("rustac")):
        pytest.skip("rustac is not installed")
    for month in range(1, 6):
        server.publish(month, changed=month > 3, cloud=90 if month == 3 else 1)
    (items := tmp_path / "items.json").write_text(json.dumps({"type": "FeatureCollection", "features": server.items}))
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    with subprocess.Popen([program, "serve", items, "--create-collections", "-a", f"127.0.0.1:{port}"]) as process:
        try:
            for _ in range(200):
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def test_a_real_stac_server_leads_to_the_change(rustac, tmp_path, monkeypatch):
    monkeypatch.setattr("terrablink.catalogue.client.PAGE_ITEMS", 2)
    assert list(catalogue.collections(rustac)) == [COLLECTION]
    with pytest.raises(Error, match="no collection"):
        terrablink.find(Search.of(rustac, "other", AREA))
    results = terrablink.find(Search.of(rustac, COLLECTION, AREA, dates="2024-02-15/..", max_cloud=50))
    assert months(results) == [2, 4, 5]
    with terrablink.start(results, tmp_path / "site.blink") as project:
        assert scenes.near(project.queue(1)[0])
