"""PlanetScope scenes: `20240612_171532_47_24c9_3B_AnalyticMS_SR_clip.tif`, with their visual copies and masks."""

import re
from dataclasses import replace

from terrablink.imagery.addresses import Address
from terrablink.imagery.sources.files import File, Folder
from terrablink.imagery.sources.interface import Claim, meanings

_NAME = re.compile(r"(?P<scene>\d{8}_\d{6}(?:_\d+)?_[0-9a-f]{4})_[13]B_(?P<asset>.*)", re.IGNORECASE)
_UDM2 = re.compile(r"(?P<scene>.*?)(?:_[13]B)?(?:_[a-z]+)?_udm2.*\.tiff?", re.IGNORECASE)
_REFLECTANCE_SCALE = 1e-4
_ROLES = {
    3: ("red", "green", "blue"),
    4: ("blue", "green", "red", "nir"),
    8: ("coastal", "blue", "green1", "green", "yellow", "red", "rededge1", "nir"),
}


def claim(file: File) -> Claim | None:
    found = _NAME.match(file.stem)
    return found and claim_asset(file, Claim(found["scene"], "PlanetScope"), found["asset"])


def claim_asset(file: File, scene: Claim, asset: str) -> Claim:
    """All of Planet's satellites have assets of the same names and band orders."""
    parts = asset.lower().split("_")
    if "udm2" in parts:
        return replace(scene, mask="udm2")
    if "udm" in parts:
        return replace(scene, extra=True)
    mask = file.folder.cached(_masks_by_scene, file.folder).get(scene.scene)
    scene = replace(scene, companions=(mask,) if mask else ())
    if "visual" in parts:
        return replace(scene, rendered=True)
    names = ("pan",) if "panchromatic" in parts else file.header.described_roles or _ROLES.get(file.header.count, ())
    if "sr" in parts:
        return replace(scene, bands=meanings(names, _REFLECTANCE_SCALE, fill=0), version=(1,))
    return replace(scene, bands=meanings(names), version=(0,))


def _masks_by_scene(folder: Folder) -> dict[str, Address]:
    return {found["scene"]: one for one in folder.addresses() if (found := _UDM2.fullmatch(one.path.name))}
