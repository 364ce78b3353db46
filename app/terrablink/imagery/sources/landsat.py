"""Landsat scenes of Level-1 and Level-2, and U.S. ARD tiles: a file for each band."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace

from terrablink.imagery import band_roles, dates
from terrablink.imagery.sources import files, stac
from terrablink.imagery.sources.files import File, Folder
from terrablink.imagery.sources.interface import BandMeaning, Claim

TM = {1: "blue", 2: "green", 3: "red", 4: "nir", 5: "swir1", 6: "thermal", 7: "swir2", 8: "pan"}
OLI = {
    1: "coastal", 2: "blue", 3: "green", 4: "red", 5: "nir", 6: "swir1", 7: "swir2", 8: "pan",
    9: "cirrus", 10: "thermal", 11: "thermal2",
}  # fmt: skip
_MSS = ("green", "red", "rededge2", "nir")
FIRST_WITH_OLI = 8
_LAST_WITH_MSS_FROM_4 = 3  # the scanner's bands are numbered from 4 on Landsat 1 to 3, and from 1 later

# Scale and offset of every Level-2 product of Collection 2.
REFLECTANCE = 2.75e-5, -0.2
KELVIN = 0.00341802, 149.0
_COLLECTION_1_REFLECTANCE = 1e-4, 0.0

_SCENE = re.compile(
    r"L(?P<instrument>[COTEM])0(?P<satellite>\d)_(?:L(?P<level>[12])\w\w|CU|AK|HI)_\d{6}_(?P<day>\d{8})"
    r"(?:_(?P<made>\d{8}))?_C?(?P<collection>\d\d)(?:_(?:T[12]|RT|V\d\d))?",
    re.IGNORECASE,
)
_OLD_SCENE = re.compile(r"L(?P<instrument>[COTEM])(?P<satellite>\d)\d{6}(?P<day>\d{7})[A-Z]{3}\d\d", re.IGNORECASE)
_BAND = re.compile(r"(?:(?P<kind>SR|ST|TOA|BT)_?)?B(?:AND)?(?P<number>\d+)(?:_VCID_1)?(?:_(?!VCID)\w+)?")


def claim(file: File) -> Claim | None:
    in_name = _match_scene(file.name)
    found = in_name or _match_scene(file.folder.name)
    if not found:
        return None
    layer = file.stem[found.end() if in_name else 0 :].strip("_").upper()
    parts = {"level": "2" if found.re is _SCENE else "1"} | {k: v for k, v in found.groupdict().items() if v}
    mtl = file.folder.cached(_read_mtl, file.folder, found[0])
    stamp = f"{mtl.get('DATE_ACQUIRED', '')}T{mtl.get('SCENE_CENTER_TIME', '')}"
    scene = Claim(
        found[0],
        f"Landsat {parts['satellite']} L{parts['level']}",
        time=dates.find_acquisition_time({"date_acquired": stamp}, parts["day"]),
        version=tuple(int(parts.get(part, 0)) for part in ("level", "collection", "made")),
    )
    asset = None if mtl else stac.find_asset(file)  # a STAC item stands in for a missing MTL file
    if asset and asset.time[0]:
        scene = replace(scene, time=asset.time)
    if layer == "QA_PIXEL":
        return replace(scene, mask="qa_pixel")
    if layer.startswith("GM_B"):  # 0 in the gaps of Landsat 7's scan
        return replace(scene, mask="valid")
    if band := _band_meaning(layer, parts, mtl):
        if asset and asset.bands[0].scale:
            band = band._replace(scale=asset.bands[0].scale, offset=asset.bands[0].offset)
        at_the_surface = not layer.startswith(("TOA", "BT"))
        return replace(scene, bands=(band,), version=(*scene.version, at_the_surface))
    if in_name and file.path.suffix.lower() in (".tif", ".tiff") and file.header.count > 1:
        return None  # a stack that someone made of the scene
    return replace(scene, extra=True) if in_name else None


def _match_scene(name: str) -> re.Match[str] | None:
    return _SCENE.match(name) or _OLD_SCENE.match(name)


def _roles_by_number(parts: Mapping[str, str]) -> Mapping[int, str]:
    satellite = int(parts["satellite"])
    if parts["instrument"].upper() == "M":
        return dict(enumerate(_MSS, 4 if satellite <= _LAST_WITH_MSS_FROM_4 else 1))
    return OLI if satellite >= FIRST_WITH_OLI else TM


def _band_meaning(layer: str, parts: Mapping[str, str], mtl: Mapping[str, str]) -> BandMeaning | None:
    """`layer` is the band's number, as SR_B4, or the key of its STAC asset, as nir08."""
    by_number = _roles_by_number(parts)
    if found := _BAND.fullmatch(layer):
        number = int(found["number"])
    else:
        role = "nir" if layer == "NIR08" else band_roles.role_of(layer)
        number = next((number for number, name in by_number.items() if name == role), 0)
    if number not in by_number:
        return None
    if layer.startswith("SR_BAND"):
        return BandMeaning(by_number[number], *_COLLECTION_1_REFLECTANCE)
    thermal = by_number[number].startswith("thermal")
    scaling = _level_2_scaling if parts["level"] == "2" else _level_1_scaling
    return BandMeaning(by_number[number], *scaling(mtl, number, thermal), fill=0)


def _read_scaling(mtl: Mapping[str, str], key: str, default: tuple[float, float]) -> tuple[float, float]:
    return float(mtl.get(key.format("MULT"), default[0])), float(mtl.get(key.format("ADD"), default[1]))


def _level_2_scaling(mtl: Mapping[str, str], number: int, thermal: bool) -> tuple[float, float]:
    if thermal:
        return _read_scaling(mtl, f"TEMPERATURE_{{}}_BAND_ST_B{number}", KELVIN)
    return _read_scaling(mtl, f"REFLECTANCE_{{}}_BAND_{number}", REFLECTANCE)


def _level_1_scaling(mtl: Mapping[str, str], number: int, thermal: bool) -> tuple[float, float]:
    """Its factors give reflectance under a sun that stands overhead. Without the metadata, values stay as stored."""
    key = f"{'RADIANCE' if thermal else 'REFLECTANCE'}_{{}}_BAND_{number}"
    scale, offset = _read_scaling(mtl, key, (1, 0))
    sunlight = math.sin(math.radians(float(mtl.get("SUN_ELEVATION", 90))))
    if thermal or key.format("MULT") not in mtl or sunlight <= 0:
        return scale, offset
    return scale / sunlight, offset / sunlight


def _read_mtl(folder: Folder, scene: str) -> dict[str, str]:
    """The first value of each key. A Level-2 file repeats the Level-1 scaling after its own."""
    for suffix in ("txt", "xml", "json"):
        if address := folder.find(f"{scene}_MTL.{suffix}") or folder.find(f"MTL.{suffix}"):
            if not (pairs := files.read_key_values(address)):
                raise ValueError(f"{address.name} is empty")
            return dict(reversed(pairs))
    return {}
