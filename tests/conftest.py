import os
import random
import secrets
import shutil
import threading
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import image_models
import range_server
import regions
import scenes
import stac_server
import terrablink
import villages
from terrablink.catalogue import client
from terrablink.imagery import addresses

os.environ["QT_QPA_PLATFORM"] = "offscreen"
settings.register_profile(
    "quick", max_examples=40, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("TERRABLINK_HOME", str(folder))
    return folder


@pytest.fixture(autouse=True)
def seeded_samples(monkeypatch):
    """A map's samples are drawn from a fresh seed, which would make a test pass or fail by chance."""
    seeds = random.Random(0)
    monkeypatch.setattr(secrets, "token_hex", lambda size=32: seeds.randbytes(size).hex())


@pytest.fixture(autouse=True)
def no_remembered_tokens():
    addresses.forget_tokens()


@pytest.fixture(autouse=True)
def no_leaked_threads():
    yield
    ours = ("detect", "tiles", "job", "closing")
    assert not [thread.name for thread in threading.enumerate() if thread.name.startswith(ours)]


@pytest.fixture(scope="session")
def real_data():
    """Public deliveries that may not be copied into the project."""
    if not (folder := os.environ.get("TERRABLINK_TEST_DATA")):
        pytest.skip("TERRABLINK_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def shadowed(tmp_path_factory):
    """A detected pair with many simulated shadows and three rare changes. Tests take copies."""
    folder = tmp_path_factory.mktemp("shadowed")
    terrablink.detect(scenes.save(folder, *scenes.shadowed_pair()), folder / "site.blink", analyst="ana").close()
    return folder / "site.blink"


@pytest.fixture
def copy_of(shadowed, tmp_path):
    return lambda name: shutil.copytree(shadowed, tmp_path / name)


@pytest.fixture
def project(copy_of):
    with terrablink.open(copy_of("site.blink"), analyst="ana") as opened:
        yield opened


@pytest.fixture(scope="session")
def three_countries(tmp_path_factory):
    """The path of a detected project with a site in each of `regions.PLACES`. Tests take copies."""
    folder = tmp_path_factory.mktemp("countries")
    terrablink.detect(regions.save_countries(folder), folder / "region.blink", analyst="ana").close()
    return folder / "region.blink"


@pytest.fixture
def countries(three_countries, tmp_path):
    with terrablink.open(shutil.copytree(three_countries, tmp_path / "region.blink"), analyst="ana") as opened:
        yield opened


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    return image_models.tiny(tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture
def hub(tiny_model, tmp_path):
    """The requests to a hub on loopback, which serves the folders in `tmp_path / "hub"`. It has the tiny model."""
    for name in ("tiny", "dinov2-small"):
        shutil.copytree(tiny_model, tmp_path / "hub" / name)
    with image_models.hub(tmp_path / "hub", tmp_path / "hub cache") as requests:
        yield requests


@pytest.fixture
def bucket(tmp_path):
    """A web server of the files in `tmp_path`."""
    with range_server.serving(tmp_path) as running:
        yield running


@pytest.fixture
def server(bucket, monkeypatch):
    """A catalogue of scenes that are in `bucket`."""
    monkeypatch.setattr(client, "FIRST_WAIT_S", 0)
    with stac_server.serving(bucket) as running:
        yield running


@pytest.fixture(scope="session")
def taught_village(tmp_path_factory):
    """The path of a project whose map proposes 14 simulated roofs. Tests take copies."""
    return villages.detect(tmp_path_factory.mktemp("village"))


@pytest.fixture
def village(taught_village, tmp_path):
    with terrablink.open(shutil.copytree(taught_village, tmp_path / "village.blink"), analyst="ana") as opened:
        yield opened
