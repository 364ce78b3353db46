"""What an image model would cost for some imagery, in words. Working that out uses no network."""

import math
from typing import NamedTuple

import shapely

from terrablink.catalogue import size_text
from terrablink.change.vision import finding, model
from terrablink.change.vision.model import Pin
from terrablink.cores import core_count
from terrablink.errors import Error
from terrablink.imagery.frames import Survey
from terrablink.project import home

_COARSEST_PIXEL_M = 2.5  # such models are trained on photographs, in which an object spans many pixels
_COLOURS = {"red", "green", "blue"}
_CORE_S_PER_MEGAPIXEL = 8.0  # of the suggested model, as docs/results.md has it. Others go by their size
_STARTING_S = 10
_MINUTE_S, _HOUR_S = 60, 3600


class Offer(NamedTuple):
    model: str
    cost: str
    """What would be downloaded, and how long it would take."""
    obstacle: str = ""
    """Why it cannot be run here, and the way out."""
    unasked_download: bool = False
    """Whether it would fetch a model that someone else chose."""

    @property
    def text(self) -> str:
        return self.obstacle or self.cost


def suits(survey: Survey, pixel_size_m: float | None = None) -> bool:
    """Whether the imagery is fine. Colour pictures of unknown scale usually are."""
    if len(survey.frames) < 2:
        return False
    if size_m := survey.grid.pixel_size if survey.grid.geod else pixel_size_m:
        return size_m <= _COARSEST_PIXEL_M
    return all(set(frame.band_names) == _COLOURS for frame in survey.frames)


def offer(survey: Survey, name: str = "", pin: Pin | None = None) -> Offer:
    """Of a project's own model, or else of the suggested one."""
    name = name or model.SUGGESTED
    size_bytes = pin.size_bytes if pin and pin.name == name else model.SUGGESTED_BYTES
    download = finding.needs_download(name, pin)
    fetching = f"Downloads {name} ({size_text(size_bytes)}) from Hugging Face" if download else f"Runs {name}"
    duration = _duration_text(_seconds(survey, size_bytes))
    cost = f"{fetching}{', once' if download else ', with no download'}. It adds {duration}, or less with a GPU."
    unasked = download and name != model.SUGGESTED and not home.allows_model(name)
    return Offer(name, cost, _obstacle(survey), unasked)


def _obstacle(survey: Survey) -> str:
    try:
        model.require_extra()
        model.check_load(survey)
    except Error as error:
        return str(error)
    return ""


def _seconds(survey: Survey, size_bytes: int) -> float:
    area_px = shapely.from_wkt(survey.area_wkt).area if survey.area_wkt else survey.grid.width * survey.grid.height
    megapixels = area_px * len(survey.frames) / 1e6
    return _STARTING_S + megapixels * _CORE_S_PER_MEGAPIXEL * size_bytes / model.SUGGESTED_BYTES / core_count()


def _duration_text(seconds: float) -> str:
    if seconds < _MINUTE_S:
        return "under a minute"
    if seconds < 2 * _HOUR_S:
        return f"about {max(math.ceil(seconds / _MINUTE_S), 2)} minutes"
    return f"about {round(seconds / _HOUR_S):,} hours"
