"""Sentinel-2 as a file for each band: SAFE products, Earth Search items, and bands picked out of either."""

import re
from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

import numpy as np

from terrablink.imagery import band_roles, dates
from terrablink.imagery.sources import stac
from terrablink.imagery.sources.files import File, Folder, read_xml_elements
from terrablink.imagery.sources.interface import BandMeaning, Claim

OVERPASS = timedelta(minutes=20)
"""A product's name has the time at which the strip began, and its metadata the time of the tile."""

QUANTUM = 10_000
_OFFSET = -1000
_FIRST_BASELINE_WITH_OFFSET = 400
_MAX_REFLECTANCE = 10  # floats that stay below this have been scaled already
_MIN_DARK_SHARE = 0.05  # of values under 1000, which only noise reaches while the offset is in

_FILE = re.compile(
    r"(?P<scene>.*?)_?(?<![a-z\d])(?P<layer>B0[1-9]|B1[0-2]|B8A|SCL|TCI|AOT|WVP|PVI|CLD|SNW)(?:_(?P<metres>[126]0)m)?",
    re.IGNORECASE,
)
_MISSION = re.compile(r"(?<![a-z\d])(S2[A-D]?|sentinel.?2|T\d\d[A-Z]{3})(?![a-z\d])", re.IGNORECASE)
_PRODUCT = re.compile(r"S2[A-D]_(MSIL|T?\d\d?[A-Z]{3}_\d{8})")
_METADATA = re.compile(r"(MTD_MSIL(1C|2A)|MTD_TL|(\w+_)?metadata|S2\w+_MTD_\w+)\.xml", re.IGNORECASE)
_INNER_FOLDER = re.compile(r"R[126]0m|IMG_DATA|QI_DATA|qi")
_BASELINE = re.compile(r"_N(\d{4})_")
_PROCESSING_TIME = re.compile(r"_T\w{5}_(\d{8})T(\d{6})")
_COLLECTION_1 = re.compile(r"S2[A-D]_T\d\d[A-Z]{3}_\d{8}T\d{6}_L2A")
_OLDER_COLLECTION = re.compile(r"S2[A-D]_\d\d?[A-Z]{3}_\d{8}_(?P<sequence>\d+)_L2A")
_CODES = {role: code for code, role in band_roles.SENTINEL_2.items()}
_OWN_CODES = ("B08", "B8A", "B11", "B12")


class _ProductMetadata(NamedTuple):
    root: Folder
    text: dict[str, str]
    """Its metadata, by tag."""
    offsets: dict[str, float]
    """By band code, as stored values."""


def claim(file: File) -> Claim | None:
    granule, root = _find_folders(file)
    in_product = bool(_PRODUCT.match(root.name)) or root is not granule
    found = None if file.stem.upper().startswith("MSK_") else _FILE.fullmatch(file.stem)
    if not (in_product or (found and _has_sibling_bands(file, found))):
        return _claim_auxiliary(file, root)
    metadata = granule.cached(_read_metadata, granule, root)
    asset = stac.find_asset(file)
    prefix = found["scene"] if found else ""
    scene = _claim_scene(metadata, asset, granule, prefix)
    layer = found["layer"].upper() if found else _layer_by_key(file.stem)
    finest_first = (*scene.version, -int(found["metres"] or 0) if found else 0)
    if layer in band_roles.SENTINEL_2:
        return replace(scene, bands=(_band_meaning(file, metadata, asset, layer),), version=finest_first)
    if layer == "SCL":
        return replace(scene, mask="scl", version=finest_first)
    if file.stem.upper().startswith("MSK_CLASSI"):
        return replace(scene, mask="flag")
    if layer == "TCI":
        return replace(scene, rendered=True, version=finest_first)
    return replace(scene, extra=True) if layer else _claim_auxiliary(file, root)


def _find_folders(file: File) -> tuple[Folder, Folder]:
    """The folders of the file's granule and of its product. Outside a SAFE product they are the same."""
    granule = file.folder
    while _INNER_FOLDER.fullmatch(granule.name):
        granule = granule.parent
    return granule, granule.parent.parent if granule.parent.name == "GRANULE" else granule


def _claim_auxiliary(file: File, root: Folder) -> Claim | None:
    inner = {"QI_DATA", "qi", "HTML", "auxiliary"}
    if any(folder.name in inner and _MISSION.search(str(folder.path)) for folder in file.folders):
        return Claim(root.name, extra=True)
    return None


def _has_sibling_bands(file: File, found: re.Match[str]) -> bool:
    """Whether the folder has at least two Sentinel-2 bands of this name, and not just files that are numbered alike."""
    before, after = file.name[: found.start("layer")], file.name[found.end("layer") :]
    endings = {after, *(f"{size}{file.path.suffix}" for size in ("", "_10m", "_20m", "_60m"))}
    codes = {code for code in band_roles.SENTINEL_2 for end in endings if file.folder.find(before + code + end)}
    if _MISSION.search(f"{file.folder.name} {file.name}") or _INNER_FOLDER.fullmatch(file.folder.name):
        return len(codes) >= 2
    numbered_from_one = "B01" in codes and codes.isdisjoint(_OWN_CODES)
    numbered_further = file.folder.find(f"{before}B13{after}")
    return len(codes) >= 2 and not (numbered_from_one or numbered_further)


def _layer_by_key(stem: str) -> str:
    """The layer of an asset that was saved under its STAC key, as `red.tif` or `nir08-jp2.jp2`."""
    key = stem.lower().removesuffix("-jp2")
    others = {"visual": "TCI", "cloud": "CLD", "snow": "SNW"}
    return _CODES.get(band_roles.role_of(key) or "") or others.get(key, "")


def _read_metadata(granule: Folder, root: Folder) -> _ProductMetadata:
    files = dict.fromkeys([*root.find_all(_METADATA), *granule.find_all(_METADATA)])
    elements = [pair for address in files for pair in read_xml_elements(address)]
    codes = dict(enumerate(band_roles.SENTINEL_2))  # band_id counts the bands in order of wavelength
    offsets = {
        codes[int(element.attrib["band_id"])]: float(element.text or 0)
        for tag, element in elements
        if tag in ("BOA_ADD_OFFSET", "RADIO_ADD_OFFSET")
    }
    return _ProductMetadata(root, {tag: (element.text or "").strip() for tag, element in elements}, offsets)


def _claim_scene(metadata: _ProductMetadata, asset: stac.Asset | None, granule: Folder, prefix: str) -> Claim:
    name = metadata.root.name
    whole_folder = _PRODUCT.match(name) or not prefix or granule is not metadata.root
    when, source = dates.find_acquisition_time(metadata.text, prefix, name)
    is_exact = source == "metadata" or (when and dates.has_time_of_day(when))
    if not is_exact and asset and asset.time[0]:
        when, source = asset.time
    level = _level(metadata)
    processed = _PROCESSING_TIME.search(name)
    older = _OLDER_COLLECTION.match(name)
    sequence = 0
    if processed:
        sequence = int(processed[1] + processed[2])
    elif older:
        sequence = int(older["sequence"])
    return Claim(
        name if whole_folder else prefix,
        f"Sentinel-2 {level}".strip(),
        time=(when, source),
        version=(level == "L2A", _baseline(name), sequence),
        root=granule.path,
        overpass=OVERPASS,
    )


def _level(metadata: _ProductMetadata) -> str:
    if "BOA_QUANTIFICATION_VALUE" in metadata.text or "L2A" in metadata.root.name:
        return "L2A"
    return "L1C" if metadata.text or "L1C" in metadata.root.name else ""


def _baseline(name: str) -> int:
    found = _BASELINE.search(name)
    return int(found[1]) if found else 0


def _band_meaning(file: File, metadata: _ProductMetadata, asset: stac.Asset | None, code: str) -> BandMeaning:
    role = band_roles.SENTINEL_2[code]
    stated = metadata.text.get("BOA_QUANTIFICATION_VALUE") or metadata.text.get("QUANTIFICATION_VALUE")
    if not stated and _is_already_scaled(file):
        return BandMeaning(role, fill=0)
    quantum = float(stated or QUANTUM)
    offset = _find_offset(file, metadata, asset, code, stated_in_xml=bool(stated))
    return BandMeaning(role, 1 / quantum, offset / quantum, fill=0)


def _is_already_scaled(file: File) -> bool:
    header = file.header
    if header.granule and header.granule.bands[0].scale != 1:
        return True
    return not header.holds_integers and bool(np.nan_to_num(file.sample).max() < _MAX_REFLECTANCE)


def _find_offset(
    file: File, metadata: _ProductMetadata, asset: stac.Asset | None, code: str, *, stated_in_xml: bool
) -> float:
    """What must be added to the stored values. Earth Search's older collection has mostly had it added already."""
    name = metadata.root.name
    applied = asset.properties.get("earthsearch:boa_offset_applied") if asset else None
    if applied:
        return 0
    if stated_in_xml:
        offset = metadata.offsets.get(code, 0)
    elif asset and asset.bands and asset.bands[0].scale:
        offset = asset.bands[0].offset / asset.bands[0].scale
    else:
        baseline = max(_baseline(name), _baseline(file.name), _item_baseline(asset))
        offset = _OFFSET if baseline >= _FIRST_BASELINE_WITH_OFFSET or _COLLECTION_1.match(name) else 0
    in_doubt = applied is False or _OLDER_COLLECTION.match(name)
    return 0 if offset and in_doubt and _is_offset_applied(file) else offset


def _item_baseline(asset: stac.Asset | None) -> int:
    return round(100 * float(asset.properties.get("s2:processing_baseline", 0))) if asset else 0


def _is_offset_applied(file: File) -> bool:
    """Judged by the pixels of the darkest band at hand, so that all bands of a product agree."""
    names = (f"{name}{file.path.suffix}" for name in ("B02", "blue", "B04", "red"))
    darkest = next(filter(None, map(file.sibling, names)), file)
    values = darkest.sample[darkest.sample > 0]
    return bool(values.size and np.mean(values < -_OFFSET) > _MIN_DARK_SHARE)
