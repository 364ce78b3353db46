"""Maxar: orders, as `24JUN12174501-M2AS-ORDER_P001.TIF`, and ARD tiles, as `2024-06-12/CATALOGID-ms.tif`."""

import re
from dataclasses import replace

from terrablink.imagery import dates
from terrablink.imagery.sources import files
from terrablink.imagery.sources.files import File
from terrablink.imagery.sources.interface import Claim, meanings

_ORDER = re.compile(r"\d\d[A-Z]{3}\d{8}-[A-Z][123][A-Z\d]{2}(?P<tile>_R\d+C\d+)?-\w+_P\d{3}", re.IGNORECASE)
_ARD = re.compile(r"(?P<catalogue_id>[\dA-F]{16})-(?P<asset>[a-z-]+)", re.IGNORECASE)
_CODES = {
    "C": "coastal", "B": "blue", "G": "green", "Y": "yellow", "R": "red", "RE": "rededge1", "N": "nir", "N2": "nir08",
    "P": "pan",
}  # fmt: skip
_USUAL_CODES = {1: "P", 3: "R G B", 4: "B G R N", 8: "C B G Y R RE N N2"}


def claim(file: File) -> Claim | None:
    return _claim_order(file) or _claim_ard(file)


def _usual_roles(file: File) -> list[str]:
    return [_CODES[code] for code in _USUAL_CODES.get(file.header.count, "").split()]


def _claim_order(file: File) -> Claim | None:
    found = _ORDER.match(file.stem)
    if not found:
        return None
    if file.stem.upper().endswith("-BROWSE"):
        return Claim(found[0], extra=True)
    side = file.folder.find(f"{found[0].replace(found['tile'] or '', '')}.IMD")
    stated = file.folder.cached(files.read_key_values, side) if side else []
    groups = [value for key, value in stated if key == "BEGIN_GROUP" and value.startswith("BAND_")]
    codes = [group.removeprefix("BAND_") for group in groups]
    names = [_CODES.get(code, code) for code in codes] or _usual_roles(file)
    time = dates.find_acquisition_time({"acquisition_time": dict(stated).get("firstLineTime", "")}, file.name)
    return Claim(found[0], "Maxar", meanings(names), time=time, overpass=None)


def _claim_ard(file: File) -> Claim | None:
    found = _ARD.fullmatch(file.stem)
    if not found:
        return None
    time = dates.find_date(file.folder.name), "folder name"
    scene = Claim(found["catalogue_id"], "Maxar ARD", time=time, overpass=None)
    match found["asset"].lower():
        case "ms" | "pan":
            return replace(scene, bands=meanings(_usual_roles(file)))
        case "visual":
            return replace(scene, rendered=True)
        case "clouds":
            return replace(scene, mask="one_is_clear")
    return replace(scene, extra=True)
