"""STAC items on disk: an item says when its assets were taken, which bands they hold, and how they are scaled."""

import json
import re
from dataclasses import replace
from datetime import datetime
from pathlib import PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from terrablink.errors import Error
from terrablink.imagery import band_roles, dates
from terrablink.imagery.addresses import Address
from terrablink.imagery.archives import read_metadata
from terrablink.imagery.sources import file_names
from terrablink.imagery.sources.files import File, Folder
from terrablink.imagery.sources.interface import BandMeaning, Claim

_JSON = re.compile(r".*\.(geo)?json", re.IGNORECASE)
_NOT_GROUND = {"thumbnail", "overview", "metadata"}


class Asset(NamedTuple):
    item_id: str
    properties: dict[str, Any]
    key: str
    path: PurePosixPath
    """The path in its link."""
    uses: set[str]
    """Its STAC roles, such as "data" or "thumbnail". In Terrablink a role is a band's."""
    bands: tuple[BandMeaning, ...]

    @property
    def time(self) -> tuple[datetime | None, str]:
        stamp = self.properties.get("datetime") or self.properties.get("start_datetime") or ""
        return dates.find_date(stamp), "STAC item"


def claim(file: File) -> Claim | None:
    asset = find_asset(file)
    if asset is None or file_names.HEIGHTS.intersection([*asset.uses, *file_names.split_words(asset.key)]):
        return None
    sensor = asset.properties.get("platform") or asset.properties.get("constellation") or ""
    scene = Claim(asset.item_id, str(sensor), time=asset.time, overpass=None)
    key_words = {band_roles.normalise_word(asset.key), *file_names.split_words(asset.key)}
    if kind := file_names.NAMED_MASKS.get(band_roles.normalise_word(asset.key)):
        return replace(scene, mask=kind)
    if "visual" in asset.uses or "visual" in key_words:
        return replace(scene, rendered=True)
    if asset.uses & _NOT_GROUND and not key_words & file_names.CLOUD:
        return replace(scene, extra=True)
    if all(band.name and band.name != "quality" for band in asset.bands):
        return replace(scene, bands=asset.bands)
    return scene


def find_asset(file: File) -> Asset | None:
    """The file's asset, from an item in its folder, or from one in the folder above whose link leads to it."""
    own = file.folder.cached(_index_assets, file.folder)
    if asset := own.get(file.name) or own.get(f"key {file.stem}"):
        return asset
    if len(file.folders) == 1:
        return None
    above = file.folder.parent
    return above.cached(_index_assets, above).get(f"{file.folder.name}/{file.name}")


def read_assets(address: Address) -> list[Asset]:
    """The assets of an item or a collection of items. Any other JSON gives an empty list."""
    content = read_metadata(address)
    try:
        document = json.loads(content)
        items = document.get("features", [document])
        return [parse_asset(item, key) for item in items if "assets" in item and "id" in item for key in item["assets"]]
    except (ValueError, AttributeError, TypeError, KeyError) as error:
        if b'"stac_version"' in content:
            raise Error(f"{address.name} is truncated or damaged ({error}). Download it again.") from error
        return []


def _index_assets(folder: Folder) -> dict[str, Asset | None]:
    """A folder's assets by file name, by folder and file name, and by key. None where two items clash."""
    found: dict[str, Asset | None] = {}
    for address in folder.find_all(_JSON):
        for asset in read_assets(address):
            path = asset.path
            for name in (path.name, f"{path.parent.name}/{path.name}", f"key {asset.key}"):
                first = found.setdefault(name, asset)
                if first and first.item_id != asset.item_id:
                    found[name] = None
    return found


def parse_asset(item: dict[str, Any], key: str) -> Asset:
    entry = item["assets"][key]
    spectra = entry.get("eo:bands") or entry.get("bands") or []
    storage = entry.get("raster:bands") or entry.get("bands") or []
    count = max(len(spectra), len(storage), 1)
    bands = tuple(
        _parse_band(entry | _band_entry(spectra, number) | _band_entry(storage, number), key if count == 1 else "")
        for number in range(count)
    )
    path = PurePosixPath(unquote(urlsplit(entry["href"]).path))
    return Asset(str(item["id"]), item.get("properties") or {}, key, path, set(entry.get("roles", ())), bands)


def _band_entry(bands: list[Any], number: int) -> dict[str, Any]:
    return bands[number] if number < len(bands) and isinstance(bands[number], dict) else {}


def _parse_band(band: dict[str, Any], key: str) -> BandMeaning:
    """STAC 1.1 has the same fields as 1.0, with the prefix of their extension."""
    names = [band.get("common_name") or band.get("eo:common_name"), band.get("name"), key]
    role = next(filter(None, (band_roles.role_of(name) for name in names)), "")
    if key.upper() in band_roles.POLARISATIONS:
        role = key.upper()
    scale = band.get("scale", band.get("raster:scale"))
    offset = band.get("offset", band.get("raster:offset", 0))
    nodata = band.get("nodata")
    return BandMeaning(
        role,
        None if scale is None else float(scale),
        float(offset),
        nodata if isinstance(nodata, int | float) else None,
    )
