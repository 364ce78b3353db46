"""What a tilted view shows besides the imagery: the sky, haze over far ground, and the sides of the scene's block.

The view is too narrow to hold the true horizon until it is nearly flat. So the horizon is brought in to a little
beyond the scene, as if the planet were small. All of this fades in with the tilt, and a level view has none of it.
"""

import numpy as np
import pyvista
from vtkmodules.vtkCommonMath import vtkMatrix4x4
from vtkmodules.vtkRenderingCore import vtkActor, vtkPolyDataMapper, vtkRenderer, vtkShaderProperty

from terrablink.arrays import Array
from terrablink.view.camera import Camera
from terrablink.view.style import BACKGROUND
from terrablink.view.terrain import Terrain

_HAZE = (186, 204, 220)
_LOW_SKY = (118, 163, 212)
_HIGH_SKY = (48, 98, 170)
_PLAIN = (34, 52, 72)
_TOPSOIL = (124, 101, 78)
_BEDROCK = (58, 48, 42)

_FULL_TILT = 45.0  # from which the horizon can be in view, so that the haze must hide it wholly
_MIN_REACH = 0.5  # of the camera's distance, beyond its target
_BEYOND_SCENE = 1.12  # times as far away as its farthest corner
_THICKNESS = 0.025  # of the block, as a share of its shorter side
_STRIPS = 48
_SIDE_LIGHT = (0.7, 0.85, 1.0, 0.8)  # so that the block's corners show


def _to_glsl(colour: tuple[int, int, int]) -> str:
    """Blue first, like the tiles' pictures."""
    return f"vec3{tuple(channel / 255 for channel in colour[::-1])}"


# On level ground, 1 / depth is linear in the screen's rows. So `far` runs from 0 at the target to 1 at the horizon.
_HAZE_SHADER = f"""
float far = clamp(hazeRamp.x - hazeRamp.y * gl_FragCoord.w, 0.0, 1.0);
far *= far;
gl_FragData[0].rgb = mix(gl_FragData[0].rgb, {_to_glsl(_HAZE)}, hazeRamp.z * far * far);
"""

# The backdrop is drawn just before the far plane. `above` is the height over the horizon, as a share of the view's.
_BACKDROP_VERTEX_SHADER = f"""
gl_Position = MCDCMatrix * vertexMC;
gl_Position.z = 0.999999 * gl_Position.w;
float above = horizon.x - 0.5 + 0.5 * vertexMC.y;
vec3 plain = mix({_to_glsl(_PLAIN)}, {_to_glsl(BACKGROUND)}, clamp(-above, 0.0, 1.0));
vec3 sky = mix({_to_glsl(_LOW_SKY)}, {_to_glsl(_HIGH_SKY)}, clamp(1.6 * above, 0.0, 1.0));
float haze = 1.0 / (1.0 + 4.0 * abs(above) + 45.0 * above * above);
colour = mix({_to_glsl(BACKGROUND)}, mix(above > 0.0 ? sky : plain, {_to_glsl(_HAZE)}, haze), horizon.y);
"""
_BACKDROP_FRAGMENT_SHADER = """
//VTK::System::Dec
//VTK::Output::Dec
noperspective in vec3 colour;
void main() { gl_FragData[0] = vec4(colour, 1.0); }
"""


class Sky:
    """Adds the backdrop and the block's sides to a renderer. An actor that is given `haze` fades with distance."""

    def __init__(self, renderer: vtkRenderer) -> None:
        self._renderer = renderer
        self._terrain: Terrain | None = None
        self._backdrop = _make_backdrop()
        self._sides = _make_unlit_actor(pyvista.PolyData())
        self._sides.GetProperty().BackfaceCullingOn()
        self.haze: vtkShaderProperty = self._sides.GetShaderProperty()
        self.haze.AddFragmentShaderReplacement("//VTK::Coincident::Impl", True, _HAZE_SHADER, False)
        renderer.AddActor(self._sides)
        renderer.AddActor(self._backdrop)

    def follow(self, camera: Camera, terrain: Terrain) -> None:
        """Set everything for the next frame."""
        strength = min(camera.tilt / _FULL_TILT, 1.0) ** 2
        is_open = strength > 0 and not _fills_view(camera, terrain)
        self._backdrop.SetVisibility(is_open)
        self._sides.SetVisibility(is_open)
        horizon_row, horizon_depth = _locate_horizon(camera, terrain) if strength else (0, 2 * camera.distance)
        slope = 1 / (1 / camera.distance - 1 / horizon_depth)
        self.haze.GetFragmentCustomUniforms().SetUniform3f("hazeRamp", (slope / camera.distance, slope, strength))
        if not is_open:
            return
        horizon = horizon_row / camera.size[1], strength
        self._backdrop.GetShaderProperty().GetVertexCustomUniforms().SetUniform2f("horizon", horizon)
        self._backdrop.SetUserMatrix(_span_view(camera))
        if terrain is not self._terrain:
            self._terrain = terrain
            self._sides.GetMapper().SetInputDataObject(make_sides_mesh(terrain))
        # Drawn last, the backdrop costs nothing where the ground hides it.
        actors = self._renderer.GetViewProps()
        actors.RemoveItem(self._backdrop)
        actors.AddItem(self._backdrop)


def measure_reach(camera: Camera, terrain: Terrain) -> float:
    """How far ahead of the eye the horizon lies, over the ground. It is always beyond the scene."""
    ahead = _find_heading(camera)
    to_far_corner = abs(ahead[:2]) @ terrain.extent / 2 - ahead @ camera.eye
    to_target = ahead @ (camera.target - camera.eye)
    return float(max(_BEYOND_SCENE * to_far_corner, to_target + _MIN_REACH * camera.distance))


def measure_visible_depth(camera: Camera, terrain: Terrain) -> float:
    """Ground that goes on beyond the scene must end at the horizon, once that can be in view."""
    return _locate_horizon(camera, terrain)[1] if terrain.is_extended and camera.tilt > _FULL_TILT / 2 else np.inf


def _find_heading(camera: Camera) -> Array:
    """The level unit vector along which the camera faces."""
    return np.cross([0, 0, 1], camera.axes[0])


def _locate_horizon(camera: Camera, terrain: Terrain) -> tuple[float, float]:
    """Its row on the screen, which may be far above the view, and its depth."""
    below_eye = camera.eye * [1, 1, 0]
    screen, depth = camera.project(below_eye + measure_reach(camera, terrain) * _find_heading(camera))
    return float(screen[1]), float(depth)


def _fills_view(camera: Camera, terrain: Terrain) -> bool:
    """Whether the view's corners meet the lowest ground's level within the scene, and its highest too."""
    width, height = camera.size
    rays = np.array([[x, y, camera.focal_px] for x in (-width / 2, width / 2) for y in (-height / 2, height / 2)])
    rays = rays @ camera.axes
    if rays[:, 2].max() >= 0:
        return False
    drops = np.maximum(camera.eye[2] - np.array([0, terrain.top]), 0)
    cols, rows = terrain.to_pixel(camera.eye - drops[:, None, None] * rays / rays[:, 2:]).T
    return bool(np.all(terrain.grid.holds(cols, rows)))


def _span_view(camera: Camera) -> vtkMatrix4x4:
    """What takes the square from -1 to 1 to the whole view, at the target."""
    half_width, half_height = np.multiply(camera.size, camera.distance / camera.focal_px / 2)
    right, up, forward = camera.axes
    columns = np.column_stack([half_width * right, half_height * up, forward, camera.target])
    matrix = vtkMatrix4x4()
    matrix.DeepCopy([*columns.ravel(), 0, 0, 0, 1])
    return matrix


def _make_unlit_actor(mesh: pyvista.PolyData) -> vtkActor:
    mapper = vtkPolyDataMapper()
    mapper.SetInputData(mesh)
    actor = vtkActor()
    actor.SetMapper(mapper)
    actor.GetProperty().LightingOff()
    actor.ForceOpaqueOn()
    return actor


def _make_backdrop() -> vtkActor:
    """Strips across the view. Their colours are worked out at their edges, which is quicker than at every pixel."""
    strips = pyvista.ImageData(dimensions=(2, _STRIPS + 1, 1), spacing=(2, 2 / _STRIPS, 1), origin=(-1, -1, 0))
    actor = _make_unlit_actor(strips.extract_surface(algorithm=None))
    shaders = actor.GetShaderProperty()
    shaders.AddVertexShaderReplacement("//VTK::Normal::Dec", True, "noperspective out vec3 colour;", False)
    shaders.AddVertexShaderReplacement("//VTK::PositionVC::Impl", True, _BACKDROP_VERTEX_SHADER, False)
    shaders.SetFragmentShaderCode(_BACKDROP_FRAGMENT_SHADER)
    return actor


def make_sides_mesh(terrain: Terrain) -> pyvista.PolyData:
    """Four walls that face outwards, from the ground's rim down to a little below its lowest point."""
    height, width = terrain.grid.box.shape
    corners_px = np.array([[0, 0], [width, 0], [width, height], [0, height]])
    if np.linalg.det(terrain.matrix) > 0:
        corners_px = corners_px[::-1]
    count = 2 if terrain.flat else max(terrain.nodes.shape)
    rim_px = np.linspace(corners_px, np.roll(corners_px, -1, axis=0), count, axis=1)
    rim = terrain.to_world(rim_px[..., 0], rim_px[..., 1])
    base = rim * [1, 1, 0] - [0, 0, _THICKNESS * terrain.extent.min()]
    points = np.stack([rim, base], axis=2)  # (sides, count, top and bottom, 3)

    vertex = np.arange(points.size // 3).reshape(points.shape[:3])
    quads = np.stack([vertex[:, :-1, 0], vertex[:, :-1, 1], vertex[:, 1:, 1], vertex[:, 1:, 0]], axis=-1)
    colours = np.multiply.outer(_SIDE_LIGHT, [[_TOPSOIL[::-1], _BEDROCK[::-1]]] * count)
    mesh = pyvista.PolyData.from_regular_faces(points.reshape(-1, 3), quads.reshape(-1, 4), deep=True)
    mesh.point_data["colour"] = colours.reshape(-1, 3).astype(np.uint8)
    return mesh
