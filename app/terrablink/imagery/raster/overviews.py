"""Overviews at an eighth of the resolution, kept on disk, for large files that bring none of their own."""

import hashlib
import sqlite3
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np

from terrablink.arrays import Array
from terrablink.errors import Cancelled
from terrablink.imagery.acquisitions import Acquisition
from terrablink.imagery.grid import Box, Grid
from terrablink.imagery.masks import CLEAR
from terrablink.imagery.pixels import Pixels, block_mean, cut_squares
from terrablink.imagery.raster.stack import Stack, chunk_size

LEVEL = 3
FACTOR = 2**LEVEL
BLOCK = 64  # overview pixels a side
WORTHWHILE_PX = 1024  # a grid with no longer side is quicker to read whole
_FEW_MASKED = 0.05  # up to this share of the squares, cutting them out is quicker than averaging all
_STATE = -1  # stored like a band
_encode = msgspec.json.encode


def make_overview(pixels: Pixels) -> Pixels:
    """At an eighth of the resolution. A square that is all clear is averaged from two of its eight rows, for speed."""
    shape = np.array(pixels.state.shape)
    rows, cols = (shape // FACTOR).tolist()
    result = Pixels.allocate(len(pixels.values), tuple(-(-shape // FACTOR)))
    if rows and cols:
        _fill_whole_squares(pixels.crop(*np.s_[: rows * FACTOR, : cols * FACTOR]), result.crop(*np.s_[:rows, :cols]))
    for top, left in ((rows, 0), (0, cols)):
        if (ragged := result.crop(*np.s_[top:, left:])).state.size:
            ragged.values[:], ragged.state[:] = pixels.crop(*np.s_[top * FACTOR :, left * FACTOR :]).downsample(FACTOR)
    return result


def _fill_whole_squares(pixels: Pixels, out: Pixels) -> None:
    for plane, result in zip(pixels.values, out.values, strict=True):
        quarters = block_mean(plane[2::4], 2).reshape(*result.shape, 4)  # of rows 2 and 6 of each square
        np.matmul(quarters, np.full(4, 0.25, np.float32), out=result)
    out.state[:] = CLEAR
    if pixels.all_clear:
        return
    # Squares with masked pixels are averaged exactly. Each row of a square is eight bytes of state, or one number.
    states = np.ascontiguousarray(pixels.state).view(np.uint64).reshape(len(out.state), FACTOR, -1)
    rows, cols = np.nonzero(np.bitwise_or.reduce(states, axis=1))
    if len(rows) > _FEW_MASKED * out.state.size:
        exact = pixels.downsample(FACTOR)
        out.values[:, rows, cols], out.state[rows, cols] = exact.values[:, rows, cols], exact.state[rows, cols]
    else:
        values, state = (_stack_squares(planes, rows, cols) for planes in (pixels.values, pixels.state[None]))
        exact = Pixels(values, state[0]).downsample(FACTOR)
        out.values[:, rows, cols], out.state[rows, cols] = exact.values[..., 0], exact.state[:, 0]


def _stack_squares(values: Array, rows: Array, cols: Array) -> Array:
    """Some squares of each plane, one above another."""
    return cut_squares(values, FACTOR * rows, FACTOR * cols, FACTOR).reshape(len(values), -1, FACTOR)


class Overviews:
    """Pixels at an eighth of the grid's resolution. Detection leaves them; the rest are made on demand.

    They are read in blocks, and stored in parts of blocks, since the tiles of hyperspectral imagery are smaller.
    This is only a cache, so a file that cannot be read or written is passed over.
    """

    def __init__(self, grid: Grid, file: Path | None, use_quality: bool = True) -> None:
        self._grid, self._use_quality = grid, use_quality
        self._lock = threading.Lock()
        self._keys: dict[Acquisition, str] = {}
        self._closed = False
        try:
            if file:
                file.parent.mkdir(parents=True, exist_ok=True)
            self._db = self._connect(file or "")
        except (OSError, sqlite3.Error):
            self._db = self._connect("")

    @staticmethod
    def _connect(file: Path | str) -> sqlite3.Connection:
        db = sqlite3.connect(file, check_same_thread=False)
        db.execute("PRAGMA synchronous = OFF")
        db.execute("PRAGMA page_size = 16384")  # a block's band would leave half of a larger page empty
        db.execute("DROP TABLE IF EXISTS blocks")  # the table of version 0.1, which nothing reads
        db.execute(
            "CREATE TABLE IF NOT EXISTS parts (frame, block, band, box, data, PRIMARY KEY (frame, block, band, box))"
        )
        return db

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._db.close()

    def _key(self, acquisition: Acquisition) -> str:
        """A digest of all that an acquisition's overview depends on."""
        if acquisition not in self._keys:
            stamps = acquisition.file_stamps()
            content = msgspec.json.encode(
                [acquisition.granules, acquisition.shift, self._grid, self._use_quality, stamps, BLOCK]
            )
            self._keys[acquisition] = hashlib.sha256(content).hexdigest()[:16]
        return self._keys[acquisition]

    def put(self, acquisition: Acquisition, bands: Sequence[int], box: Box, pixels: Pixels) -> None:
        """`box` counts overview pixels."""
        rows = []
        for block in box.split_into_squares(BLOCK):
            part = block.intersect(box)
            values, state = pixels.crop(*part.slices_in(box))
            planes = [*zip(bands, values.astype(np.float32), strict=True), (_STATE, state)]
            rows += [
                (self._key(acquisition), _encode(block), band, _encode(part), plane.tobytes()) for band, plane in planes
            ]
        with self._lock, suppress(sqlite3.Error), self._db:
            self._db.executemany("INSERT OR REPLACE INTO parts VALUES (?, ?, ?, ?, ?)", rows)

    def _load_block(self, acquisition: Acquisition, bands: Sequence[int], block: Box, wanted: Box) -> Pixels | None:
        """A block, if the part of it that is `wanted` is there in every band."""
        pixels = Pixels.nodata(len(bands), block.shape)
        for band, plane in [*zip(bands, pixels.values, strict=True), (_STATE, pixels.state)]:
            filled = np.zeros(block.shape, bool)
            for part, data in self._load_parts(acquisition, block, band):
                plane[part.slices_in(block)] = np.frombuffer(data, plane.dtype).reshape(part.shape)
                filled[part.slices_in(block)] = True
            if not filled[wanted.slices_in(block)].all():
                return None
        return pixels

    def _load_parts(self, acquisition: Acquisition, block: Box, band: int) -> list[tuple[Box, bytes]]:
        query = "SELECT box, data FROM parts WHERE frame = ? AND block = ? AND band = ?"
        with self._lock, suppress(sqlite3.Error):
            if self._closed:
                raise Cancelled
            found = self._db.execute(query, (self._key(acquisition), _encode(block), band))
            return [(msgspec.json.decode(box, type=Box), data) for box, data in found]
        return []

    def _read_block(
        self, stack: Stack, acquisition: Acquisition, bands: Sequence[int], block: Box, wanted: Box
    ) -> Pixels:
        """A block as stored, or else decoded and stored. Only the part that is `wanted` is sure to be filled."""
        if stored := self._load_block(acquisition, bands, block, wanted):
            return stored
        pixels = Pixels.nodata(len(bands), block.shape)
        for part in wanted.split_into_squares(chunk_size(len(bands)) // FACTOR):
            found = make_overview(stack.read(acquisition, part.scale(FACTOR), bands))
            self.put(acquisition, bands, part, found)
            pixels.paste(found, part, block)
        return pixels

    def read(self, stack: Stack, acquisition: Acquisition, box: Box, bands: Sequence[int], level: int) -> Pixels:
        """A box of the grid made `2 ** level` times coarser, by the cheapest way."""
        if level <= 0 or stack.has_overviews(acquisition):
            return stack.read(acquisition, box, bands, level)
        whole = self._grid.coarsen(2**level).box
        result, inside = Pixels.nodata(len(bands), box.shape), box.intersect(whole)
        if inside.is_empty:
            return result
        if level < LEVEL or max(self._grid.box.shape) <= WORTHWHILE_PX:
            found = stack.read(acquisition, inside.scale(2**level), bands).downsample(2**level)
            result.paste(found, inside, box)
            return result
        factor = 2 ** (level - LEVEL)
        wanted = inside.scale(factor).intersect(self._grid.coarsen(FACTOR).box)
        for block in wanted.split_into_squares(BLOCK):
            found = self._read_block(stack, acquisition, bands, block, wanted.intersect(block)).downsample(factor)
            top, left = block.top // factor, block.left // factor
            result.paste(found, Box(top, left, top + len(found.state), left + len(found.state)), box)
        return result
