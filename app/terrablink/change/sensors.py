"""Superseded by `imagery.radar`. It goes once the maps have moved."""

from collections.abc import Sequence

from terrablink.imagery.acquisitions import AcquisitionBands
from terrablink.imagery.radar import Radar, recognise_radar_dates
from terrablink.imagery.raster.stack import Stack


def radars_of(stack: Stack, dates: Sequence[AcquisitionBands], *_: object) -> list[Radar | None]:
    return recognise_radar_dates(stack, dates)
