"""The time from a click to a new view of the map, as the taught spots grow to 10,000.

python tests/benchmarks/many_samples.py [BEFORE AFTER]

Half of the spots are the peaks of cues, and half are random ground. Without images it takes the coast sample.
"""

import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import cycle, product

import numpy as np
from scaling import COAST

import terrablink

COUNTS = (10, 100, 1000, 10_000)
VIEW_TILES = list(product(range(4), repeat=2))


def generate_spots(project):
    rng, grid = np.random.default_rng(0), project.site().survey.grid
    for cue in cycle(project.queue(300)):
        col, row = np.add(grid.to_pixel(cue.x, cue.y), rng.uniform(-2, 2, 2))
        yield *grid.to_xy(col, row), "change"
        yield *grid.to_xy(*rng.uniform(0, 1, 2) * (grid.width, grid.height)), None


def click_s(project, spot, pool):
    start = time.perf_counter()
    with suppress(terrablink.Error):  # on cloud or nodata
        project.teach(*spot)
    if pool:
        maps = project.maps().at()
        list(pool.map(lambda place: maps.tile(0, *place), VIEW_TILES))
    return time.perf_counter() - start


def measure(images):
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(2) as pool:
        with terrablink.detect(images, f"{folder}/p.blink") as project:
            waiting, given = generate_spots(project), 0
            for count in COUNTS:
                for _ in range(count - given):
                    click_s(project, next(waiting), None)
                times = [click_s(project, next(waiting), pool) for _ in range(10)]
                given = count + len(times)
                print(f"{count:,} spots: {np.median(times[1:]) * 1e3:.0f} ms after a click", flush=True)
        with terrablink.open(f"{folder}/p.blink") as project:
            print(f"The first view after reopening: {click_s(project, next(generate_spots(project)), pool):.1f} s")


if __name__ == "__main__":
    measure(sys.argv[1:] or COAST)
