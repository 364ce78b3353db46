"""Fetching the search area of each scene, into a folder with a GeoTIFF for each asset and a STAC item.

The folder is hidden until it is complete. A fetch that was stopped does not fetch its finished assets again.
"""

import json
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import rasterio
import shapely
from affine import Affine
from rasterio.control import GroundControlPoint
from rasterio.io import DatasetReader
from rasterio.rpc import RPC
from rasterio.session import DummySession
from rasterio.windows import Window

from terrablink.arrays import Array
from terrablink.catalogue.client import Signer
from terrablink.catalogue.items import Download, Scene, size_text
from terrablink.catalogue.query import Search
from terrablink.errors import Cancelled, Error, WouldBill
from terrablink.files import put_in_place, writing
from terrablink.imagery.addresses import Address
from terrablink.imagery.grid import LON_LAT, Box, Grid
from terrablink.imagery.raster import georeference
from terrablink.imagery.raster.datasets import DatasetPool
from terrablink.imagery.raster.georeference import read_native_grid
from terrablink.imagery.sources.interface import BandMeaning
from terrablink.progress import Progress, report_part, silent

_MARGIN_PX = 32  # of the finest band: a detection looks a little past its area, and dates are shifted
_CHUNK_PX = 2048
_SEGMENTS_PER_OUTLINE = 64
_GEOTIFF_PROFILE = {"driver": "GTiff", "tiled": True, "compress": "deflate", "zlevel": 1, "bigtiff": "if_safer"}

_CONNECTIONS = 4  # the services publish no rate, and ask for few requests at a time
_REPORT_EVERY_S = 0.2
_DOUBTFUL_OFFSET = "earthsearch:boa_offset_applied"  # with this, the reader judges the offset by the pixels

T = TypeVar("T")


def fetch(
    search: Search, scenes: Sequence[Scene], folder: Path, progress: Progress = silent, *, requester_pays: bool = False
) -> Iterator[tuple[Scene, Path | Error | None]]:
    """Fetch each scene, and yield it with its folder, with the `Error` that stopped it, or with None if it misses the
    area.
    """
    require_consent([one for one in scenes if not (folder / one.folder_name).is_dir()], requester_pays=requester_pays)
    signer = Signer(search)
    for number, scene in enumerate(scenes):
        target = folder / scene.folder_name
        stage = f"Fetching scene {number + 1:,} of {len(scenes):,}"
        report = partial(report_part(progress, number, len(scenes)), stage)
        try:
            with closing(_SceneFetch(scene, signer, report, requester_pays=requester_pays)) as fetching:
                is_there = target.is_dir() or fetching.fetch_into(target, search)
        except Cancelled:
            raise
        except Error as error:
            yield scene, Error(f"{scene.id}: {error}")
        else:
            yield scene, target if is_there else None


def require_consent(scenes: Sequence[Scene], *, requester_pays: bool) -> None:
    """Raise `WouldBill` if reading any scene is billed to the user, and that was not allowed."""
    if not requester_pays and (billed := [scene for scene in scenes if scene.requester_pays]):
        size = size_text(sum(scene.size_bytes for scene in billed))
        raise WouldBill(
            f"About {size} of this imagery lies in a requester-pays bucket, so reading it is billed to your AWS "
            "account. To go ahead, allow requester-pays reads (--requester-pays)."
        )


class _SceneFetch:
    """Fetches one scene's assets over a few connections at once."""

    def __init__(self, scene: Scene, signer: Signer, report: Callable[[float], None], *, requester_pays: bool) -> None:
        self._scene, self._signer, self._report = scene, signer, report
        self._options = {"AWS_REQUEST_PAYER": "requester"} if requester_pays else {}
        self._datasets, self._pool = DatasetPool(), ThreadPoolExecutor(_CONNECTIONS)
        self._stopped = threading.Event()
        self._steps_done = 0

    def close(self) -> None:
        self._stopped.set()
        self._pool.shutdown(cancel_futures=True)
        self._datasets.close()

    def fetch_into(self, target: Path, search: Search) -> bool:
        """False if the scene has no pixels in the area."""
        ground = _choose_window(self._for_each_asset(self._read_grid), search.area)
        if ground is None:
            return False
        draft = target.with_name(f".{target.name}")
        with writing(draft):
            draft.mkdir(parents=True, exist_ok=True)
        self._for_each_asset(partial(self._copy_asset, ground, draft))
        with writing(target):
            (draft / "item.json").write_text(json.dumps(_make_local_item(self._scene, search)), encoding="utf-8")
            put_in_place(draft, target)
        return True

    def _for_each_asset(self, step: Callable[[Download], T]) -> list[T]:
        """Progress is reported, and so cancelled, on the caller's thread."""
        futures = [
            self._pool.submit(self._retry_with_fresh_token, step, download) for download in self._scene.downloads
        ]
        for future in futures:
            self._report(self._steps_done / (2 * len(futures)))
            while wait([future], _REPORT_EVERY_S).not_done:
                self._report(self._steps_done / (2 * len(futures)))
            future.result()
            self._steps_done += 1
        return [future.result() for future in futures]

    def _retry_with_fresh_token(self, step: Callable[[Download], T], download: Download) -> T:
        """A token may expire in the middle of a read."""
        signed = self._signer.signed(download.href)
        try:
            return step(download)
        except Error:
            if self._stopped.is_set() or not self._signer.signs:
                raise
        self._signer.forget(signed)
        return step(download)

    @contextmanager
    def _open(self, download: Download) -> Iterator[DatasetReader]:
        address = Address(self._signer.signed(download.href))
        with rasterio.Env(DummySession(), **self._options), self._datasets.open(address) as dataset:
            yield dataset

    def _read_grid(self, download: Download) -> Grid:
        with self._open(download) as dataset:
            grid = read_native_grid(dataset)
        if not grid.on_earth:
            raise Error(f"Its asset {download.key} has no georeferencing, so the area cannot be cut from it.")
        return grid

    def _copy_asset(self, ground: Grid, draft: Path, download: Download) -> None:
        path = draft / download.file_name
        if path.exists():
            return
        bands = download.bands
        if _DOUBTFUL_OFFSET in self._scene.properties:
            bands = tuple(band._replace(scale=1.0, offset=0.0) for band in bands)
        unfinished = path.with_suffix(".part")
        with self._open(download) as dataset:
            _copy_window(dataset, ground, bands, unfinished, self._raise_if_stopped)
        with writing(path):
            put_in_place(unfinished, path)

    def _raise_if_stopped(self) -> None:
        if self._stopped.is_set():
            raise Cancelled


def _choose_window(grids: Sequence[Grid], area: shapely.Geometry) -> Grid | None:
    """The ground to copy, in whole pixels of the coarsest band so that all bands agree. None if the area is outside."""
    coarsest = max(grids, key=lambda grid: grid.pixel_size)
    lon, lat = shapely.get_coordinates(shapely.segmentize(area, area.length / _SEGMENTS_PER_OUTLINE)).T
    box = _box_around(*coarsest.to_pixel(lon, lat, LON_LAT))
    if box.intersect(coarsest.box).is_empty:
        return None
    margin_px = math.ceil(_MARGIN_PX * min(grid.pixel_size for grid in grids) / coarsest.pixel_size)
    return coarsest.crop(box.grow(margin_px).intersect(coarsest.box))


def _box_around(col: Array, row: Array) -> Box:
    placed = np.isfinite(col) & np.isfinite(row)
    if not placed.any():
        return Box(0, 0, 0, 0)
    col, row = col[placed].round(3), row[placed].round(3)
    return Box(math.floor(row.min()), math.floor(col.min()), math.ceil(row.max()), math.ceil(col.max()))


def _copy_window(
    source: DatasetReader, ground: Grid, bands: Sequence[BandMeaning], path: Path, raise_if_stopped: Callable[[], None]
) -> None:
    """Copy `ground` to a GeoTIFF, which declares the scale, offset and nodata of `bands`."""
    whole = Box(0, 0, source.height, source.width)
    box = _box_around(*georeference.locate_in_source(source, ground, *ground.lattice(17))).intersect(whole)
    if box.is_empty:
        box = Box(0, 0, 1, 1)
    height, width = box.shape
    nodata = source.nodata if source.nodata is not None else next((band.fill for band in bands), None)
    shape = {"height": height, "width": width, "count": source.count, "dtype": source.dtypes[0], "nodata": nodata}
    with writing(path):
        copy = rasterio.open(path, "w", **_GEOTIFF_PROFILE, **shape, **_crop_georeferencing(source, box))
    with copy:
        copy.descriptions, copy.colorinterp = source.descriptions, source.colorinterp
        copy.scales, copy.offsets = source.scales, source.offsets
        if len(bands) == source.count and all(band.scale for band in bands):
            copy.scales, copy.offsets = [band.scale for band in bands], [band.offset for band in bands]
        for top, left in product(range(0, height, _CHUNK_PX), range(0, width, _CHUNK_PX)):
            raise_if_stopped()
            rows, cols = min(_CHUNK_PX, height - top), min(_CHUNK_PX, width - left)
            values = source.read(window=Window(box.left + left, box.top + top, cols, rows))
            with writing(path):
                copy.write(values, window=Window(left, top, cols, rows))


def _crop_georeferencing(source: DatasetReader, box: Box) -> dict[str, Any]:
    points, points_crs = source.gcps
    if georeference.by_rpcs(source):
        rpcs = source.rpcs.to_dict()
        moved = {"line_off": rpcs["line_off"] - box.top, "samp_off": rpcs["samp_off"] - box.left}
        return {"rpcs": RPC(**(rpcs | moved))}
    if source.transform.is_identity and points:
        gcps = [GroundControlPoint(p.row - box.top, p.col - box.left, p.x, p.y, p.z) for p in points]
        return {"gcps": gcps, "crs": points_crs}
    return {"transform": source.transform @ Affine.translation(box.left, box.top), "crs": source.crs}


def _make_local_item(scene: Scene, search: Search) -> dict[str, object]:
    assets = {one.key: {"href": f"./{one.file_name}", **one.description} for one in scene.downloads}
    return {
        "type": "Feature",
        "stac_version": "1.0.0",
        "id": scene.id,
        "collection": search.collection,
        "geometry": None,
        "links": [],
        "properties": scene.properties | {"datetime": f"{scene.when:%Y-%m-%dT%H:%M:%S}Z"},
        "assets": assets,
    }
