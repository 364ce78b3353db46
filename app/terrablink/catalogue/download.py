"""Keeping the area of each scene on disk, as a folder with a GeoTIFF for each asset and a STAC item.

A folder gets its name once it is whole. Until then it is hidden, and the assets that it has are not fetched again.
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
from terrablink.imagery.raster.datasets import Datasets
from terrablink.imagery.raster.georeference import native_grid
from terrablink.imagery.sources.interface import BandMeaning
from terrablink.progress import Progress, silent

_MARGIN_PX = 32  # of the finest band: a detection looks a little past its area, and dates are shifted
_CHUNK_PX = 2048
_OUTLINE_GRANULES = 64
_LAYOUT = {"driver": "GTiff", "tiled": True, "compress": "deflate", "zlevel": 1, "bigtiff": "if_safer"}


def ground_to_cut(grids: Sequence[Grid], area: shapely.Geometry) -> Grid | None:
    """Whole pixels of the coarsest band, so that all bands cover the same ground. None if the area lies outside."""
    coarsest = max(grids, key=lambda grid: grid.pixel_size)
    lon, lat = shapely.get_coordinates(shapely.segmentize(area, area.length / _OUTLINE_GRANULES)).T
    box = _box_around(*coarsest.to_pixel(lon, lat, LON_LAT))
    if box.within(coarsest.box).empty:
        return None
    margin_px = math.ceil(_MARGIN_PX * min(grid.pixel_size for grid in grids) / coarsest.pixel_size)
    return coarsest.cropped(box.grown(margin_px).within(coarsest.box))


def _box_around(col: Array, row: Array) -> Box:
    placed = np.isfinite(col) & np.isfinite(row)
    if not placed.any():
        return Box(0, 0, 0, 0)
    col, row = col[placed].round(3), row[placed].round(3)
    return Box(math.floor(row.min()), math.floor(col.min()), math.ceil(row.max()), math.ceil(col.max()))


def cut(
    source: DatasetReader, ground: Grid, bands: Sequence[BandMeaning], path: Path, check: Callable[[], None]
) -> None:
    """`bands` give the scale, offset and nodata that the copy declares. `check` is called often, and may raise."""
    whole = Box(0, 0, source.height, source.width)
    box = _box_around(*georeference.source_pixels(source, ground, *ground.lattice(17))).within(whole)
    if box.empty:
        box = Box(0, 0, 1, 1)
    height, width = box.shape
    nodata = source.nodata if source.nodata is not None else next((band.fill for band in bands), None)
    shape = {"height": height, "width": width, "count": source.count, "dtype": source.dtypes[0], "nodata": nodata}
    with writing(path):
        copy = rasterio.open(path, "w", **_LAYOUT, **shape, **_place(source, box))
    with copy:
        copy.descriptions, copy.colorinterp = source.descriptions, source.colorinterp
        copy.scales, copy.offsets = source.scales, source.offsets
        if len(bands) == source.count and all(band.scale for band in bands):
            copy.scales, copy.offsets = [band.scale for band in bands], [band.offset for band in bands]
        for top, left in product(range(0, height, _CHUNK_PX), range(0, width, _CHUNK_PX)):
            check()
            rows, cols = min(_CHUNK_PX, height - top), min(_CHUNK_PX, width - left)
            values = source.read(window=Window(box.left + left, box.top + top, cols, rows))
            with writing(path):
                copy.write(values, window=Window(left, top, cols, rows))


def _place(source: DatasetReader, box: Box) -> dict[str, Any]:
    points, points_crs = source.gcps
    if georeference.by_rpcs(source):
        rpcs = source.rpcs.to_dict()
        moved = {"line_off": rpcs["line_off"] - box.top, "samp_off": rpcs["samp_off"] - box.left}
        return {"rpcs": RPC(**(rpcs | moved))}
    if source.transform.is_identity and points:
        gcps = [GroundControlPoint(p.row - box.top, p.col - box.left, p.x, p.y, p.z) for p in points]
        return {"gcps": gcps, "crs": points_crs}
    return {"transform": source.transform @ Affine.translation(box.left, box.top), "crs": source.crs}


_CONNECTIONS = 4  # the services publish no rate, and ask for few requests at a time
_REPORT_EVERY_S = 0.2
_DOUBTFUL_OFFSET = "earthsearch:boa_offset_applied"  # with this, the reader judges the offset by the pixels

Result = TypeVar("Result")


def require_consent(scenes: Sequence[Scene], *, requester_pays: bool) -> None:
    if not requester_pays and (billed := [scene for scene in scenes if scene.requester_pays]):
        size = size_text(sum(scene.size_bytes for scene in billed))
        raise WouldBill(
            f"About {size} of this imagery lies in a requester-pays bucket, so reading it is billed to your AWS "
            "account. To go ahead, allow requester-pays reads (--requester-pays)."
        )


def fetch(
    search: Search, scenes: Sequence[Scene], folder: Path, progress: Progress = silent, *, requester_pays: bool = False
) -> Iterator[tuple[Scene, Path | Error | None]]:
    """Each scene with its folder, or with why it could not be fetched, or with None if its pixels miss the area."""
    require_consent([one for one in scenes if not (folder / one.folder_name).is_dir()], requester_pays=requester_pays)
    signer = Signer(search)
    for number, scene in enumerate(scenes):
        target = folder / scene.folder_name
        stage = f"Fetching scene {number + 1:,} of {len(scenes):,}"
        report = partial(_report, progress, stage, number, len(scenes))
        try:
            with closing(_SceneFetch(scene, signer, report, requester_pays=requester_pays)) as fetching:
                is_there = target.is_dir() or fetching.into(target, search)
        except Cancelled:
            raise
        except Error as error:
            yield scene, Error(f"{scene.id}: {error}")
        else:
            yield scene, target if is_there else None


def _report(progress: Progress, stage: str, number: int, count: int, fraction: float) -> None:
    progress(stage, (number + fraction) / count)


class _SceneFetch:
    def __init__(self, scene: Scene, signer: Signer, report: Callable[[float], None], *, requester_pays: bool) -> None:
        self._scene, self._signer, self._report = scene, signer, report
        self._options = {"AWS_REQUEST_PAYER": "requester"} if requester_pays else {}
        self._datasets, self._pool = Datasets(), ThreadPoolExecutor(_CONNECTIONS)
        self._stopped = threading.Event()
        self._steps_done = 0

    def close(self) -> None:
        self._stopped.set()
        self._pool.shutdown(cancel_futures=True)
        self._datasets.close()

    def into(self, target: Path, search: Search) -> bool:
        ground = ground_to_cut(self._for_each_asset(self._grid), search.area)
        if ground is None:
            return False
        draft = target.with_name(f".{target.name}")
        with writing(draft):
            draft.mkdir(parents=True, exist_ok=True)
        self._for_each_asset(partial(self._copy, ground, draft))
        with writing(target):
            (draft / "item.json").write_text(json.dumps(_local_item(self._scene, search)), encoding="utf-8")
            put_in_place(draft, target)
        return True

    def _for_each_asset(self, step: Callable[[Download], Result]) -> list[Result]:
        """Progress is reported, and so cancelled, on the caller's thread."""
        futures = [self._pool.submit(self._with_fresh_token, step, download) for download in self._scene.downloads]
        for future in futures:
            self._report(self._steps_done / (2 * len(futures)))
            while wait([future], _REPORT_EVERY_S).not_done:
                self._report(self._steps_done / (2 * len(futures)))
            future.result()
            self._steps_done += 1
        return [future.result() for future in futures]

    def _with_fresh_token(self, step: Callable[[Download], Result], download: Download) -> Result:
        """A token may expire in the middle of a read."""
        try:
            return step(download)
        except Error:
            if self._stopped.is_set() or not self._signer.signs:
                raise
        self._signer.forget()
        return step(download)

    @contextmanager
    def _opened(self, download: Download) -> Iterator[DatasetReader]:
        address = Address(self._signer.signed(download.href))
        with rasterio.Env(DummySession(), **self._options), self._datasets.open(address) as dataset:
            yield dataset

    def _grid(self, download: Download) -> Grid:
        with self._opened(download) as dataset:
            grid = native_grid(dataset)
        if not grid.on_earth:
            raise Error(f"Its asset {download.key} has no georeferencing, so the area cannot be cut from it.")
        return grid

    def _copy(self, ground: Grid, draft: Path, download: Download) -> None:
        path = draft / download.file_name
        if path.exists():
            return
        bands = download.bands
        if _DOUBTFUL_OFFSET in self._scene.properties:
            bands = tuple(band._replace(scale=1.0, offset=0.0) for band in bands)
        unfinished = path.with_suffix(".part")
        with self._opened(download) as dataset:
            cut(dataset, ground, bands, unfinished, self._check)
        with writing(path):
            put_in_place(unfinished, path)

    def _check(self) -> None:
        if self._stopped.is_set():
            raise Cancelled


def _local_item(scene: Scene, search: Search) -> dict[str, object]:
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
