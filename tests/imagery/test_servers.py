"""Every server here is on loopback, and every bucket's endpoint is that server."""

import json
import logging
import os
import pickle
import shutil
import sqlite3
import threading
import traceback
from contextlib import closing
from pathlib import Path
from unittest import mock

import pyogrio
import pytest

import scenes
import terrablink
from terrablink import Error
from terrablink.imagery import addresses, vectors
from terrablink.imagery.addresses import Address
from terrablink.imagery.raster import servers
from terrablink.imagery.raster.datasets import DatasetPool, find_mask_bands

SECRET, FRESH = "0pen5esame", "n3wT0ken"


@pytest.fixture
def image(tmp_path):
    return scenes.write(tmp_path / "bucket/a.tif", scenes.ground(300), tiled=True, blockxsize=64, blockysize=64)


def read(address, on_opening=lambda: None):
    with closing(DatasetPool()) as datasets, datasets.open(Address(address)) as dataset:
        on_opening()
        return dataset.read()


def holders(secret, *folders):
    files = (file for folder in folders for file in folder.rglob("*") if file.is_file())
    return [file.name for file in files if secret.encode() in file.read_bytes()]


@pytest.mark.parametrize("status", [429, 500, 503, 522])
def test_every_request_is_tried_again(bucket, image, status):
    bucket.refuse(status, times=2)
    assert (read(f"{bucket.address}/bucket/a.tif") == scenes.ground(300)).all()


@pytest.mark.parametrize("served", [1, 2])
def test_a_refusal_that_begins_while_a_file_is_being_opened_is_named(bucket, image, served):
    bucket.refuse(403, after=served)
    with pytest.raises(Error, match=r"a\.tif answered 403"):
        read(f"{bucket.address}/bucket/a.tif")


def test_asking_for_a_mask_band_makes_no_request_after_another_handle_is_closed(bucket, image):
    address = f"{bucket.address}/bucket/a.tif"
    with closing(DatasetPool()) as datasets, datasets.open(Address(address)) as dataset:
        read(address)
        bucket.forget_requests()
        assert not any(find_mask_bands(dataset))
        assert not bucket.requests


@pytest.mark.parametrize("midway", [False, True])
@pytest.mark.parametrize("status", [403, 404, 429, 503])
def test_giving_up_names_the_status_and_no_token_and_is_not_final(bucket, image, status, midway, caplog):
    caplog.set_level(logging.DEBUG)
    if not midway:
        bucket.refuse(status)
    address = f"{bucket.address}/bucket/a.tif?sig={SECRET}"
    with pytest.raises(Error, match=rf"a\.tif answered {status}") as raised:
        read(address, lambda: bucket.refuse(status))
    assert len(bucket.requests) <= 3 + 3 * 6  # to open it, and three reads of six tries
    assert SECRET not in "".join(traceback.format_exception(raised.value)) + caplog.text
    bucket.stop_refusing()
    assert read(address).any()


@pytest.mark.parametrize(
    ("given", "bare"),
    [
        ("https://host/a.tif?sig=1&se=2", "https://host/a.tif"),
        ("https://ana:p@ss@host:81/a.TIF?unheard-of=1", "https://host:81/a.TIF"),
        ("s3://bucket/a.tif", "s3://bucket/a.tif"),
        ("/what?/a.tif", "/what?/a.tif"),
    ],
)
def test_an_address_sheds_its_token(given, bare):
    assert Address(given).file == bare


def test_images_that_only_their_queries_tell_apart_stay_apart():
    one, two, renewed = (Address(f"https://host/get?scene={n}&token={t}") for n, t in ((1, "a"), (2, "a"), (1, "b")))
    assert one == renewed != two
    assert addresses.list_signed_addresses(one.file) == ["https://host/get?scene=1&token=b"]
    addresses.forget_tokens()
    with pytest.raises(Error, match="named by a query"):
        servers.gdal_paths(one)


def test_a_token_stays_within_its_host_and_top_folder(monkeypatch):
    Address("https://host/mine/a.tif?sig=1")
    monkeypatch.setenv(addresses.VARIABLE, "https://other/x?sig=2")
    assert "https://host/mine/b/c.tif?sig=1" in addresses.list_signed_addresses("https://host/mine/b/c.tif")
    for address in ("https://host/theirs/a.tif", "http://host/mine/a.tif", "https://other/xy/a.tif"):
        assert addresses.list_signed_addresses(address) == [address]


@pytest.mark.parametrize("given", ["gs://bucket/a.tif", "/vsicurl/https://host/a.tif", "https://[host/a.tif"])
def test_refusing_an_address_shows_no_token(tmp_path, given):
    with pytest.raises(Error) as raised:
        terrablink.detect([f"{given}?sig={SECRET}"], tmp_path / "p.blink")
    assert SECRET not in str(raised.value)


def test_tokens_reach_another_process_but_not_its_log():
    address = Address(f"https://host/a.tif?sig={SECRET}")
    parcel = pickle.loads(pickle.dumps(addresses.pack_tokens()))
    addresses.forget_tokens()
    parcel.unpack()
    assert addresses.list_signed_addresses(address.file) == [f"https://host/a.tif?sig={SECRET}"]
    assert SECRET not in repr(parcel)


@pytest.mark.parametrize("way", ["variable", "new date"])
def test_a_project_stores_no_token_and_takes_a_fresh_one(bucket, tmp_path, home, monkeypatch, way):
    images = scenes.save(tmp_path / "in", *(scenes.later(scenes.ground(100), seed) for seed in range(3)))
    path = tmp_path / "p.blink"
    bucket.refuse(403, unless=SECRET)
    *known, new = (f"{bucket.address}/in/{image.name}" for image in images)
    terrablink.detect([f"{address}?sig={SECRET}" for address in known], path).close()
    bucket.stop_refusing()
    bucket.refuse(403, unless=FRESH)
    with pytest.raises(Error, match=f"403.*{addresses.VARIABLE}"):
        terrablink.add(path, images[2])
    if way == "variable":
        monkeypatch.setenv(addresses.VARIABLE, f"{bucket.address}/in/?sig={FRESH}")
    with terrablink.add(path, new if way == "variable" else f"{new}?sig={FRESH}") as project:
        assert project.site().survey.files() == {*known, new}
    assert not holders(SECRET, tmp_path, home) + holders(FRESH, tmp_path, home)


@pytest.mark.parametrize("interrupted", [False, True])
def test_the_migration_strips_tokens_from_free_pages_too(tmp_path, interrupted):
    path = shutil.copytree(Path(__file__).parents[1] / "project/fixtures/format-1.blink", tmp_path / "old.blink")
    with closing(sqlite3.connect(path / "project.sqlite", isolation_level=None)) as db:
        db.execute("PRAGMA secure_delete = OFF")
        detection = json.loads(db.execute("SELECT value FROM meta WHERE key = 'detection'").fetchone()[0])
        for number, acquisition in enumerate(detection["survey"]["frames"]):
            for band in acquisition["pieces"][0]["bands"]:
                band["address"]["file"] = f"https://ana:{SECRET}@host/{number}.tif?sig={SECRET}"
        db.execute("UPDATE meta SET value = ? WHERE key = 'detection'", [json.dumps(detection).encode()])
        db.execute("INSERT INTO meta VALUES ('earlier', ?)", [SECRET * 50_000])
        db.execute("DELETE FROM meta WHERE key = 'earlier'")
    if interrupted:
        with mock.patch("terrablink.project.storage.database.Database._scrub"):
            terrablink.open(path).close()
    with terrablink.open(path) as project:
        assert "https://host/0.tif" in project.site().survey.files()
        assert len(project.labels()) == 3
        project.save_as(tmp_path / "copy.blink")
    assert not holders(SECRET, tmp_path)


@pytest.fixture
def no_aws_settings(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("AWS_", "CPL_AWS_"))]:
        monkeypatch.delenv(name)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))


@pytest.mark.usefixtures("no_aws_settings")
def test_no_configuration_leaves_a_metadata_address():
    for options in (servers.OFFLINE, servers.options("/vsis3/bucket/a.tif"), servers.options("/vsicurl/http://host")):
        assert options["CPL_AWS_EC2_API_ROOT_URL"] == "offline://"
    assert servers.options("/vsis3/bucket/a.tif")["AWS_NO_SIGN_REQUEST"] == "YES"


@pytest.mark.usefixtures("no_aws_settings")
@pytest.mark.parametrize("with_keys", [False, True])
def test_a_bucket_is_read_signed_only_if_there_are_credentials(bucket, image, monkeypatch, with_keys):
    monkeypatch.setenv("AWS_ENDPOINT_URL", bucket.address)
    if with_keys:
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "ana")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    options = servers.options("/vsis3/bucket/a.tif")
    assert bucket.address.endswith(options["AWS_S3_ENDPOINT"])
    assert (options["CPL_AWS_EC2_API_ROOT_URL"], options["AWS_VIRTUAL_HOSTING"]) == ("offline://", "FALSE")
    assert (read("s3://bucket/a.tif") == scenes.ground(300)).all()
    assert {"authorization" in request.headers for request in bucket.requests} == {with_keys}


def test_reading_vectors_leaves_the_callers_proxy_as_it_was(tmp_path):
    (tmp_path / "a.geojson").write_text('{"type": "Point", "coordinates": [1, 2]}')
    pyogrio.set_gdal_config_options({"GDAL_HTTP_PROXY": "theirs"})
    try:
        vectors.read_layers(tmp_path / "a.geojson")
        assert pyogrio.get_gdal_config_option("GDAL_HTTP_PROXY") == "theirs"
        assert pyogrio.get_gdal_config_option("GDAL_HTTPS_PROXY") is None
    finally:
        pyogrio.set_gdal_config_options({"GDAL_HTTP_PROXY": None})


def test_a_refusal_is_named_though_another_thread_met_it_and_has_yet_to_say_so(monkeypatch):
    monkeypatch.setattr(servers, "_LOG_WAIT_S", 60)  # the wait ends as soon as the other thread has spoken
    address = Address("http://127.0.0.1:9/shared-failure.tif")
    warning = f"HTTP error code on {address.file}: 403"
    telling = threading.Timer(0.05, logging.getLogger("rasterio._env").warning, [warning])
    servers.forget_status()
    telling.start()
    assert "answered 403" in str(servers.explain_failure(address, OSError("Read failed.")))
    telling.join()
