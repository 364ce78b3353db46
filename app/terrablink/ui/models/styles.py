"""Choosing bands and stretches."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from terrablink.imagery import band_roles
from terrablink.imagery.grid import Box
from terrablink.ui.models.display import Display
from terrablink.ui.models.stage import Stage
from terrablink.view.style import INDEXES, PRESETS, Style, band_names

_SENTINEL_2_BAND_COUNTS = range(11, 14)
_SENTINEL_2_NEAR_INFRARED = 7
_MAX_MULTISPECTRAL_BANDS = 16
_STRETCH_REACH_PX = 256  # a view is sampled at the level where it reaches at most this far from its middle


def _likely_near_infrared(band_count: int, red: int) -> int:
    if band_count in _SENTINEL_2_BAND_COUNTS:
        return _SENTINEL_2_NEAR_INFRARED
    return red + 1 if band_count <= _MAX_MULTISPECTRAL_BANDS else -band_count // 4


def restyle(display: Display, **changes: Any) -> None:
    display.set(style=replace(display.shown.style, **changes))


def presets(display: Display) -> dict[str, tuple[str, ...]]:
    """Those that the dates' bands allow."""
    names = [band_names(acquisition) for acquisition in display.survey.acquisitions] if display.survey else [[]]
    found = {name: bands for name, bands in (PRESETS | INDEXES).items() if any(set(bands) <= set(own) for own in names)}
    own = names[-1]
    if (
        len(own) >= 4 and not set(own) & band_roles.ROLES.keys()
    ):  # unnamed bands usually run blue, green, red, near infrared
        red, green, _ = band_roles.colour_bands(own)
        found["Colour infrared"] = own[_likely_near_infrared(len(own), red)], own[red], own[green]
    return {"Natural colour": PRESETS["Natural colour"]} | found


def use_preset(display: Display, name: str) -> None:
    if channels := presets(display).get(name):
        restyle(display, channels=channels, index=name if name in INDEXES else "", black=0.0, white=1.0)


def stretch_to_view(stage: Stage) -> None:
    if not (scene := stage.scene):
        return
    reach_px = np.array(stage.camera.size) / 2 / stage.camera.zoom(scene.terrain)
    level = int(np.clip(np.ceil(np.log2(reach_px.max() / _STRETCH_REACH_PX)), 0, scene.root.level))
    centre = scene.terrain.to_pixel(np.array(stage.camera.target))
    left, top = ((centre - reach_px) / 2**level).astype(int).tolist()
    right, bottom = ((centre + reach_px) / 2**level).astype(int).tolist()
    box = Box(top, left, bottom + 1, right + 1).within(scene.terrain.grid.coarser(2**level).box)
    if not box.empty:
        restyle(stage.display, region=(box, level), black=0.0, white=1.0)


def reset_stretch(display: Display) -> None:
    display.set(style=Style(display.shown.style.channels, display.shown.style.index))
