"""Time and memory of `detect` at ten times the pixels, and at ten times the dates.

python tests/benchmarks/scaling.py

The imagery is simulated: the coast sample, mirrored, with new noise on every date.
"""

import os
import subprocess
import sys
import tempfile
import time
from importlib import resources
from pathlib import Path

import numpy as np
import rasterio

COAST = sorted(Path(str(resources.files("terrablink.samples"))).glob("coast/day*.tif"))


def write_date(path, number, side):
    with rasterio.open(COAST[number % len(COAST)]) as file:
        small, place = file.read(), {"crs": file.crs, "transform": file.transform}
    repeat, rng = np.pad(np.arange(1000), (0, side), "symmetric")[:side], np.random.default_rng(number)
    layout = {"tiled": True, "blockxsize": 512, "blockysize": 512, "compress": "deflate", "predictor": 2, "zlevel": 1}
    with rasterio.open(
        path, "w", "GTiff", side, side, 4, dtype="uint16", bigtiff="yes", num_threads="all_cpus", **place, **layout
    ) as file:
        for _, window in file.block_windows(1):
            block = small[:, repeat[window.toslices()[0]]][:, :, repeat[window.toslices()[1]]]
            file.write(block + rng.integers(1, 16, block.shape, "uint16"), window=window)


def measure(side, dates):
    with tempfile.TemporaryDirectory() as folder:
        images = [Path(folder, f"{2000 + number}-06-01.tif") for number in range(dates)]
        for number, image in enumerate(images):
            write_date(image, number, side)
        start = time.perf_counter()
        command = [sys.executable, "-m", "terrablink", "detect", *images, "-o", f"{folder}/p.blink"]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        assert not status
        print(
            f"{side:,} px square, {dates} dates: {time.perf_counter() - start:.1f} s, {usage.ru_maxrss / 1024:.0f} MB",
            flush=True,
        )


if __name__ == "__main__":
    for case in ((6000, 2), (18_974, 2), (2048, 5), (2048, 50)):
        measure(*case)
