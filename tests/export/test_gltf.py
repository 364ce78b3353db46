"""The 3D scene, read back from its buffers."""

import base64
import io
import json

import numpy as np
import pytest
from PIL import Image

import scenes
import terrablink

ROOF = "tôit <&>"


def test_gltf_drapes_the_later_image_and_pins_the_findings(tmp_path):
    images = scenes.save(tmp_path, *scenes.pair(100, at=(20, 70), side=9))
    dem = scenes.write(tmp_path / "heights.tif", np.tile(2.0 * np.arange(100), (1, 100, 1)), "float32")
    with terrablink.detect(images, tmp_path / "p.blink", dem=dem) as project:
        project.label((cue := project.queue(1)[0]).id, ROOF)
        project.edit_group(ROOF, colour="#ff00ff")
    assert not scenes.command("export", tmp_path / "p.blink", tmp_path / "out.gltf").stderr
    scene = json.loads((tmp_path / "out.gltf").read_bytes())

    def content(view):
        return base64.b64decode(scene["buffers"][scene["bufferViews"][view]["buffer"]]["uri"].partition(",")[2])

    def attribute(node, name, width):
        accessor = scene["accessors"][scene["meshes"][node["mesh"]]["primitives"][0]["attributes"][name]]
        return np.frombuffer(content(accessor["bufferView"]), np.float32).reshape(-1, width)

    ground, roof = (node for node in scene["nodes"] if "mesh" in node)
    assert (roof["name"], roof["extras"]["findings"][0]["id"]) == (ROOF, cue.id)
    points, place = attribute(ground, "POSITION", 3), np.array([205, 140, -295])  # east, up and south, in metres
    assert np.ptp(points, axis=0) == pytest.approx([1000, 198, 1000], abs=10)
    assert np.linalg.norm(attribute(roof, "POSITION", 3) - place, axis=1).max() < 110
    texture = Image.open(io.BytesIO(content(scene["images"][0]["bufferView"])))
    nearest = np.linalg.norm(points - place, axis=1).argmin()
    red, green, blue = texture.getpixel(tuple(map(int, attribute(ground, "TEXCOORD_0", 2)[nearest] * texture.size)))[:3]
    assert min(red, blue) > green + 40
