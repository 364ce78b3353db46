"""Downloads from the Copernicus Browser: `2024-06-12-00_00_2024-06-12-23_59_Sentinel-2_L2A_B04_(Raw).tiff`."""

import re
from dataclasses import replace

from terrablink.imagery import band_roles, dates
from terrablink.imagery.sources.files import File
from terrablink.imagery.sources.interface import BandMeaning, Claim

_NAME = re.compile(
    r"(?P<scene>(?P<day>\d{4}-\d\d-\d\d)[-_ ]\d\d[_:]\d\d_\d{4}-\d\d-\d\d[-_ ]\d\d[_:]\d\d_"
    r"Sentinel-2[_ ](?P<level>L1C|L2A))[_ ](?P<layer>.+)"
)
_RAW = re.compile(r"(?P<code>\w{3})[_ ]\(Raw\)")


def claim(file: File) -> Claim | None:
    found = _NAME.match(file.stem)
    if not found:
        return None
    # The times in the name bound the search, and are not those of the pass.
    scene = Claim(found["scene"], f"Sentinel-2 {found['level']}", time=(dates.find_date(found["day"]), "file name"))
    raw = _RAW.match(found["layer"])
    if not raw:
        return replace(scene, rendered=True, version=(found["layer"].lower().startswith("true"),))
    if role := band_roles.SENTINEL_2.get(raw["code"]):
        return replace(scene, bands=(BandMeaning(role, _scale(file)),))
    return replace(scene, extra=True)


def _scale(file: File) -> float | None:
    """Integers are stretched so that the largest stands for a reflectance of 1."""
    return {"uint8": 1 / 0xFF, "uint16": 1 / 0xFFFF}.get(file.header.dtype)
