"""An export never costs the user a file."""

import pickle
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager

import numpy as np
import pyogrio
import pytest
import rasterio
import rasterio.shutil
import shapely

import scenes
import terrablink
from terrablink import Error
from terrablink.errors import WouldOverwrite
from terrablink.export import FORMATS, export
from terrablink.imagery.survey import read_survey

every_format = pytest.mark.parametrize("suffix", [known.suffixes[0] for known in FORMATS.built_ins.values()])


@pytest.fixture
def labelled(project):
    project.label(project.queue(1)[0].id, "roof", "important")
    return project


@contextmanager
def room_for(size):
    """No file can grow beyond this many bytes."""
    resource = pytest.importorskip("resource")
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def own_layer(path, layer="parcels", crs=scenes.UTM["crs"]):
    parcel, columns = shapely.to_wkb([shapely.box(0, 0, 1, 1)]), [np.array(["north"], object)] * 2
    pyogrio.raw.write(path, parcel, columns, ["id", "note"], layer=layer, geometry_type="Polygon", crs=crs)
    return path


def column(path, layer, name):
    return pyogrio.raw.read(path, layer=layer, columns=[name])[3][0].tolist()


@every_format
def test_only_an_unedited_export_is_replaced_unasked(labelled, tmp_path, suffix):
    (path := tmp_path / f"out{suffix}").write_bytes(b"mine")
    with pytest.raises(WouldOverwrite, match="--overwrite") as refusal:
        export(labelled, path)
    assert path.read_bytes() == b"mine"
    assert type(pickle.loads(pickle.dumps(refusal.value))) is WouldOverwrite
    export(labelled, path, overwrite=True)
    export(labelled, path)
    if suffix == ".gpkg":
        with closing(sqlite3.connect(path)) as db:
            db.execute("ALTER TABLE cues ADD COLUMN mine TEXT")
    else:
        path.write_bytes(path.read_bytes() + b"\n")
    with pytest.raises(WouldOverwrite):
        export(labelled, path)


def test_another_project_replaces_a_score_but_no_labels(labelled, tmp_path):
    for name in ("out.tif", "out.csv"):
        export(labelled, tmp_path / name)
    with terrablink.detect(scenes.save(tmp_path / "other", *scenes.pair()), tmp_path / "other.blink") as other:
        export(other, tmp_path / "out.tif")
        with pytest.raises(WouldOverwrite):
            export(other, tmp_path / "out.csv")


def test_a_read_only_project_knows_its_export_again(labelled, tmp_path, monkeypatch):
    def refuse(*_):
        raise Error("It is read-only.")

    monkeypatch.setattr(terrablink.Project, "set_memo", refuse)
    for _ in range(2):
        export(labelled, tmp_path / "out.csv")
    assert "roof" in (tmp_path / "out.csv").read_text("utf-8")


@every_format
@pytest.mark.parametrize("share", [0.02, 0.5, 0.97, 0.99999])
def test_a_full_disk_leaves_the_earlier_export_whole(labelled, tmp_path, suffix, share):
    export(labelled, path := tmp_path / f"out{suffix}")
    earlier, files = path.read_bytes(), set(tmp_path.iterdir())
    labelled.label(labelled.queue(1)[0].id, "another roof", "important")
    with room_for(int(share * len(earlier))), pytest.raises(Error, match=rf"out\{suffix} cannot be written.*space"):
        export(labelled, path)
    assert path.read_bytes() == earlier
    assert set(tmp_path.iterdir()) == files


def test_the_imagery_and_the_project_are_never_replaced(tmp_path):
    before, after = scenes.save(tmp_path, *scenes.pair(100, at=(50, 50)))
    rasterio.shutil.copy(after, after.with_suffix(".vrt"), driver="VRT")
    (link := tmp_path / "link.csv").symlink_to(before)
    with terrablink.detect([before, after.with_suffix(".vrt")], tmp_path / "p.blink") as project:
        for path in (before, after, link, *project.site().score_maps().values()):
            content = path.read_bytes()
            with pytest.raises(Error, match=r"own images|inside the project"):
                export(project, path, overwrite=True)
            assert path.read_bytes() == content


def test_a_geopackage_keeps_all_else_even_while_it_is_open(labelled, tmp_path):
    path = own_layer(own_layer(tmp_path / "site.gpkg"), "Cues")
    with closing(sqlite3.connect(path, isolation_level=None)) as gis:
        gis.executescript("PRAGMA journal_mode = WAL; CREATE TABLE styles (qml); INSERT INTO styles VALUES ('red')")
        with pytest.raises(WouldOverwrite, match="layer cues"):
            export(labelled, path)
        export(labelled, path, overwrite=True)
        gis.execute("INSERT INTO styles VALUES ('blue')")
        labelled.label(labelled.queue(1)[0].id, "roof")
        export(labelled, path)
        assert gis.execute("SELECT qml FROM styles").fetchall() == [("red",), ("blue",)]
        assert gis.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    assert (column(path, "parcels", "id"), column(path, "cues", "group").count("roof")) == (["north"], 2)
    roof = labelled.findings()[0]
    nearby = pyogrio.raw.read(path, layer="cues", columns=["id"], bbox=labelled.outline(roof.id).bounds)
    assert roof.id in nearby[3][0]
    assert labelled.import_labels(path).passed_over == [("layer parcels", "it is not an export of cues")]


def test_a_geopackage_that_cannot_grow_is_left_as_it_was(labelled, tmp_path):
    export(labelled, tmp_path / "alone.gpkg")
    earlier = (path := own_layer(tmp_path / "site.gpkg")).read_bytes()
    with room_for((tmp_path / "alone.gpkg").stat().st_size + 4096), pytest.raises(Error, match="cannot be written"):
        export(labelled, path)
    assert (pyogrio.list_layers(path)[:, 0].tolist(), path.read_bytes()) == (["parcels"], earlier)


def test_a_layer_keeps_its_own_crs_beside_another_of_the_same_number(tmp_path):
    place = {**scenes.UTM, "crs": "+proj=tmerc +lon_0=-75.3 +x_0=500000 +ellps=WGS84"}
    path = own_layer(tmp_path / "site.gpkg", crs="+proj=tmerc +lon_0=12.3 +ellps=WGS84")
    with terrablink.detect(scenes.save(tmp_path, *scenes.pair(), place=place), tmp_path / "p.blink") as project:
        export(project, path)
    assert "-75.3" in pyogrio.read_info(path, layer="cues")["crs"]
    assert "12.3" in pyogrio.read_info(path, layer="parcels")["crs"]


def test_a_geopackage_of_tiles_takes_the_layer_too(labelled, tmp_path):
    path = scenes.write(tmp_path / "site.gpkg", np.full((64, 64), 7), "uint8", driver="GPKG")
    export(labelled, path)
    assert "roof" in column(path, "cues", "group")
    with rasterio.open(path) as tiles:
        assert tiles.read(1)[0, 0] == 7


@pytest.mark.parametrize("tagged", [True, False], ids=["tagged", "as version 0.1 wrote it"])
@pytest.mark.parametrize("name", ["score.tif", "2024-03-15.tif", "dem.tiff"])
def test_an_exported_score_is_not_a_date(project, shadowed, tmp_path, name, tagged):
    (folder := tmp_path / "images").mkdir()
    for image in shadowed.parent.glob("*.tif"):
        shutil.copy(image, folder)
    export(project, folder / name)
    if not tagged:
        with rasterio.open(folder / name) as file:
            score = file.read()
        scenes.write(folder / name, score, "float32", ["2024-02-15"], driver="COG", nodata=np.nan)
    survey = read_survey([folder])
    assert (len(survey.acquisitions), survey.dem) == (2, None)
    assert f"{name} is a file that Terrablink exported, and is left out." in survey.notes


def test_a_float_cog_of_the_ground_is_no_score(tmp_path):
    planes = [scenes.ground(64)[:1] / 1e4] * 2
    images = scenes.save(tmp_path, *planes, dtype="float32", names=["red"], driver="COG", nodata=np.nan)
    assert len(read_survey(images).acquisitions) == 2


def test_saved_groups_replace_only_saved_groups_unless_told(project, tmp_path):
    (path := tmp_path / "mine.json").write_text('{"kind": "mine"}')
    with pytest.raises(WouldOverwrite):
        project.save_groups(path)
    assert path.read_text() == '{"kind": "mine"}'
    project.save_groups(path, overwrite=True)
    project.label(project.queue(1)[0].id, "roofs")
    project.save_groups(path)
    assert "roofs" in path.read_text()


def test_the_package_and_the_commands_load_no_writer():
    heavy = "{'pyogrio', 'jinja2', 'PIL', 'rasterio', 'numpy'}"
    code = f"import sys, terrablink.export, terrablink.cli; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_commands_help_names_every_built_in_format():
    suffixes = ",".join(known.suffixes[0].removeprefix(".") for known in FORMATS.built_ins.values())
    assert f"OUT.{{{suffixes}}}" in scenes.command("export", "--help").stdout
