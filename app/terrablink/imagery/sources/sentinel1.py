"""Sentinel-1: the measurement files of a GRD product, and terrain-corrected products from HyP3."""

import re
from dataclasses import replace

from terrablink.imagery import band_roles
from terrablink.imagery.sources.files import File
from terrablink.imagery.sources.interface import BandMeaning, Claim

_GRD = re.compile(r"(?P<mode>s1[a-z]-\w\w-grd)-(?P<polarisation>[hv]{2})-(?P<take>\d{8}t\d{6}-\d{8}t\d{6})", re.I)
_GRD_FOLDER = re.compile(r"S1[A-Z]_\w\w_GRD\w_\w{4}_\d{8}T\d{6}", re.IGNORECASE)
_RTC = re.compile(r"(?P<scene>S1[A-Z]_\w\w_\d{8}T\d{6}_\w{3}_RTC\d+_\w_[a-z]{6}_[\da-f]{4})_?(?P<layer>.*)", re.I)


def claim(file: File) -> Claim | None:
    return _claim_grd(file) or _claim_rtc(file)


def _claim_grd(file: File) -> Claim | None:
    if found := _GRD.match(file.name):
        product = file.folder.parent.name
        scene = product if _GRD_FOLDER.match(product) else f"{found['mode']}-{found['take']}"
        return Claim(scene, "Sentinel-1 GRD", (BandMeaning(found["polarisation"].upper(), fill=0),))
    if any(folder.name == "preview" and _GRD_FOLDER.match(folder.parent.name) for folder in file.folders):
        return Claim(file.stem, extra=True)
    return None


def _claim_rtc(file: File) -> Claim | None:
    found = _RTC.match(file.stem)
    if not found or found["layer"] == "dem":
        return None
    scene = Claim(found["scene"], "Sentinel-1 RTC")
    polarisation = found["layer"].partition("_")[0].upper()
    if polarisation in band_roles.POLARISATIONS:
        return replace(scene, bands=(BandMeaning(polarisation),))
    return replace(scene, rendered=True) if found["layer"] == "rgb" else replace(scene, extra=True)
