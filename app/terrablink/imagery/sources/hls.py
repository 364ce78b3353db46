"""Harmonized Landsat and Sentinel-2: `HLS.L30.T13SCV.2024164T173909.v2.0.B04.tif`."""

import re
from dataclasses import replace

from terrablink.imagery import band_roles, dates
from terrablink.imagery.sources.files import File
from terrablink.imagery.sources.interface import BandMeaning, Claim
from terrablink.imagery.sources.landsat import OLI

_NAME = re.compile(
    r"(?P<scene>HLS[._](?P<product>[LS]30)[._]T\w{5}[._](?P<time>\d{7}(?:T\d{6})?)[._]v\d+\.\d+)[._](?P<layer>[a-z\d]+)",
    re.IGNORECASE,
)
_SCALE, _THERMAL_SCALE, _FILL = 1e-4, 0.01, -9999
_ROLES = {
    "L30": {f"B{number:02}": role for number, role in OLI.items()},
    "S30": band_roles.SENTINEL_2 | {"B8A": "nir"},  # the narrow band is the one that matches Landsat's
}


def claim(file: File) -> Claim | None:
    found = _NAME.match(file.stem)
    if not found:
        return None
    product, layer = found["product"].upper(), found["layer"].upper()
    scene = Claim(found["scene"], f"HLS {product}", time=(dates.find_date(found["time"]), "file name"))
    if layer == "FMASK":
        return replace(scene, mask="fmask")
    if role := _ROLES[product].get(layer):
        band = BandMeaning(role, _THERMAL_SCALE if role.startswith("thermal") else _SCALE, fill=_FILL)
        return replace(scene, bands=(band,), version=(layer == "B8A",))
    return replace(scene, extra=True)
