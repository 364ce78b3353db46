"""Earth Engine exports: one stack, whose bands are described by the names in the catalogue."""

import re
from collections.abc import Mapping, Sequence

from terrablink.imagery import band_roles
from terrablink.imagery.sources import landsat, sentinel2
from terrablink.imagery.sources.files import File
from terrablink.imagery.sources.interface import BandMeaning, Claim

_SATELLITE = re.compile(r"(?<![a-z])(?:L[COTE]0?|landsat[-_ ]?)([45789])(?!\d)", re.IGNORECASE)
_LANDSAT_BAND = re.compile(r"(?P<kind>S[RT]_)?B(?P<number>\d+)(?:_VCID_1)?")
_LANDSAT_EXTRA = re.compile(r"(S[RT]|QA)_\w+|[SV][AZ]A|B6_VCID_2")
_SENTINEL_2_EXTRA = re.compile(r"QA[126]0|(MSK|TCI)_\w+")


def claim(file: File) -> Claim | None:
    if file.path.suffix.lower() not in (".tif", ".tiff") or file.header.count < 2:
        return None
    return _claim_landsat(file, file.header.descriptions) or _claim_sentinel_2(file, file.header.descriptions)


def _claim_landsat(file: File, names: Sequence[str]) -> Claim | None:
    level_2 = any(name.startswith("SR_B") for name in names)
    satellite = _SATELLITE.search(file.name)
    if not (level_2 or (satellite and any(map(_LANDSAT_BAND.fullmatch, names)))):
        return None
    by_number = _infer_numbering(set(names))
    if satellite:
        by_number = landsat.OLI if int(satellite[1]) >= landsat.FIRST_WITH_OLI else landsat.TM
    bands = tuple(_landsat_band(name, by_number, scaled=not file.header.holds_integers) for name in names)
    sensor = ["Landsat", satellite and satellite[1], "L2" if level_2 else "L1"]
    return Claim(file.stem, " ".join(filter(None, sensor)), bands, overpass=None)


def _infer_numbering(names: set[str]) -> Mapping[int, str]:
    """SR_B4 is red on Landsat 8 and 9, and near infrared before. It is empty where the bands do not tell which."""
    if names & {"SR_B6", "ST_B10", "SR_QA_AEROSOL"}:
        return landsat.OLI
    if names & {"ST_B6", "SR_ATMOS_OPACITY", "SR_CLOUD_QA"} or names >= {"SR_B1", "SR_B5", "SR_B7"}:
        return landsat.TM
    return {}


def _landsat_band(name: str, by_number: Mapping[int, str], *, scaled: bool) -> BandMeaning:
    found = _LANDSAT_BAND.fullmatch(name)
    if not found:
        return BandMeaning("quality" if _LANDSAT_EXTRA.fullmatch(name) else name)
    role = by_number.get(int(found["number"]), name)
    if scaled or not found["kind"]:
        return BandMeaning(role)
    return BandMeaning(role, *(landsat.KELVIN if found["kind"] == "ST_" else landsat.REFLECTANCE), fill=0)


def _claim_sentinel_2(file: File, names: Sequence[str]) -> Claim | None:
    if not any(map(_SENTINEL_2_EXTRA.fullmatch, names)):
        return None
    scale = 1 / sentinel2.QUANTUM if file.header.holds_integers else None
    bands = []
    for name, other_role in zip(names, band_roles.roles_from_names(names), strict=True):
        role = band_roles.SENTINEL_2.get(name) or band_roles.SENTINEL_2.get(name.replace("B", "B0"))
        bands.append(BandMeaning(role, scale) if role else BandMeaning(other_role or name))
    return Claim(file.stem, "Sentinel-2", tuple(bands), overpass=None)
