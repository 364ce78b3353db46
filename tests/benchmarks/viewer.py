"""The viewer's speed and memory on a large pair, in a 1280 x 800 view, with a map, two layers and a basemap showing.

python tests/benchmarks/viewer.py BEFORE.tif AFTER.tif [PYTHON_WITH_QGIS]
"""

import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import shapely
from harness import idle, ms, press, timed, until, window_with_view
from PySide6.QtCore import QPoint, Qt, QTimer
from PySide6.QtTest import QTest
from rasterio.transform import from_bounds
from vtkmodules.vtkCommonCore import vtkUnsignedCharArray
from vtkmodules.vtkRenderingCore import vtkRenderer

from terrablink.formats.cog import LegendEntry, create_cog
from terrablink.imagery.grid import Grid
from terrablink.imagery.vectors import to_map
from terrablink.view.opengl import OpenGLTrial

sys.path.insert(0, str(Path(__file__).parents[1]))
import range_server
import web_tiles

SIZE = (1280, 800)
CLICKS = 12
FEATURES = 3000
MANY_LABELS = 1000
DENSEST_ZOOM = 0.76  # just before the view changes to coarser tiles
FIRST_PICTURE = """
import os, sys
from terrablink.ui import launch
prepare = launch.prepare
def prepare_then_watch():
    backend = prepare()
    from terrablink.ui.canvas.canvas import Canvas
    paint = Canvas.paintEvent
    def paint_then_exit(self, event):
        paint(self, event)
        if self.viewport.layers:
            os._exit(0)
    Canvas.paintEvent = paint_then_exit
    return backend
launch.prepare = prepare_then_watch
launch.launch(sys.argv[1:])
"""


def longest_stall(condition):
    beats, timer = [time.perf_counter()], QTimer(interval=2, timerType=Qt.TimerType.PreciseTimer)
    timer.timeout.connect(lambda: beats.append(time.perf_counter()))
    timer.start()
    until(condition)
    return np.diff([*beats, time.perf_counter()]).max() * 1e3


def bare_redraws(viewport):
    """The same meshes and textures in a plain VTK window, drawn and read back."""
    from terrablink.view.renderer import (  # the window imports it its own way
        Texture,
        make_render_window,
        make_tile_actor,
    )

    window, renderer, pixels, times = (
        make_render_window(OpenGLTrial().find_backend()),
        vtkRenderer(),
        vtkUnsignedCharArray(),
        [],
    )
    window.SetSize(*SIZE)
    window.AddRenderer(renderer)
    for tile, picture, crisp in (tiles := viewport.scene.pictures(viewport.camera, viewport.layers[0])):
        actor = make_tile_actor(viewport.scene.terrain, tile)
        actor.SetTexture(Texture().show(picture).vtk)
        actor.GetTexture().SetInterpolate(not crisp)
        renderer.AddActor(actor)
    renderer.GetActiveCamera().DeepCopy(viewport.render_loop.renderer.vtk_renderer.GetActiveCamera())
    for _ in range(40):
        with timed(times):
            renderer.GetActiveCamera().Roll(0.001)
            window.Render()
            window.GetRGBACharPixelData(0, 0, SIZE[0] - 1, SIZE[1] - 1, 0, pixels)
    window.Finalize()
    return times, len(tiles)


def qgis_redraws(python, files, extents):
    wish = json.dumps({"files": files, "size": SIZE, "extents": extents})
    script = Path(__file__).with_name("qgis_redraw.py")
    bare = {"QT_QPA_PLATFORM": "offscreen", "HOME": os.environ["TERRABLINK_HOME"], "GDAL_PAM_ENABLED": "NO"}
    result = subprocess.run([python, script], input=wish, capture_output=True, text=True, env=bare)
    return json.loads(result.stdout)


def redraws(window, files, python, zoom):
    viewport, canvas, grid = window.context.viewport, window.context.canvas, window.context.display.survey.grid
    pans, steps, extents = [], [], []
    for number in range(60):
        col, row = grid.width / 2 + 14 * number / zoom, grid.height / 2 + 5 * number / zoom
        if not number:
            viewport.navigator.go_to(col, row, SIZE[1] / zoom, seconds=0)
            window.context.display.pause()
            idle(0.2)
            until(lambda: viewport.sharp and viewport.scene.idle and not window.context.map.area_totals.busy)
        with timed(pans):
            viewport.navigator.go_to(col, row, SIZE[1] / zoom, seconds=0)
            canvas.repaint()
        idle(0.002)
        half = np.array(SIZE) / 2 / zoom
        extents.append(
            [*map(float, grid.to_xy(col - half[0], row + half[1]) + grid.to_xy(col + half[0], row - half[1]))]
        )
    until(lambda: viewport.sharp and viewport.scene.idle)
    window.context.display.set(rate=0.5)  # the steps below come sooner than the timer's
    press(window, "Space")
    for _ in range(40):
        with timed(steps):
            window.context.display.tick()
            canvas.repaint()
        idle(0.002)
        assert viewport.sharp
    press(window, "Space")
    bare, tiles = bare_redraws(viewport)
    print(f"{zoom:g} screen px a pixel, {tiles} tiles; bare VTK {ms(bare)}")
    for title, ours, theirs in (("pan", pans, (files[:1], extents)), ("date step", steps, (files, extents[-1:] * 30))):
        line = f"  {title}: {ms(ours)}; {np.median(ours) / np.median(bare):.2f}x bare VTK (goal 1.5)"
        if python:
            qgis = np.median(qgis_redraws(python, *theirs))
            line += f"; {np.median(ours) / qgis:.2f}x QGIS's {qgis * 1e3:.0f} ms (goal 0.5)"
        print(line, flush=True)


def clicks(window, zoom):
    """From the release of the button until the new map is painted all over the view, is exact, and has an area."""
    context, rng = window.context, np.random.default_rng(0)
    viewport, grid = context.viewport, context.display.survey.grid
    if zoom:
        viewport.navigator.go_to(grid.width / 2, grid.height / 2, SIZE[1] / zoom, seconds=0)
    else:
        viewport.navigator.fit(0)
    first, views, exact, areas, cpu = [], [], [], [], []
    with timed(first):
        context.canvas.use_tool("teach")
        until(lambda: viewport.sharp)
    for number in range(CLICKS):
        idle(0.7)
        button = Qt.MouseButton.RightButton if number % 2 else Qt.MouseButton.LeftButton
        at = QPoint(*(SIZE * rng.uniform(0.3, 0.7, 2)).astype(int).tolist())
        known, began = context.map.area_totals.areas, time.process_time()
        with timed(areas):
            with timed(exact):
                with timed(views):
                    QTest.mouseClick(context.canvas, button, pos=at)
                    until(lambda: viewport.render_loop.map_current)
                    context.canvas.repaint()
                cpu.append(time.process_time() - began)
                if not viewport.sharp:
                    until(lambda: viewport.sharp)
                    context.canvas.repaint()
            until(lambda known=known: context.map.area_totals.areas is not known)
    where = f"{zoom:g} screen px a pixel" if zoom else "the whole scene"
    print(f"map of {where}, {len(viewport.scene.tiles(viewport.camera))} tiles, first shown in {first[0]:.1f} s")
    print(f"  click to view: {ms(views)} (goal 150); CPU {ms(cpu)}")
    print(f"  click to the exact view: {ms(exact)}")
    print(f"  click to area: {ms(areas)}; memory {memory_mb()} MB", flush=True)


def memory_mb():
    return round(psutil.Process().memory_info().rss / 1e6)


def label(window, count):
    """The best cues that wait. One in four is a false alarm."""
    session = window.context.session
    cues = [cue.id for cue in session.project.queue(count)]
    session.label([cue for at, cue in enumerate(cues) if at % 4], "Changed", "important")
    session.label(cues[::4], "False alarm", "ignore")


def show_map(window):
    label(window, 12)
    window.context.display.set(map=True)
    until(lambda: window.context.viewport.sharp)


def draw_web_tile(zoom, x, y):
    """Flat colours and a few edges, as a street map has."""
    blocks = np.random.default_rng([zoom, x, y]).integers(180, 255, (16, 16, 3), np.uint8)
    return blocks.repeat(16, axis=0).repeat(16, axis=1)


def save_layers(folder, grid):
    """Simulated: labelled fields all over the scene, and land cover over all of it, both in longitude and latitude."""
    import pyogrio  # the window loads it only for the first vector file

    rng = np.random.default_rng(0)
    middles = shapely.points(rng.uniform(0, grid.box.shape[::-1], (FEATURES, 2)))
    fields = to_map(shapely.buffer(middles, rng.uniform(5, 40, FEATURES), quad_segs=3), grid, "EPSG:4326")
    names = np.array([f"Field {number}" for number in range(FEATURES)], object)
    pyogrio.raw.write(
        folder / "fields.gpkg", shapely.to_wkb(fields), [names], ["name"], geometry_type="Polygon", crs="EPSG:4326"
    )
    bounds = to_map(shapely.box(*grid.box.bounds), grid, "EPSG:4326").bounds
    cover = Grid.of("EPSG:4326", from_bounds(*bounds, 4096, 4096), 4096, 4096)
    legend = [LegendEntry(value, f"Class {value}", (*rng.integers(0, 256, 3).tolist(), 255)) for value in range(8)]
    with create_cog(folder / "cover.tif", cover, "uint8", 255, legend=legend) as file:
        file.write(rng.integers(0, 8, (256, 256), np.uint8).repeat(16, axis=0).repeat(16, axis=1), 1)
    web_tiles.save(folder / "tiles", grid, range(6, 14), draw_web_tile)


def show_layers(window, folder, server):
    with multiprocessing.get_context("spawn").Pool(1) as other:  # or the memory that it takes would count
        other.apply(save_layers, (folder, window.context.display.survey.grid))
    layers = window.context.layers
    layers.list.add([folder / "fields.gpkg", folder / "cover.tif"])
    until(lambda: len(layers.list.layers) == 2)
    layers.list.restyle(layers.list.layers[0], label_field="name")
    layers.list.restyle(layers.list.layers[1], opacity=0.3)
    layers.basemap.give(server.address + "/tiles/{z}/{x}/{y}.png", "Simulated tiles")
    until(lambda: window.context.viewport.render_loop.complete)
    assert not layers.basemap.problem


def visit(window, key):
    press(window, key)
    until(lambda: window.context.viewport.sharp)
    window.context.canvas.repaint()


def next_cues(window):
    for key in ("Down", "X"):
        visits, cpu = [], []
        for _ in range(40):
            idle(0.7)  # a quick look
            with timed(visits), timed(cpu, time.process_time):
                visit(window, key)
        print(f"next cue by {key}, flight included, sharp on both dates: {ms(visits)} (goal 150); CPU {ms(cpu)}")


def long_review(window, rounds=5):
    sizes = []
    for _ in range(rounds):
        for _ in range(100):
            visit(window, "Down")
        press(window, "Space")
        for _ in range(400):
            window.context.display.tick()
            until(lambda: window.context.viewport.sharp)
            window.context.canvas.repaint()
        sizes.append(memory_mb())
    print(f"memory after each 100 cue visits and 400 playback steps: {sizes} MB (goal 700)", flush=True)


def teaching(window, zooms):
    context = window.context
    print(f"with {len(context.session.maps.training.cues.all):,} cues labelled")
    context.display.pause()
    context.display.set(mode="single", date=1)
    context.map.active_group.choose("Changed")
    for zoom in zooms:
        clicks(window, zoom)
    context.canvas.use_tool(None)


def first_picture(path):
    openings = []
    for _ in range(3):
        with timed(openings):
            subprocess.run([sys.executable, "-c", FIRST_PICTURE, path], check=True)
    print(f"from the command to the first picture: {np.median(openings):.2f} s (goal 2.5)", flush=True)


def main(before, after, python=None):
    window = window_with_view(*SIZE)
    session = window.context.session
    with tempfile.TemporaryDirectory() as folder, range_server.serving(folder) as server:
        window.context.projects.open([before, after], ask=False, home_path=Path(folder, "p.blink"))
        stall = longest_stall(lambda: session.project and window.context.settled)
        print(f"longest stall while loading and detecting: {stall:.0f} ms (goal 100)", flush=True)
        window.context.projects.bookmark.save()
        first_picture(session.project.path)
        show_map(window)
        show_layers(window, Path(folder), server)
        next_cues(window)
        long_review(window)
        teaching(window, (4, 1, DENSEST_ZOOM, None))
        label(window, MANY_LABELS)
        teaching(window, (1, DENSEST_ZOOM))
        for zoom in (0.5, 1, 4):  # last, since the bare window's memory would count
            redraws(window, [before, after], python, zoom)
        window.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
