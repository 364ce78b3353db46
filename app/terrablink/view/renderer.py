"""Drawing textured tiles off screen with VTK, and the mesh of the ground under each."""

import math
from collections.abc import Sequence
from itertools import product

import numpy as np
import pyvista  # its Plotter and Texture would add half a second to the start, so they are not used
from cachetools import LRUCache
from vtkmodules import vtkRenderingOpenGL2
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonCore import vtkUnsignedCharArray
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkCommonMath import vtkMatrix4x4
from vtkmodules.vtkCommonTransforms import vtkTransform
from vtkmodules.vtkRenderingCore import vtkActor, vtkPolyDataMapper, vtkRenderer, vtkRenderWindow, vtkTexture

from terrablink.arrays import Array
from terrablink.imagery.grid import Box, Grid
from terrablink.view.camera import FIELD_OF_VIEW, Camera
from terrablink.view.quadtree import SIDE, Tile
from terrablink.view.sky import Sky, measure_visible_depth
from terrablink.view.style import BACKGROUND
from terrablink.view.terrain import Terrain

_GL_BLEND = 0x0BE2
_MAX_WINDOW_PX = 6144  # wider than a screen, and within what OpenGL offers on any graphics card
_PIECE_BUFFER = -1
_SPARE_MESHES = 100
_SPARE_TEXTURES = 12
_SQUARE = Terrain(Grid(None, (1, 0, 0, 0, 1, 0), SIDE, SIDE))
_MAX_CELLS = 32
_FINE_SPACING_PX = 8  # heights closer than this belong to a small scene, which can afford twice the cells


class Renderer:
    """One OpenGL context, for the thread that made it."""

    def __init__(self, backend: str = "") -> None:
        self.backend = backend
        self.window = make_render_window(backend)
        self.vtk_renderer = vtkRenderer()
        self.vtk_renderer.SetBackground(*(channel / 255 for channel in BACKGROUND[::-1]))
        # OpenGL reads its rows back from the bottom up, so the picture is drawn upside down.
        flip = vtkTransform()
        flip.Scale(1, -1, 1)
        self.vtk_renderer.GetActiveCamera().SetUserTransform(flip)
        self.vtk_renderer.AutomaticLightCreationOff()
        self.vtk_renderer.GetCullers().RemoveAllItems()
        self.window.AddRenderer(self.vtk_renderer)
        self.vtk_renderer.AddObserver("StartEvent", _stop_blending)
        self._sky = Sky(self.vtk_renderer)
        self._terrain: Terrain | None = None
        self._actors: LRUCache[Tile, vtkActor] = LRUCache(math.inf)  # both are trimmed to suit the view
        # A texture is found by its picture's id. It shares that picture's memory, and so keeps the id in use.
        self._textures: LRUCache[int, Texture] = LRUCache(math.inf)
        self._buffers: dict[int, tuple[Array, object]] = {}
        self._shown: set[Tile] = set()
        self._spare_squares: list[vtkActor] = []
        """Whole tiles of flat ground differ only in place and size. Moving an actor is far quicker than making one."""

    def warm_up(self) -> None:
        """Compile the shaders, which would otherwise hold up the first picture."""
        picture = np.zeros((SIDE, SIDE, 4), np.uint8)
        for crisp in (False, True):
            self.render(Camera.fit(_SQUARE, (1280, 800), tilt=60), _SQUARE, [(Tile(0, 0, 0), picture, crisp)])

    def close(self) -> None:
        self._trim_actors(0)
        self._trim_textures(0)
        self.window.Finalize()

    def _get_actor(self, terrain: Terrain, tile: Tile) -> vtkActor:
        if tile in self._actors:
            return self._actors[tile]
        if not _is_square(terrain, tile):
            actor = self._add_actor(terrain, tile)
        else:
            actor = self._spare_squares.pop() if self._spare_squares else self._add_actor(_SQUARE, Tile(0, 0, 0))
            actor.SetUserMatrix(_place_square(terrain, tile))
        self._actors[tile] = actor
        return actor

    def _add_actor(self, terrain: Terrain, tile: Tile) -> vtkActor:
        actor = make_tile_actor(terrain, tile)
        actor.SetShaderProperty(self._sky.haze)
        self.vtk_renderer.AddActor(actor)
        return actor

    def _get_texture(self, picture: Array, max_count: int) -> vtkTexture:
        if id(picture) not in self._textures:
            texture = self._textures.popitem()[1] if len(self._textures) >= max_count else Texture()
            self._textures[id(picture)] = texture.show(picture)
        return self._textures[id(picture)].vtk

    def _trim_actors(self, max_count: int) -> None:
        while len(self._actors) > max_count:
            _, actor = self._actors.popitem()
            self.window.MakeCurrent()
            actor.SetTexture(None)
            self.vtk_renderer.RemoveActor(actor)

    def _trim_textures(self, max_count: int) -> None:
        while len(self._textures) > max_count:
            _, texture = self._textures.popitem()
            self.window.MakeCurrent()
            texture.vtk.ReleaseGraphicsResources(self.window)

    def render(
        self,
        camera: Camera,
        terrain: Terrain,
        tiles: Sequence[tuple[Tile, Array, bool]],
        density: float = 1,
        buffer: int = 0,
    ) -> Array:
        """Draw tiles, each with its picture and whether its texels show as squares.

        Returns (rows, columns, 4) uint8, in the pictures' order of channels. The buffer's next render overwrites it.
        """
        self._show_tiles(terrain, tiles)
        self._aim(camera, terrain)
        self._sky.follow(camera, terrain)
        width, height = (max(1, round(side * density)) for side in camera.size)
        if max(width, height) > _MAX_WINDOW_PX:
            return self._render_in_pieces(width, height)
        self.window.SetSize(width, height)
        self.window.Render()
        return self._read_back(buffer, width, height)

    def _render_in_pieces(self, width: int, height: int) -> Array:
        """Each through the same camera, narrowed and shifted off its axis, so that they join exactly."""
        pixels = np.empty((height, width, 4), np.uint8)
        side = _MAX_WINDOW_PX // 2
        self.window.SetSize(side, side)
        vtk_camera = self.vtk_renderer.GetActiveCamera()
        vtk_camera.SetViewAngle(2 * math.degrees(math.atan(math.tan(math.radians(FIELD_OF_VIEW / 2)) * side / height)))
        for top, left in product(range(0, height, side), range(0, width, side)):
            vtk_camera.SetWindowCenter((2 * left + side - width) / side, (height - 2 * top - side) / side)
            self.window.Render()
            piece = pixels[top : top + side, left : left + side]
            piece[:] = self._read_back(_PIECE_BUFFER, side, side)[: piece.shape[0], : piece.shape[1]]
        vtk_camera.SetWindowCenter(0, 0)
        return pixels

    def _show_tiles(self, terrain: Terrain, tiles: Sequence[tuple[Tile, Array, bool]]) -> None:
        if terrain is not self._terrain:
            self._terrain = terrain
            self._trim_actors(0)
        showing = {tile for tile, _, _ in tiles}
        for tile in self._shown - showing:
            if (hidden := self._actors.get(tile)) is not None:
                hidden.VisibilityOff()
                hidden.SetTexture(None)
                if _is_square(terrain, tile):
                    self._spare_squares.append(self._actors.pop(tile))
        self._shown = showing
        max_textures = 2 * len(tiles) + _SPARE_TEXTURES  # a comparison shows two dates
        for tile, picture, crisp in tiles:
            texture = self._get_texture(picture, max_textures)
            texture.SetInterpolate(not crisp)
            actor = self._get_actor(terrain, tile)
            actor.SetTexture(texture)
            actor.VisibilityOn()
        self._trim_actors(len(tiles) + _SPARE_MESHES)
        self._trim_textures(max_textures)

    def _aim(self, camera: Camera, terrain: Terrain) -> None:
        vtk_camera = self.vtk_renderer.GetActiveCamera()
        vtk_camera.SetViewAngle(FIELD_OF_VIEW)
        vtk_camera.SetPosition(*camera.eye)
        vtk_camera.SetFocalPoint(*camera.target)
        vtk_camera.SetViewUp(*camera.axes[1])
        farthest = float(
            np.linalg.norm(camera.eye) + np.hypot(*abs(terrain.matrix) @ terrain.bounds.shape[::-1]) + terrain.top
        )
        nearest = max(0.01 * camera.distance, 0.5 * (camera.eye[2] - terrain.top))
        vtk_camera.SetClippingRange(nearest, min(farthest, measure_visible_depth(camera, terrain)))

    def _read_back(self, buffer: int, width: int, height: int) -> Array:
        if buffer not in self._buffers or self._buffers[buffer][0].shape != (height, width, 4):
            pixels = np.empty((height, width, 4), np.uint8)
            self._buffers[buffer] = pixels, numpy_to_vtk(pixels.reshape(-1, 4))
        pixels, same_memory = self._buffers[buffer]
        self.window.GetRGBACharPixelData(0, 0, width - 1, height - 1, 0, same_memory)
        return pixels


def _stop_blending(renderer: vtkRenderer, _event: str) -> None:
    """Everything is opaque, and in software VTK's blending takes a tenth of a frame."""
    renderer.GetRenderWindow().GetState().vtkglDisable(_GL_BLEND)


def make_render_window(backend: str = "") -> vtkRenderWindow:
    """`backend` names a class of window; empty is the platform's own."""
    window = getattr(vtkRenderingOpenGL2, backend)() if backend else vtkRenderWindow()
    window.SetOffScreenRendering(True)
    window.SetMultiSamples(0)
    window.SwapBuffersOff()
    return window


class Texture:
    """A VTK texture that shares its picture's memory. Giving it another picture is quicker than making a new one."""

    def __init__(self) -> None:
        self._picture: Array | None = None
        self._texels = vtkUnsignedCharArray()
        self._texels.SetNumberOfComponents(4)
        self._image = vtkImageData()
        self._image.GetPointData().SetScalars(self._texels)
        self.vtk = vtkTexture()
        self.vtk.SetInputData(self._image)
        self.vtk.SetColorModeToDirectScalars()
        self.vtk.SetWrap(vtkTexture.ClampToEdge)
        self.vtk.SetMaximumAnisotropicFiltering(1)

    def show(self, picture: Array) -> "Texture":
        """`picture` is contiguous."""
        self._picture = picture
        self._texels.SetVoidArray(picture, picture.size, 1)  # 1: the memory is not VTK's to free
        self._image.SetDimensions(picture.shape[1], picture.shape[0], 1)
        self._image.Modified()
        return self


def make_tile_actor(terrain: Terrain, tile: Tile) -> vtkActor:
    mesh, origin = make_tile_mesh(terrain, tile)
    mapper = vtkPolyDataMapper()
    actor = vtkActor()
    mapper.SetInputData(mesh)
    mapper.ScalarVisibilityOff()
    mapper.StaticOn()
    actor.SetMapper(mapper)
    actor.SetPosition(*origin)
    actor.GetProperty().LightingOff()
    actor.ForceOpaqueOn()
    return actor


def _is_square(terrain: Terrain, tile: Tile) -> bool:
    bottom, right = (tile.row + 1) * tile.span_px, (tile.col + 1) * tile.span_px
    return terrain.flat and bottom <= terrain.bounds.bottom and right <= terrain.bounds.right


def _place_square(terrain: Terrain, tile: Tile) -> vtkMatrix4x4:
    """From the ground of `_SQUARE` to that of a tile."""
    matrix = np.eye(4)
    matrix[:2, :2] = terrain.matrix @ _SQUARE.matrix * 2.0**tile.level
    matrix[:3, 3] = terrain.to_world((tile.col + 0.5) * tile.span_px, (tile.row + 0.5) * tile.span_px)
    placed = vtkMatrix4x4()
    placed.DeepCopy(matrix.ravel().tolist())
    return placed


# Meshes


def make_tile_mesh(terrain: Terrain, tile: Tile) -> tuple[pyvista.PolyData, Array]:
    """The mesh, and its origin: points are relative to it, since float32 cannot hold map coordinates."""
    rows, cols = _place_vertices(terrain, tile)
    points = terrain.to_world(cols, rows[:, None])
    uv = np.stack(np.meshgrid(cols / tile.span_px - tile.col, rows / tile.span_px - tile.row), axis=-1)
    if not terrain.flat:
        # The scene's own rim has no neighbour, and so needs no skirt.
        top, left, bottom, right = terrain.bounds
        sides = [_find_inner_ends(rows, top, bottom), _find_inner_ends(cols, left, right)]
        points = _add_skirt(points, sides)
        uv = np.pad(uv, [*sides, (0, 0)], "edge")
    origin = points[0, 0].copy()
    vertices = (points - origin).reshape(-1, 3).astype(np.float32)
    mesh = pyvista.PolyData.from_regular_faces(vertices, _triangulate(*points.shape[:2]), deep=True)
    mesh.active_texture_coordinates = uv.reshape(-1, 2).astype(np.float32)
    return mesh, origin


def _place_vertices(terrain: Terrain, tile: Tile) -> tuple[Array, Array]:
    """The rows and the columns of a tile's vertices, in the grid's pixels. They stop at the ground's edge."""
    max_cells = 2 * _MAX_CELLS if terrain.spacing_px < _FINE_SPACING_PX else _MAX_CELLS
    is_level = terrain.flat or tile.box.intersect(_to_level(terrain.relief_bounds, tile.level)).is_empty
    cells = 1 if is_level else int(np.clip(tile.span_px / terrain.spacing_px, 1, max_cells))
    steps = np.arange(cells + 1) / cells
    rows = np.unique(np.minimum((tile.row + steps) * tile.span_px, terrain.bounds.bottom))
    cols = np.unique(np.minimum((tile.col + steps) * tile.span_px, terrain.bounds.right))
    return rows, cols


def _to_level(box: Box, level: int) -> Box:
    return box.coarsen(2**level) if level >= 0 else box.scale(2**-level)


def _find_inner_ends(axis_px: Array, start_px: int, end_px: int) -> tuple[int, int]:
    return int(axis_px[0] > start_px), int(axis_px[-1] < end_px)


def _add_skirt(points: Array, sides: list[tuple[int, int]]) -> Array:
    """A skirt hangs from the chosen sides, and hides the crack beside a coarser neighbour."""
    steepest_step = max(float(abs(np.diff(points[..., 2], axis=axis)).max()) for axis in (0, 1))
    skirted = np.pad(points, [*sides, (0, 0)], "edge")
    skirted[..., 2] -= np.pad(np.zeros(points.shape[:2]), sides, constant_values=2 * steepest_step)
    return skirted


def _triangulate(row_count: int, col_count: int) -> Array:
    """(triangles, 3) vertex numbers, two triangles to a cell."""
    vertex = np.arange(row_count * col_count).reshape(row_count, col_count)
    top_left, top_right = vertex[:-1, :-1], vertex[:-1, 1:]
    low_left, low_right = vertex[1:, :-1], vertex[1:, 1:]
    return np.stack([top_left, top_right, low_right, top_left, low_right, low_left], axis=-1).reshape(-1, 3)
