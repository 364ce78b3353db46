"""Superseded by `imagery.clear_dates`. It goes once the window has moved."""

from terrablink.change.change_dates import STILL, is_long
from terrablink.imagery.clear_dates import find_clearest_pair, find_latest_clear_date
from terrablink.imagery.grid import Box
from terrablink.view.textures import Textures


def latest_clear_date(textures: Textures, *, any_sun: bool = False) -> int:
    return find_latest_clear_date(textures.reader, any_sun=any_sun)


def clearest_pair(textures: Textures, _: object, spot: Box, first: int, last: int = STILL) -> tuple[int, int]:
    return find_clearest_pair(textures.reader, spot, first, last if is_long(textures.reader.times) else first)
