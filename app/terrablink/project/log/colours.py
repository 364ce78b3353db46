"""Choosing a colour for a group, so that no two share one."""

import colorsys
from collections.abc import Collection, Iterable

import numpy as np

from terrablink.arrays import Array

BRIGHT_COLOURS = ("#ffb020", "#ff5fa2", "#35d0ff", "#7be35b", "#c792ff", "#ff7a45", "#fff04d", "#2ee6b8")
_MUTED_COLOURS = ("#8d99ab", "#a39585", "#7f9f97", "#9b8fae", "#a8a27c")
_BRIGHT_SATURATION, _MUTED_SATURATION = 0.9, 0.18
_LIGHTNESSES = (0.45, 0.55, 0.65, 0.75, 0.85)
_HUES = 60


def choose_colour(taken: Collection[str], interest: str, wanted: str | None = None) -> str:
    """The `wanted` one if it is free, or else a free one. An ignored group's is muted.

    A group that cannot have the colour that it brings gets the palette's last, since those that come with it are
    likely to have the first ones.
    """
    is_muted = interest == "ignore"
    palette = _MUTED_COLOURS if is_muted else BRIGHT_COLOURS
    choices = (wanted, *reversed(palette)) if wanted else palette
    free = next((colour for colour in choices if colour not in taken), None)
    return free or _find_most_distinct(taken, _MUTED_SATURATION if is_muted else _BRIGHT_SATURATION)


def _find_most_distinct(taken: Iterable[str], saturation: float) -> str:
    shades = [colorsys.hls_to_rgb(hue / _HUES, light, saturation) for hue in range(_HUES) for light in _LIGHTNESSES]
    candidates = np.round(255 * np.array(shades)).astype(np.uint8)
    distances = np.linalg.norm(candidates[:, None] - _to_rgb(taken), axis=2)
    return "#" + candidates[distances.min(axis=1).argmax()].tobytes().hex()


def _to_rgb(colours: Iterable[str]) -> Array:
    return np.array([list(bytes.fromhex(colour[1:])) for colour in colours], float)
