"""Mosaics: joining the granules of one date, comparing their pixels, and finding the tiles among undated files."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from rasterio.io import DatasetReader
from rasterio.windows import Window

from terrablink.arrays import Array
from terrablink.imagery import band_roles
from terrablink.imagery.acquisitions import Acquisition, Granule
from terrablink.imagery.delivery.ignored_files import IgnoreReason, IntakeReport
from terrablink.imagery.delivery.products import Product
from terrablink.imagery.footprints import FootprintIndex, share_within
from terrablink.imagery.masks import NODATA
from terrablink.imagery.raster.band_reader import find_white_pixels
from terrablink.imagery.raster.datasets import DatasetPool
from terrablink.imagery.raster.scene_sample import choose_probe_windows
from terrablink.imagery.raster.stack import Stack
from terrablink.imagery.shift import Shift
from terrablink.imagery.sources import file_names

_MIN_SHARED_ROLES = 3
_COMPARED_PX = 256
_MAX_DIFFERENCE = 0.05  # standard deviations; rounding to 8 bits stays below it, and a sensor's noise does not
_MAX_TILE_OVERLAP = 0.5
_MAX_ABUTTING_OVERLAP = 0.2  # files that share less cannot be dates of one place, even if they are all that was given
_MIN_TILES_ALONE = 3  # two files that do not overlap are more likely a mistake
_KIND_WORDS = (
    file_names.RENDERED | file_names.PANCHROMATIC | file_names.DERIVED | file_names.COPY | {"ms", "mul", "analytic"}
)


def make_mosaic(acquisitions: Sequence[Acquisition]) -> Acquisition:
    """Join acquisitions under the first one's name and time, with the bands that all of them have."""
    first = acquisitions[0]
    if len(acquisitions) == 1:
        return first
    everywhere = set.intersection(*(set(acquisition.band_names) for acquisition in acquisitions))
    names = [name for name in first.band_names if name in everywhere]
    granules = [_select_bands(granule, names) for acquisition in acquisitions for granule in acquisition.granules]
    with closing(DatasetPool()) as datasets:
        return replace(first, granules=tuple(_mark_white_collar(granule, datasets) for granule in granules))


def _select_bands(granule: Granule, names: Sequence[str]) -> Granule:
    by_name = {band.name: band for band in granule.bands}
    return replace(granule, bands=tuple(by_name[name] for name in names))


def _mark_white_collar(granule: Granule, datasets: DatasetPool) -> Granule:
    """Mark an undeclared white margin as fill. A scanned or rotated sheet often has one, over its neighbour."""
    first = granule.bands[0]
    if first.fill is not None or first.white_collar or first.palette_channel is not None or granule.alpha_index:
        return granule
    with datasets.open(first.address) as dataset:
        indexes = [band.index for band in granule.bands if band.address == first.address]
        has_collar = dataset.dtypes[0] in ("uint8", "uint16") and _has_a_white_edge(dataset, indexes)
    return replace(granule, bands=tuple(replace(band, white_collar=has_collar) for band in granule.bands))


def _has_a_white_edge(dataset: DatasetReader, indexes: list[int]) -> bool:
    """Whether some stretch of the outermost pixels is all white."""
    edges = []
    for probe in choose_probe_windows(dataset):
        if probe.row_off in (0, dataset.height - probe.height):
            edges.append(Window(probe.col_off, probe.row_off and dataset.height - 1, probe.width, 1))
        if probe.col_off in (0, dataset.width - probe.width):
            edges.append(Window(probe.col_off and dataset.width - 1, probe.row_off, 1, probe.height))
    return any(np.all(find_white_pixels(dataset, dataset.read(indexes, window=edge))) for edge in edges)


def shared_bands(acquisition: Acquisition, other: Acquisition) -> tuple[str, ...]:
    """The bands that a mosaic of the two would have. There are none if they are not products of one kind."""
    if set(acquisition.band_names) == set(other.band_names):
        return acquisition.band_names
    shared = tuple(name for name in acquisition.band_names if name in other.band_names and name in band_roles.ROLES)
    return shared if sum(map(band_roles.sees_ground, shared)) >= _MIN_SHARED_ROLES else ()


class PixelComparison(NamedTuple):
    new_share: float
    """The share of the acquisition's valid pixels that lie where none of the others has any."""
    same_values: bool
    """Whether one of the others has the same values, up to a gain and an offset."""


def compare_pixels(acquisition: Acquisition, others: Sequence[Acquisition]) -> PixelComparison:
    """Compare one band of an acquisition with those of others, at low resolution."""
    grid = acquisition.granules[0].grid
    grid = grid.coarsen(max(1, max(grid.box.shape) // _COMPARED_PX))
    name = next(filter(band_roles.sees_ground, acquisition.band_names), acquisition.band_names[0])
    with Stack(grid, use_quality=False) as stack:

        def read_coarsely(one: Acquisition) -> tuple[Array, Array]:
            band = one.band_names.index(name) if name in one.band_names else 0
            pixels = stack.read(replace(one, shift=Shift()), grid.box, [band])
            return pixels.values[0], pixels.state != NODATA

        own, present = read_coarsely(acquisition)
        other_reads = [read_coarsely(other) for other in others]
    new = present & ~np.any([seen for _, seen in other_reads], axis=0)
    same = any(_have_same_values(own[present & seen], values[present & seen]) for values, seen in other_reads)
    return PixelComparison(float(new.sum() / max(present.sum(), 1)), same)


def _have_same_values(values: Array, others: Array) -> bool:
    if not values.size or not (values.std() and others.std()):
        return False
    difference = (values - values.mean()) / values.std() - (others - others.mean()) / others.std()
    return bool(abs(difference).max() < _MAX_DIFFERENCE)


def group_undated(products: Sequence[Product], report: IntakeReport, *, must_differ: bool) -> list[list[Product]]:
    """Group undated products into the tiles of each date. `must_differ` is as for `group_into_acquisitions`."""
    products = _drop_lesser_variants(products, report, must_differ=must_differ)
    may_be_one = len(products) >= _MIN_TILES_ALONE or not must_differ
    if len(products) < 2 or (may_be_one and _are_tiles(products, _MAX_ABUTTING_OVERLAP)):
        return [list(products)] if products else []
    return _split_into_dates(products)


def _drop_lesser_variants(products: Sequence[Product], report: IntakeReport, *, must_differ: bool) -> list[Product]:
    """Keep only the best of `before.tif`, `before_rgb.tif` and `before.png`."""
    by_base_name = defaultdict(list)
    for product in products:
        by_base_name[product.file.path.parent, _base_name(product)].append(product)
    if must_differ and len(by_base_name) < 2:
        return list(products)
    lesser = set()
    for group in by_base_name.values():
        best = max(group, key=Product.rank)
        lesser |= {one for one in group if one.file.path != best.file.path and _is_lesser(one, best)}
    for product in filter(lesser.__contains__, products):
        report.ignore(product.addresses(), IgnoreReason.VARIANT)
    return [product for product in products if product not in lesser]


def _base_name(product: Product) -> str:
    """Its name without words such as "rgb" or "copy". Empty for bands that are named only by their folder."""
    name = product.acquisition.name if product.from_band_files else product.file.stem
    if product.from_band_files and name == product.file.folder.name:
        return ""
    return file_names.strip_words(re.sub(r"\(\d+\)$", "", name), _KIND_WORDS)


def _is_lesser(product: Product, best: Product) -> bool:
    marked = product.is_secondary or product.is_named_as_copy or product.file.stem == best.file.stem
    return marked and share_within(best.grid, product.grid) > _MAX_TILE_OVERLAP


def _are_tiles(products: Sequence[Product], max_overlap: float) -> bool:
    if len(products) == 1:
        return True
    kinds = {(product.acquisition.band_names, product.acquisition.sensor) for product in products}
    if len(kinds) > 1 or not all(product.grid.is_georeferenced for product in products):
        return False
    # The first few files of a series already overlap, which spares building the index.
    if any(share_within(one.grid, other.grid) > max_overlap for one, other in pairwise(products[:_MIN_TILES_ALONE])):
        return False
    footprints = FootprintIndex([product.grid for product in products])
    return not any(footprints.find_overlapping(at, max_overlap) for at in range(len(products)))


def _split_into_dates(products: Sequence[Product]) -> list[list[Product]]:
    """Split by the word of the path that leaves the fewest dates, in none of which tiles overlap."""
    splits = _splits_by_word(products)
    for groups in sorted(splits, key=len):
        if len(groups) < len(products) and all(_are_tiles(group, _MAX_TILE_OVERLAP) for group in groups):
            return groups
    if not splits:
        return [[product] for product in products]
    dates = []
    for group in splits[0]:
        dates += [group] if _are_tiles(group, _MAX_TILE_OVERLAP) else _split_into_dates(group)
    return dates


def _splits_by_word(products: Sequence[Product]) -> list[list[list[Product]]]:
    """Every way to split products by their folder, a folder above it, or the word at one place in their names."""
    depth = max(len(product.file.path.parts) for product in products)
    keys = [
        [*(product.file.path.parent.parts + ("",) * depth)[:depth], *re.findall(r"[^\W_]+", product.file.stem)]
        for product in products
    ]
    splits = []
    for place in range(max(map(len, keys))):
        groups = defaultdict(list)
        for product, key in zip(products, keys, strict=True):
            groups[tuple(key[place : place + 1])].append(product)
        if len(groups) > 1:
            splits.append(list(groups.values()))
    return splits
