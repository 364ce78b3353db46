"""100 sites of 2,048 px against 10: detecting, opening, labelling, going to the next cue, and being killed.

python tests/benchmarks/many_sites.py FOLDER [detect] [window] [kill]

FOLDER keeps the imagery and the projects, about 5 GB. The imagery is simulated as in scaling.py: ten pairs with their
own noise, copied to places all over the Earth.
"""

import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import psutil
import rasterio
from affine import Affine
from scaling import COAST, write_date

import terrablink

SIDE, COUNTS, DISTINCT_PAIRS = 2048, (10, 100), 10
DAYS = "2023-06-01", "2024-06-01"
KEYS = ("Down",) * 30 + ("X", "X", "I") * 10


def write_sites(folder, count):
    for number in range(count):
        for date, day in enumerate(DAYS):
            source = folder / "pairs" / f"{number % DISTINCT_PAIRS} {day}.tif"
            target = folder / f"{count} sites" / f"site {number:03}" / f"{day}.tif"
            if not source.exists():
                source.parent.mkdir(parents=True, exist_ok=True)
                write_date(source, COAST[date * (1 + number % 2)], 2 * number + date, SIDE)
            if not target.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                with rasterio.open(shutil.copyfile(source, target), "r+", IGNORE_COG_LAYOUT_BREAK="YES") as file:
                    file.crs = f"EPSG:{32601 + 3 * (number % 20)}"
                    file.transform = Affine(10, 0, 400_000, 0, -10, 1_000_000 * (1 + number // 20))
    return folder / f"{count} sites"


def start_detecting(imagery, project, *options):
    command = [sys.executable, "-m", "terrablink", "detect", imagery, "-o", project, *options]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL)


def measure_detection(folder):
    for count in COUNTS:
        imagery, project = write_sites(folder, count), folder / f"{count}.blink"
        shutil.rmtree(project, ignore_errors=True)
        start = time.perf_counter()
        _, status, usage = os.wait4(start_detecting(imagery, project).pid, 0)
        seconds = time.perf_counter() - start
        assert not status
        disk = sum(file.stat().st_size for file in project.rglob("*"))
        print(
            f"detect, {count} sites: {seconds:.0f} s, {seconds / count:.2f} s a site, "
            f"{usage.ru_maxrss * 1024 / 1e6:.0f} MB, {disk / count / 1e6:.1f} MB of disk a site",
            flush=True,
        )


def measure_windows(folder):
    """Each in a process of its own, and on a copy."""
    for count in COUNTS:
        copy = shutil.copytree(folder / f"{count}.blink", folder / "copy.blink")
        try:
            subprocess.run([sys.executable, __file__, copy, "one window"], check=True)
        finally:
            shutil.rmtree(copy)


def measure_window(path):
    from harness import idle, ms, press, timed, until, window_with_view

    window = window_with_view(1280, 800)
    context, opening, labels, crossings = window.context, [], [], []
    with timed(opening):
        context.projects.open([str(path)], ask=False)
        until(lambda: context.session.project and context.viewport.layers and context.viewport.sharp)
    press(window, "Down")
    until(lambda: context.viewport.sharp)
    for key in KEYS:
        idle(0.7)  # a quick look
        site, visit = context.session.cue.site, []
        with timed(visit):
            with timed([] if key == "Down" else labels):
                press(window, key)
            until(lambda: context.viewport.sharp)
            context.canvas.repaint()
        if context.session.cue.site != site:
            crossings += visit
    print(
        f"window, {len(context.session.project.sites())} sites: open and sharp in {opening[0]:.2f} s (goal 2); "
        f"a label {ms(labels)} (goal 100); {len(crossings)} next cues at another site, {ms(crossings)} (goal 300); "
        f"{psutil.Process().memory_info().rss / 1e6:.0f} MB",
        flush=True,
    )
    window.close()


def list_cues(path):
    with terrablink.open(path) as project:
        return [(cue.site, cue.id, cue.score) for cue in project.queue()]


def wait_for_sites(path, count):
    while True:
        time.sleep(0.3)
        if (path / "project.sqlite").exists():
            with terrablink.open(path) as project:
                if len(project.sites()) >= count:
                    return


def measure_kills(folder):
    imagery, project = write_sites(folder, COUNTS[0]), folder / "killed.blink"
    expected = list_cues(folder / f"{COUNTS[0]}.blink")

    shutil.rmtree(project, ignore_errors=True)
    for done in (2, 6):
        detection = start_detecting(imagery, project)
        wait_for_sites(project, done)
        detection.kill()
        detection.wait()
    assert not start_detecting(imagery, project).wait()
    print(f"the command killed twice: the same queue: {list_cues(project) == expected}", flush=True)

    shutil.rmtree(project)
    with ExitStack() as running:

        def start_dask(*words):
            process = subprocess.Popen([sys.executable, "-m", "dask", *words], stderr=subprocess.DEVNULL)
            running.callback(process.kill)
            return process

        address, local = "tcp://127.0.0.1:8797", ("--host", "127.0.0.1", "--no-dashboard")
        start_dask("scheduler", "--port", "8797", *local)
        workers = [start_dask("worker", address, "--nthreads", "1", "--no-nanny", *local) for _ in range(2)]
        time.sleep(8)
        detection = start_detecting(imagery, project, "--scheduler", address)
        wait_for_sites(project, 3)
        workers[0].kill()
        assert not detection.wait()
    print(f"a worker killed: the same queue: {list_cues(project) == expected}", flush=True)


if __name__ == "__main__":
    steps = {"detect": measure_detection, "window": measure_windows, "kill": measure_kills}
    for name in sys.argv[2:] or steps:
        (steps | {"one window": measure_window})[name](Path(sys.argv[1]).absolute())
