"""The tiles' meshes."""

import subprocess
import sys

import numpy as np
import pytest

from terrablink.imagery.grid import Grid
from terrablink.view.quadtree import Tile
from terrablink.view.renderer import make_tile_mesh
from terrablink.view.terrain import Terrain

GRID = Grid("EPSG:32618", (10, 0, 440_000, 0, -10, 4_177_000), 400, 300)


def test_a_tile_stops_at_the_grids_edge_and_so_does_its_texture():
    mesh, _ = make_tile_mesh(Terrain(GRID), Tile(0, 1, 1))
    assert mesh.area == pytest.approx(1440 * 440, rel=1e-2)
    assert mesh.active_texture_coordinates.max(axis=0).tolist() == [144 / 256, 44 / 256]


def test_a_slope_has_its_true_area_and_no_skirt_at_the_scenes_rim():
    heights = np.tile(np.arange(52, dtype=np.float32) * 60, (40, 1))  # it rises 3 m in 4
    mesh, _ = make_tile_mesh(Terrain(GRID, heights, 8), Tile(1, 0, 0))
    assert mesh.area == pytest.approx(5000 * 3000, rel=1e-2)


def test_starting_does_not_load_pyvistas_plotting():
    check = "import sys, terrablink.ui.startup; print('pyvista' in sys.modules, 'pyvista.plotting' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", check], text=True).split() == ["True", "False"]
