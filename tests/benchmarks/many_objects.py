"""50,000 objects against 500: opening, a frame, a label, a reshape, a new outline, a split and an undo.

python tests/benchmarks/many_objects.py FOLDER [api] [window] [proposed] [confirmed] [imported]

FOLDER keeps the imagery and the projects, about 2 GB. The imagery is simulated: roofs on the lots of a grid, planted
on the coast sample, which is mirrored out to 2,496 px. Both towns have that size, and the same roofs where the analyst
works. The objects are the map's proposals, the same once they are all confirmed, or the roofs' footprints from a file.

Through the API, an action is timed until the objects are listed again, and then until the map's tile there is made. In
the window it is timed until the panels are painted, and then until the map of the whole view is current. A split and a
new outline include reading the imagery, which the window's own tools do on another thread.
"""

import math
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import pyogrio
import rasterio
import shapely
from affine import Affine
from harness import idle, press, until, window_with_view
from PySide6.QtCore import QCoreApplication
from scaling import COAST

import terrablink
from terrablink.imagery import vectors
from terrablink.project import ANY_GROUP, Filter

COUNTS, KINDS = (500, 50_000), ("proposed", "confirmed", "imported")
SIDE_PX, MARGIN_PX, LOT_PX, ROOF_PX = 2496, 16, 11, 6
PLACE = {"crs": "EPSG:32618", "transform": Affine(2, 0, 440_000, 0, -2, 4_177_000)}
TILES = (2600, 2900, 4200, 3100)
VIEW, ZOOM, ROUNDS = (1280, 800), 5, 12


# The projects


def list_roofs(count):
    """In pixels. They fill a square from the top left, ring by ring, so that the first are the same in any town."""
    col, row = np.indices((math.isqrt(count) + 1,) * 2).reshape(2, -1)
    first = np.argsort(np.maximum(col, row), kind="stable")[:count]
    left, top = MARGIN_PX + LOT_PX * np.array([col[first], row[first]])
    return shapely.box(left, top, left + ROOF_PX, top + ROOF_PX)


def to_map(shapes_px):
    return shapely.transform(shapes_px, lambda points: np.c_[PLACE["transform"] @ tuple(points.T)])


def write_town(folder, count):
    with rasterio.open(COAST[0]) as file:
        before, names = file.read().astype(float), file.descriptions
    before = np.pad(before, [(0, 0), *((0, SIDE_PX - side) for side in before.shape[1:])], "symmetric")
    after = before.copy()
    for left, top, right, bottom in shapely.bounds(list_roofs(count)).astype(int):
        after[:, top:bottom, left:right] = np.reshape(TILES, (-1, 1, 1))
    after = 0.9 * after + 150 + np.random.default_rng(0).normal(0, 20, after.shape)
    (folder / "imagery").mkdir(parents=True, exist_ok=True)
    for day, values in {"2023-06-01": before, "2024-06-01": after}.items():
        shape = {"count": len(values), "height": SIDE_PX, "width": SIDE_PX, "dtype": "uint16", "tiled": True}
        with rasterio.open(folder / "imagery" / f"{day}.tif", "w", **shape, **PLACE) as file:
            file.write(values.astype("uint16"))
            file.descriptions = names
    footprints = shapely.to_wkb(to_map(list_roofs(count)))
    fields = [np.arange(count)], ["lot"]
    pyogrio.raw.write(folder / "roofs.gpkg", footprints, *fields, geometry_type="Polygon", crs=PLACE["crs"])


@contextmanager
def reported(what):
    start, start_cpu = time.perf_counter(), time.process_time()
    yield
    print(f"  {what}: {time.perf_counter() - start:.1f} s, {time.process_time() - start_cpu:.1f} s of CPU", flush=True)


def propose(project, folder):
    for roof in shapely.get_coordinates(shapely.centroid(list_roofs(500)[::50])):
        project.teach(*PLACE["transform"] @ roof, "roof")
        project.teach(*PLACE["transform"] @ (roof + LOT_PX / 2), None)
    with reported("finding the objects"):
        print(f"  {len(project.objects()):,} objects, beside {project.count_waiting():,} cues")


def confirm(project, folder):
    with reported("confirming them all"):
        project.confirm(project.listed(Filter(proposed_as=ANY_GROUP)))
    with reported("undoing that"):
        project.undo()
    project.redo()


def import_roofs(project, folder):
    with reported("importing the footprints"):
        project.import_features(folder / "roofs.gpkg")
    for number, cue in enumerate(project.queue(20)):
        project.label(cue.id, ("roof", "shed")[number % 2])


def build(root, count, kind):
    """Each kind of project is made from a copy of another, once."""
    folder, path = root / str(count), root / str(count) / f"{kind}.blink"
    if path.exists():
        return path
    if kind == "detected":
        write_town(folder, count)
        terrablink.detect(folder / "imagery", path).close()
        return path
    steps = {
        "proposed": ("detected", propose),
        "confirmed": ("proposed", confirm),
        "imported": ("detected", import_roofs),
    }
    source, step = build(root, count, steps[kind][0]), steps[kind][1]
    print(f"{count:,} roofs, {kind}", flush=True)
    with terrablink.open(shutil.copytree(source, folder / "draft.blink", dirs_exist_ok=True)) as project:
        step(project, folder)
    return (folder / "draft.blink").rename(path)


# The analyst's work

LISTS = {
    "proposed": Filter(proposed_as=ANY_GROUP),
    "confirmed": Filter(labelled=True),
    "imported": Filter(imported=True),
}


def choose_objects(project, kind):
    """Two for each round, near the middle of the view."""
    listed = project.listed(LISTS[kind])
    away = np.linalg.norm(listed.pixels - np.divide(VIEW, 2 * ZOOM), axis=1) + 1000 * (listed.areas_px < ROOF_PX**2 / 2)
    return np.reshape(list(listed.take(np.argsort(away)[: 2 * ROUNDS])), (-1, 2)).tolist()


def list_edits(project, cue_id):
    """The calls, by their names."""
    outline, site = project.outline(cue_id), project.site()
    left, bottom, right, top = outline.bounds
    middle = (left + right) / 2
    col, row = shapely.get_coordinates(vectors.to_pixels(outline.centroid, None, site.survey.grid))[0] + LOT_PX / 2
    yard_px = shapely.box(col - 2, row - 2, col + 2, row + 2)
    return {
        "reshape": lambda _: project.reshape(cue_id, shapely.box(left - 1, bottom, right + 1, top + 1)),
        "split": lambda _: project.split(cue_id, shapely.LineString([(middle, bottom - 9), (middle + 1, top + 9)])),
        "draw": lambda _: project.store_mark(site.searcher().mark(yard_px, 0, 1), "roof"),
    }


class Stopwatch:
    """In a window, other threads go on counting areas and finding objects, so this thread's time is kept apart."""

    CLOCKS = time.perf_counter, time.thread_time, time.process_time

    def __init__(self):
        self._times = defaultdict(list)

    @contextmanager
    def time(self, name):
        starts = [clock() for clock in self.CLOCKS]
        yield
        self._times[name].append(np.subtract([clock() for clock in self.CLOCKS], starts))

    def __str__(self):
        medians = {name: np.median(times, axis=0) * 1e3 for name, times in self._times.items()}
        lines = [f"  {name:20}" + "".join(f"{one:9,.0f}" for one in times) for name, times in medians.items()]
        return "\n".join([f"{psutil.Process().memory_info().rss / 1e6:.0f} MB", *lines])


def measure_api(path, kind):
    watch = Stopwatch()
    with watch.time("open"):
        project = terrablink.open(path)
        project.standing(project.listed(LISTS[kind])[0])
    for labelled, edited in choose_objects(project, kind):
        label = {"label": lambda _, one=labelled: project.label(one, "shed" if kind == "confirmed" else "roof")}
        for name, action in (label | list_edits(project, edited) | {"undo": lambda _: project.undo()}).items():
            with watch.time(f"{name} to the map"):
                with watch.time(name):
                    action(project)
                    project.standing(project.listed(LISTS[kind])[0])
                project.maps().at().tile(0, 0, 0)
    project.close()
    return watch


def measure_window(path, kind):
    window, watch = window_with_view(*VIEW), Stopwatch()
    context = window.context
    session, viewport = context.session, context.viewport

    def look(shift_px=0):
        viewport.navigator.go_to(VIEW[0] / 2 / ZOOM + shift_px, VIEW[1] / 2 / ZOOM, VIEW[1] / ZOOM, seconds=0)

    def act(name, action):
        until(lambda: viewport.sharp)
        idle(0.3)
        with watch.time(f"{name} to the map"):
            with watch.time(name):
                action()
                QCoreApplication.sendPostedEvents()  # paints whatever has changed
            look()
            until(lambda: viewport.render_loop.map_current)
            context.canvas.repaint()

    with watch.time("open"):
        context.projects.open([str(path)], ask=False)
        until(lambda: session.project and viewport.layers and viewport.sharp)
    if kind != "imported":
        with watch.time("list the objects"):
            context.objects.start(None)
            until(lambda: context.objects.list.is_filled)
    context.display.pause()
    context.display.set(map=True)
    look()
    until(lambda: context.settled)
    for step in range(5 * ROUNDS):
        with watch.time("frame"):
            look(step % 10)
            context.canvas.repaint()
        idle(0.002)
    for labelled, edited in choose_objects(session.project, kind):
        session.select(labelled, 0)
        look()
        act("label", lambda one=labelled: session.label([one], "shed" if kind == "confirmed" else "roof"))
        session.select(edited, 0)
        look()
        for name, edit in list_edits(session.project, edited).items():
            act(name, lambda edit=edit: session.act(edit))
        act("undo", lambda: press(window, "Ctrl+Z"))
    result = str(watch)
    window.close()
    return result


WAYS = {"api": measure_api, "window": measure_window}


def main(root, words):
    """Each is measured in a process of its own, and on a copy."""
    kinds, ways = ([word for word in choices if word in words] or choices for choices in (KINDS, WAYS))
    paths = {(kind, count): build(root, count, kind) for kind in kinds for count in COUNTS}
    print("Median milliseconds: by the clock, of this thread's CPU, and of all threads' CPU")
    for way in ways:
        for (kind, count), path in paths.items():
            print(f"{way}, {count:,} {kind}: ", end="", flush=True)
            subprocess.run([sys.executable, __file__, path, "one", way, kind], check=True)


if __name__ == "__main__":
    path, words = Path(sys.argv[1]).absolute(), sys.argv[2:]
    if words[:1] == ["one"]:
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            print(WAYS[words[1]](shutil.copytree(path, Path(scratch, path.name)), words[2]), flush=True)
    else:
        main(path, words)
