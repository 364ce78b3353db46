"""Draw the start page's pictures from the samples' imagery: python -m terrablink.samples.pictures"""

from contextlib import closing

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.imagery.reader import Reader
from terrablink.imagery.survey import read_survey
from terrablink.samples import COAST, LOGGING, SampleScene
from terrablink.view.camera import Camera
from terrablink.view.opengl import OpenGLTrial
from terrablink.view.quadtree import Tile, select_tiles
from terrablink.view.renderer import Renderer
from terrablink.view.style import Style
from terrablink.view.terrain import Terrain
from terrablink.view.textures import LayerStyle, Textures

_WIDTH_PX, _HEIGHT_PX = 896, 560
_LOGGING_DATES = (3, 9)


def draw_coast(textures: Textures) -> Array:
    """Its vista, rendered at twice the size for smooth edges."""
    vista, survey = COAST.vista, textures.survey
    assert vista
    terrain = Terrain.read(textures.reader.stack, survey).exaggerate(vista.exaggeration)
    x, y, z = terrain.to_world(*vista.col_row).tolist()
    camera = Camera((x, y, z), 0.85 * vista.distance_m, vista.heading, vista.tilt, (2 * _WIDTH_PX, 2 * _HEIGHT_PX))
    layer = LayerStyle(survey.acquisitions[vista.date], Style(), hill_shading=True)
    tiles = [(tile, textures.picture(layer, tile), False) for tile in select_tiles(camera, terrain)]
    with closing(Renderer(OpenGLTrial().find_backend())) as renderer:
        return cv2.resize(renderer.render(camera, terrain, tiles), (_WIDTH_PX, _HEIGHT_PX), None, 0, 0, cv2.INTER_AREA)


def draw_logging(textures: Textures) -> Array:
    """The forest before and after, side by side."""
    survey = textures.survey
    height_px = survey.grid.height
    width_px = height_px * _WIDTH_PX // (2 * _HEIGHT_PX)
    halves = []
    for date in _LOGGING_DATES:
        whole = textures.picture(LayerStyle(survey.acquisitions[date], Style()), Tile(0, 0, 0))
        half = cv2.resize(whole[:height_px, :width_px], (_WIDTH_PX // 2, _HEIGHT_PX), None, 0, 0, cv2.INTER_LANCZOS4)
        halves.append(half)
    picture = np.hstack(halves)
    picture[:, _WIDTH_PX // 2 - 2 : _WIDTH_PX // 2 + 2] = 255
    return picture


def _open(sample: SampleScene) -> closing[Textures]:
    return closing(Textures(Reader(read_survey([str(sample.folder)]))))


def main() -> None:
    for sample, draw in ((COAST, draw_coast), (LOGGING, draw_logging)):
        with _open(sample) as textures:
            cv2.imwrite(str(sample.picture), draw(textures)[..., :3], [cv2.IMWRITE_JPEG_QUALITY, 85])


if __name__ == "__main__":
    main()
