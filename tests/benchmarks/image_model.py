"""What an image model adds to a detection, against its bare forward passes.

    taskset -c 0 python tests/benchmarks/image_model.py BEFORE AFTER [--model NAME] [--runs N]

The bare passes run the whole network in float32 over the same pixels, in tiles of 392 px. Times are the processor's,
summed over threads. Importing torch and loading the weights happen once in a process, and are timed apart.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np

import terrablink
from terrablink.embeddings import model, model_lookup

TILE_PX = 392


def cpu_s(work, *arguments, **options):
    start = time.process_time()
    work(*arguments, **options)
    return time.process_time() - start


def detect(images, project, name=None):
    terrablink.detect(images, project, model=name).close()


def load(name):
    found = model_lookup.find(name, may_fetch=True)
    from terrablink.embeddings.network import Network

    Network(found)


def bare_passes(name, shape, dates):
    """A function that runs them. Tiles at the edge are cut down to the patches that they hold."""
    import torch
    import transformers

    torch.set_num_threads(1)
    network = transformers.AutoModel.from_pretrained(model_lookup.find(name, may_fetch=False).folder).eval()
    patch_px = network.config.patch_size
    options = {"interpolate_pos_encoding": True} if network.config.model_type in ("vit", "deit") else {}
    image = torch.randn(1, 3, *(side + -side % patch_px for side in shape))
    tile_px = TILE_PX - TILE_PX % patch_px
    tiles = [tile for strip in image.split(tile_px, dim=2) for tile in strip.split(tile_px, dim=3)]

    @torch.inference_mode()
    def run():
        for tile in tiles * dates:
            network(tile, **options)

    return run


def megabytes(*paths):
    return sum(file.stat().st_size for path in paths for file in (path, *path.rglob("*")) if file.is_file()) / 1e6


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("images", nargs="+", type=Path)
    parser.add_argument("--model", default=model.IMAGE_MODEL.suggested)
    parser.add_argument("--runs", type=int, default=3)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["TERRABLINK_HOME"] = name
        with terrablink.detect(given.images, folder / "warm.blink") as project:
            shape, dates = project.site().survey.grid.box.shape, len(project.site().survey.acquisitions)
        loading_s, bare = cpu_s(load, given.model), bare_passes(given.model, shape, dates)
        rows = []
        for run in range(given.runs):
            plain, modelled = folder / f"plain {run}.blink", folder / f"model {run}.blink"
            added_s = cpu_s(detect, given.images, modelled, given.model) - cpu_s(detect, given.images, plain)
            rows.append((added_s, cpu_s(bare)))
        added_s, bare_s = np.median(rows, axis=0)
        megapixels = np.prod(shape) * dates / 1e6
        print(f"{megapixels:.1f} megapixels in {dates} dates; medians of {given.runs} runs")
        print(f"added {added_s:.1f} s ({added_s / megapixels:.1f} s a megapixel), bare passes {bare_s:.1f} s")
        print(
            f"{added_s / bare_s:.2f}x; with {loading_s:.1f} s to import and load, {(added_s + loading_s) / bare_s:.2f}x"
        )
        print(f"imagery {megabytes(*given.images):.1f} MB, tokens {megabytes(modelled / 'tokens'):.2f} MB")
        print(f"project {megabytes(modelled):.1f} MB, and {megabytes(plain):.1f} MB without the model")


if __name__ == "__main__":
    main()
