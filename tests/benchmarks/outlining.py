"""How well and how quickly the Outline tool's clicks outline labelled buildings.

    python tests/benchmarks/outlining.py PAIR... [--model NAME] [--pixel-m 0.5] [--resample-to 2]

A pair is a folder with before.tif, after.tif and truth.tif. Each building is clicked near its middle, in a flicker, so
that nothing tells its date. A second click goes to the middle of the largest error. Times are of the processor.
"""

import argparse
import tempfile
import time
import warnings
from pathlib import Path

import cv2
import numpy as np
import rasterio
import shapely

from terrablink.change.settings import Settings
from terrablink.embeddings.model import SEGMENTER
from terrablink.embeddings.segmenter import load_segmenter
from terrablink.imagery.polygons import trace_mask
from terrablink.project import creation
from terrablink.ui.models.view_source import ViewSource
from terrablink.ui.outlining.drafts import Click, answer_click
from terrablink.ui.outlining.encodings import Encodings, Place, SiteImagery

LEAST_PX = 100
KEPT_IOU = 0.5  # an analyst would drop a worse outline
VIEW_M_PER_PX = 0.2


def read_buildings(pair, scale):
    with rasterio.open(pair / "truth.tif") as file:
        count, numbers = cv2.connectedComponents((file.read(1) == 1).view(np.uint8), connectivity=4)
    outlines = [trace_mask(numbers == number, (0, 0)) for number in range(1, count)]
    return [shapely.transform(one, lambda points: points * scale) for one in outlines if one.area >= LEAST_PX]


def resample(pair, scale, folder):
    for name in ("before.tif", "after.tif"):
        with rasterio.open(pair / name) as file:
            shape = (3, round(file.height * scale), round(file.width * scale))
            how = rasterio.enums.Resampling.cubic if scale > 1 else rasterio.enums.Resampling.average
            values = file.read((1, 2, 3), out_shape=shape, resampling=how)
        with rasterio.open(folder / name, "w", "GTiff", shape[2], shape[1], 3, dtype=values.dtype) as file:
            file.write(values)
    return creation.read_sites([folder / "before.tif", folder / "after.tif"])


def middle(shape):
    return shapely.get_coordinates(shapely.maximum_inscribed_circle(shape))[0]


def iou(draft, building):
    return (draft.shape & building).area / (draft.shape | building).area if draft else 0.0


def click_through(encodings, imagery, zoom, buildings):
    """For each building: the IoU after one click and after two, whether it joined the last one, and the times."""
    draft, dates, sizes_px, rng = None, [], [], np.random.default_rng(0)
    for building in buildings:
        aim = middle(building)
        aim += rng.uniform(-0.3, 0.3, 2) * building.boundary.distance(shapely.Point(aim))
        usual_px = np.median(sizes_px[-5:]) if sizes_px else None
        click = Click(Place(imagery, aim, (0, 1), zoom), tuple(dates[-1:]), usual_px)
        for tile in encodings.find_tiles(click.place):
            encodings.get(tile)
        joined = (answer := answer_click(encodings, draft, click)) is not None and answer.click is not click
        started = time.process_time()
        draft = second = answer_click(encodings, None, click)
        first_iou, first_s = iou(draft, building), time.process_time() - started
        started = time.process_time()
        if draft:
            errors = [*shapely.get_parts(building - draft.shape), *shapely.get_parts(draft.shape - building)]
            aim = middle(max(errors, key=shapely.area))
            denies = not building.contains(shapely.Point(aim))
            second = answer_click(encodings, draft, Click(click.place._replace(pixel=aim), denies=denies)) or draft
            second = second if second.click is click else draft
        yield first_iou, iou(second, building), joined, first_s, time.process_time() - started
        draft = max((draft, second), key=lambda one: iou(one, building))
        if iou(draft, building) < KEPT_IOU:
            draft = None
        else:
            dates.append(draft.date)
            sizes_px.append(draft.shape.area**0.5)


def walk(buildings, count):
    """From each building to the nearest that is left, as along a street."""
    visited = [buildings.pop(len(buildings) // 2)]
    while buildings and len(visited) < count:
        visited.append(buildings.pop(int(shapely.distance(buildings, visited[-1]).argmin())))
    return visited


def report(name, rows):
    first, second, joined, first_s, second_s = np.transpose(rows)
    print(
        f"{name:20} {len(rows):4} buildings: IoU {first.mean():.2f} (median {np.median(first):.2f}, "
        f"{(first >= 0.5).mean():.0%} over 0.5), with a second click {second.mean():.2f}; {joined.mean():.0%} joined; "
        f"ms: median {1000 * np.median(first_s):.0f}, 95% {1000 * np.quantile([first_s, second_s], 0.95):.0f}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("pairs", nargs="+", type=Path)
    parser.add_argument("--model", default=SEGMENTER.suggested)
    parser.add_argument("--pixel-m", type=float, default=0.5)
    parser.add_argument("--resample-to", type=float)
    parser.add_argument("--most", type=int, default=25, help="buildings of each pair")
    options = parser.parse_args()
    warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
    encodings = Encodings(load_segmenter(options.model, may_fetch=True))
    pixel_m, everything = options.resample_to or options.pixel_m, []
    for pair in options.pairs:
        with tempfile.TemporaryDirectory() as folder:
            scale = options.pixel_m / pixel_m
            imagery = SiteImagery(ViewSource(resample(pair, scale, Path(folder))), Settings(), pixel_m)
            zoom = imagery.choose_zoom(pixel_m / VIEW_M_PER_PX, None)
            rows = list(click_through(encodings, imagery, zoom, walk(read_buildings(pair, scale), options.most)))
        report(pair.name, rows)
        everything += rows
    report("all", everything)


if __name__ == "__main__":
    main()
