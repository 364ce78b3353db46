"""What the user chooses for a detection."""

from collections.abc import Iterable

import msgspec

from terrablink.change.detectors import DEFAULT_METHOD
from terrablink.imagery.acquisitions import AcquisitionBands, Survey
from terrablink.imagery.reader import select_bands

MAX_CUES_PER_DATE = 10_000
MAX_CUES = 40_000

_MAX_IN_A_RANGE = 10_000


class Settings(msgspec.Struct, frozen=True):
    method: str = DEFAULT_METHOD
    """A stored project may name one that this version lacks. That matters only to a new detection."""
    bands: tuple[str, ...] = ()
    """By name or number. With none, all that are worth comparing."""
    local_adjustment: bool = False
    """Whether a pixel may match a neighbour on the other date, which forgives parallax."""
    cloud_masks: bool = True
    """Whether the provider's masks and the cloud screen apply."""
    model: str = ""
    """An image model: its name on the hub, or the absolute path of its folder."""


def parse_band_list(bands: str | Iterable[str | int] | None) -> tuple[str, ...]:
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
    """Each acquisition, with the bands that these settings compare."""
    return select_bands(survey, settings.bands)
