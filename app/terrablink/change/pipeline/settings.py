"""What the user chooses for a detection."""

from collections.abc import Iterable

import msgspec

from terrablink.change.detectors import DEFAULT_METHOD
from terrablink.imagery import roles
from terrablink.imagery.frames import FrameBands, Survey

MOST_CUES_PER_DATE = 10_000
MOST_CUES = 40_000

_MOST_IN_A_RANGE = 10_000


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
        if dash and low.isdecimal() and high.isdecimal() and int(low) <= int(high) < _MOST_IN_A_RANGE:
            words += map(str, range(int(low), int(high) + 1))
        else:
            words += [word.strip()] if word.lower().split()[:1] == ["band"] else word.split()
    return tuple(dict.fromkeys(words))


def compared_frames(survey: Survey, settings: Settings) -> list[FrameBands]:
    frames = survey.frames
    bands = roles.compared_bands([f.band_names for f in frames], settings.bands, [f.name for f in frames])
    return [FrameBands(frame, chosen) for frame, chosen in zip(frames, bands, strict=True)]
