"""Time and memory of `detect` at ten times the pixels, and at ten times the dates, against decoding the files.

python tests/benchmarks/scaling.py [pixels] [clear] [cloudy]

The imagery is simulated: the coast sample, mirrored, with new noise on every date. `clear` repeats its first day.
The others cycle through all three, which have cloud shadows and, once mirrored, a shift that varies across the scene.
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from importlib import resources
from pathlib import Path

import numpy as np
import rasterio
from rasterio.windows import Window

COAST = sorted(Path(str(resources.files("terrablink.samples"))).glob("coast/day*.tif"))
SERIES = (2048, 5), (2048, 50)
CASES = {"pixels": (COAST, ((6000, 2), (18_974, 2))), "clear": (COAST[:1], SERIES), "cloudy": (COAST, SERIES)}


def write_date(path, source, seed, side):
    with rasterio.open(source) as file:
        small, place = file.read(), {"crs": file.crs, "transform": file.transform}
    repeat, rng = np.pad(np.arange(1000), (0, side), "symmetric")[:side], np.random.default_rng(seed)
    layout = {"tiled": True, "blockxsize": 512, "blockysize": 512, "compress": "deflate", "predictor": 2, "zlevel": 1}
    with rasterio.open(path, "w", "GTiff", side, side, 4, dtype="uint16", bigtiff="yes", **place, **layout) as file:
        for _, window in file.block_windows(1):
            block = small[:, repeat[window.toslices()[0]]][:, :, repeat[window.toslices()[1]]]
            file.write(block + rng.integers(1, 16, block.shape, "uint16"), window=window)


def decoding_seconds(pool, images, side):
    def decode(path, top):
        with rasterio.open(path) as file:
            file.read(window=Window(0, top, side, min(512, side - top)))

    start = time.perf_counter()
    for job in [pool.submit(decode, path, top) for path in images for top in range(0, side, 512)]:
        job.result()
    return time.perf_counter() - start


def measure(name, sources, side, dates):
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        images = [Path(folder, f"{2000 + number}-06-01.tif") for number in range(dates)]
        list(pool.map(lambda at: write_date(images[at], sources[at % len(sources)], at, side), range(dates)))
        floor = decoding_seconds(pool, images, side)
        start = time.perf_counter()
        command = [sys.executable, "-m", "terrablink", "detect", *images, "-o", f"{folder}/p.blink"]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        seconds = time.perf_counter() - start
    assert not status
    print(
        f"{name}, {side:,} px square, {dates} dates: {seconds:.1f} s, {seconds / floor:.1f}x decoding ({floor:.1f} s), "
        f"{usage.ru_maxrss * 1024 / 1e6:.0f} MB",
        flush=True,
    )


if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        sources, sizes = CASES[name]
        for size in sizes:
            measure(name, sources, *size)
