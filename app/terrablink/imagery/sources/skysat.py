"""SkySat collects and scenes: `20240612_174501_ssc6_u0001_analytic.tif`."""

import re

from terrablink.imagery.sources.files import File
from terrablink.imagery.sources.interface import Claim
from terrablink.imagery.sources.planetscope import claim_asset

_NAME = re.compile(r"(?P<scene>\d{8}_\d{6}_ssc?\d+(?:d\d)?_u?\d{4})_(?P<asset>.*)", re.IGNORECASE)


def claim(file: File) -> Claim | None:
    found = _NAME.match(file.stem)
    return found and claim_asset(file, Claim(found["scene"], "SkySat"), found["asset"])
