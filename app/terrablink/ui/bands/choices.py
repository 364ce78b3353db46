"""The band combinations and indexes that the imagery allows, and the changes of style that choose among them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace
from PySide6.QtCore import QObject, Signal

from terrablink.errors import Error
from terrablink.imagery import band_roles, indexes
from terrablink.imagery.acquisitions import Acquisition
from terrablink.imagery.grid import Box
from terrablink.imagery.indexes import INDEXES
from terrablink.imagery.reader import Reader
from terrablink.ui.models.display import Display
from terrablink.ui.models.viewport import Viewport
from terrablink.ui.workers import Worker
from terrablink.view.style import PRESETS, Style, band_names

_SENTINEL_2_BAND_COUNTS = range(11, 14)
_SENTINEL_2_NEAR_INFRARED = 7
_STRETCH_REACH_PX = 256  # a view is sampled at the level where it reaches at most this far from its middle


class BandChoices(QObject):
    """What can be shown of the survey on view. Indexes that need reflectance join once its values are known."""

    changed = Signal()

    def __init__(self, viewport: Viewport) -> None:
        super().__init__(viewport)
        self._viewport = viewport
        self._display = viewport.display
        self.kinds: list[Acquisition] = []
        """One date for each set of bands."""
        self.bands: list[str] = []
        self.presets: dict[str, tuple[str, ...]] = {}
        self.indexes: list[str] = []
        self.worker = Worker(self)
        self.worker.failed.connect(viewport.failed)
        self._display.survey_changed.connect(self._list_choices)
        viewport.scene_loader.opened.connect(self._check_units)

    def _list_choices(self) -> None:
        acquisitions = self._display.survey.acquisitions if self._display.survey else ()
        self.kinds = list({(one.band_names, one.sensor): one for one in reversed(acquisitions)}.values())
        self.bands = list(dict.fromkeys(name for kind in self.kinds for name in band_names(kind)))
        self.presets = _list_presets([band_names(kind) for kind in self.kinds]) if self.kinds else {}
        self.worker.cancel()
        self._offer([name for name in _list_indexes(self.kinds) if not INDEXES[name].needs_reflectance])
        self._check_units()

    def _check_units(self) -> None:
        scene, kinds = self._viewport.scene, self.kinds
        is_current = scene and self._viewport.has_imagery and self._viewport.survey is self._display.survey
        if scene and is_current and self.indexes != _list_indexes(kinds):
            self.worker.start(lambda _: _list_indexes(kinds, scene.textures.reader), self._offer)

    def _offer(self, names: list[str]) -> None:
        self.indexes = names
        self.changed.emit()

    def choose(self, name: str) -> None:
        """Show a preset, an index or a formula."""
        if name in self.presets:
            restyle(self._display, channels=self.presets[name], index="", black=0.0, white=1.0, reach=1.0)
        else:
            restyle(self._display, index=name, black=0.0, white=1.0, reach=1.0)

    def explain(self, text: str) -> str:
        """What a formula's names stand for, where that is not plain. Raises `Error` if no date can show it."""
        bound = indexes.bind_where_possible(text, self.kinds)
        meanings = [f"{word} is {name}" for word, name in indexes.list_meanings(text, bound[0].acquisition).items()]
        sentences = [f"{', '.join(meanings)}."] if meanings else []
        if len(bound) < len(self.kinds):
            sentences.append("Dates that lack a band are grey.")
        return " ".join(sentences)


def _list_indexes(kinds: Sequence[Acquisition], reader: Reader | None = None) -> list[str]:
    """Those that some date has the bands for. With a reader, it must have the units too."""

    def is_possible(name: str, kind: Acquisition) -> bool:
        try:
            formula = indexes.bind(name, kind)
            if reader and INDEXES[name].needs_reflectance:
                formula.check_units(reader)
        except Error:
            return False
        return True

    return [name for name in INDEXES if any(is_possible(name, kind) for kind in kinds)]


def _list_presets(names: Sequence[Sequence[str]]) -> dict[str, tuple[str, ...]]:
    """From each date's band names. The first is always how the imagery opens."""
    found = {name: bands for name, bands in PRESETS.items() if any(set(bands) <= set(own) for own in names)}
    own = names[0]
    if len(own) >= 4 and not set(own) & band_roles.ROLES.keys():  # they usually run blue, green, red, near infrared
        red, green, _ = band_roles.choose_colour_bands(own)
        found["Colour infrared"] = own[_guess_near_infrared(len(own), red)], own[red], own[green]
    is_natural = any(band_roles.is_natural_colour(own, band_roles.choose_colour_bands(own)) for own in names)
    first = "Natural colour" if is_natural else "False colour" if len(own) > 1 else "Grey"
    return {first: band_roles.VISIBLE} | found


def _guess_near_infrared(band_count: int, red: int) -> int:
    if band_count in _SENTINEL_2_BAND_COUNTS:
        return _SENTINEL_2_NEAR_INFRARED
    return red + 1 if band_count <= band_roles.MAX_MULTISPECTRAL_BANDS else -band_count // 4


def describe_index(name: str) -> str:
    return f"{name} ({INDEXES[name].subject})"


def restyle(display: Display, **changes: Any) -> None:
    display.set(style=replace(display.shown.style, **changes))


def stretch_to_view(viewport: Viewport) -> None:
    """Fit the stretch to the ground that is on screen."""
    if not (scene := viewport.scene):
        return
    reach_px = np.array(viewport.camera.size) / 2 / viewport.camera.zoom(scene.terrain)
    level = int(np.clip(np.ceil(np.log2(reach_px.max() / _STRETCH_REACH_PX)), 0, scene.root.level))
    centre = scene.terrain.to_pixel(np.array(viewport.camera.target))
    left, top = ((centre - reach_px) / 2**level).astype(int).tolist()
    right, bottom = ((centre + reach_px) / 2**level).astype(int).tolist()
    box = Box(top, left, bottom + 1, right + 1).intersect(scene.terrain.grid.coarsen(2**level).box)
    if not box.is_empty:
        restyle(viewport.display, region=(box, level), black=0.0, white=1.0, reach=1.0)


def reset_stretch(display: Display) -> None:
    display.set(style=Style(display.shown.style.channels, display.shown.style.index))
