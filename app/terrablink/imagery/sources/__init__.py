"""Providers, which recognise files. Each is a module with a `claim` function; `generic` reads what none claims."""

import math
from collections.abc import Callable

from terrablink.errors import Error
from terrablink.imagery.sources import (
    airbus,
    copernicus_browser,
    earth_engine,
    hls,
    landsat,
    maxar,
    naip,
    opendronemap,
    planetscope,
    sentinel1,
    sentinel2,
    skysat,
    stac,
)
from terrablink.imagery.sources.files import File
from terrablink.imagery.sources.interface import Claim, Provider
from terrablink.plugins import Registry

_BUILT_IN = (
    hls,
    copernicus_browser,
    landsat,
    sentinel1,
    sentinel2,
    planetscope,
    skysat,
    maxar,
    airbus,
    naip,
    opendronemap,
    stac,
    earth_engine,
)
"""In the order in which they are asked. Those that know exact names come first."""

PROVIDERS: Registry[Provider] = Registry(
    "terrablink.providers",
    "provider",
    Callable,
    {module.__name__.rpartition(".")[2]: module.claim for module in _BUILT_IN},
)


def identify_file(file: File) -> Claim | None:
    """The claim of the first provider that knows the file. Plug-ins are asked first, so they can refine a built-in."""
    for name, provider in PROVIDERS.plugins.items():
        with PROVIDERS.report_failures(name):
            if claim := provider(file):
                return _check_claim(claim)
    try:
        for provider in PROVIDERS.built_ins.values():
            if claim := provider(file):
                return _check_claim(claim)
    except (ValueError, KeyError, TypeError, ZeroDivisionError) as error:
        raise Error(f"The metadata beside {file.address.name} is damaged ({error}). Download it again.") from error
    return None


def _check_claim(claim: Claim) -> Claim:
    if not isinstance(claim, Claim):
        raise TypeError(f"it returned a {type(claim).__name__}, not a Claim or None")
    if not all(math.isfinite((band.scale or 0) + band.offset) for band in claim.bands):
        raise ValueError("a scale or offset is not a number")
    return claim
