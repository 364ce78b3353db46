"""The pixels of a survey's acquisitions: on its grid, masked, scaled and co-registered."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
from rasterio.io import DatasetReader

from terrablink.arrays import Array
from terrablink.cache import Cache
from terrablink.imagery import masks
from terrablink.imagery.acquisitions import Acquisition, Band, Granule, Survey
from terrablink.imagery.addresses import Address
from terrablink.imagery.grid import Box, Grid
from terrablink.imagery.pixels import Pixels, clear_state
from terrablink.imagery.raster.band_reader import BandReader, StoredValues, WindowReader, read_quality
from terrablink.imagery.raster.datasets import DatasetPool, one_environment, require_bands
from terrablink.imagery.raster.georeference import PlacementHints, whole_pixel_offset
from terrablink.imagery.raster.reprojection import read_aligned, read_warped
from terrablink.imagery.raster.resampling import read_shifted

CACHE_BYTES = 440 << 20

_COMPACT_TYPES = np.uint8, np.uint16, np.int16
"""A chunk keeps these stored types, to take less of the cache. Any other becomes float32."""


def chunk_size(bands: int) -> int:
    """The side of the squares in which files are decoded and cached."""
    return 512 if bands <= 16 else 128


class Stack:
    """Reads any box of any acquisition, from any thread.

    Files are decoded in fixed chunks, so overlapping boxes decode nothing twice and a pixel's
    value never depends on the box that it was asked in.
    """

    def __init__(
        self, grid: Grid, *, use_quality: bool = True, cache_bytes: int = CACHE_BYTES, shared_cache: bool = False
    ) -> None:
        self.grid = grid
        self.use_quality = use_quality
        self.cache: Cache[Pixels] = Cache(cache_bytes, shared=shared_cache)
        self._datasets = DatasetPool()
        self._offsets: dict[tuple[Address, Grid], tuple[int, int] | None] = {}

    def __enter__(self) -> "Stack":
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()

    def close(self) -> None:
        self._datasets.close()
        self.cache.clear()

    def read(
        self, acquisition: Acquisition, box: Box, bands: Sequence[int], level: int = 0, out: Pixels | None = None
    ) -> Pixels:
        """Float32 pixels of a box of the grid made `2 ** level` times coarser, in `out` if that is given."""
        grid = self.grid.coarsen(2.0**level) if level else self.grid
        pixels = out or Pixels.allocate(len(bands), box.shape)
        read_chunks = partial(self._read_chunks, acquisition, grid, tuple(bands))
        read_shifted(read_chunks, box, pixels, acquisition.shift, grid, zoom=2.0**-level)
        _apply_scales(pixels, [acquisition.granules[0].bands[position] for position in bands])
        return pixels

    def evict_before(self, bottom: int, right: int) -> None:
        """Drop every acquisition's decoded chunks that lie wholly above and to the left of a corner."""
        self.cache.discard(lambda key: key[1].bottom <= bottom and key[1].right <= right)

    def has_overviews(self, acquisition: Acquisition) -> bool:
        band = acquisition.granules[0].bands[0]
        with self._datasets.open(band.address) as dataset:
            require_bands(dataset, band.address, [band.index])
            return bool(dataset.overviews(band.index))

    def find_dtype(self, acquisition: Acquisition) -> np.dtype:
        """A type that holds the values of all its bands: that of its files, or float32 if they are scaled."""
        dtypes = set()
        for band in (band for granule in acquisition.granules for band in granule.bands):
            with self._datasets.open(band.address) as dataset:
                stored = dataset.dtypes[band.index - 1]
            is_plain = (band.scale, band.offset) == (1, 0) and stored in ("uint8", "int8", "uint16", "int16")
            dtypes.add(stored if is_plain else "float32")
        return np.result_type(*dtypes)

    def read_heights(self, survey: Survey, grid: Grid) -> Array:
        """The DEM on all of `grid`, NaN where it has no value."""
        return self._read_heights(survey.dem_tiles, grid)

    def _read_heights(self, tiles: Sequence[Granule], grid: Grid) -> Array:
        heights = np.full(grid.box.shape, np.nan, np.float32)
        for tile in reversed(tiles):  # so that the first lies on top
            band = tile.bands[0]
            with self._datasets.open(band.address) as dataset:
                read = BandReader(dataset, [band], None, zero_is_fill=False)
                stored = self._read_on_grid(dataset, band.address, read, grid, grid.box, tile)
            if stored:
                known = True if stored.missing is None else ~stored.missing
                np.copyto(heights, stored.values[0] * band.scale + band.offset, where=known, casting="unsafe")
        return heights

    def _read_chunks(self, acquisition: Acquisition, grid: Grid, bands: tuple[int, ...], box: Box) -> dict[Box, Pixels]:
        """The chunks that touch a box, from the cache or decoded."""
        inside = box.intersect(grid.box)
        wanted = (
            []
            if inside.is_empty
            else [cell.intersect(grid.box) for cell in inside.split_into_squares(chunk_size(len(bands)))]
        )
        # The key leaves out the shift, so that measuring one decodes nothing again.
        source = acquisition.granules[0].bands[bands[0]], len(acquisition.granules), grid, bands
        undecoded = sum((source, cell) not in self.cache for cell in wanted)
        chunks = {}
        with one_environment() if undecoded > 1 else nullcontext():
            while wanted:
                # Chunks that another thread is decoding come last, so that neither waits.
                cell = next((one for one in wanted if not self.cache.is_being_made((source, one))), wanted[0])
                wanted.remove(cell)
                decode = partial(self._decode_chunk, acquisition, grid, bands, cell)
                chunks[cell] = self.cache.get((source, cell), decode)
        return chunks

    def _decode_chunk(self, acquisition: Acquisition, grid: Grid, bands: tuple[int, ...], box: Box) -> Pixels:
        """The mosaic of the granules, in the stored units of the first. Each pixel is from the first clearest."""
        first, mosaic = acquisition.granules[0], None
        for granule in acquisition.granules:
            if (pixels := self._read_granule(granule, grid, bands, box)) is None:
                continue
            if granule is not first:
                pixels = _convert_units(pixels, [granule.bands[at] for at in bands], [first.bands[at] for at in bands])
            if mosaic is not None:
                clearer = pixels.state < mosaic.state
                pixels = Pixels(*(np.where(clearer, new, old) for new, old in zip(pixels, mosaic, strict=True)))
            mosaic = pixels
            if granule is acquisition.granules[-1] or mosaic.all_clear:
                break
        if mosaic is None:
            return Pixels(np.zeros((len(bands), *box.shape), np.uint8), np.full(box.shape, masks.NODATA, np.uint8))
        dtype = mosaic.values.dtype if mosaic.values.dtype in _COMPACT_TYPES else np.float32
        return Pixels(np.ascontiguousarray(mosaic.values, dtype), mosaic.state)

    def _read_granule(self, granule: Granule, grid: Grid, bands: tuple[int, ...], box: Box) -> Pixels | None:
        """Its bands from one file or several, masked by nodata and its quality bands. None if it lies elsewhere."""
        slots_by_file: dict[Address, list[int]] = {}
        for slot, position in enumerate(bands):
            slots_by_file.setdefault(granule.bands[position].address, []).append(slot)
        state = all_clear = clear_state(box.shape)
        planes: dict[int, Array] = {}
        for address, slots in slots_by_file.items():
            with self._datasets.open(address) as dataset:
                wanted = [granule.bands[bands[slot]] for slot in slots]
                require_bands(dataset, address, [granule.alpha_index, *(band.index for band in wanted)])
                read = BandReader(dataset, wanted, granule.alpha_index)
                stored = self._read_on_grid(dataset, address, read, grid, box, granule)
            if stored is None:
                return None
            planes.update(zip(slots, stored.values, strict=True))
            if stored.missing is not None:
                state = np.maximum(state, stored.missing * np.uint8(masks.NODATA))
        assert stored is not None
        values = stored.values if len(slots_by_file) == 1 else np.stack([planes[slot] for slot in sorted(planes)])
        for quality_state in self._read_quality_states(granule, grid, box) if self.use_quality else ():
            state = np.maximum(state, quality_state)
        if state is not all_clear:
            values[:, state == masks.NODATA] = 0
        return Pixels(values, state)

    def _read_quality_states(self, granule: Granule, grid: Grid, box: Box) -> Iterator[Array]:
        """The states that each of the granule's quality bands gives, with cloud grown by its margin."""
        for quality in granule.masks:
            radius = masks.cloud_growth_px(grid.pixel_size)
            with self._datasets.open(quality.address) as dataset:
                require_bands(dataset, quality.address, [quality.index])
                read = partial(read_quality, dataset, quality.index, quality.kind)
                wide = box.grow(radius)
                codes = self._read_on_grid(dataset, quality.address, read, grid, wide, granule, smooth=False)
            if codes:
                known = codes.values[0] if codes.missing is None else codes.values[0] * ~codes.missing
                yield masks.grow_clouds(known, radius)[radius:-radius, radius:-radius]

    def _read_on_grid(
        self,
        dataset: DatasetReader,
        address: Address,
        read: WindowReader,
        grid: Grid,
        box: Box,
        granule: Granule,
        smooth: bool = True,
    ) -> StoredValues | None:
        """A box of `grid` from one file: copied if the file's pixels are the grid's, and otherwise warped."""
        if (address, grid) not in self._offsets:
            self._offsets[address, grid] = whole_pixel_offset(dataset, grid, granule.grid.crs)
        if (offset := self._offsets[address, grid]) is None:
            heights = partial(self._read_heights, granule.terrain) if granule.terrain else None
            hints = PlacementHints(granule.grid.crs, heights)
            return read_warped(dataset, read, grid, box, hints, smooth=smooth)
        col, row = offset
        return read_aligned(dataset, read, box.move(col, row))


def _convert_units(pixels: Pixels, own: Sequence[Band], target: Sequence[Band]) -> Pixels:
    """From the stored units of some bands to those of others. Nodata stays 0."""
    pairs = list(zip(own, target, strict=True))
    gains = np.array([source.scale / wanted.scale for source, wanted in pairs], np.float32)
    offsets = np.array([(source.offset - wanted.offset) / wanted.scale for source, wanted in pairs], np.float32)
    values = pixels.values * gains[:, None, None] + offsets[:, None, None]
    return Pixels(values * (pixels.state != masks.NODATA), pixels.state)


def _apply_scales(pixels: Pixels, bands: Sequence[Band]) -> None:
    """From stored to physical units, in place. Nodata stays 0."""
    if all((band.scale, band.offset) == (1, 0) for band in bands):
        return
    nodata = None if pixels.all_clear else pixels.state == masks.NODATA
    for plane, band in zip(pixels.values, bands, strict=True):
        plane *= np.float32(band.scale)
        plane += np.float32(band.offset)
        if nodata is not None:
            plane[nodata] = 0
