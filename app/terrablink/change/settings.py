"""What the user chooses for a detection."""

from collections.abc import Iterable

import msgspec

from terrablink.change.detectors import DEFAULT_METHOD
from terrablink.imagery import reader
from terrablink.imagery.acquisitions import AcquisitionBands, Survey

MAX_CUES_PER_DATE = 10_000
MAX_CUES = 40_000

_MAX_IN_A_RANGE = 10_000


class Settings(msgspec.Struct, frozen=True):
    method: str = DEFAULT_METHOD
    """A stored project may name one that this version lacks. That matters only to a new detection."""
    bands: tuple[str, ...] = ()
    local_adjustment: bool = False
    cloud_masks: bool = True
    model: str = ""
    """An image model: its name on the hub, or the absolute path of its folder."""


def band_list(bands: str | Iterable[str | int] | None) -> tuple[str, ...]:
    """Names or numbers, also as one text such as "red, nir" or "1-3"."""
    words: list[str] = []
    for word in bands.replace(";", ",").split(",") if isinstance(bands, str) else map(str, bands or ()):
        low, dash, high = (part.strip() for part in word.partition("-"))
        if dash and low.isdecimal() and high.isdecimal() and int(low) <= int(high) < _MAX_IN_A_RANGE:
            words += map(str, range(int(low), int(high) + 1))
        else:
            words += [word.strip()] if word.lower().split()[:1] == ["band"] else word.split()
    return tuple(dict.fromkeys(words))


def compared_acquisitions(survey: Survey, settings: Settings) -> list[AcquisitionBands]:
    return reader.compared_acquisitions(survey, settings.bands)
