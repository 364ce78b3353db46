import os
import subprocess
import sys

import numpy as np
import pytest
from affine import Affine
from PIL import Image

import scenes
import terrablink
from scenes import command


def test_detect_info_and_export_load_neither_qt_nor_vtk(tmp_path):
    scenes.save(tmp_path / "in", *scenes.pair())
    script = (
        "import sys; from terrablink.cli import commands\n"
        "for words in ('detect in -o p.blink', 'info p.blink', 'export p.blink r.html'):\n"
        "    commands(words.split(), standalone_mode=False)\n"
        "assert not {'PySide6', 'vtkmodules'} & sys.modules.keys()"
    )
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "2024-02-15  file name" in result.stdout
    assert sorted(path.name for path in (tmp_path / "in").iterdir()) == ["2024-01-15.tif", "2024-02-15.tif"]


def truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    return path


def damaged_inside(path):
    data = bytearray(scenes.write(path, scenes.ground(), compress="deflate").read_bytes())
    data[100_000:140_000] = bytes(40_000)
    path.write_bytes(data)
    return path


def huge(path):
    path.write_text(
        '<VRTDataset rasterXSize="2000000" rasterYSize="2000000"><VRTRasterBand dataType="Byte"/></VRTDataset>'
    )
    return path


FAR = {**scenes.UTM, "transform": scenes.UTM["transform"] @ Affine.translation(900, 0)}
BAD = {
    "does not exist": lambda folder: folder / "bad.tif",
    "truncated or damaged": lambda folder: truncate(scenes.write(folder / "bad.tif", scenes.ground())),
    "is truncated or damaged": lambda folder: damaged_inside(folder / "bad.tif"),
    "shorter than its header": lambda folder: truncate(
        scenes.write(folder / "bad.img", scenes.ground(), driver="ENVI")
    ),
    "damaged": lambda folder: truncate(
        scenes.write(folder / "bad.jpg", scenes.ground()[:3] / 30, "uint8", driver="JPEG")
    ),
    "does not overlap": lambda folder: scenes.write(folder / "bad.tif", scenes.ground(), place=FAR),
    "no valid pixel": lambda folder: scenes.write(folder / "bad.tif", scenes.ground() * 0),
    "georeferenced": lambda folder: scenes.write(folder / "bad.tif", scenes.ground(), place={}),
    "past the limit": lambda folder: huge(folder / "bad.vrt"),
    "not an archive": lambda folder: huge(folder / "bad.zip"),
    "holds no imagery": lambda folder: (folder / "bad").mkdir() or folder / "bad",
}


@pytest.mark.parametrize("cause", BAD)
def test_bad_input_names_the_file_and_the_cause_and_leaves_nothing(tmp_path, cause):
    with pytest.raises(terrablink.Error, match=f"bad.*{cause}"):
        terrablink.detect(
            [scenes.write(tmp_path / "good.tif", scenes.ground()), BAD[cause](tmp_path)], tmp_path / "p.blink"
        )
    assert not (tmp_path / "p.blink").exists()


@pytest.mark.parametrize("words", [["info", "gone.tif"], ["export", "gone.blink", "x.csv"], ["view", "gone.tif"]])
def test_a_refusal_is_one_line(tmp_path, words):
    result = command(*words, cwd=tmp_path)
    assert (result.returncode, result.stderr.count("\n"), "gone." in result.stderr) == (1, 1, True)


def test_a_screenshot_needs_no_display(tmp_path):
    bare = {key: value for key, value in os.environ.items() if "DISPLAY" not in key and key != "QT_QPA_PLATFORM"}
    result = command("view", "--screenshot", tmp_path / "s.png", env=bare)
    assert result.returncode == 0, result.stderr
    assert np.asarray(Image.open(tmp_path / "s.png"))[250:550, 500:850].std() > 20


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
@pytest.mark.parametrize(
    ("variables", "advice"),
    [
        ({}, "no display"),
        ({"QT_QPA_PLATFORM": "no-such-platform"}, "cannot be reached"),
        ({"QT_QPA_PLATFORM": "offscreen", "VTK_DEFAULT_OPENGL_WINDOW": "vtkNoSuchWindow"}, "OpenGL 3.2"),
    ],
)
def test_what_the_viewer_lacks_is_said_without_an_abort(variables, advice):
    bare = {key: value for key, value in os.environ.items() if "DISPLAY" not in key and key != "QT_QPA_PLATFORM"}
    result = command(env=bare | variables, timeout=60)
    assert (result.returncode, advice in result.stderr) == (1, True), result.stderr
