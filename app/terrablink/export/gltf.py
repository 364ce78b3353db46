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
from terrablink.export.cue_records import CueRecord, read_records
from terrablink.export.pictures import ColourImagery, PictureFrame, open_pictures, paint
from terrablink.formats.text import parse_colour
from terrablink.imagery import vectors
from terrablink.project import Project, Site, SiteMaps
from terrablink.view.terrain import Terrain

_TEXTURE_PX = 2048
_MAX_TEXTURE_ZOOM = 4
_MAX_CELLS = 256
_MAP_OPACITY = 0.4
_PIN_HEIGHT, _PIN_RADIUS, _LIFT = 1 / 30, 1 / 200, 1 / 1000  # as shares of the scene's longer side
_SRGB_GAMMA = 2.2  # glTF's plain colours are linear
_UNLIT = "KHR_materials_unlit"
_FINDING_FIELDS = ("id", "rank", "note", "before", "after", "lon", "lat", "area_m2", "area_px")


class _Part(NamedTuple):
    """One mesh of the scene, with what the file says about it."""

    name: str
    actor: Any
    extras: dict[str, object]


def write_gltf(project: Project, path: Path, site: Site) -> None:
    with open_pictures(site) as pictures:
        terrain = Terrain.read(pictures.reader.stack, site.survey)
        ground = _make_ground(project.maps().at(site.name), terrain, pictures)
    groups: dict[str, list[CueRecord]] = defaultdict(list)
    for record in read_records(project, findings_only=True):
        if record.fields.site == site.name:
            groups[record.fields.group].append(record)
    parts = [ground, *(_make_findings(name, records, terrain) for name, records in groups.items())]
    path.write_text(json.dumps(_to_gltf(parts)), "utf-8")


def _make_ground(maps: SiteMaps, terrain: Terrain, pictures: ColourImagery) -> _Part:
    grid = terrain.grid
    frame = PictureFrame.of(grid, grid.box, min(_TEXTURE_PX, _MAX_TEXTURE_ZOOM * max(grid.box.shape)))
    acquisition = pictures.choose_later_acquisition(maps.survey.acquisitions[1:], None if maps.is_empty else maps)
    picture = pictures.render(acquisition, frame)
    if not maps.is_empty:
        numbers = frame.warp(frame.read_map(maps).to_classes(maps.period()), 0)
        for number, group in enumerate(maps.groups, 1):
            paint(picture, numbers == number, group.colour, _MAP_OPACITY, line_px=1)
    actor = _make_actor(_make_surface(terrain, frame))
    actor.SetTexture(texture := pyvista.Texture(picture))
    texture.SetColorModeToDirectScalars()
    texture.repeat = False
    texture.interpolate = True
    centre = [float(value) for value in grid.to_xy(grid.width / 2, grid.height / 2)]
    return _Part("Ground", actor, {"image": acquisition.title, "crs": grid.crs, "centre": centre})


def _make_surface(terrain: Terrain, frame: PictureFrame) -> pyvista.PolyData:
    cells = 1 if terrain.flat else min(_MAX_CELLS, max(terrain.nodes.shape))
    cols, rows = terrain.grid.lattice(cells + 1)
    points = _turn_y_up(terrain.to_world(cols, rows)).reshape(-1, 3)
    vertex = np.arange(len(points)).reshape(cols.shape)
    quads = np.stack([vertex[:-1, :-1], vertex[1:, :-1], vertex[1:, 1:], vertex[:-1, 1:]], axis=-1).reshape(-1, 4)
    mirrored = np.linalg.det(terrain.matrix) > 0  # its faces would look down
    mesh = pyvista.PolyData.from_regular_faces(points, quads[:, ::-1] if mirrored else quads, deep=True)
    across, down = np.reshape(frame.from_grid[:6], (2, 3)) @ [cols.ravel(), rows.ravel(), np.ones(cols.size)]
    # The exporter stores the picture bottom row first.
    mesh.active_texture_coordinates = np.c_[across / frame.width, 1 - down / frame.height].astype(np.float32)
    return mesh


def _make_findings(group: str, records: list[CueRecord], terrain: Terrain) -> _Part:
    """A pin on each, and its outline just above the ground."""
    grid, side = terrain.grid, float(terrain.extent.max())
    peaks = terrain.to_world(*grid.to_pixel(*np.transpose([(record.fields.x, record.fields.y) for record in records])))
    height = _PIN_HEIGHT * side
    pin = pyvista.Cone(center=(0, height / 2, 0), direction=(0, -1, 0), height=height, radius=_PIN_RADIUS * side)
    pins = pyvista.PolyData(_turn_y_up(peaks)).glyph(geom=pin, orient=False, scale=False)
    outlines = vectors.to_pixels(np.array([record.outline for record in records], object), grid.crs, grid)
    rings = shapely.get_rings(shapely.get_parts(shapely.segmentize(outlines, terrain.spacing_px or side)))
    corners, ring_of = shapely.get_coordinates(rings, return_index=True)
    starts = np.flatnonzero(ring_of[1:] == ring_of[:-1])
    lifted = terrain.to_world(*corners.T) + np.array([0, 0, _LIFT * side])
    lines = pyvista.PolyData(_turn_y_up(lifted), lines=np.c_[np.full_like(starts, 2), starts, starts + 1].ravel())
    mesh = pins.append_polydata(lines)
    mesh.clear_data()
    actor = _make_actor(mesh)
    actor.GetProperty().SetColor(*((byte / 255) ** _SRGB_GAMMA for byte in parse_colour(records[0].colour)))
    return _Part(
        group, actor, {"findings": [{key: getattr(one.fields, key) for key in _FINDING_FIELDS} for one in records]}
    )


def _turn_y_up(world: Array) -> Array:
    east, north, up = np.moveaxis(world, -1, 0)
    return np.stack([east, up, -north], axis=-1).astype(np.float32)


def _make_actor(mesh: pyvista.PolyData) -> Any:
    actor, mapper = vtkActor(), vtkPolyDataMapper()
    mapper.SetInputData(mesh)
    actor.SetMapper(mapper)
    return actor


def _to_gltf(parts: list[_Part]) -> dict[str, Any]:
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
