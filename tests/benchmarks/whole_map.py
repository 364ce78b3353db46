"""Time and memory of `map` beside `detect`, at two sizes, and how soon a view follows a click.

python tests/benchmarks/whole_map.py [BEFORE AFTER [BEFORE AFTER ...]]

Without pairs of images it simulates two: the coast sample, mirrored out to 3,472 and to 10,980 px.
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np
from scaling import COAST, write_date

import terrablink

SIDES_PX = (3472, 10_980)  # ten times the pixels
CLICKS, LABELS = 20, 3000
VIEW_TILES = list(product(range(5), range(6)))  # the most that 1280 x 800 px touch


def run(name, *words):
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "terrablink", name, *words], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert not status
    wall_s, processor_s = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    peak_mb = usage.ru_maxrss * 1024 / 1e6
    print(f"  {name}: {wall_s:.1f} s, {processor_s:.1f} s of processor, {peak_mb:.0f} MB", flush=True)


def teach(path):
    """The best cues are the change, and random ground is not."""
    rng = np.random.default_rng(0)
    with terrablink.open(path) as project:
        grid = project.site().survey.grid
        for cue in project.queue(CLICKS // 2):
            project.teach(cue.x, cue.y, "change")
            project.teach(*grid.to_xy(*rng.uniform(0.1, 0.9, 2) * grid.width), None)


def draw_view(project, level, pool):
    maps = project.maps().at()
    list(pool.map(lambda place: maps.tile(level, *place), VIEW_TILES))


def clicks(project, title, pool):
    rng = np.random.default_rng(1)
    for level in (0, 3):
        start = time.perf_counter()
        draw_view(project, level, pool)
        first_s, times = time.perf_counter() - start, []
        for _ in range(7):
            start = time.perf_counter(), time.process_time()
            project.teach(*project.site().survey.grid.to_xy(*rng.uniform(50, 800, 2)), None)
            draw_view(project, level, pool)
            times.append((time.perf_counter() - start[0], time.process_time() - start[1]))
        wall_ms, processor_ms = np.median(times, axis=0) * 1e3
        print(
            f"  {title}, level {level}: first view {first_s:.1f} s; "
            f"after a click {wall_ms:.0f} ms, {processor_ms:.0f} ms of processor",
            flush=True,
        )


def interact(path):
    with terrablink.open(path) as project, ThreadPoolExecutor(2) as pool:
        maps = project.maps().at()
        print(f"  quick area {maps.quick_areas()['change'].px:,} px, counted {project.map('change').area_px:,} px")
        clicks(project, f"{CLICKS} spots", pool)
        cues = [cue.id for cue in project.queue(LABELS)]
        for number, group in enumerate(("change", "other", "third")):
            project.label(cues[number::3], group)
        clicks(project, f"{len(cues):,} labels in 3 groups", pool)


def measure(before, after):
    print(Path(before).name, flush=True)
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/p.blink"
        run("detect", before, after, "-o", path)
        # In processes of their own, since a child's peak memory starts from its parent's.
        subprocess.run([sys.executable, __file__, "teach", path], check=True)
        run("map", path, "change", f"{folder}/map.tif")
        subprocess.run([sys.executable, __file__, "interact", path], check=True)


def simulate():
    for side in SIDES_PX:
        with tempfile.TemporaryDirectory() as folder:
            images = [Path(folder, f"{side}_{2000 + number}-06-01.tif") for number in range(2)]
            for number, image in enumerate(images):
                write_date(image, COAST[number], number, side)
            subprocess.run([sys.executable, __file__, *images], check=True)


if __name__ == "__main__":
    words = sys.argv[1:]
    if not words:
        simulate()
    elif step := {"teach": teach, "interact": interact}.get(words[0]):
        step(words[1])
    else:
        for pair in zip(words[::2], words[1::2], strict=True):
            measure(*pair)
