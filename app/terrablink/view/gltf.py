"""The draped scene with its maps and findings, as one glTF 2.0 file. Nothing is rendered, so it needs no display.

Units are metres from the scene's centre and its lowest ground: x is east, y is up and z is south.
"""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyvista
import shapely
from vtkmodules.vtkIOExport import vtkGLTFExporter
from vtkmodules.vtkRenderingCore import vtkActor, vtkPolyDataMapper, vtkRenderer
from vtkmodules.vtkRenderingOpenGL2 import vtkGenericOpenGLRenderWindow

from terrablink.arrays import Array
from terrablink.export.listing import CueRecord, entries
from terrablink.export.pictures import PictureFrame, paint, pictures_of
from terrablink.imagery import vectors
from terrablink.imagery.raster.stack import Stack
from terrablink.project import Project
from terrablink.view.terrain import Terrain

_TEXTURE_PX = 2048
_MAX_TEXTURE_ZOOM = 4
_MAX_CELLS = 256
_MAP_OPACITY = 0.4
_PIN_HEIGHT, _PIN_RADIUS, _LIFT = 1 / 30, 1 / 200, 1 / 1000  # as shares of the scene's longer side
_SRGB_GAMMA = 2.2  # glTF's plain colours are linear
_UNLIT = "KHR_materials_unlit"
_TOLD = ("id", "rank", "note", "before", "after", "lon", "lat", "area_m2", "area_px")


class _Part(NamedTuple):
    name: str
    actor: Any
    extras: dict[str, object]


def write(project: Project, path: Path) -> None:
    project.require_imagery()
    with Stack(project.survey.grid) as stack:
        terrain = Terrain.read(stack, project.survey)
    groups: dict[str, list[CueRecord]] = defaultdict(list)
    for entry in entries(project, findings_only=True):
        groups[entry.fields.group].append(entry)
    parts = [_ground(project, terrain), *(_findings(name, listed, terrain) for name, listed in groups.items())]
    path.write_text(json.dumps(_document(parts)), "utf-8")


def _ground(project: Project, terrain: Terrain) -> _Part:
    grid, maps = terrain.grid, project.maps()
    sheet = PictureFrame.of(grid, grid.box, min(_TEXTURE_PX, _MAX_TEXTURE_ZOOM * max(grid.box.shape)))
    with pictures_of(project) as pictures:
        acquisition = pictures.later_acquisition(project.survey.acquisitions[1:], None if maps.empty else maps)
        picture = pictures.picture(acquisition, sheet)
    if not maps.empty:
        numbers = sheet.laid(sheet.piece(maps).classes(maps.period()), 0)
        for number, group in enumerate(maps.groups, 1):
            paint(picture, numbers == number, group.colour, _MAP_OPACITY, line_px=1)
    actor = _actor(_surface(terrain, sheet))
    actor.SetTexture(texture := pyvista.Texture(picture))
    texture.SetColorModeToDirectScalars()
    texture.repeat = False
    texture.interpolate = True
    centre = [float(value) for value in grid.to_xy(grid.width / 2, grid.height / 2)]
    return _Part("Ground", actor, {"image": acquisition.title, "crs": grid.crs, "centre": centre})


def _surface(terrain: Terrain, sheet: PictureFrame) -> pyvista.PolyData:
    cells = 1 if terrain.flat else min(_MAX_CELLS, max(terrain.nodes.shape))
    cols, rows = terrain.grid.lattice(cells + 1)
    points = _y_up(terrain.to_world(cols, rows)).reshape(-1, 3)
    vertex = np.arange(len(points)).reshape(cols.shape)
    quads = np.stack([vertex[:-1, :-1], vertex[1:, :-1], vertex[1:, 1:], vertex[:-1, 1:]], axis=-1).reshape(-1, 4)
    mirrored = np.linalg.det(terrain.matrix) > 0  # its faces would look down
    mesh = pyvista.PolyData.from_regular_faces(points, quads[:, ::-1] if mirrored else quads, deep=True)
    across, down = np.reshape(sheet.from_grid[:6], (2, 3)) @ [cols.ravel(), rows.ravel(), np.ones(cols.size)]
    # The exporter stores the picture bottom row first.
    mesh.active_texture_coordinates = np.c_[across / sheet.width, 1 - down / sheet.height].astype(np.float32)
    return mesh


def _findings(group: str, listed: list[CueRecord], terrain: Terrain) -> _Part:
    """A pin on each, and its outline just above the ground."""
    grid, side = terrain.grid, float(terrain.extent.max())
    peaks = terrain.to_world(*grid.to_pixel(*np.transpose([(entry.fields.x, entry.fields.y) for entry in listed])))
    height = _PIN_HEIGHT * side
    pin = pyvista.Cone(center=(0, height / 2, 0), direction=(0, -1, 0), height=height, radius=_PIN_RADIUS * side)
    pins = pyvista.PolyData(_y_up(peaks)).glyph(geom=pin, orient=False, scale=False)
    outlines = vectors.to_pixels(np.array([entry.outline for entry in listed], object), grid.crs, grid)
    rings = shapely.get_rings(shapely.get_parts(shapely.segmentize(outlines, terrain.spacing_px or side)))
    corners, ring_of = shapely.get_coordinates(rings, return_index=True)
    starts = np.flatnonzero(ring_of[1:] == ring_of[:-1])
    lifted = terrain.to_world(*corners.T) + np.array([0, 0, _LIFT * side])
    lines = pyvista.PolyData(_y_up(lifted), lines=np.c_[np.full_like(starts, 2), starts, starts + 1].ravel())
    mesh = pins.append_polydata(lines)
    mesh.clear_data()
    actor = _actor(mesh)
    actor.GetProperty().SetColor(*((byte / 255) ** _SRGB_GAMMA for byte in bytes.fromhex(listed[0].colour[1:])))
    return _Part(group, actor, {"findings": [{key: getattr(one.fields, key) for key in _TOLD} for one in listed]})


def _y_up(world: Array) -> Array:
    east, north, up = np.moveaxis(world, -1, 0)
    return np.stack([east, up, -north], axis=-1).astype(np.float32)


def _actor(mesh: pyvista.PolyData) -> Any:
    actor, mapper = vtkActor(), vtkPolyDataMapper()
    mapper.SetInputData(mesh)
    actor.SetMapper(mapper)
    return actor


def _document(parts: list[_Part]) -> dict[str, Any]:
    """By the exporter behind pyvista's `export_gltf`. A `Plotter` would look for a display."""
    renderer, window, exporter = vtkRenderer(), vtkGenericOpenGLRenderWindow(), vtkGLTFExporter()
    for part in parts:
        renderer.AddActor(part.actor)
    camera = renderer.GetActiveCamera()
    camera.SetPosition(0, 1, 1)  # from the south, half way up
    renderer.ResetCamera()
    window.AddRenderer(renderer)
    exporter.SetRenderWindow(window)
    exporter.InlineDataOn()
    document = json.loads(exporter.WriteToString())
    for part, node in zip(parts, (node for node in document["nodes"] if "mesh" in node), strict=True):
        node.update(name=part.name, extras=part.extras)
        first, *others = document["meshes"][node["mesh"]]["primitives"]
        for primitive in others:  # the exporter colours only the first
            primitive["material"] = first["material"]
    document["extensionsUsed"] = [*document.get("extensionsUsed", []), _UNLIT]
    document["materials"][0]["extensions"] = {_UNLIT: {}}  # the ground's, whose image has the sun's light already
    return document
