"""Drawing textured tiles off screen with VTK."""

from collections import OrderedDict
from collections.abc import Sequence

import numpy as np
from vtkmodules import vtkRenderingOpenGL2
from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkImageData, vtkPolyData
from vtkmodules.vtkCommonTransforms import vtkTransform
from vtkmodules.vtkRenderingCore import vtkActor, vtkPolyDataMapper, vtkRenderer, vtkRenderWindow, vtkTexture

from terrablink.arrays import Array
from terrablink.imagery.grid import Grid
from terrablink.view.camera import FIELD_OF_VIEW, Camera
from terrablink.view.quadtree import SIDE, Tile
from terrablink.view.style import BACKGROUND
from terrablink.view.terrain import Terrain

_SPARE_MESHES = 100
_SPARE_TEXTURES = 200
_MOST_CELLS = 32


def render_window(backend: str = "") -> vtkRenderWindow:
    """`backend` names a class of window; empty is the platform's own."""
    window = getattr(vtkRenderingOpenGL2, backend)() if backend else vtkRenderWindow()
    window.SetOffScreenRendering(True)
    window.SetMultiSamples(0)
    window.SwapBuffersOff()
    return window


def tile_mesh(terrain: Terrain, tile: Tile) -> tuple[vtkPolyData, Array]:
    """The mesh, and its origin: points are relative to it, since float32 cannot hold map coordinates."""
    span, grid = tile.span_px, terrain.grid
    cells = (
        1 if terrain.flat else int(np.clip(span / terrain.spacing_px, 1, _MOST_CELLS * (1 + (terrain.spacing_px < 8))))
    )
    steps = np.arange(cells + 1) / cells
    rows, cols = (np.unique(np.minimum((at + steps) * span, n)) for at, n in zip(tile[1:], grid.box.shape, strict=True))
    points = terrain.to_world(cols, rows[:, None])
    uv = np.stack(np.broadcast_arrays(cols / span - tile.col, rows[:, None] / span - tile.row), axis=-1)
    if not terrain.flat:
        # A skirt hides the crack beside a coarser neighbour. The scene's own rim needs none.
        rim = [(int(axis[0] > 0), int(axis[-1] < n)) for axis, n in zip((rows, cols), grid.box.shape, strict=True)]
        drop = 2 * max(float(abs(np.diff(points[..., 2], axis=axis)).max()) for axis in (0, 1))
        lowered = np.pad(np.zeros(points.shape[:2]), rim, constant_values=drop)
        points, uv = (np.pad(values, [*rim, (0, 0)], "edge") for values in (points, uv))
        points[..., 2] -= lowered
    corner = np.arange(uv.size // 2).reshape(uv.shape[:2])
    a, b, c, d = corner[:-1, :-1], corner[:-1, 1:], corner[1:, 1:], corner[1:, :-1]
    triangles = np.stack([a, b, c, a, c, d], axis=-1).ravel()
    mesh, vertices, faces, origin = vtkPolyData(), vtkPoints(), vtkCellArray(), points[0, 0].copy()
    vertices.SetData(numpy_to_vtk((points - origin).reshape(-1, 3).astype(np.float32), deep=True))
    faces.SetData(3, numpy_to_vtkIdTypeArray(triangles.astype(np.int64), deep=True))
    mesh.SetPoints(vertices)
    mesh.SetPolys(faces)
    mesh.GetPointData().SetTCoords(numpy_to_vtk(uv.reshape(-1, 2).astype(np.float32), deep=True))
    return mesh, origin


def texture_of(picture: Array) -> vtkTexture:
    image, texture = vtkImageData(), vtkTexture()
    image.SetDimensions(picture.shape[1], picture.shape[0], 1)
    image.GetPointData().SetScalars(numpy_to_vtk(picture.reshape(-1, 4)))
    texture.SetInputData(image)
    texture.SetColorModeToDirectScalars()
    texture.SetWrap(vtkTexture.ClampToEdge)
    texture.SetMaximumAnisotropicFiltering(1)
    return texture


def tile_actor(terrain: Terrain, tile: Tile) -> vtkActor:
    mesh, origin = tile_mesh(terrain, tile)
    mapper, actor = vtkPolyDataMapper(), vtkActor()
    mapper.SetInputData(mesh)
    mapper.ScalarVisibilityOff()
    mapper.StaticOn()
    actor.SetMapper(mapper)
    actor.SetPosition(*origin)
    actor.GetProperty().LightingOff()
    actor.ForceOpaqueOn()
    return actor


class Renderer:
    """One OpenGL context, for the thread that made it."""

    def __init__(self, backend: str = "") -> None:
        self.window, self.stage = render_window(backend), vtkRenderer()
        self.stage.SetBackground(*(channel / 255 for channel in BACKGROUND[::-1]))
        # OpenGL reads its rows back from the bottom up, so the picture is drawn upside down.
        flip = vtkTransform()
        flip.Scale(1, -1, 1)
        self.stage.GetActiveCamera().SetUserTransform(flip)
        self.stage.AutomaticLightCreationOff()
        self.stage.GetCullers().RemoveAllItems()
        self.window.AddRenderer(self.stage)
        self._terrain: Terrain | None = None
        self._actors: OrderedDict[Tile, vtkActor] = OrderedDict()
        self._textures: OrderedDict[int, tuple[Array, vtkTexture]] = OrderedDict()
        self._buffers: dict[int, tuple[Array, object]] = {}
        self._shown: set[Tile] = set()

    def warm_up(self) -> None:
        """Compile the shaders now, which would otherwise hold up the first frame."""
        terrain, picture = Terrain(Grid(None, (1, 0, 0, 0, 1, 0), 8, 8)), np.zeros((SIDE, SIDE, 4), np.uint8)
        for crisp in (False, True):
            self.render(Camera.fitting(terrain, (1280, 800)), terrain, [(Tile(0, 0, 0), picture, crisp)])

    def close(self) -> None:
        self._forget(0, 0)
        self.window.Finalize()

    def _forget(self, meshes: int, textures: int) -> None:
        self.window.MakeCurrent()
        while len(self._actors) > meshes:
            actor = self._actors.popitem(last=False)[1]
            actor.SetTexture(None)
            self.stage.RemoveActor(actor)
        while len(self._textures) > textures:
            self._textures.popitem(last=False)[1][1].ReleaseGraphicsResources(self.window)

    def render(
        self,
        camera: Camera,
        terrain: Terrain,
        tiles: Sequence[tuple[Tile, Array, bool]],
        density: float = 1,
        pane: int = 0,
    ) -> Array:
        """(rows, columns, 4) uint8, in the pictures' order of channels. The pane's next frame overwrites it."""
        if terrain is not self._terrain:
            self._terrain = terrain
            self._forget(0, _SPARE_TEXTURES)
        showing = {tile for tile, _, _ in tiles}
        for tile in (self._shown - showing) & self._actors.keys():
            self._actors[tile].VisibilityOff()
            self._actors[tile].SetTexture(None)
        for tile, picture, crisp in tiles:
            if tile not in self._actors:
                self._actors[tile] = tile_actor(terrain, tile)
                self.stage.AddActor(self._actors[tile])
            if id(picture) not in self._textures:
                self._textures[id(picture)] = picture, texture_of(picture)
            self._actors.move_to_end(tile)
            self._textures.move_to_end(id(picture))
            texture = self._textures[id(picture)][1]
            texture.SetInterpolate(not crisp)
            self._actors[tile].SetTexture(texture)
            self._actors[tile].VisibilityOn()
        self._shown = showing
        lens = self.stage.GetActiveCamera()
        lens.SetViewAngle(FIELD_OF_VIEW)
        lens.SetPosition(*camera.eye)
        lens.SetFocalPoint(*camera.target)
        lens.SetViewUp(*camera.axes[1])
        farthest = float(np.linalg.norm(camera.eye) + np.hypot(*terrain.extent) + terrain.top)
        lens.SetClippingRange(max(0.01 * camera.distance, 0.5 * (camera.eye[2] - terrain.top)), farthest)
        width, height = (max(1, round(side * density)) for side in camera.size)
        self.window.SetSize(width, height)
        self.window.Render()
        if pane not in self._buffers or self._buffers[pane][0].shape != (height, width, 4):
            pixels = np.empty((height, width, 4), np.uint8)
            self._buffers[pane] = pixels, numpy_to_vtk(pixels.reshape(-1, 4))
        pixels, same_memory = self._buffers[pane]
        self.window.GetRGBACharPixelData(0, 0, width - 1, height - 1, 0, same_memory)
        self._forget(len(tiles) + _SPARE_MESHES, 2 * len(tiles) + _SPARE_TEXTURES)
        return pixels
