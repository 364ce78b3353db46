"""From a STAC item to a `Scene`: its time, cloud and cover, and the assets to fetch."""

import hashlib
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urljoin

import numpy as np
import shapely

from terrablink.catalogue import areas, query
from terrablink.catalogue.query import Search
from terrablink.errors import Error
from terrablink.imagery import band_roles
from terrablink.imagery.addresses import Address
from terrablink.imagery.footprints import cut_at_antimeridian
from terrablink.imagery.sources import file_names, stac
from terrablink.imagery.sources.interface import BandMeaning
from terrablink.imagery.sources.stac import Asset

Item = dict[str, Any]

_RASTER_SUFFIXES = (".tif", ".tiff", ".jp2")
_RASTER_TYPES = ("image/tiff", "image/vnd.stac.geotiff", "image/jp2")
_MASKS = {*file_names.NAMED_MASKS, "fmask"}
_NOT_GROUND = {"thumbnail", "metadata"}
_JPEG_2000_TWIN = "-jp2"  # Earth Search lists each band again, in a requester-pays bucket

_TILE_PX = 512  # a server sends whole tiles, so on average this much more than the area, each way
_USUAL_PIXEL_M = 10.0
_USUAL_BYTES = 2
_FINEST_METRIC_PIXEL = 0.01  # a smaller step is in degrees
_PREVIEW_KEYS = ("thumbnail", "rendered_preview", "preview", "browse")
_BAND_FIELDS = ("roles", "eo:bands", "raster:bands", "bands", "nodata", "raster:scale", "raster:offset")
_SENTINEL_2 = re.compile(r"^S2[A-D]_|sentinel.?2", re.IGNORECASE)
_PLAIN_NAME = re.compile(r"\w[\w.-]{0,119}", re.ASCII)


@dataclass(frozen=True)
class Download:
    """One asset to fetch."""

    key: str
    href: str = field(repr=False)
    """It may hold a token."""
    bands: tuple[BandMeaning, ...]
    description: dict[str, Any]
    """What the item says of its bands."""
    file_name: str


@dataclass(frozen=True)
class Scene:
    """One result of a search."""

    id: str
    when: datetime
    """In UTC."""
    cloud: float | None
    """In percent of the whole scene."""
    cover: float
    """The share of the area that lies within it."""
    size_bytes: int
    """Roughly what fetching the area takes, before compression."""
    pixel_m: float
    """Of its finest band, as far as the item says."""
    requester_pays: bool
    preview: str | None = field(repr=False)
    downloads: tuple[Download, ...] = field(repr=False)
    properties: dict[str, Any] = field(repr=False)
    """The item's simple properties, less any that hold an address."""

    @property
    def folder_name(self) -> str:
        return _safe_file_name(self.id)


def _safe_file_name(text: str) -> str:
    """Make a catalogue's text into a file name that stays in its folder and is valid on every system."""
    if _PLAIN_NAME.fullmatch(text) and not text.endswith((".", ".blink", ".zip", ".tar")):
        return text
    digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]
    return f"{re.sub(r'[^A-Za-z0-9-]', '_', text)[:100]}_{digest}"


def make_scene(item: Item, search: Search) -> Scene | None:
    """None if the item has no image on a server. A catalogue may not point at local files."""
    chosen = _choose_assets(item, search.bands)
    downloads = tuple(_make_download(item, asset, _file_stem(asset, chosen), search) for asset in chosen)
    if not downloads or not all(Address(download.href).remote for download in downloads):
        return None
    area = search.area
    cover = measure_cover(item, area)
    sides_m = areas.sides_m(area)
    plain = {k: v for k, v in item["properties"].items() if isinstance(v, str | int | float) and "://" not in str(v)}
    return Scene(
        id=str(item["id"]),
        when=read_time(item),
        cloud=read_cloud_percent(item),
        cover=cover,
        size_bytes=sum(_estimate_bytes(item, asset, sides_m, cover) for asset in chosen),
        pixel_m=min(_pixel_m(_gather_statements(item, asset)) for asset in chosen),
        requester_pays=any(_is_billed(item, download, search) for download in downloads),
        preview=_find_preview(item, search),
        downloads=downloads,
        properties=plain,
    )


def _choose_assets(item: Item, bands: Sequence[str]) -> list[Asset]:
    """The bands that see the ground, or just those named, and then the cloud masks. Empty if there is no image."""
    rasters = [stac.parse_asset(item, key) for key in item["assets"] if _is_raster(item, key)]
    masks = [asset for asset in rasters if band_roles.normalise_word(asset.key) in _MASKS]
    images = [asset for asset in rasters if asset not in masks and not asset.uses & _NOT_GROUND]
    ground = _choose_named_bands(images, bands) if bands and images else _choose_default_bands(images)
    return ground + masks if ground else []


def _is_raster(item: Item, key: str) -> bool:
    entry = item["assets"][key]
    href = str(entry.get("href", "")).partition("?")[0]
    is_twin = key.endswith(_JPEG_2000_TWIN) and key.removesuffix(_JPEG_2000_TWIN) in item["assets"]
    is_typed = str(entry.get("type")).startswith(_RASTER_TYPES)
    return bool(href) and not is_twin and (is_typed or href.lower().endswith(_RASTER_SUFFIXES))


def _choose_named_bands(images: Sequence[Asset], bands: Sequence[str]) -> list[Asset]:
    chosen: dict[str, Asset] = {}
    for name in bands:
        role = band_roles.role_of(name) or name
        by_key = [asset for asset in images if asset.key.lower() == name.lower()]
        by_role = [asset for asset in images if role in _band_names(asset) and not _is_rendered(asset)]
        if not (found := by_key or by_role):
            keys = ", ".join(asset.key for asset in images)
            raise Error(f"{images[0].item_id} has no band {name!r}. Choose among: {keys}.")
        chosen[found[0].key] = found[0]
    return list(chosen.values())


def _band_names(asset: Asset) -> set[str]:
    """The asset's band roles. Its key is tried first, since common names do not tell the three red edges apart."""
    (by_key,) = band_roles.roles_from_names([asset.key])
    return {by_key} if by_key else {band.name for band in asset.bands if band.name}


def _is_rendered(asset: Asset) -> bool:
    return bool((file_names.RENDERED | file_names.PREVIEW) & {*asset.uses, *file_names.split_words(asset.key)})


def _choose_default_bands(images: Sequence[Asset]) -> list[Asset]:
    """Bands of known roles; failing those, data of unknown bands; failing that, a rendered picture."""
    measured = [asset for asset in images if not _is_rendered(asset)]
    known = [asset for asset in measured if _band_names(asset) - band_roles.NOT_COMPARED]
    unknown = [
        one for one in measured if not (_band_names(one) or file_names.DERIVED & set(file_names.split_words(one.key)))
    ]
    panchromatic = [asset for asset in measured if "pan" in _band_names(asset)]
    rendered = [asset for asset in images if file_names.RENDERED & {*asset.uses, *file_names.split_words(asset.key)}]
    return known or unknown or panchromatic or sorted(rendered, key=lambda asset: "overview" in asset.uses)[:1]


def _make_download(item: Item, asset: Asset, file_stem: str, search: Search) -> Download:
    entry = item["assets"][asset.key]
    description = {name: entry[name] for name in _BAND_FIELDS if name in entry}
    return Download(asset.key, _resolve_href(item, asset.key, search), asset.bands, description, f"{file_stem}.tif")


def _resolve_href(item: Item, key: str, search: Search) -> str:
    own = (link["href"] for link in item.get("links", ()) if link.get("rel") == "self")
    return urljoin(urljoin(f"{search.catalogue}/", next(own, "")), item["assets"][key]["href"])


def _file_stem(asset: Asset, chosen: Sequence[Asset]) -> str:
    """A file named B05 is read as Sentinel-2's, so another sensor's numbered band goes by its role."""
    mission = f"{asset.item_id} {asset.properties.get('platform')} {asset.properties.get('constellation')}"
    role = asset.bands[0].name
    is_its_own = role and [one.bands[0].name for one in chosen].count(role) == 1 and len(asset.bands) == 1
    is_misleading = asset.key.upper() in band_roles.SENTINEL_2 and not _SENTINEL_2.search(mission)
    return role if is_misleading and is_its_own else _safe_file_name(asset.key)


def _gather_statements(item: Item, asset: Asset) -> dict[str, Any]:
    entry = item["assets"][asset.key]
    first_band = (entry.get("raster:bands") or entry.get("bands") or [{}])[0]
    return item["properties"] | entry | first_band


def _estimate_bytes(item: Item, asset: Asset, sides_m: tuple[float, float], cover: float) -> int:
    stated = _gather_statements(item, asset)
    sides_px = np.array(sides_m) * math.sqrt(cover) / _pixel_m(stated) + _TILE_PX
    whole_px = math.prod(stated.get("proj:shape") or [math.inf])
    bits = re.search(r"\d+", str(stated.get("data_type")))
    value_bytes = int(bits[0]) // 8 if bits else _USUAL_BYTES
    return int(min(sides_px.prod(), whole_px) * value_bytes * len(asset.bands))


def _pixel_m(stated: dict[str, Any]) -> float:
    step = abs((stated.get("proj:transform") or [0])[0])
    if step >= _FINEST_METRIC_PIXEL:
        return step
    names = "spatial_resolution", "raster:spatial_resolution", "gsd"
    return next(filter(None, map(stated.get, names)), _USUAL_PIXEL_M)


def _is_billed(item: Item, download: Download, search: Search) -> bool:
    """Version 1 of STAC's storage extension has a flag, and version 2 has schemes."""
    if not Address(download.href).in_bucket:
        return False
    stated = item["properties"] | item["assets"][download.key]
    schemes = stated.get("storage:schemes") or {}
    by_scheme = any(schemes.get(name, {}).get("requester_pays") for name in stated.get("storage:refs") or schemes)
    on_earth_search = search.catalogue.rstrip("/") == query.EARTH_SEARCH.address
    return bool(stated.get("storage:requester_pays")) or by_scheme or on_earth_search


def _find_preview(item: Item, search: Search) -> str | None:
    entries = item["assets"]
    thumbnails = [key for key, entry in entries.items() if "thumbnail" in entry.get("roles", ())]
    keys = [key for key in (*thumbnails, *_PREVIEW_KEYS) if "href" in entries.get(key, ())]
    pictures = (_resolve_href(item, key, search) for key in keys if "tiff" not in str(entries[key].get("type")))
    return next((href for href in pictures if href.startswith(("http://", "https://"))), None)


def read_time(item: Item) -> datetime:
    properties = item["properties"]
    when = datetime.fromisoformat(properties.get("datetime") or properties["start_datetime"])
    return when.astimezone(UTC).replace(tzinfo=None) if when.tzinfo else when


def read_cloud_percent(item: Item) -> float | None:
    cloud = item["properties"].get("eo:cloud_cover")
    return float(cloud) if cloud is not None and float(cloud) >= 0 else None  # Landsat has -1 for unknown


def measure_cover(item: Item, area: shapely.Geometry) -> float:
    """The share of the area that lies within the item's footprint."""
    if not item.get("geometry"):
        return 1.0
    footprint = shapely.geometry.shape(item["geometry"])
    west, _, east, _ = footprint.bounds
    if east - west > 180 and west > -180 and east < 180:
        footprint = cut_at_antimeridian(footprint)
    return (shapely.make_valid(footprint) & area).area / area.area


def size_text(size_bytes: float) -> str:
    return f"{size_bytes / 1e9:,.1f} GB" if size_bytes >= 1e9 else f"{math.ceil(size_bytes / 1e6)} MB"
